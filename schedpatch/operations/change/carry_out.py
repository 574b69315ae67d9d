"""Carrying out a checked plan: everything that changes the node, in order."""

import contextlib
import posixpath
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from schedpatch.host import ChangeFailed, Deadline, Interrupted, trace
from schedpatch.model import (
    Edit,
    Finding,
    Gap,
    NotYet,
    Outcome,
    Proven,
    Refused,
    Result,
    Revision,
    RolledBack,
    Stranded,
    advise,
    refusal,
)
from schedpatch.model.remedies import DOCTOR
from schedpatch.operations.change import canaries, cleanup, trial_start, undo
from schedpatch.operations.change.coordination import Lease, announcing, rollout_lease
from schedpatch.operations.change.handover import Handover
from schedpatch.operations.change.journal import Journal, unedited_configs
from schedpatch.operations.change.prepare import proposal_of
from schedpatch.operations.change.restart import StandbyMode, restart
from schedpatch.operations.change.run import CheckedPlan, Run
from schedpatch.operations.change.undo_timer import undo_timer
from schedpatch.verify import after, canary, health, in_force
from schedpatch.verify.after.context import ProofContext
from schedpatch.verify.after.scheduling import PlacesNoPod
from schedpatch.verify.before import rehearsal
from schedpatch.wiring import steps
from schedpatch.wiring.protocol import Restart

RENEW_SECONDS = 10


def carry_out(run: Run, checked: CheckedPlan) -> Revision:
    """Write the plan, restart the scheduler and prove it.

    A failure unwinds the `with` blocks: the change is undone, the timer is stopped, the other nodes
    are told, and only then is the Lease released.
    """
    supervisor = checked.wiring.supervisor
    with rollout_lease(run, checked) as (api, lease):
        restarts = checked.health and checked.plan.restart and not supervisor.why_cannot_restart()
        sender = canaries.before_restart(run, checked, lease) if restarts else None
        trial_edits = trial_start.edits(run, checked, sender) if sender else []
        checked = replace(checked, plan=trial_start.with_interim(checked.plan, trial_edits))
        if run.session.stop.is_set():
            raise refusal("interrupted", "interrupted before anything was changed")
        _require_config_as_planned(checked)
        with announcing(run, checked, api):
            journal = Journal.begin(run, checked)
            timer = undo_timer(run, journal) if sender else contextlib.nullcontext()
            with timer, _undo_on_failure(run, checked, journal):
                failure = ""
                if sender:
                    failure = _restart(run, checked, journal, lease, sender, trial_edits)
                else:
                    _write_only(run, checked, journal)
                _remove_unused_files(run, checked)
                revision = journal.commit(failure, run.restarted and run.verified and not failure, run.proofs)
                if failure:
                    raise Stranded(undo.down_after_uninstall(supervisor, failure))
                return revision


def _require_config_as_planned(checked: CheckedPlan) -> None:
    for path, content in unedited_configs(checked).items():
        if checked.wiring.host.read(path) != content:
            raise NotYet(Finding("error", "interrupted", "changed during the checks", path, "Try again."))


@trace.timed("phase", name="write")
def _write_only(run: Run, checked: CheckedPlan, journal: Journal) -> None:
    journal.run(steps.without_restart(run.session.host.system, checked.plan.edits))
    journal.deadline.check()
    if checked.health and checked.plan.restart:
        run.add(Gap("nothing was verified: nothing is running that would restart the scheduler"))


@trace.timed("phase", name="restart")
def _restart(
    run: Run,
    checked: CheckedPlan,
    journal: Journal,
    lease: Lease,
    sender: canary.Sender,
    trial_edits: list[Edit],
) -> str:
    """Restart the scheduler with the plan's edits. Returns what is wrong with it after an uninstall."""
    session, plan, supervisor = run.session, checked.plan, checked.wiring.supervisor
    earlier_extenders = in_force.extenders(checked.wiring) if plan.rendering else ()
    needs_scheduling_proof = canaries.needs_scheduling_proof(run, checked)

    def before_stop() -> None:
        """Abort before the restart if the config was edited, or the rollout Lease cannot be renewed."""
        journal.check_untouched()
        if not (session.force or Deadline(RENEW_SECONDS).until(lease.renew)):
            raise Interrupted("the rollout Lease could not be renewed, so another node may be restarting")
        session.progress(f"Restarting {supervisor.restart_subject}")

    def prove(proof: after.Proof, started: Restart, settle_seconds: float) -> Sequence[Result]:
        wiring = session.detect(plan.goal)

        def rehearse() -> Sequence[Result]:
            if not (plan.rendering and run.lacks_rehearsal):
                return ()
            now = replace(checked, wiring=wiring, health=health.of(wiring))
            return rehearsal.after_restart(proposal_of(run, now))

        context = ProofContext(
            restart=started,
            endpoint=health.endpoint(wiring.node)[0],
            settle_seconds=settle_seconds,
            deadline=replace(journal.deadline, stop=session.stop),
            progress=session.progress,
            guard=journal.check_untouched,
            wiring=wiring,
            rendering=plan.rendering,
            canary=sender,
            is_stopped_by=run.request.rules.is_stopped_by,
            proofs=tuple(run.proofs),
            needs_scheduling_proof=needs_scheduling_proof,
            earlier_extenders=earlier_extenders,
            rehearse=rehearse,
        )
        return after.prove(proof, context)

    def add_canary(*results: Result) -> None:
        run.add(*(each for each in results if each == Proven("canary")))

    with Handover(session, journal, supervisor, checked.node.admin_kubeconfigs) as handover:
        handover.gives_way = run.request.rules.gives_way
        in_turn = partial(restart, handover, before_stop=before_stop)
        if trial_edits:
            if error := in_turn(trial_edits, partial(prove, after.TRIAL_START), "none", add=add_canary):
                raise error
            journal.deadline.started = time.monotonic()
        standby = _standby_mode(run, checked, handover)
        error = in_turn(plan.edits, partial(prove, after.PROOF), standby, add=run.add)
    run.restarted = True
    if error and plan.goal.installed:
        raise error
    # An uninstall is never undone: putting the patches back would take away the user's way out.
    if isinstance(error, Interrupted | Refused):
        run.add(Gap(f"the new scheduler was not verified: {error}"))
        return ""
    return str(error or "")


def _standby_mode(run: Run, checked: CheckedPlan, handover: Handover) -> StandbyMode:
    if checked.health and checked.health.problem and handover.reuse_leftover(checked.plan.edits):
        message = "the standby that was left is the only working scheduler, so it stays until this one works"
        run.add(Finding("note", "no-standby", message))
        return "none"
    if run.request.rules.is_stopped_by("standby-failed"):
        return "required"
    return "must-not-crash" if checked.plan.goal.installed else "optional"


@trace.timed("phase", name="clean up")
def _remove_unused_files(run: Run, checked: CheckedPlan) -> None:
    """Delete unused configs while the journal is open, so that the next command finishes after a crash."""
    edits = checked.plan.edits
    folders = (*checked.state.created_dirs, *checked.plan.goal.created_dirs, checked.node.config_dir)
    if not checked.state.installed:  # With no record, the hooks' folders are taken for ours.
        removed = (posixpath.dirname(edit.path) for edit in edits if edit.kind == "unit" and not edit.after)
        folders += tuple(folder for folder in removed if folder.endswith(".d"))
    referrer: cleanup.Referrer = partial(cleanup.find_referrer, run.session, checked.node)
    if run.session.has_live_scheduler and (server := checked.wiring.starting_server()):
        # A starting server may still read any of these files.
        referrer = {edit.path: f"the starting {server}" for edit in edits}.get
    run.add(*cleanup.remove_unused(run.session.host, edits, folders, referrer))


@contextlib.contextmanager
def _undo_on_failure(run: Run, checked: CheckedPlan, journal: Journal) -> Iterator[None]:
    revision = journal.revision
    try:
        yield
    except (ChangeFailed, Refused) as error:
        outcome: Outcome = "interrupted" if isinstance(error, Interrupted) else "rolled-back"
        if outcome == "interrupted":
            message = "the change was interrupted, and the patches are not at fault"
            run.add(Finding("note", "interrupted", message))
        elif isinstance(error, PlacesNoPod):
            run.add(Finding("note", "unschedulable", "the scheduler ran with this change, and placed no pod"))
        problem = undo.undo(run.session, run.store, revision, outcome, str(error))
        raise _error_after_undo(checked, error, problem) from error
    except Stranded:
        raise
    except BaseException as bug:
        if run.store.pending():
            undo.undo(run.session, run.store, revision, "interrupted", f"stopped by {bug!r}")
        raise


def _error_after_undo(checked: CheckedPlan, error: Exception, problem: str | None) -> RolledBack | Stranded:
    """Return the error to report. `problem` is what is wrong with the scheduler now that it is undone."""
    failed, back = Finding("error", "change-failed", str(error)), "the previous files are back"
    if problem and checked.health and not checked.health.problem:
        log_command = checked.wiring.supervisor.traits.log_command
        remedy = advise("Look at `{}` and the kubelet's log, and run `{}`.", log_command, DOCTOR)
        message = f"{back}, but the scheduler has not recovered: {problem}"
        return Stranded(failed, Finding("error", "not-recovered", message, remedy=remedy))
    if checked.health:
        back += f", and the scheduler is {'as unhealthy as before' if problem else 'healthy'}"
    advice = f"{'Run' if isinstance(error, Interrupted) else 'Fix that, then run'} the command again."
    return RolledBack(replace(failed, remedy=advice), Finding("note", "rolled-back", f"rolled back: {back}"))

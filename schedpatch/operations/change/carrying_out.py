"""The phases that change the node."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from schedpatch.host import ChangeFailed, Deadline, Interrupted
from schedpatch.model import (
    Finding,
    Gap,
    Outcome,
    Proven,
    Refused,
    Revision,
    RolledBack,
    Stranded,
    advise,
    refusal,
)
from schedpatch.model.remedies import DOCTOR
from schedpatch.operations.change import cleanup, turn, undo, undo_timer
from schedpatch.operations.change.executor import Executor
from schedpatch.operations.change.handover import Handover
from schedpatch.operations.change.job import Change, Job
from schedpatch.operations.change.replay import checkpoint_of
from schedpatch.verify import after, canary, health
from schedpatch.verify.after.context import ProofContext
from schedpatch.wiring import steps
from schedpatch.wiring.protocol import NoStandby

RENEW_PATIENCE_SECONDS = 10


def take_turn(job: Job, change: Change) -> Change:
    warnings, hold = job.held.enter_context(turn.taken(job.session, change.wiring, change.plan, job.request))
    if job.session.stop.is_set():
        raise refusal("interrupted", "interrupted before anything was changed")
    return replace(change, hold=hold).noting(*warnings)


def try_canary(job: Job, change: Change) -> Change:
    """A canary that is not bound afterwards is the change's fault only if one is bound now."""
    if not (job.session.canary and change.health and _restarts(change)):
        return change
    connect, deadline = partial(job.session.api, change.node), Deadline(canary.SETTLED_SECONDS)
    bound = not change.health.problem and canary.is_bound(change.wiring, connect, deadline.until)
    return replace(change, canary_was_bound=bound)


def open_journal(job: Job, change: Change) -> Change:
    host, supervisor, plan = job.session.host, change.wiring.supervisor, change.plan
    running = change.health.instance if change.health else None
    revision = replace(
        job.store.new(job.request.command, job.request.input, plan.goal),
        edits=tuple(supervisor.with_restart_edits(plan.edits)) if plan.restart else plan.edits,
        restart=plan.restart,
        instance=running.identity if running else "",
        checkpoint=checkpoint_of(change.wiring),
    )
    deadline = Deadline(job.session.timeout or supervisor.traits.timeout)
    if not revision.uninstalls:  # That one is seen through.
        deadline.stop = job.session.stop
    executor = Executor(host, deadline, change.node.user, job.store, revision)
    executor.journal(supervisor.traits.restart_command)
    change = replace(change, executor=executor)
    if _restarts(change) and supervisor.traits.restart_command and not revision.uninstalls:
        change = change.noting(*job.held.enter_context(undo_timer.armed(host, job.store, revision.number)))
    job.held.enter_context(_undone_on_failure(job, change, revision))
    return change


def start_standby(job: Job, change: Change) -> Change:
    """Whatever cannot start fails here, before the real scheduler is touched."""
    if not (change.executor and _restarts(change)):
        return change
    handover = Handover(job.session, change.executor, change.wiring.supervisor, change.node.admin_kubeconfigs)
    deadline, change = change.executor.deadline, replace(change, handover=job.held.enter_context(handover))
    if change.health and change.health.problem and handover.keep_left(change.plan.edits):
        message = "the standby that was left is the only working scheduler, so it stays until this one works"
        return change.noting(Finding("note", "no-standby", message))
    try:
        handover.start(change.plan.edits, deadline)
    except NoStandby as reason:
        return change.noting(
            Finding("note", "no-standby", f"pods wait during the restart, with no standby: {reason}")
        )
    except Interrupted:
        raise
    except ChangeFailed as error:
        crashed = change.plan.goal.installed and handover.standby and handover.standby.crash()
        if crashed or job.request.rules.is_stopped_by("standby-failed"):
            never_ran = not crashed and handover.standby and not handover.standby.instance()
            hint = " (--no-standby does without one)" if never_ran else ""
            raise ChangeFailed(
                f"in a standby, before the real scheduler was touched, {error}{hint}"
            ) from error
        handover.discard()
        return change.noting(
            Finding("warning", "standby-failed", f"going on with no standby, in which {error}")
        )
    finally:
        deadline.started = time.monotonic()  # The real one is owed the whole timeout.
    return change.noting(Proven("standby"))


def keep_turn(job: Job, change: Change) -> Change:
    """The last point at which stopping costs no restart."""
    if (
        change.hold
        and not job.session.force
        and not Deadline(RENEW_PATIENCE_SECONDS).until(change.hold.renew)
    ):
        raise Interrupted(
            "its turn could not be renewed through the API server, so another node may be restarting"
        )
    return change


def run_steps(job: Job, change: Change) -> Change:
    assert change.executor
    executor, supervisor = change.executor, change.wiring.supervisor
    if change.handover:
        job.session.progress(f"Restarting {supervisor.restarts}")
        restart = supervisor.restart(change.plan.edits, change.handover.before_restart())
        executor.run(restart.steps)
        return replace(change, restart=restart)
    executor.run(steps.without_restart(job.session.host.system, change.plan.edits))
    executor.deadline.check()
    if change.health and change.plan.restart:
        gap = "nothing was verified: nothing is running that would restart the scheduler"
        return change.noting(Gap(gap))
    return change


def release_standby(job: Job, change: Change) -> Change:
    if not (change.restart and change.executor and change.handover and change.handover.standby):
        return change
    try:
        change.handover.release(
            change.restart, change.executor.deadline
        )  # An uninstall's is deaf to signals.
    except ChangeFailed as error:
        return _despite(error, change)
    return change


def prove(job: Job, change: Change) -> Change:
    if change.failure or not (change.restart and change.executor and change.handover):
        return change
    try:
        wiring = job.session.detect(change.plan.goal)
        proof = ProofContext(
            restart=change.restart,
            endpoint=health.endpoint(wiring.node)[0],
            settle_seconds=change.handover.settle_seconds,
            deadline=replace(change.executor.deadline, stop=job.session.stop),
            progress=job.session.progress,
            guard=change.executor.guard,
            wiring=wiring,
            rendering=change.plan.rendering,
            connect=partial(job.session.api, wiring.node),
            canary_was_bound=change.canary_was_bound,
            is_stopped_by=job.request.rules.is_stopped_by,
        )
        return change.noting(*after.prove(after.PROOF, proof))
    except (ChangeFailed, Refused) as error:
        return _despite(error, change)


def clean_up(job: Job, change: Change) -> Change:
    """While the journal is open, so that a crash leaves the rest to the next command."""
    folders = (*change.state.created_dirs, *change.plan.goal.created_dirs, change.node.config_dir)
    referrer: cleanup.Referrer = partial(cleanup.referrer_on, job.session, change.node)
    if job.session.supervises and (starting := change.wiring.regenerator()):
        referrer = {edit.path: f"the starting {starting}" for edit in change.plan.edits}.get
    return change.noting(*cleanup.clear(job.session.host, change.plan.edits, folders, referrer))


def commit(job: Job, change: Change) -> Change:
    assert change.executor
    revision = change.executor.commit(change.failure, change.restarted and change.verified, change.proofs)
    if change.failure:
        raise Stranded(*change.findings, undo.left_down(change.wiring.supervisor, change.failure))
    return replace(change, revision=revision)


def _despite(error: ChangeFailed | Refused, change: Change) -> Change:
    """Only an uninstall goes on: putting the patches back would take away the user's way out."""
    if change.plan.goal.installed:
        raise error
    if isinstance(error, Interrupted | Refused):
        return change.noting(Gap(f"the new scheduler was not verified: {error}"))
    return replace(change, failure=str(error))


def _restarts(change: Change) -> bool:
    return bool(change.health and change.plan.restart and not change.wiring.supervisor.why_cannot_restart())


@contextlib.contextmanager
def _undone_on_failure(job: Job, change: Change, revision: Revision) -> Iterator[None]:
    try:
        yield
    except (ChangeFailed, Refused) as error:
        outcome: Outcome = "interrupted" if isinstance(error, Interrupted) else "rolled-back"
        problem = undo.undo(job.session, job.store, revision, outcome, str(error))
        raise _verdict(change, error, problem) from error
    except Stranded:
        raise
    except BaseException as bug:
        if job.store.pending():
            undo.undo(job.session, job.store, revision, "interrupted", f"stopped by {bug!r}")
        raise


def _verdict(change: Change, error: Exception, problem: str | None) -> RolledBack | Stranded:
    """`problem` is what is wrong with the scheduler now that the files are back."""
    failed, back = Finding("error", "change-failed", str(error)), "the previous files are back"
    if problem and change.health and not change.health.problem:
        log_command = change.wiring.supervisor.traits.log_command
        remedy = advise("Look at `{}` and the kubelet's log, and run `{}`.", log_command, DOCTOR)
        message = f"{back}, but the scheduler has not recovered: {problem}"
        return Stranded(failed, Finding("error", "not-recovered", message, remedy=remedy))
    if change.health:
        back += f", and the scheduler is {'as unhealthy as before' if problem else 'healthy'}"
    advice = f"{'Run' if isinstance(error, Interrupted) else 'Mend that, then run'} the command again."
    return RolledBack(replace(failed, remedy=advice), Finding("note", "rolled-back", f"rolled back: {back}"))

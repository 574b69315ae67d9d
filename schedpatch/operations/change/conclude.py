"""The steps that end every run, whether or not it changed anything."""

import contextlib
from functools import partial

from schedpatch.cluster import rollout_lease
from schedpatch.cluster.errors import ApiError
from schedpatch.host import ChangeFailed, Deadline, trace
from schedpatch.model import SCHEDULING_PROOFS, Finding, Gap, NotYet, Result
from schedpatch.operations import reports
from schedpatch.operations.change.handover import Handover, left_behind, standby_removal
from schedpatch.operations.change.journal import Writer
from schedpatch.operations.change.run import CheckedPlan, Run
from schedpatch.operations.session import Session
from schedpatch.verify import canary, health
from schedpatch.wiring.protocol import Wiring


@trace.timed("phase", name="conclude")
def conclude(run: Run, checked: CheckedPlan) -> None:
    session, always_proves = run.session, run.request.rules.always_proves
    run.add(*_remove_leftover_standby(session, checked.wiring))
    if always_proves and session.canary and not run.restarted and _lacks_scheduling_proof(run):
        run.add(_send_canary(session, checked.wiring))
    if checked.health is None:
        run.add(Gap("nothing was verified: this was an offline run, which uses files only"))
    elif _lacks_scheduling_proof(run):
        run.add(Gap("no pod was seen to be scheduled, either in a rehearsal or as a canary"))
    # The rollout may be waiting for this node's last change to be proven.
    if always_proves and not checked.needed and (last := next(run.store.kept(), None)) and not last.verified:
        with contextlib.suppress(ApiError), session.api(checked.node) as api:
            api.publish(session.name_of(checked.node), reports.of(session, checked.node))


def _remove_leftover_standby(session: Session, wiring: Wiring) -> list[Finding]:
    """Remove a standby that an earlier change left running, unless it is still the only scheduler."""
    host, supervisor = session.host, wiring.supervisor
    if not standby_removal(host, supervisor.supervision):
        return []
    writer = Writer(host, Deadline(0), wiring.node.user)
    with Handover(session, writer, supervisor, wiring.node.admin_kubeconfigs) as handover:
        if session.has_live_scheduler and handover.find_leftover() and health.of(wiring).problem:
            return [each.as_warning() for each in left_behind(host, supervisor.supervision)]
        try:
            handover.discard()
        except ChangeFailed as error:
            return [Finding("warning", "standby-left", f"a standby scheduler is left: {error}")]
    return [Finding("warning", "standby-cleared", "a standby scheduler had been left, and was removed")]


def _send_canary(session: Session, wiring: Wiring) -> Result:
    """Test a scheduler that was not restarted. It takes the Lease, as all canaries share one name."""
    connect = partial(session.api, wiring.node)
    try:
        with connect() as api, rollout_lease.hold(api, session.name_of(wiring.node)):
            wait = Deadline(canary.SETTLED_SECONDS).until
            outcome = canary.attempt(wiring, canary.Sender(connect), wait, canary.SETTLED_SECONDS, tries=1)
    except (ApiError, NotYet) as error:
        return canary.unproven(str(error))
    return Gap(f"a canary pod was not bound: {outcome}") if isinstance(outcome, str) else outcome


def _lacks_scheduling_proof(run: Run) -> bool:
    return "health" in run.proofs and SCHEDULING_PROOFS.isdisjoint(run.proofs)

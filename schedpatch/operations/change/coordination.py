"""Waiting for the rollout Lease before a restart, and telling the other nodes how it went."""

import contextlib
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import partial

from schedpatch.cluster import canary, rollout
from schedpatch.cluster import rollout_lease as leasing
from schedpatch.cluster.connect import Api
from schedpatch.cluster.errors import ApiAbsent, ApiError, NoCredentials
from schedpatch.cluster.rollout_lease import RolloutLease, RolloutRequest
from schedpatch.host import trace
from schedpatch.model import ALLOWABLE, Finding, NotYet, Refused, SchedpatchError
from schedpatch.model.remedies import ROLLBACK, advise
from schedpatch.operations import reports
from schedpatch.operations.change.rules import Queueing
from schedpatch.operations.change.run import CheckedPlan, Run
from schedpatch.operations.requests import Request, digest_of, repair
from schedpatch.operations.session import Session
from schedpatch.verify import election, health
from schedpatch.wiring.protocol import Wiring


@dataclass(frozen=True)
class NoLease:
    """Stands in for the rollout Lease in a change that goes ahead without it."""

    held_elsewhere: str = ""
    """Says which node has it. Empty if the API server could not be asked."""

    def renew(self) -> bool:
        return True


Lease = RolloutLease | NoLease


@contextlib.contextmanager
def rollout_lease(run: Run, checked: CheckedPlan) -> Iterator[tuple[Api | None, Lease]]:
    """Wait until this node may restart. Yields the client too, unless the change goes ahead without one."""
    session, queueing = run.session, run.request.rules.queueing
    lease: Lease = NoLease()
    with ExitStack() as stack:
        try:
            api = stack.enter_context(session.api(checked.node)) if session.has_cluster else None
            if api and checked.plan.restart:
                wanted = _rollout_request(session, checked.wiring, run.request)
                lease = _acquire(session, partial(leasing.take, api), wanted, queueing, stack, run.add)
        except ApiError as error:
            if not _may_go_alone(run, checked, error):
                raise _unreachable(error) from error
            api, lease = None, NoLease()
            run.add(Finding("warning", "uncoordinated", f"not coordinated with other nodes: {error}"))
        yield api, lease


def _may_go_alone(run: Run, checked: CheckedPlan, error: ApiError) -> bool:
    """Return whether to restart with no turn. A new patch would go unproven, and a busy API may recover."""
    rules = run.request.rules
    if run.session.force:
        return True
    if rules.queueing.needs_cluster or run.request.gate.blocker:
        return False
    is_down = checked.health is None or checked.health.problem
    if rules.is_way_out or is_down or isinstance(error, NoCredentials):
        return True
    return isinstance(error, ApiAbsent) and not run.brings_new_patches(checked)


@contextlib.contextmanager
def announcing(run: Run, checked: CheckedPlan, api: Api | None) -> Iterator[None]:
    """Tell the other nodes that a restart begins, and then how it went. The Lease is still held."""
    session, node = run.session, checked.node
    if api and checked.plan.restart:
        with contextlib.suppress(ApiError):
            api.publish(session.name_of(node), replace(reports.of(session, node), condition="changing"))
    try:
        yield
    except SchedpatchError as error:
        if api:
            reports.announce(session, api, node, error)
            run.add(*_applied_elsewhere(run, checked, api))
        raise
    if api:
        reports.announce(session, api, node, None)
        for each in (one for one in dict.fromkeys(run.findings) if one.code in (*ALLOWABLE, "nodes-lost")):
            with contextlib.suppress(ApiError):
                api.emit(session.name_of(node), "SchedulerAffectsWorkloads", each.message, warning=True)


def _applied_elsewhere(run: Run, checked: CheckedPlan, api: Api) -> Iterator[Finding]:
    """Name the nodes that have what failed here. Agents take theirs off, but a command cannot."""
    new = [patch for patch in checked.plan.goal.patches if patch not in checked.state.patches]
    names = {patch.name for patch in new if patch.owner == "cli"}
    with contextlib.suppress(ApiError):
        me, before = run.session.name_of(checked.node), digest_of(checked.state.patches)
        reported = ((each.name, each.report) for each in (api.members() if names else ()) if each.name != me)
        nodes = [name for name, r in reported if r and names <= set(r.patches) and r.patches_digest != before]
        if nodes:
            message = (
                f"what failed here is in force on {', '.join(nodes)}, and may stop pods when the lead moves"
            )
            yield Finding("warning", "applied-elsewhere", message, remedy=advise("Run `{}` there.", ROLLBACK))


def recheck(session: Session, wiring: Wiring, request: Request) -> None:
    """Raise if whatever blocked the request last time still does. This is cheaper than a change's checks."""
    if not request.gate.blocker:
        return
    try:
        with session.api(wiring.node) as api:
            leasing.recheck(api, _rollout_request(session, wiring, request))
    except ApiError as error:
        raise _unreachable(error) from error
    except Refused as refused:
        request.gate.blocker = refused
        raise


@contextlib.contextmanager
def recovery_lease(session: Session, queueing: Queueing) -> Iterator[list[Finding]]:
    """Hold the Lease while a crashed command's change is undone. It waits only for another node's restart."""
    api, wiring, lease = None, None, None
    warnings: list[Finding] = []
    with contextlib.suppress(Refused):
        wiring = session.detect(session.store.state())
    with ExitStack() as stack:
        if wiring and session.has_cluster:
            wanted = _rollout_request(session, wiring, repair())
            queueing = replace(queueing, overrides_blockers=queueing.wait_seconds > 0)
            try:
                api = stack.enter_context(session.api(wiring.node))
                hold = partial(leasing.hold, api, wanted.node, wanted.lease_seconds)
                lease = _acquire(session, lambda _: hold(), wanted, queueing, stack, warnings.append)
            except ApiError as error:
                if wanted.gate.blocker and not session.force:
                    raise _unreachable(error) from error
        yield warnings
        if api and wiring:
            with contextlib.suppress(ApiError):
                if isinstance(lease, RolloutLease):
                    canary.remove_leftover(api)
            with contextlib.suppress(ApiError, Refused):
                api.publish(session.name_of(wiring.node), reports.of(session, wiring.node))


def _rollout_request(session: Session, wiring: Wiring, request: Request) -> RolloutRequest:
    traits = wiring.supervisor.traits
    return RolloutRequest(
        node=session.name_of(wiring.node),
        input=reports.unless_empty(request.input),
        rules=rollout.Rules(force=session.force, leader_last=request.rules.queueing.leader_last),
        gate=request.gate,
        restarts_api_server=traits.restarts_api_server,
        outage_seconds=2 * (session.timeout or traits.timeout),  # A change and its undo.
        already_down=health.of(wiring).problem is not None,
        leading_host=election.leading_host(wiring),
    )


@trace.timed("phase", name="rollout lease")
def _acquire(
    session: Session,
    take: Callable[[RolloutRequest], AbstractContextManager[RolloutLease]],
    wanted: RolloutRequest,
    queueing: Queueing,
    stack: ExitStack,
    warn: Callable[[Finding], None],
) -> Lease:
    """Wait for the Lease and enter it on `stack`. A manual undo overrides a blocker, with a warning."""
    seconds = max(queueing.wait_seconds, wanted.lease_seconds + 5 if queueing.outlasts_lease else 0)
    deadlines: dict[str, float] = {}  # By the refusal, which names the holder.
    while True:
        try:
            return stack.enter_context(take(wanted))
        except Refused as refused:
            wanted.gate.blocker, is_busy = refused, refused.has("rollout-busy")
            if is_busy and time.monotonic() < deadlines.setdefault(str(refused), time.monotonic() + seconds):
                session.progress(f"Waiting: {refused}")
                if not session.stop.wait(0.5):
                    continue
            if not queueing.overrides_blockers:
                raise
            warn(refused.findings[0].as_warning())
            if is_busy or wanted.rules.force:
                return NoLease(str(refused))
            wanted.gate.blocker, wanted = None, replace(wanted, rules=replace(wanted.rules, force=True))


def _unreachable(error: ApiError) -> NotYet:
    message, remedy = f"cannot ask for the rollout Lease: {error}", "Try again once the API server is back."
    return NotYet(Finding("error", "api-unreachable", message, remedy=remedy, forceable=True))

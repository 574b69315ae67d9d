"""Waiting for the rollout Lease before a restart, and telling the other nodes how it went."""

import contextlib
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import partial

from schedpatch.cluster import canary, rollout
from schedpatch.cluster import rollout_lease as leasing
from schedpatch.cluster.members import ApiError
from schedpatch.cluster.rollout_lease import RolloutLease, RolloutRequest
from schedpatch.host import trace
from schedpatch.model import Finding, NotYet, Refused, SchedpatchError
from schedpatch.operations import reports
from schedpatch.operations.change.rules import Queueing
from schedpatch.operations.change.run import CheckedPlan, Run
from schedpatch.operations.requests import Request, repair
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
def rollout_lease(run: Run, checked: CheckedPlan) -> Iterator[Lease]:
    """Wait until this node may restart, and report the outcome before the Lease is released."""
    session, node, queueing = run.session, checked.node, run.request.rules.queueing
    lease: Lease = NoLease()
    with ExitStack() as stack:
        try:
            api = stack.enter_context(session.api(node)) if session.has_cluster else None
            if api and checked.plan.restart:
                wanted = _rollout_request(session, checked.wiring, run.request)
                lease = _acquire(session, partial(leasing.take, api), wanted, queueing, stack, run.add)
        except ApiError as error:
            if queueing.needs_cluster or (run.request.gate.blocker and not session.force):
                raise _unreachable(error) from error
            api, lease = None, NoLease()
            run.add(Finding("warning", "uncoordinated", f"not coordinated with other nodes: {error}"))
        if api and checked.plan.restart:
            with contextlib.suppress(ApiError):
                api.publish(session.name_of(node), replace(reports.of(session, node), condition="changing"))
        try:
            yield lease
        except SchedpatchError as error:
            if api:
                reports.announce(session, api, node, error)
            raise
        if api:
            reports.announce(session, api, node, None)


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
    deadline = time.monotonic() + queueing.wait_seconds
    while True:
        try:
            return stack.enter_context(take(wanted))
        except Refused as refused:
            wanted.gate.blocker, is_busy = refused, refused.has("rollout-busy")
            if is_busy and time.monotonic() < deadline:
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
    """Return the error for a blocked node that lost the API server, perhaps to another node's restart."""
    message, remedy = f"cannot ask for the rollout Lease: {error}", "Try again once the API server is back."
    return NotYet(Finding("error", "api-unreachable", message, remedy=remedy))

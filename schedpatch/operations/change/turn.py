"""A node's turn to restart, among the nodes of the control plane."""

import contextlib
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from schedpatch.cluster import canary, rollout
from schedpatch.cluster.members import ApiError
from schedpatch.model import Finding, NotYet, Plan, Refused, SchedpatchError
from schedpatch.operations import reports
from schedpatch.operations.change.rules import Queueing
from schedpatch.operations.requests import Request, repair
from schedpatch.operations.session import Session
from schedpatch.verify import election, health
from schedpatch.wiring.protocol import Wiring

Take = Callable[[rollout.RolloutRequest], contextlib.AbstractContextManager[rollout.RolloutLease]]


class Taken(NamedTuple):
    warnings: list[Finding]
    hold: rollout.RolloutLease | None = None


@contextlib.contextmanager
def taken(session: Session, wiring: Wiring, plan: Plan, request: Request) -> Iterator[Taken]:
    """Wait until this node may change, and tell the cluster how it went. Without an API server, go alone."""
    node, api, granted = wiring.node, None, Taken([])
    with ExitStack() as stack:
        try:
            if session.has_cluster:
                api = stack.enter_context(session.api(node))
            if api and plan.restart:
                wanted, take = _turn_for(session, wiring, request), partial(rollout.take, api)
                granted = _wait(session, take, wanted, request.rules.queueing, stack)
        except ApiError as error:
            if request.rules.queueing.needs_cluster:
                raise _unreachable(error) from error
            api = None
            message = f"not coordinated with other nodes: {error}"
            granted = Taken([Finding("warning", "uncoordinated", message)])
        if api and plan.restart:
            with contextlib.suppress(ApiError):
                api.publish(session.name_of(node), replace(reports.of(session, node), condition="changing"))
        failure = None
        try:
            yield granted
        except SchedpatchError as error:
            failure = error
        if api:  # Before the Lease is let go, so that the next node knows.
            reports.announce(session, api, node, failure)
        if failure:
            raise failure


def ask_again(session: Session, wiring: Wiring, request: Request, earlier: Refused) -> None:
    """Raises if the cluster, which has objected before, still does. Takes nothing."""
    wanted = _turn_for(session, wiring, request)
    try:
        with session.api(wiring.node) as api:
            rollout.ask_again(api, wanted, earlier)
    except ApiError as error:
        raise _unreachable(error) from error


@contextlib.contextmanager
def for_recovery(session: Session, queueing: Queueing) -> Iterator[list[Finding]]:
    """Only another node's restart may put an undo off, and a person's only for so long."""
    api, warnings = None, []
    with ExitStack() as stack:
        with contextlib.suppress(ApiError):
            if wiring := _detected(session):
                api = stack.enter_context(session.api(wiring.node))
                wanted = _turn_for(session, wiring, repair())
                queueing = replace(queueing, overrides_objections=queueing.patience > 0)
                warnings = _wait(session, partial(rollout.lease, api), wanted, queueing, stack).warnings
        yield warnings
        if api and wiring:
            with contextlib.suppress(ApiError):
                canary.clear(api)
            with contextlib.suppress(ApiError, Refused):
                api.publish(session.name_of(wiring.node), reports.of(session, wiring.node))


def _detected(session: Session) -> Wiring | None:
    with contextlib.suppress(Refused):
        return session.detect(session.store.state())
    return None


def _turn_for(session: Session, wiring: Wiring, request: Request) -> rollout.RolloutRequest:
    return rollout.RolloutRequest(
        node=session.name_of(wiring.node),
        input=reports.unless_empty(request.input),
        leader_last=request.rules.queueing.leader_last,
        restarts_api_server=wiring.supervisor.traits.restarts_api_server,
        outage_seconds=2 * (session.timeout or wiring.supervisor.traits.timeout),  # A change and its undo.
        already_down=health.of(wiring).problem is not None,
        force=session.force,
        leading_host=election.leading_host(wiring),
    )


def _wait(
    session: Session, take: Take, wanted: rollout.RolloutRequest, queueing: Queueing, stack: ExitStack
) -> Taken:
    """Take the turn onto `stack`. An undo by hand overrides objections, and they are returned as warnings."""
    deadline = time.monotonic() + queueing.patience
    overridden: list[Finding] = []
    busy = False
    while True:
        try:
            return Taken(overridden, stack.enter_context(take(wanted)))
        except ApiError as error:
            if busy and not session.force:  # The API server may be away because of that very restart.
                raise _unreachable(error) from error
            raise
        except Refused as refused:
            busy = refused.findings[0].code == "rollout-busy"
            if busy and time.monotonic() < deadline:
                session.progress(f"Waiting: {refused}")
                if not session.stop.wait(0.5):
                    continue
            if not queueing.overrides_objections:
                raise
            overridden += (finding.as_warning() for finding in refused.findings)
            if busy or wanted.force:
                return Taken(overridden)
            wanted = replace(wanted, force=True)


def _unreachable(error: ApiError) -> NotYet:
    remedy = "Try again once the API server is back."
    return NotYet(Finding("error", "api-unreachable", f"cannot ask for a turn: {error}", remedy=remedy))

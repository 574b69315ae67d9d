"""A node's dealings with the rest of the control plane: its turn to restart, and its reports."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from schedpatch.cluster import rollout
from schedpatch.cluster.members import ApiError, Condition, Report
from schedpatch.host import secrets
from schedpatch.model import (
    CONFIG_FILE,
    Finding,
    Node,
    NotYet,
    Plan,
    Refused,
    Revision,
    SchedpatchError,
    Stranded,
)
from schedpatch.operations.requests import Request, digest_of
from schedpatch.operations.session import Session
from schedpatch.store.revisions import Store
from schedpatch.verify import health
from schedpatch.wiring.protocol import Wiring

if TYPE_CHECKING:
    from schedpatch.cluster.api import Api

NO_INPUT = digest_of(())
PATIENCE_SECONDS = 60
UNDO_PATIENCE_SECONDS = rollout.LEASE_SECONDS + 5
"""Just longer than a dead holder's Lease lasts."""
MESSAGE_LENGTH = 500


def is_possible(session: Session) -> bool:
    return session.host.live and session.uses_cluster


@contextlib.contextmanager
def turn(
    session: Session, wiring: Wiring, plan: Plan, request: Request, findings: list[Finding]
) -> Iterator[None]:
    """Wait until this node may change, and tell the cluster how it went. Without an API server, go alone."""
    node, api = wiring.node, None
    with contextlib.ExitStack() as stack:
        try:
            if is_possible(session):
                api = stack.enter_context(session.api(node))
            if api and plan.restart:
                findings += _wait(session, api, _turn_for(session, wiring, request), request, stack)
        except ApiError as error:
            if request.needs_cluster:
                raise _unreachable(error) from error
            api = None
            findings.append(Finding("warning", "uncoordinated", f"not coordinated with other nodes: {error}"))
        if api and plan.restart:
            with contextlib.suppress(ApiError):
                api.publish(session.name_of(node), replace(report(session, node), condition="changing"))
        try:
            yield
        except SchedpatchError as error:
            _announce(session, api, node, error)  # Before the Lease is let go, so that the next node knows.
            raise
        _announce(session, api, node, None)


def ask_again(session: Session, wiring: Wiring, request: Request, earlier: Refused) -> None:
    """Raises if the cluster, which has objected before, still does. Takes nothing."""
    wanted = _turn_for(session, wiring, request)
    try:
        with session.api(wiring.node) as api:
            rollout.ask_again(api, wanted, earlier)
    except ApiError as error:
        raise _unreachable(error) from error


@contextlib.contextmanager
def alone(session: Session, wiring: Wiring) -> Iterator[None]:
    """For an undo, which only another node's restart may put off."""
    with contextlib.ExitStack() as stack:
        if is_possible(session):
            with contextlib.suppress(ApiError):
                api = stack.enter_context(session.api(wiring.node))
                stack.enter_context(rollout.lease(api, _bare_turn(session, wiring)))
        yield


def failed_inputs(store: Store) -> list[Revision]:
    """Newest first. The agent's failures stand until it takes up another input, and likewise `apply`'s."""
    failed: list[Revision] = []
    moved_on: set[str] = set()
    for revision in store.newest_first():
        marks = {revision.command, revision.input} if revision.input else set()
        if revision.outcome == "kept":
            moved_on |= marks
        elif revision.outcome == "rolled-back" and marks and not marks & moved_on:
            failed.append(revision)
    return failed


def report(
    session: Session, node: Node, message: str = "", *, asked: str = "", drifted: bool = False
) -> Report:
    """The agent adds the input that it is `asked` for, and whether it found drift that it left."""
    store = Store(session.host, skip_damaged=True)
    state, failures = store.state(), failed_inputs(store)
    failed = next((each for each in failures if each.input == asked), failures[0] if failures else None)
    if failed and (failed.input == asked or not message):
        message = failed.failure
    return Report(
        condition=_condition(session, store, drifted),
        patches=tuple(patch.name for patch in state.patches),
        patches_digest=digest_of(state.patches),
        config_path=f"{node.config_dir}/{CONFIG_FILE}",
        config_digest=state.needs.digest[:16] if state.needs else "",
        agent_patches=tuple(patch.name for patch in state.patches if patch.owner == "agent"),
        agent_input=_unless_empty(state.agent_input),
        failed_input=failed.input if failed else "",
        halted=failed is not None and failed.command == "agent" and asked in ("", failed.input),
        message=secrets.mask(message)[:MESSAGE_LENGTH],
    )


def _condition(session: Session, store: Store, drifted: bool) -> Condition:
    state, newest = store.state(), next(store.newest_first(), None)
    if newest and newest.outcome == "pending":
        return "changing"
    try:
        wiring = session.detect(state)
    except Refused:
        return "drifted" if state.needs else "unpatched"
    if newest and newest.failure and session.host.live and health.check(wiring).problem:
        return "stranded"
    if state.needs is None:
        return "drifted" if wiring.node.wired else "unpatched"
    return "in-sync" if wiring.node.wired and not drifted else "drifted"


def _bare_turn(session: Session, wiring: Wiring) -> rollout.Turn:
    return rollout.Turn(
        node=session.name_of(wiring.node),
        input="",
        restarts_api_server=wiring.supervisor.restarts_api_server,
        outage_seconds=2 * (session.timeout or wiring.supervisor.default_timeout),  # A change and its undo.
        force=session.force,
    )


def _turn_for(session: Session, wiring: Wiring, request: Request) -> rollout.Turn:
    return replace(
        _bare_turn(session, wiring),
        input=_unless_empty(request.input),
        after_standbys=request.after_standbys,
        already_down=health.check(wiring).problem is not None,
    )


def _unless_empty(agent_input: str | None) -> str:
    """To other nodes, an input without patches is the same as never having had one."""
    return "" if agent_input in (None, NO_INPUT) else str(agent_input)


def _wait(
    session: Session, api: Api, wanted: rollout.Turn, request: Request, stack: contextlib.ExitStack
) -> list[Finding]:
    """Take the turn onto `stack`. An undo by hand overrides objections, and they are returned as warnings."""
    if request.from_agent:  # It comes back later instead of waiting with the lock held.
        stack.enter_context(rollout.take(api, wanted))
        return []
    deadline = time.monotonic() + (UNDO_PATIENCE_SECONDS if request.undoes else PATIENCE_SECONDS)
    overridden: list[Finding] = []
    while True:
        try:
            stack.enter_context(rollout.take(api, wanted))
            return overridden
        except Refused as refused:
            busy = refused.findings[0].code == rollout.BUSY
            if busy and time.monotonic() < deadline:
                session.progress(f"Waiting: {refused}")
                if not session.stop.wait(0.5):
                    continue
            if not request.undoes:
                raise
            overridden += (replace(finding, severity="warning") for finding in refused.findings)
            if busy or wanted.force:
                return overridden
            wanted = replace(wanted, force=True)


def _unreachable(error: ApiError) -> NotYet:
    return NotYet(Finding("error", "api-unreachable", f"cannot ask for a turn: {error}"))


def _announce(session: Session, api: Api | None, node: Node, error: SchedpatchError | None) -> None:
    if api is None:
        return
    with contextlib.suppress(ApiError, Refused):
        outcome = report(session, node, str(error or ""))
        api.publish(session.name_of(node), outcome)
        if error:
            reason = "SchedulerStranded" if isinstance(error, Stranded) else "SchedulerChangeFailed"
            message = outcome.message
        elif outcome.condition == "unpatched":
            reason, message = "SchedulerUnpatched", "schedpatch's wiring was removed"
        else:
            reason, message = "SchedulerPatched", f"patches: {', '.join(outcome.patches) or 'none'}"
        api.emit(session.name_of(node), reason, message, warning=error is not None)

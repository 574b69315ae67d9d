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
from schedpatch.model import CONFIG_FILE, Finding, Node, NotYet, Plan, Refused, SchedpatchError, Stranded
from schedpatch.operations.requests import Request, digest_of
from schedpatch.operations.session import Session
from schedpatch.store.revisions import Store
from schedpatch.wiring.protocol import Wiring

if TYPE_CHECKING:
    from schedpatch.cluster.api import Api

OBJECTIONS = ("rollout-halted", "peer-down", "standbys-first", "rollout-busy")
"""The codes with which the cluster says no."""
PATIENCE_SECONDS = 60
UNDO_PATIENCE_SECONDS = 35
"""Just longer than a dead holder's Lease lasts."""


@contextlib.contextmanager
def turn(
    session: Session, wiring: Wiring, plan: Plan, request: Request, findings: list[Finding]
) -> Iterator[None]:
    """Wait until this node may change, and tell the cluster how it went. Without an API server, go alone."""
    node = wiring.node
    with contextlib.ExitStack() as stack:
        api = None
        if session.host.live and session.uses_cluster:
            try:
                api = stack.enter_context(session.api(node))
                if plan.restart:
                    _wait(session, api, wiring, request, stack, findings)
                    api.publish(session.name_of(node), report(session, node, "changing"))
            except ApiError as error:
                if request.needs_cluster:
                    raise NotYet(Finding("error", "api-unreachable", str(error))) from error
                api = None
                findings.append(
                    Finding("warning", "uncoordinated", f"not coordinated with other nodes: {error}")
                )
        try:
            yield
        except SchedpatchError as error:
            _announce(session, api, node, "stranded" if isinstance(error, Stranded) else None, error)
            raise
        _announce(session, api, node, None, None)


def report(session: Session, node: Node, condition: Condition | None = None, message: str = "") -> Report:
    store = Store(session.host, skip_damaged=True)
    state = store.state()
    failed = next((revision for revision in store.failures() if revision.input), None)
    wired = state.needs is not None and session.detect(state).node.wired if condition is None else False
    return Report(
        condition=condition or ("in-sync" if wired else "drifted" if state.needs else "unpatched"),
        patches=tuple(patch.name for patch in state.patches),
        patches_digest=digest_of(state.patches),
        config_path=f"{node.config_dir}/{CONFIG_FILE}",
        config_digest=state.needs.digest[:16] if state.needs else "",
        agent_patches=tuple(patch.name for patch in state.patches if patch.owner == "agent"),
        agent_input=state.agent_input or "",
        failed_input=failed.input if failed else "",
        halted=failed is not None and failed.command == "agent",
        message=secrets.mask(message or (failed.failure if failed else ""))[:500],
    )


def _wait(
    session: Session,
    api: Api,
    wiring: Wiring,
    request: Request,
    stack: contextlib.ExitStack,
    findings: list[Finding],
) -> None:
    supervisor = wiring.supervisor
    wanted = rollout.Turn(
        node=session.name_of(wiring.node),
        input=request.input,
        after_standbys=request.after_standbys,
        restarts_api_server=supervisor.restarts_api_server,
        outage_seconds=2 * (session.timeout or supervisor.default_timeout),
        force=session.force,
    )
    by_hand = not request.from_agent  # The agent comes back later instead of waiting with the lock held.
    deadline = time.monotonic() + by_hand * (UNDO_PATIENCE_SECONDS if request.undoes else PATIENCE_SECONDS)
    while True:
        try:
            stack.enter_context(rollout.take(api, wanted))
            return
        except Refused as refused:
            busy = isinstance(refused, NotYet) and refused.findings[0].code == "rollout-busy"
            if busy and time.monotonic() < deadline:
                session.progress(f"Waiting: {refused}")
                if not session.stop.wait(0.5):
                    continue
            if not (by_hand and request.undoes):
                raise
            findings += (replace(finding, severity="warning") for finding in refused.findings)
            return


def _announce(
    session: Session, api: Api | None, node: Node, condition: Condition | None, error: Exception | None
) -> None:
    if api is None:
        return
    name = session.name_of(node)
    with contextlib.suppress(ApiError, Refused):
        outcome = report(session, node, condition, str(error or ""))
        api.publish(name, outcome)
        if error:
            api.emit(
                name,
                "SchedulerStranded" if condition else "SchedulerChangeFailed",
                outcome.message,
                warning=True,
            )
        elif outcome.condition == "unpatched":
            api.emit(name, "SchedulerUnpatched", "schedpatch's wiring was removed", warning=False)
        else:
            api.emit(
                name, "SchedulerPatched", f"patches: {', '.join(outcome.patches) or 'none'}", warning=False
            )

"""What a node tells the rest of the control plane about itself."""

import contextlib
from dataclasses import replace

from schedpatch.cluster.connect import Api
from schedpatch.cluster.errors import ApiError
from schedpatch.cluster.members import Condition, Report
from schedpatch.host import secrets
from schedpatch.model import (
    CONFIG_FILE,
    RESOURCE_PREFIX,
    Node,
    Refused,
    Revision,
    SchedpatchError,
    Stranded,
    refusal,
)
from schedpatch.operations.requests import Request, digest_of
from schedpatch.operations.session import Session
from schedpatch.store import lock
from schedpatch.store.revisions import Store
from schedpatch.verify import health

NO_INPUT = digest_of(())
MESSAGE_LENGTH = 500


def failed_inputs(store: Store) -> list[Revision]:
    """Return the rolled-back revisions, newest first, whose command or input has not succeeded since."""
    failed: list[Revision] = []
    superseded: set[str] = set()
    for revision in store.newest_first():
        keys = {revision.command, revision.input} if revision.input else set()
        if revision.outcome == "kept":
            superseded |= keys
        elif revision.outcome == "rolled-back" and keys and not keys & superseded:
            failed.append(revision)
    return failed


def withdraw_failures(session: Session, request: Request) -> None:
    """Record that a failed input is no longer wanted, which ends the halt of its rollout."""
    store = session.store
    if not any(failed.command == request.command for failed in failed_inputs(store)):
        return
    with lock.hold(session.host):
        if store.pending():
            return
        revision = store.new(request.command, request.input, store.state())
        try:
            store.begin(replace(revision, outcome="kept"), {})
        except OSError as error:
            raise refusal("state-unwritable", f"cannot record the input: {error.strerror}") from error


def of(session: Session, node: Node, message: str = "", *, wanted: str = "", drifted: bool = False) -> Report:
    """Build this node's report. The agent passes its input's digest, and any unrepaired drift."""
    store = Store(session.host, skip_damaged=True)
    state, failures = store.state(), failed_inputs(store)
    failed = next((each for each in failures if each.input == wanted), failures[0] if failures else None)
    if failed and (failed.input == wanted or not message):
        message = failed.failure
    unverified_input, reason = unverified_reason(session, store)
    return Report(
        condition=_condition(session, store, drifted),
        patches=tuple(patch.name for patch in state.patches),
        patches_digest=digest_of(state.patches),
        config_path=f"{node.config_dir}/{CONFIG_FILE}",
        config_digest=state.needs.digest[:16] if state.needs else "",
        agent_patches=tuple(patch.name for patch in state.patches if patch.owner == "agent"),
        agent_input=unless_empty(state.agent_input),
        failed_input=failed.input if failed else "",
        halted=failed is not None and failed.command == "agent" and wanted in ("", failed.input),
        message=secrets.mask(message or reason)[:MESSAGE_LENGTH],
        unproven_input=unverified_input,
        resources=tuple(
            each.name.removeprefix(RESOURCE_PREFIX) for each in state.patches if each.is_from_cluster
        ),
    )


def unverified_reason(session: Session, store: Store) -> tuple[str, str]:
    """Return the last change's input and why it still cannot be verified, or two empty strings.

    A proof that can never be had later, such as a canary on a node that does not lead, is no reason.
    """
    last = next((each for each in store.kept() if each.restart), None)
    if not (last and last.input and last.state.installed and session.has_live_scheduler) or last.verified:
        return "", ""
    try:
        reason = health.why_not_working(session.detect(store.state()))
    except Refused as refused:
        reason = str(refused)
    return (last.input, reason) if reason else ("", "")


def _condition(session: Session, store: Store, drifted: bool) -> Condition:
    state, newest = store.state(), next(store.newest_first(), None)
    if newest and newest.outcome == "pending":
        return "changing"
    try:
        wiring = session.detect(state)
    except Refused:
        return "drifted" if state.needs else "unpatched"
    if newest and newest.failure and session.host.live and health.of(wiring).problem:
        return "stranded"
    if state.needs is None:
        return "drifted" if wiring.node.wired else "unpatched"
    return "in-sync" if wiring.node.wired and not drifted else "drifted"


def unless_empty(agent_input: str | None) -> str:
    """Return the input's digest, or "" if it has no patches: to other nodes that is the same as none."""
    return "" if agent_input in (None, NO_INPUT) else str(agent_input)


def announce(session: Session, api: Api, node: Node, error: SchedpatchError | None) -> None:
    """Publish this node's report and an Event with the outcome of a change, if the API server answers."""
    with contextlib.suppress(ApiError, Refused):
        report = of(session, node, str(error or ""))
        api.publish(session.name_of(node), report)
        if error:
            reason = "SchedulerStranded" if isinstance(error, Stranded) else "SchedulerChangeFailed"
            message = report.message
        elif report.condition == "unpatched":
            reason, message = "SchedulerUnpatched", "schedpatch's wiring was removed"
        else:
            reason, message = "SchedulerPatched", f"patches: {', '.join(report.patches) or 'none'}"
        api.emit(session.name_of(node), reason, message, warning=error is not None)

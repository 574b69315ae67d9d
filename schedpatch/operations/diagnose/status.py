"""`status`: a node's patches, drift and health, and whether the patches are in effect."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from schedpatch.cluster.connect import Api
from schedpatch.cluster.members import ApiError, Member
from schedpatch.model import Finding, Plan, Refused, Rendering, Revision, State, errors_in, refusal
from schedpatch.model.patch import is_resource
from schedpatch.model.remedies import APPLY, DOCTOR, advise
from schedpatch.operations import reports
from schedpatch.operations.change import handover, undo
from schedpatch.operations.change.planning import make_plan
from schedpatch.operations.diagnose import control_plane
from schedpatch.operations.diagnose.control_plane import ControlPlane
from schedpatch.operations.requests import STATE_LOST, DesiredState, digest_of
from schedpatch.operations.session import Session
from schedpatch.store import lock
from schedpatch.verify import access, election, extender_health, health
from schedpatch.wiring.protocol import Wiring

RUN_APPLY = advise("Run `{}`.", APPLY)
NOT_A_NODE = ("not-root", "not-live", "no-distro")


@dataclass(frozen=True)
class Status:
    """What is known of one node. A field is None if it is unknown or does not apply."""

    wiring: Wiring
    state: State
    revision: Revision | None
    findings: list[Finding] = field(default_factory=list)
    in_sync: bool | None = None
    healthy: bool | None = None
    pid: int | None = None
    loaded: bool | None = None
    leader: str | None = None
    in_effect: bool | None = None
    cluster: ControlPlane | None = None

    def with_findings(self, *findings: Finding, **fields: Any) -> "Status":
        return replace(self, findings=[*self.findings, *findings], **fields)


def get_status(
    open_session: Callable[[], Session],
    cluster: bool,
    names_a_node: bool,
    kubeconfig: str | os.PathLike[str] | None,
    context: str | None,
) -> Status | ControlPlane:
    """Return the node's status. With `cluster`, use only the API server if off a node or told a context."""
    if kubeconfig or context:
        if names_a_node or not cluster:
            message = "--kubeconfig and --context go with --cluster, and with no option about a node"
            remedy = "Leave out --root, --offline, --distro and --kube-version."
            if not names_a_node:
                raise refusal("bad-option", message, remedy="Add --cluster.", retry="--cluster")
            raise refusal("bad-option", message, remedy=remedy)
        return control_plane.from_kubeconfig(kubeconfig, context)
    try:
        return (of_cluster if cluster else of_node)(open_session())
    except Refused as refused:
        if names_a_node or not cluster or refused.findings[0].code not in NOT_A_NODE:
            raise
        node_error = refused
    try:
        return control_plane.from_kubeconfig(None, None)
    except Refused as cluster_error:
        has_no_kubeconfig = cluster_error.findings[0].code == "no-kubeconfig"
        raise cluster_error.after(node_error.findings if has_no_kubeconfig else ()) from None


def of_node(session: Session) -> Status:
    revision = next(session.store.kept(), None)
    state = revision.state if revision else State()
    status = Status(session.detect(state), state, revision, list(_stored_state_findings(session, state)))
    if not lock.is_held(session.host):
        status = status.with_findings(
            *handover.left_behind(session.host, status.wiring.supervisor.supervision)
        )
    status, rendering = _check_files(session, status)
    return _check_process(session, status, rendering) if session.supervises else status


def of_cluster(session: Session) -> Status:
    if not session.supervises:
        message = "--cluster asks the API server, which --offline rules out"
        raise refusal("offline", message, remedy="Drop one of them.", retry="no --cluster")
    status = of_node(session)
    status = replace(status, findings=[each for each in status.findings if each.code != "not-in-effect"])
    wanted = digest_of(status.state.patches) if status.state.installed else None
    try:
        with session.api(status.wiring.node) as api:
            cluster = control_plane.examine(api, _members(session, api, status), wanted)
    except ApiError as error:
        return status.with_findings(
            Finding("error", "api-unreachable", f"cannot list the control plane: {error}")
        )
    status = status.with_findings(*cluster.findings, cluster=cluster)
    if cluster.in_effect is None:
        return status
    stale = cluster.leader == session.name_of(status.wiring.node) and status.loaded is False
    failing = any(each.code.startswith("extender-") for each in errors_in(status.findings))
    return replace(status, leader=cluster.leader, in_effect=cluster.in_effect and not (stale or failing))


def _stored_state_findings(session: Session, state: State) -> Iterator[Finding]:
    if pending := session.store.pending():
        yield undo.unfinished(session, pending)
    yield from undo.fallback_dir_warnings(session.store)
    for name in state.held:
        until = "stays out until that name is free and the agent's input changes"
        if is_resource(name):
            until = "stays so until the resource is edited or made anew"
        message = f"the agent's patch {name} was removed or replaced by hand, and {until}"
        yield Finding("warning", "held", message)
    failures = reports.failed_inputs(session.store)
    if failed := next((each for each in failures if each.command == "agent"), None):
        message = f"the agent's input failed and was rolled back: {failed.failure}"
        yield Finding("error", "input-failed", message, remedy="Change the input.")


def _check_files(session: Session, status: Status) -> tuple[Status, Rendering | None]:
    node, state = status.wiring.node, status.state
    if not state.installed:
        return status.with_findings(STATE_LOST) if node.wired else status, None
    try:
        plan = make_plan(session, status.wiring, state, DesiredState.unchanged(state))
    except Refused as refused:
        kept = Finding("note", "config-kept", "the running config stays as it is")
        return status.with_findings(*refused.findings, kept, in_sync=False if node.version else None), None
    found = drift(plan)
    return status.with_findings(*found, in_sync=not errors_in(found)), plan.rendering


def drift(plan: Plan) -> list[Finding]:
    """Return findings for how the files differ from the plan for the recorded patches."""
    found = [replace(each, forceable=False) for each in plan.findings if each.severity != "note"]
    if not errors_in(found):
        message = "is not as the recorded patches need it"
        paths = (edit.path for edit in plan.edits if not edit.deletes_config)
        found += (Finding("error", "drift", message, path, RUN_APPLY) for path in paths)
    return found


def _check_process(session: Session, status: Status, rendering: Rendering | None) -> Status:
    now = health.of(status.wiring)
    status = replace(status, healthy=not now.problem, pid=now.instance.pid if now.instance else None)
    if now.instance is None or now.problem:
        message = f"the scheduler is unhealthy: {now.problem}"
        return status.with_findings(
            Finding("error", "unhealthy", message, remedy=advise("Run `{}`.", DOCTOR))
        )
    if rendering:
        status = _check_loaded(status, health.loaded(status.wiring, now.instance, rendering))
    status = _check_access(session, status, rendering)
    if status.state.installed and status.leader:
        status = _check_leader(session, status)
    connect = partial(session.api, status.wiring.node)
    by_extender = extender_health.check(status.wiring, now.instance, connect, events=True)
    faults = list(filter(None, by_extender.values()))
    stale = extender_health.stale_tls(status.wiring, now.instance)
    faults += (each for each in stale if each not in faults)
    in_sync = status.in_sync and not stale
    return status.with_findings(*faults, in_effect=status.in_effect and not faults, in_sync=in_sync)


def _check_loaded(status: Status, loaded: health.Loaded) -> Status:
    if loaded.differences:
        message = f"the running scheduler does not have the patches: {'; '.join(loaded.differences[:3])}"
        return status.with_findings(Finding("error", "not-loaded", message, remedy=RUN_APPLY), loaded=False)
    gaps = [Finding("note", "unverified", f"not verified: {loaded.gap}")] if loaded.gap else []
    return status.with_findings(*gaps, loaded=loaded.read or None)


def _check_access(session: Session, status: Status, rendering: Rendering | None) -> Status:
    wiring = status.wiring
    rules = [*(rendering.rules if rendering else ()), *access.forbidden_in(wiring.supervisor.log())]
    try:
        with access.as_scheduler(wiring) as api:
            found = access.findings(api, wiring.node.version, rules)
            leader = election.of(wiring).leader(api)
    except ApiError as error:
        message = f"the scheduler cannot reach the API server: {error}"
        return status.with_findings(Finding("error", "api-unreachable", message))
    return status.with_findings(*(replace(each, forceable=False) for each in found), leader=leader)


def _check_leader(session: Session, status: Status) -> Status:
    """Check that the leading scheduler has the patches, since only it places pods."""
    if status.leader == election.this_host():
        return replace(status, in_effect=status.loaded)
    try:
        with session.api(status.wiring.node) as api:
            leader = next((each for each in api.members(status.leader) if each.leader), None)
        problem = "no such node is listed"
    except ApiError as error:
        leader, problem = None, str(error)
    if leader is None:
        message = f"{status.leader} leads, and whether it has the patches is not known: {problem}"
        return status.with_findings(Finding("warning", "leader-unknown", message))
    if not (reason := control_plane.why_behind(leader, digest_of(status.state.patches))):
        return replace(status, in_effect=True)
    message = f"the patches are not in effect: {leader.name} holds the scheduler's lease, and {reason}"
    remedy = "Apply them on every control-plane node."
    return status.with_findings(Finding("error", "not-in-effect", message, remedy=remedy), in_effect=False)


def _members(session: Session, api: Api, status: Status) -> list[Member]:
    """List the control-plane nodes, with a fresh report for this one: its published one may be old."""
    node = status.wiring.node
    members = api.members(status.leader)
    for index, member in enumerate(members):
        if member.name == session.name_of(node):
            said = member.report.message if member.report else ""
            own = reports.of(session, node, said, drifted=status.in_sync is False)
            own = replace(own, refused=bool(member.report and member.report.refused))
            members[index] = replace(member, report=own, pod_ready=None)
    return members

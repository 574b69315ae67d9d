"""`status`: a node's patches, drift and health, and whether the patches are in effect."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from schedpatch.cluster.connect import Api
from schedpatch.cluster.errors import ApiError
from schedpatch.cluster.members import Member
from schedpatch.cluster.pods import describe_failure
from schedpatch.model import Edit, Finding, Plan, Refused, Rendering, Revision, State, errors_in
from schedpatch.model.patch import is_resource
from schedpatch.model.remedies import APPLY, DOCTOR, advise
from schedpatch.operations import reports
from schedpatch.operations.change import handover, undo
from schedpatch.operations.change.planning import make_plan
from schedpatch.operations.diagnose import control_plane
from schedpatch.operations.diagnose.control_plane import ControlPlane
from schedpatch.operations.remote.access import require_live
from schedpatch.operations.requests import STATE_LOST, DesiredState, digest_of
from schedpatch.operations.session import Session
from schedpatch.store import lock
from schedpatch.verify import access, election, extender_health, health
from schedpatch.wiring.protocol import Wiring
from schedpatch.wiring.service.prestart_hook import SYSTEMD_FOLDER, is_ours

RUN_APPLY = advise("Run `{}`.", APPLY)


@dataclass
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

    def add(self, *findings: Finding) -> None:
        self.findings += findings


def of_node(session: Session) -> Status:
    revision = next(session.store.kept(), None)
    state = revision.state if revision else State()
    status = Status(session.detect(state), state, revision, list(_stored_state_findings(session, state)))
    if not lock.is_held(session.host):
        status.add(*handover.left_behind(session.host, status.wiring.supervisor.supervision))
    rendering = _check_files(session, status)
    if session.has_live_scheduler:
        _check_process(session, status, rendering)
    return status


def of_cluster(session: Session) -> Status:
    require_live(session)
    status = of_node(session)
    status.findings = [each for each in status.findings if each.code != "not-in-effect"]
    wanted = digest_of(status.state.patches) if status.state.installed else None
    try:
        with session.api(status.wiring.node) as api:
            status.cluster = cluster = control_plane.examine(api, _members(session, api, status), wanted)
    except ApiError as error:
        status.add(Finding("error", "api-unreachable", f"cannot list the control plane: {error}"))
        return status
    status.add(*(each for each in cluster.findings if each not in status.findings))
    if cluster.in_effect is not None:
        stale = cluster.leader == session.name_of(status.wiring.node) and status.loaded is False
        failing = any(each.code.startswith("extender-") for each in errors_in(status.findings))
        status.leader, status.in_effect = cluster.leader, cluster.in_effect and not (stale or failing)
    return status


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


def _check_files(session: Session, status: Status) -> Rendering | None:
    """Compare the files with the recorded patches, and return what those render to."""
    node, state = status.wiring.node, status.state
    if not state.installed:
        status.findings += [STATE_LOST] if node.wired else []
        return None
    try:
        plan = make_plan(session, status.wiring, state, DesiredState.unchanged(state))
    except Refused as refused:
        status.add(*refused.findings, Finding("note", "config-kept", "the running config stays as it is"))
        status.in_sync = False if node.version else None
        return None
    status.add(*(found := drift(plan)))
    status.in_sync = not errors_in(found)
    return plan.rendering


def drift(plan: Plan) -> list[Finding]:
    """Return findings for how the files differ from the plan for the recorded patches."""
    found = [replace(each, forceable=False) for each in plan.findings if each.severity != "note"]
    if not errors_in(found):
        found += (_drift_finding(edit) for edit in plan.edits if not edit.deletes_config)
    return found


def _drift_finding(edit: Edit) -> Finding:
    if edit.path.startswith(SYSTEMD_FOLDER) and is_ours(edit.after or edit.before or b""):
        message = "guards the patches through an upgrade, and is missing or out of date"
        return Finding("warning", "hook-missing", message, edit.path, RUN_APPLY)
    return Finding("error", "drift", "is not as the recorded patches need it", edit.path, RUN_APPLY)


def _check_process(session: Session, status: Status, rendering: Rendering | None) -> None:
    wiring, now = status.wiring, health.of(status.wiring)
    status.healthy, status.pid = not now.problem, now.instance.pid if now.instance else None
    if now.instance is None or now.problem:
        message = f"the scheduler is unhealthy: {now.problem}"
        if (standby := wiring.supervisor.leftover_standby()) and (process := standby.instance()):
            problem = now.problem if now.instance else "it is not running"
            message = f"a standby (pid {process.pid}) stands in for the real scheduler, as {problem}"
        status.add(Finding("error", "unhealthy", message, remedy=advise("Run `{}`.", DOCTOR)))
        return
    if rendering:
        _check_loaded(status, health.compare_config(wiring, now.instance, rendering))
    _check_access(status, rendering)
    if status.state.installed and status.leader:
        is_leader = status.leader == election.this_host()
        status.in_effect = status.loaded if is_leader else _leader_has_patches(session, status)
    failing = extender_health.failing_pods(wiring) if status.leader else []
    by_extender = extender_health.check(wiring, now.instance, partial(session.api, wiring.node), failing)
    faults = list(filter(None, by_extender.values()))
    if shut_out := [pod for pod in failing if pod.fails_on_profile]:
        faults.append(
            Finding("error", "pods-failing", describe_failure(shut_out), remedy=control_plane.WAY_OUT)
        )
    stale = extender_health.stale_tls(wiring, now.instance)
    faults += (each for each in stale if each not in faults)
    status.add(*faults)
    status.in_effect, status.in_sync = status.in_effect and not faults, status.in_sync and not stale


def _check_loaded(status: Status, loaded: health.ConfigComparison) -> None:
    status.loaded = False if loaded.differences else loaded.read or None
    if loaded.differences:
        message = f"the running scheduler does not have the patches: {'; '.join(loaded.differences[:3])}"
        status.add(Finding("error", "not-loaded", message, remedy=RUN_APPLY))
    elif loaded.gap:
        status.add(Finding("note", "unverified", f"not verified: {loaded.gap}"))


def _check_access(status: Status, rendering: Rendering | None) -> None:
    wiring = status.wiring
    rules = [*(rendering.rules if rendering else ()), *access.forbidden_in(wiring.supervisor.log())]
    try:
        with access.as_scheduler(wiring) as api:
            found = access.findings(api, wiring.node.version, rules)
            status.leader = election.of(wiring).leader(api)
        status.add(*(replace(each, forceable=False) for each in found))
    except ApiError as error:
        status.add(Finding("error", "api-unreachable", f"the scheduler cannot reach the API server: {error}"))


def _leader_has_patches(session: Session, status: Status) -> bool | None:
    """Check the report of the node that leads, since only its scheduler places pods."""
    try:
        with session.api(status.wiring.node) as api:
            leader = next((each for each in api.members(status.leader) if each.leader), None)
        problem = "no such node is listed"
    except ApiError as error:
        leader, problem = None, str(error)
    if leader is None:
        message = f"{status.leader} leads, and whether it has the patches is not known: {problem}"
        status.add(Finding("warning", "leader-unknown", message))
        return None
    if reason := control_plane.why_behind(leader, digest_of(status.state.patches)):
        message = f"the patches are not in effect: {leader.name} holds the scheduler's lease, and {reason}"
        remedy = "Apply them on every control-plane node."
        status.add(Finding("error", "not-in-effect", message, remedy=remedy))
    return not reason


def _members(session: Session, api: Api, status: Status) -> list[Member]:
    """List the control-plane nodes, with a fresh report for this one: its published one may be old."""
    node = status.wiring.node
    members = api.members(status.leader)
    for index, member in enumerate(members):
        if member.name == session.name_of(node):
            said = member.report.message if member.report else ""
            own = reports.of(session, node, said, drifted=status.in_sync is False)
            if published := member.report:
                own = replace(own, refused=published.refused, failing=published.failing)
            members[index] = replace(member, report=own, pod_ready=None)
    return members

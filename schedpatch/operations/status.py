"""How a node stands: its patches, drift, health, and whether they are really in effect."""

from __future__ import annotations

import socket
from collections import Counter
from dataclasses import dataclass, field, replace

from schedpatch.cluster.members import ApiError, Member
from schedpatch.config.scalars import parse_bool
from schedpatch.host import http
from schedpatch.model import Finding, Plan, Refused, Revision, State, errors_in, refusal
from schedpatch.operations import checks, coordination, road
from schedpatch.operations.planning import make_plan
from schedpatch.operations.requests import STATE_LOST, Wish, digest_of
from schedpatch.operations.session import Session
from schedpatch.verify import access, health
from schedpatch.wiring.protocol import Wiring

APPLY = "Run `schedpatch apply`."


@dataclass
class Status:
    """None means not known, or that the question does not arise."""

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
    members: list[Member] | None = None


def of_node(session: Session) -> Status:
    revision = next(session.store.kept(), None)
    state = revision.state if revision else State()
    status = Status(session.detect(state), state, revision)
    if pending := session.store.pending():
        status.findings.append(road.unfinished(session, pending))
    for name in state.held:
        status.findings.append(
            Finding(
                "note",
                "held",
                f"the agent's patch {name} was removed or replaced by hand, and stays out until "
                "that name is free and the agent's input changes",
            )
        )
    for failed in coordination.failed_inputs(session.store):
        if failed.command == "agent":
            message = f"the agent's input failed and was rolled back: {failed.failure}"
            status.findings.append(Finding("error", "input-failed", message, remedy="Change the input."))
            break
    plan = _check_files(session, status)
    if session.host.live:
        _check_process(session, status, plan)
    return status


def of_cluster(session: Session) -> Status:
    if not session.host.live:
        raise refusal(
            "offline", "--cluster asks the API server, which --offline rules out", remedy="Drop one of them."
        )
    status = of_node(session)
    status.findings = [finding for finding in status.findings if finding.code != "not-in-effect"]
    try:
        status.members = _members(session, status)
    except ApiError as error:
        status.findings.append(Finding("error", "api-unreachable", f"cannot list the control plane: {error}"))
        return status

    reports = [member.report for member in status.members if member.report and member.report.config_digest]
    digests = Counter(report.patches_digest for report in reports).most_common(1)
    wanted = digest_of(status.state.patches) if status.state.needs else digests[0][0] if digests else None
    for member in status.members:
        if member.report and member.report.halted:
            message = f"a change failed and was rolled back, which halts its rollout: {member.report.message}"
            status.findings.append(
                Finding("error", "rollout-halted", message, member.name, "Correct the patches.")
            )
        if wanted and (gap := _shortfall(member, wanted)):
            stakes = (
                "it leads, so the patches are not in effect"
                if member.leader
                else "they would lapse if it came to lead"
            )
            status.findings.append(
                Finding(
                    "error",
                    "not-in-effect" if member.leader else "node-behind",
                    f"{gap}; {stakes}",
                    member.name,
                    "Apply them there, or run the agent.",
                )
            )
    leader = next((member for member in status.members if member.leader), None)
    if leader and wanted:
        stale = leader.name == session.name_of(status.wiring.node) and status.loaded is False
        status.leader, status.in_effect = leader.name, not (stale or _shortfall(leader, wanted))
    return status


def _check_files(session: Session, status: Status) -> Plan | None:
    node, state = status.wiring.node, status.state
    if state.needs is None:
        if node.wired:
            status.findings.append(STATE_LOST)
        return None
    try:
        plan = make_plan(session, status.wiring, state, Wish.unchanged(state))
    except Refused as refused:
        status.in_sync = False if node.version else None
        status.findings += [
            *refused.findings,
            Finding("note", "config-kept", "the running config stays as it is"),
        ]
        return None
    status.findings += [replace(each, forceable=False) for each in plan.findings if each.severity != "note"]
    if not errors_in(plan.findings):
        status.findings += [
            Finding("error", "drift", "is not as the recorded patches need it", edit.path, APPLY)
            for edit in plan.edits
            if not edit.retires_config
        ]
    status.in_sync = not any(each.code == "drift" for each in status.findings) and not errors_in(
        plan.findings
    )
    return plan


def _check_process(session: Session, status: Status, plan: Plan | None) -> None:
    wiring, rendering = status.wiring, plan.rendering if plan else None
    now = health.check(wiring)
    status.healthy, status.pid = not now.problem, now.instance.pid if now.instance else None
    if now.instance is None or now.problem:
        status.findings.append(
            Finding(
                "error",
                "unhealthy",
                f"the scheduler is unhealthy: {now.problem}",
                remedy="Run `schedpatch doctor`.",
            )
        )
        return
    if rendering:
        loaded = health.loaded(session.host, wiring, now.instance, rendering)
        status.loaded = False if loaded.differences else True if loaded.read else None
        if loaded.differences:
            message = f"the running scheduler does not have the patches: {'; '.join(loaded.differences[:3])}"
            status.findings.append(Finding("error", "not-loaded", message, remedy=APPLY))
        elif loaded.gap:
            status.findings.append(Finding("note", "unverified", f"not verified: {loaded.gap}"))
    api = checks.scheduler_access(session.host, wiring)
    try:
        rules = [*(rendering.rules if rendering else ()), *access.forbidden_in(wiring.supervisor.log())]
        status.findings += [
            replace(each, forceable=False) for each in checks.access_findings(api, wiring.node.version, rules)
        ]
        elects = parse_bool(wiring.node.flags.get("leader-elect", "true")) is not False
        status.leader = api.leader() if elects else socket.gethostname().lower()
    except http.Unreachable as error:
        status.findings.append(
            Finding("error", "api-unreachable", f"the scheduler cannot reach the API server: {error}")
        )
    if status.state.needs and status.leader:
        _check_effect(session, status)


def _check_effect(session: Session, status: Status) -> None:
    """Only the leading scheduler places pods."""
    if status.leader == socket.gethostname().lower():
        status.in_effect = status.loaded
        return
    try:
        with session.api(status.wiring.node) as api:
            leader, doubt = (
                next((each for each in api.members() if each.leader), None),
                "no such node is listed",
            )
    except ApiError as error:
        leader, doubt = None, str(error)
    if leader is None:
        message = f"{status.leader} leads, and whether it has the patches is not known: {doubt}"
        status.findings.append(Finding("warning", "leader-unknown", message))
        return
    gap = _shortfall(leader, digest_of(status.state.patches))
    status.in_effect = not gap
    if gap:
        message = f"the patches are not in effect: {leader.name} holds the scheduler's lease, and {gap}"
        remedy = "Apply them on every control-plane node."
        status.findings.append(Finding("error", "not-in-effect", message, remedy=remedy))


def _members(session: Session, status: Status) -> list[Member]:
    """This node is taken as it is found, since its last report may be old or may never have arrived."""
    node = status.wiring.node
    with session.api(node) as api:
        members = api.members()
    for index, member in enumerate(members):
        if member.name == session.name_of(node):
            said = member.report.message if member.report else ""
            own = coordination.report(session, node, said, drifted=status.in_sync is False)
            members[index] = replace(member, report=own, pod_ready=None)
    return members


def _shortfall(member: Member, wanted: str) -> str | None:
    report = member.report
    if report is None or report.condition == "unpatched":
        return "its scheduler is not patched"
    if report.patches_digest != wanted:
        return f"its patches differ ({', '.join(report.patches) or 'none'})"
    if report.condition != "in-sync":
        return f"it reports that it is {report.condition}"
    return None if member.runs_its_config else "its scheduler pod has lost schedpatch's config"

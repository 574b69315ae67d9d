"""The status of the whole control plane, from the reports of its nodes and its SchedulerPatches."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import mode
from typing import TYPE_CHECKING

from schedpatch.cluster import rescue
from schedpatch.cluster.errors import ApiError
from schedpatch.cluster.members import Member
from schedpatch.cluster.pods import STALLED_SECONDS, Pod, describe_failure, stall
from schedpatch.cluster.resources import FAILING, PREVIEWED, Resource
from schedpatch.config.tables.schema import DEFAULT_PROFILE
from schedpatch.model import Code, Finding, advise
from schedpatch.model.remedies import DOCTOR, RESCUE, ROLLBACK

if TYPE_CHECKING:
    from schedpatch.cluster.view import View


WAY_OUT = "Mend what it names, or remove the patch that brought that."


@dataclass(frozen=True)
class ControlPlane:
    members: list[Member]
    resources: list[Resource]
    findings: list[Finding]
    leader: str | None
    in_effect: bool | None


def examine(view: "View", members: list[Member], wanted: str | None = None) -> ControlPlane:
    """Check that every node has the patches with the digest `wanted`; by default, the most common one."""
    patched = [each.report.patches_digest for each in members if each.report and each.report.config_digest]
    wanted = wanted or (mode(patched) if patched else None)
    findings = [fault for member in members for fault in _node_findings(member, wanted)]
    findings += _reported_failures(members)
    if not members:
        findings.append(Finding("warning", "no-control-plane", "no node is labelled as a control-plane node"))
    try:
        resources = view.resources()
    except ApiError as error:
        resources = []
        findings.append(Finding("warning", "resources-unlisted", f"cannot list SchedulerPatches: {error}"))
    leader = next((member for member in members if member.leader), None)
    findings += _missing_agents(members, has_resources=bool(resources))
    pods = _unbound_pods(view) if wanted or not leader else []
    findings += _pod_findings(pods, is_reported=any(each.code == "pods-failing" for each in findings))
    if not leader:
        findings += _stall_findings(pods, view.server_time())
    findings += _resource_findings(resources)
    is_failing = any(each.code == "pods-failing" for each in findings)
    in_effect = not (why_behind(leader, wanted) or is_failing) if leader and wanted else None
    return ControlPlane(members, resources, findings, leader.name if leader else None, in_effect)


def _node_findings(member: Member, wanted: str | None) -> Iterator[Finding]:
    report = member.report
    if report and report.refused:
        message = f"its agent refuses the patches that it is given: {report.message}"
        yield Finding("error", "input-refused", message, member.name, "Correct the patches.")
    if report and report.halted:
        message = f"a change failed and was rolled back, which halts its rollout: {report.message}"
        yield Finding("error", "rollout-halted", message, member.name, "Correct the patches.")
    if report and report.unproven_input:
        message = f"its last change is not proven, which keeps the rollout waiting: {report.message}"
        yield Finding("error", "peer-unproven", message, member.name, advise("Run `{}` there.", DOCTOR))
    if wanted and (reason := why_behind(member, wanted)):
        code: Code = "not-in-effect" if member.leader else "node-behind"
        if member.leader:
            message = f"{reason}; it leads, so the patches are not in effect"
        else:
            message = f"{reason}; the patches would lapse if it came to lead"
        yield Finding("error", code, message, member.name, _remedy_for_behind(member))


def _remedy_for_behind(member: Member) -> str:
    if member.report and member.report.failed_input:
        return advise("They failed there, so take them off the other nodes with `{}`.", ROLLBACK)
    if member.has_agent is not None:
        return "Its agent's log says what it waits for."
    return "Apply them there, or run the agent."


def _reported_failures(members: Sequence[Member]) -> Iterator[Finding]:
    """Yield each reason that living agents give for failing pods, once."""
    nodes: dict[str, list[str]] = {}
    for member in members:
        if member.report and member.report.failing and member.has_agent:
            nodes.setdefault(member.report.failing, []).append(member.name)
    for message, names in nodes.items():
        yield Finding("error", "pods-failing", message, ", ".join(names), WAY_OUT)


def _missing_agents(members: Sequence[Member], *, has_resources: bool) -> Iterator[Finding]:
    for member in members:
        if member.has_lost_agent and (has_resources or (member.report and member.report.agent_patches)):
            message = "its agent is not running, so nothing checks or removes its patches"
            remedy = advise("Start it. If its pod is Pending, run `{}`.", RESCUE)
            yield Finding("error", "agent-missing", message, member.name, remedy)


def _unbound_pods(view: "View") -> list[Pod]:
    """Look at the pods themselves, which needs no agent. A user who may not list them sees only reports."""
    with contextlib.suppress(ApiError):
        return view.unbound_pods()
    return []


def _stall_findings(pods: Sequence[Pod], now: float) -> list[Finding]:
    """Report a pod that has long gone untried. Only with no leader is that certain to be no backlog."""
    for pod in (each for each in pods if each.spec.scheduler_name == DEFAULT_PROFILE and each.is_untried):
        if (created := pod.metadata.creation_timestamp) and now - created.timestamp() >= STALLED_SECONDS:
            remedy = advise("No scheduler leads. Run `{}` on a control-plane node.", DOCTOR)
            return [replace(stall(pod), remedy=remedy)]
    return []


def _pod_findings(pods: Sequence[Pod], *, is_reported: bool) -> Iterator[Finding]:
    failing = [pod for pod in pods if pod.is_failing and pod.spec.scheduler_name == DEFAULT_PROFILE]
    if failing and not is_reported:
        yield Finding("error", "pods-failing", describe_failure(failing), remedy=WAY_OUT)
    for pod in (each for each in pods if rescue.is_ours(each) and each.decision):
        message = f"is one of schedpatch's own pods, and has no node: {pod.message[:500]}"
        yield Finding("error", "agent-pending", message, str(pod), advise("Run `{}`.", RESCUE))


def _resource_findings(resources: Sequence[Resource]) -> Iterator[Finding]:
    for each in resources:
        where, remedy = f"SchedulerPatch {each.name}", f"See `kubectl describe schedulerpatch {each.name}`."
        degraded, ready = each.condition("Degraded"), each.condition("Ready")
        if degraded.status == "True":
            message = degraded.message.replace(f"{where}: ", "")
            is_only_previewed = each.is_preview and degraded.reason != FAILING
            yield Finding(
                "warning" if is_only_previewed else "error", "resource-degraded", message, where, remedy
            )
        elif "True" not in (ready.status, each.condition(PREVIEWED).status):
            message = ready.message or "no agent has reported on it yet"
            yield Finding("warning", "resource-pending", message, where, remedy)


def why_behind(member: Member, wanted: str) -> str | None:
    """Return why the node's scheduler does not run the `wanted` patches, or None if it does."""
    report = member.report
    if report is None or report.condition == "unpatched":
        return "its scheduler is not patched"
    if report.patches_digest != wanted:
        return f"its patches differ ({', '.join(report.patches) or 'none'})"
    if report.condition != "in-sync":
        return f"it reports that it is {report.condition}"
    return None if member.runs_its_config else "its scheduler pod has lost schedpatch's config"

"""The status of the whole control plane, from the reports of its nodes and its SchedulerPatches."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import mode
from typing import TYPE_CHECKING

from schedpatch.cluster.members import ApiError, Member
from schedpatch.cluster.resources import Resource
from schedpatch.model import Code, Finding, advise, refusal
from schedpatch.model.remedies import DOCTOR

if TYPE_CHECKING:
    from schedpatch.cluster.view import View


@dataclass(frozen=True)
class ControlPlane:
    members: list[Member]
    resources: list[Resource]
    findings: list[Finding]
    leader: str | None
    in_effect: bool | None


def from_kubeconfig(kubeconfig: str | os.PathLike[str] | None, context: str | None) -> ControlPlane:
    from schedpatch.cluster.kubeconfig import open_view  # The client is slow to import.

    with contextlib.closing(open_view(kubeconfig, context)) as view:
        try:
            return examine(view, view.members())
        except ApiError as error:
            message, remedy = f"cannot list the control plane: {error}", "Check that kubectl reaches it."
            raise refusal("api-unreachable", message, remedy=remedy) from None


def examine(view: "View", members: list[Member], wanted: str | None = None) -> ControlPlane:
    """Check that every node has the patches with the digest `wanted`; by default, the most common one."""
    patched = [each.report.patches_digest for each in members if each.report and each.report.config_digest]
    wanted = wanted or (mode(patched) if patched else None)
    findings = [fault for member in members for fault in _node_findings(member, wanted)]
    if not members:
        findings.append(Finding("warning", "no-control-plane", "no node is labelled as a control-plane node"))
    try:
        resources = view.resources()
    except ApiError as error:
        resources = []
        findings.append(Finding("warning", "resources-unlisted", f"cannot list SchedulerPatches: {error}"))
    leader = next((member for member in members if member.leader), None)
    in_effect = not why_behind(leader, wanted) if leader and wanted else None
    findings += _resource_findings(resources)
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
            message = f"{reason}; they would lapse if it came to lead"
        yield Finding("error", code, message, member.name, "Apply them there, or run the agent.")


def _resource_findings(resources: Sequence[Resource]) -> Iterator[Finding]:
    for each in resources:
        where, remedy = f"SchedulerPatch {each.name}", f"See `kubectl describe schedulerpatch {each.name}`."
        degraded, ready = each.condition("Degraded"), each.condition("Ready")
        if degraded.status == "True":
            message = degraded.message.replace(f"{where}: ", "")
            yield Finding("error", "resource-degraded", message, where, remedy)
        elif ready.status != "True":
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

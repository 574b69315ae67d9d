"""What an operation tells its caller. These are the Python API's results and, in camel case, the JSON."""

import difflib
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from schedpatch.cluster.members import Member
from schedpatch.cluster.resources import Resource
from schedpatch.config.documents import decode_leniently
from schedpatch.host import secrets
from schedpatch.model import AffectedWorkload, Edit, Finding, Owner, errors_in
from schedpatch.operations.change.run import Change
from schedpatch.operations.diagnose.control_plane import ControlPlane
from schedpatch.operations.diagnose.status import Status


@dataclass(frozen=True)
class FileChange:
    path: str
    action: Literal["create", "change", "delete"]
    diff: str


@dataclass(frozen=True)
class _ChangeFields:
    distro: str
    kube_version: str | None
    patches: list[str]
    """The names of the patches that the node has afterwards."""
    restarts: str | None
    """What the change restarts, in words."""
    edits: list[FileChange]
    findings: list[Finding]
    changed: bool
    verified: bool
    proofs: list[str]
    workloads: list[AffectedWorkload]
    """Those that lose nodes, worst first."""
    installed: bool
    """Whether the scheduler runs schedpatch's config afterwards. With no patches, that is the base."""
    adopted: bool
    persistence: str | None
    """What can undo the change on this distro. It is given by a plan, and by a node's first change."""


@dataclass(frozen=True)
class PlanResult(_ChangeFields):
    """What `apply` would do."""

    would_change: bool


@dataclass(frozen=True)
class ChangeResult(_ChangeFields):
    """What `apply`, `rollback` or `uninstall` did, and how far that was proven."""

    unverified: list[str]
    """What could not be proven, and why."""
    restarted: bool
    revision: int | None


@dataclass(frozen=True)
class RecordedPatch:
    name: str
    owner: Owner
    origin: str


@dataclass(frozen=True)
class NodeReport:
    name: str
    leader: bool
    ready: bool
    state: str
    patches: list[str]
    config_digest: str
    message: str


@dataclass(frozen=True)
class ResourceReport:
    """A SchedulerPatch's conditions. None is one that no agent has set for its present spec, or keeps up."""

    name: str
    accepted: bool | None
    ready: bool | None
    degraded: bool | None
    message: str


@dataclass(frozen=True)
class StatusResult:
    """The state of a node or a control plane. A field is None if it is unknown or does not apply."""

    ok: bool
    findings: list[Finding]
    distro: str | None = None
    kube_version: str | None = None
    revision: int | None = None
    revision_time: str | None = None
    installed: bool | None = None
    adopted: bool | None = None
    patches: list[RecordedPatch] = field(default_factory=list)
    held: list[str] = field(default_factory=list)
    in_sync: bool | None = None
    healthy: bool | None = None
    pid: int | None = None
    loaded: bool | None = None
    leader: str | None = None
    in_effect: bool | None = None
    nodes: list[NodeReport] | None = None
    resources: list[ResourceReport] | None = None


def of_plan(change: Change) -> PlanResult:
    fields = _change_fields(change, with_persistence=change.needed)
    return PlanResult(**fields, changed=False, verified=False, would_change=change.needed)


def of_change(change: Change) -> ChangeResult:
    return ChangeResult(
        **_change_fields(change, with_persistence=change.needed and not change.state.installed),
        changed=change.needed or any(each.code == "recovered" for each in change.findings),
        verified=change.verified,
        unverified=change.gaps,
        restarted=change.restarted,
        revision=change.revision.number if change.revision else None,
    )


def of_status(status: Status | ControlPlane) -> StatusResult:
    is_ok = not errors_in(status.findings)
    result = StatusResult(is_ok, status.findings, leader=status.leader, in_effect=status.in_effect)
    if cluster := status.cluster if isinstance(status, Status) else status:
        nodes = [_node_report(each) for each in cluster.members]
        resources = list(map(_resource_report, cluster.resources))
        if cluster.members and all(each.has_lost_agent for each in cluster.members):
            resources = [replace(each, ready=None, degraded=None) for each in resources]
        result = replace(result, nodes=nodes, resources=resources)
    if not isinstance(status, Status):
        return result
    return replace(
        result,
        distro=status.wiring.node.distro,
        kube_version=status.wiring.node.version_text,
        revision=status.revision.number if status.revision else None,
        revision_time=status.revision.time if status.revision else None,
        installed=status.state.installed,
        adopted=status.state.adoption is not None,
        patches=[RecordedPatch(each.name, each.owner, each.origin) for each in status.state.patches],
        held=list(status.state.held),
        in_sync=status.in_sync,
        healthy=status.healthy,
        pid=status.pid,
        loaded=status.loaded,
    )


def diff_of(edit: Edit) -> str:
    old, new = (edit.path if content is not None else "/dev/null" for content in (edit.before, edit.after))
    lines = difflib.unified_diff(_masked_lines(edit.before), _masked_lines(edit.after), old, new, lineterm="")
    return "\n".join(lines) or f"--- {edit.path}\n+++ {edit.path}\n(only masked values or line ends change)"


def _masked_lines(content: bytes | None) -> list[str]:
    # Masked whole, since a secret's name may be on a line that the diff leaves out.
    return secrets.mask(decode_leniently(content or b"")).splitlines()


def _change_fields(change: Change, *, with_persistence: bool) -> dict[str, Any]:
    goal = change.plan.goal
    return {
        "distro": change.node.distro,
        "kube_version": change.node.version_text,
        "patches": [patch.name for patch in goal.patches],
        "restarts": change.wiring.supervisor.restart_subject if change.plan.restart else None,
        "edits": [FileChange(edit.path, edit.action, diff_of(edit)) for edit in change.plan.edits],
        "proofs": change.proofs,
        "workloads": change.workloads,
        "installed": goal.installed,
        "adopted": goal.adoption is not None,
        "persistence": change.node.persistence_note if with_persistence and goal.installed else None,
        "findings": list(dict.fromkeys(change.findings)),
    }


def _node_report(member: Member) -> NodeReport:
    name, leader, ready, report = member.name, member.leader, member.ready, member.report
    if report is None:
        return NodeReport(name, leader, ready, "unreported", [], "", "")
    state: str = (
        "drifted" if report.condition == "in-sync" and not member.runs_its_config else report.condition
    )
    if member.has_lost_agent and report.agent_patches:
        state = "no-agent"
    elif report.failing and member.has_agent:
        state = "failing"
    return NodeReport(name, leader, ready, state, list(report.patches), report.config_digest, report.message)


def _resource_report(resource: Resource) -> ResourceReport:
    accepted, ready, degraded = map(resource.condition, ("Accepted", "Ready", "Degraded"))
    as_bool = {"True": True, "False": False}
    is_accepted, is_ready, is_degraded = (as_bool.get(each.status) for each in (accepted, ready, degraded))
    message = degraded.message or ready.message
    return ResourceReport(resource.name, is_accepted, is_ready, is_degraded, message)

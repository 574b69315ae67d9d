"""`doctor` for a whole control plane, from what its agents publish and what the API server shows."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from schedpatch.cluster.errors import ApiError
from schedpatch.cluster.members import Member
from schedpatch.config.compose import compose
from schedpatch.config.profiles import profiles_of
from schedpatch.model import Finding, Refused, errors_in
from schedpatch.operations.diagnose import control_plane, harm
from schedpatch.operations.diagnose.doctor import UNCHECKED, UNREADABLE, DoctorResult
from schedpatch.operations.remote import record as records
from schedpatch.operations.remote.published import RUN_THE_AGENT, outdated
from schedpatch.simulator.snapshot import shapes
from schedpatch.verify.harm.comparison import Config
from schedpatch.verify.harm.settings import unknown_names

if TYPE_CHECKING:
    from schedpatch.cluster.view import View

ONLY_ON_A_NODE = Finding(
    "note",
    "not-checked",
    "a scheduler's log, and whether each workload still has a node, are checked only on a node",
)


def examine(view: "View", node: str | None) -> DoctorResult:
    members, published = view.members(), view.records()
    findings, distro = control_plane.examine(view, members).findings, None
    for member in (each for each in members if node in (None, each.name)):
        record = records.decode(published[member.name], member.name) if member.name in published else None
        findings += _scheduler_faults(view, member, record.pod if record else None)
        if record is None:
            message = "no agent has published its config, so that was not checked"
            findings.append(Finding("warning", "not-checked", message, member.name, RUN_THE_AGENT))
            continue
        distro = record.distro
        notes = records.findings_in(record.notes, member.name)
        findings += [*outdated(member, record), *records.findings_in(record.faults, member.name)]
        findings += (each for each in notes if each.code in UNREADABLE)
        if record.ingredients and (member.leader or node):
            findings += _against_the_cluster(view, records.with_placeholders(record.ingredients))
    is_complete = not any(each.code in (*UNCHECKED, "outdated") for each in findings)
    return DoctorResult(
        not errors_in(findings), distro, is_complete, [*dict.fromkeys(findings), ONLY_ON_A_NODE]
    )


def _scheduler_faults(view: "View", member: Member, pod: tuple[str, str] | None) -> Iterator[Finding]:
    """`pod` is the namespace and name in the scheduler's manifest, if its agent has published them."""
    report = member.report
    if report and report.condition in ("drifted", "stranded"):
        message = f"it reports that it is {report.condition}: {report.message}".removesuffix(": ")
        yield Finding(
            "error", "drift" if report.condition == "drifted" else "unhealthy", message, member.name
        )
    elif member.ready and not (report and report.condition == "changing"):
        if pod and member.pod_ready is None:
            member = view.with_static_pod(member, *pod)
        if member.pod_ready is False or (pod and member.pod_ready is None):
            yield _unready(member, *(pod or ("kube-system", "kube-scheduler")))


def _unready(member: Member, namespace: str, name: str) -> Finding:
    if member.pod_ready is None:
        message = f"its scheduler's pod, {namespace}/{name}-{member.name}, does not exist"
        remedy = "On that node, look at the scheduler's manifest and at `journalctl -u kubelet`."
        return Finding("error", "unhealthy", message, member.name, remedy)
    if member.pod_is_new:
        message = "its scheduler has only just started, and the kubelet has not yet found it ready"
        return Finding("note", "not-checked", message, member.name, "Run this again in a minute.")
    remedy = f"Look at `kubectl --namespace {namespace} logs {name}-{member.name}`."
    return Finding("error", "unhealthy", "its scheduler's pod is not ready", member.name, remedy)


def _against_the_cluster(view: "View", given: records.Ingredients) -> list[Finding]:
    """Find what the config names that no node has, and pods that name a profile that it lacks."""
    target = given.running
    try:
        profiles = profiles_of(compose(target, given.running_files, ()), target.version.minor)
        stock = Config.stock(target.version, target.flags, profiles).profiles
    except Refused:  # The faults in its files say why.
        return []
    findings: list[Finding] = []
    with contextlib.suppress(ApiError):
        nodes = (
            shapes.decoded(each, shapes.BareNode) for each in view.items(shapes.CLUSTER_KINDS["Node"].path)
        )
        findings += [*unknown_names(stock, profiles, nodes), *harm.unserved(view, profiles)]
    return [replace(each, forceable=False) for each in harm.unless_allowed(findings, given.patches)]

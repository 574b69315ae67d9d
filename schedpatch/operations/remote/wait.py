"""`wait`: follow SchedulerPatches until each is in force or previewed, or has failed."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, cast

from msgspec.structs import astuple

from schedpatch.cluster.errors import ApiAbsent
from schedpatch.cluster.resources import PREVIEWED, STALLED, Resource
from schedpatch.config.documents import choose_from
from schedpatch.model import RESOURCE_PREFIX, AffectedWorkload, Finding, errors_in, refusal
from schedpatch.operations.remote.record import Note, findings_in

if TYPE_CHECKING:
    from schedpatch.cluster.view import View

POLL_SECONDS = 0.5


@dataclass(frozen=True)
class ResourceOutcome:
    name: str
    state: Literal["ready", "previewed", "failed", "pending"]
    diff: str | None
    """Only a preview has one. It is empty if the config would stay as it is."""
    workloads: list[AffectedWorkload]


@dataclass(frozen=True)
class WaitResult:
    ok: bool
    resources: list[ResourceOutcome]
    findings: list[Finding]


def wait_for(
    view: "View", names: Sequence[str], timeout: float, progress: Callable[[str], object]
) -> WaitResult:
    """With no names, wait for them all. It ends at the first that fails."""
    deadline, said = time.monotonic() + timeout, ""
    resources = _named(view, names)
    while True:
        pending = [each for each in resources if _state_of(each) == "pending"]
        if not pending or "failed" in map(_state_of, resources) or time.monotonic() >= deadline:
            break
        if said != (step := f"Waiting for {pending[0].name}: {_holdup(pending[0])}"):
            progress(said := step)
        time.sleep(POLL_SECONDS)
        try:
            resources = _named(view, names)
        except ApiAbsent:  # On k3s, each node's change restarts an API server.
            continue
    findings = [finding for each in resources for finding in _findings(each)]
    return WaitResult(not errors_in(findings), list(map(_outcome, resources)), findings)


def _named(view: "View", names: Sequence[str]) -> list[Resource]:
    listed = {each.name: each for each in view.resources()}
    wanted = [each.removeprefix(RESOURCE_PREFIX) for each in names] or list(listed)
    for name in (each for each in wanted if each not in listed):
        remedy = choose_from(name, listed) if listed else "Create it with kubectl apply."
        raise refusal("no-such-patch", f"there is no SchedulerPatch called {name}", remedy=remedy)
    return [listed[name] for name in wanted]


def _state_of(resource: Resource) -> Literal["ready", "previewed", "failed", "pending"]:
    def holds(kind: str) -> bool:
        return resource.condition(kind).status == "True"

    if holds(STALLED) or (holds(PREVIEWED) and holds("Degraded")):
        return "failed"
    return "previewed" if holds(PREVIEWED) else "ready" if holds("Ready") else "pending"


def _holdup(resource: Resource) -> str:
    return resource.condition("Ready").message or "no agent has reported on it yet"


def _outcome(resource: Resource) -> ResourceOutcome:
    preview = resource.preview
    workloads = [AffectedWorkload(*astuple(each)) for each in preview.workloads] if preview else []
    return ResourceOutcome(resource.name, _state_of(resource), preview.diff if preview else None, workloads)


def _findings(resource: Resource) -> list[Finding]:
    state, where, preview = _state_of(resource), f"SchedulerPatch {resource.name}", resource.preview
    findings = findings_in(cast(list[Note], map(astuple, preview.findings)), "") if preview else []
    if state == "failed" and not errors_in(findings):
        message = resource.condition("Degraded").message.replace(f"{where}: ", "")
        findings.append(Finding("error", "resource-degraded", message, where))
    elif state == "pending":
        remedy = "Wait longer, or see `kubectl describe schedulerpatches`."
        findings.append(
            Finding("error", "resource-pending", f"is not ready: {_holdup(resource)}", where, remedy)
        )
    return findings

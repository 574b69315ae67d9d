"""`wait`: follow SchedulerPatches until each is in force, previewed or removed, or one has failed."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, NamedTuple, cast

from msgspec.structs import astuple

from schedpatch.cluster.errors import ApiAbsent
from schedpatch.cluster.resources import FAILING, GROUP, PREVIEWED, STALLED, Resource
from schedpatch.config.documents import choose_from
from schedpatch.model import (
    RESOURCE_PREFIX,
    AffectedWorkload,
    Finding,
    Refused,
    advise,
    command,
    errors_in,
    refusal,
)
from schedpatch.operations.remote.record import Note, decode, findings_in

if TYPE_CHECKING:
    from schedpatch.cluster.view import View

POLL_SECONDS = 0.5
RUN_DOCTOR = advise("Run `{}`.", command("doctor", "--cluster"))
Progress = Literal["ready", "previewed", "failed", "pending"]


@dataclass(frozen=True)
class ResourceOutcome:
    name: str
    state: Progress
    diff: str | None
    """Only a preview has one. It is empty if the config would stay as it is."""
    workloads: list[AffectedWorkload]


@dataclass(frozen=True)
class WaitResult:
    ok: bool
    resources: list[ResourceOutcome]
    findings: list[Finding]


class _Listing(NamedTuple):
    resources: list[Resource]
    holdups: dict[str, str]
    """What each unfinished resource waits for, by its name. A deleted one waits to be removed."""

    @property
    def has_failure(self) -> bool:
        return "failed" in map(_state_of, self.resources)


def wait_for(
    view: "View", names: Sequence[str], timeout: float, progress: Callable[[str], object]
) -> WaitResult:
    """With no names, wait for them all. It ends at the first that fails."""
    deadline, listing = time.monotonic() + timeout, _list(view, names)
    while listing.holdups and not listing.has_failure and time.monotonic() < deadline:
        progress("Waiting for {}: {}".format(*min(listing.holdups.items())))
        time.sleep(POLL_SECONDS)
        with contextlib.suppress(ApiAbsent):  # On k3s, each node's change restarts an API server.
            listing = _list(view, names)
    findings = [finding for each in listing.resources for finding in _findings(each)]
    for name, holdup in () if listing.has_failure else listing.holdups.items():
        exists = any(each.name == name for each in listing.resources)
        message = f"is not done after {timeout:g} s: {holdup}"
        remedy = "See `kubectl describe schedulerpatches`." if exists else RUN_DOCTOR
        findings.append(Finding("error", "resource-pending", message, f"SchedulerPatch {name}", remedy))
    return WaitResult(not errors_in(findings), list(map(_outcome, listing.resources)), findings)


def _list(view: "View", names: Sequence[str]) -> _Listing:
    listed = {each.name: each for each in view.resources()}
    if not (listed or view.has_crd()):
        remedy = "Check the context, or install schedpatch's chart."
        raise refusal("crd-missing", f"this cluster has no SchedulerPatches of {GROUP}", remedy=remedy)
    wanted = [each.rpartition("/")[2] for each in names] or list(listed)  # As in `schedulerpatch/NAME`.
    for name in (each for each in wanted if each not in listed):
        remedy = choose_from(name, listed) if listed else "Create it with kubectl apply."
        raise refusal("no-such-patch", f"there is no SchedulerPatch called {name}", remedy=remedy)
    resources = [listed[name] for name in wanted]
    holdups = {
        each.name: each.condition("Ready").message or "no agent has reported on it yet"
        for each in resources
        if _state_of(each) == "pending"
    }
    for node, name in () if names else _on_nodes(view):
        if name not in listed:
            holdups[name] = f"it was deleted, but {node} still has it"
    return _Listing(resources, holdups)


def _on_nodes(view: "View") -> Iterator[tuple[str, str]]:
    """Yield each node with each resource in its report, or in the record that its agent renews later."""
    members, published = view.members(), view.records()
    for member in members:
        yield from ((member.name, name) for name in (member.report.resources if member.report else ()))
        if not (member.has_agent and member.name in published):
            continue
        with contextlib.suppress(Refused):  # Another version's record.
            given = decode(published[member.name], member.name).ingredients
            patches = (each for each in (given.patches if given else ()) if each.is_from_cluster)
            yield from ((member.name, each.name.removeprefix(RESOURCE_PREFIX)) for each in patches)


def _state_of(resource: Resource) -> Progress:
    def holds(kind: str) -> bool:
        return resource.condition(kind).status == "True"

    if holds(STALLED):
        return "failed"
    if holds(PREVIEWED):  # What fails then is the spec in force.
        is_refused = resource.preview is not None and resource.preview.is_refused
        is_split = holds("Degraded") and resource.condition("Degraded").reason != FAILING
        return "failed" if is_refused or is_split else "previewed"
    return "ready" if holds("Ready") else "pending"


def _outcome(resource: Resource) -> ResourceOutcome:
    preview = resource.preview
    workloads = [AffectedWorkload(*astuple(each)) for each in preview.workloads] if preview else []
    return ResourceOutcome(resource.name, _state_of(resource), preview.diff if preview else None, workloads)


def _findings(resource: Resource) -> list[Finding]:
    state, where, preview = _state_of(resource), f"SchedulerPatch {resource.name}", resource.preview
    notes = cast(list[Note], map(astuple, preview.findings) if preview else ())
    findings = [
        replace(
            each,
            where=each.where
            if each.where.startswith(f"{where}:")
            else f"{where}: {each.where}".removesuffix(": "),
        )
        for each in findings_in(notes, "")
    ]
    degraded = resource.condition("Degraded")
    if degraded.status == "True" and state != "pending" and not errors_in(findings):
        message = degraded.message.replace(f"{where}: ", "")
        findings.append(
            Finding("error" if state == "failed" else "warning", "resource-degraded", message, where)
        )
    return findings

"""The SchedulerPatch resource, and how its conditions follow from each node's status entry."""

from collections.abc import Sequence
from datetime import datetime, timezone
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from schedpatch.cluster.members import Member

GROUP, VERSION, KIND, PLURAL = "schedpatch.io", "v1alpha1", "SchedulerPatch", "schedulerpatches"

APPLIED, PENDING, WAITING, HELD = "Applied", "Pending", "Waiting", "Held"
ROLLED_BACK, REFUSED, FAILING = "RolledBack", "Refused", "Failing"
PREVIEWED = "Previewed"
"""A node's state, and the condition that a preview has in place of Ready once every node has checked it."""
IN_PLACE = (APPLIED, FAILING)
FAULTS = (REFUSED, ROLLED_BACK, HELD, FAILING, WAITING)
"""The states that make a resource Degraded. The first that any node has is reported."""
STOPS_PODS = ("extender-blocks", "extender-failing", "pods-failing", "scheduling-stalled")
"""The reasons for Failing that keep pods from being placed. With any other, they are placed without it."""
ROUTINE_WAITS = ("", "rollout-busy", "standbys-first", "interrupted")
NO_RETRY = "It is not tried again until it changes."
STALLED = "Stalled"
"""A condition that is there only while it is true: a node has a fault that no retry mends."""


class _ApiObject(Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class Entry(_ApiObject, frozen=True):
    """One node's entry in the status. Only that node's agent writes it."""

    name: str
    state: str = ""
    reason: str = ""
    """The code of the finding behind the message."""
    message: str = ""
    revision: int = 0
    observed_generation: int = 0
    digest: str = ""
    """The digest of the spec, with its CA bundle inlined."""
    rollbacks: int = 0


class Condition(_ApiObject, frozen=True):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    observed_generation: int = 0
    last_transition_time: str = ""


class PreviewFinding(_ApiObject, frozen=True):
    severity: str
    code: str
    message: str
    where: str = ""
    remedy: str = ""


class PreviewWorkload(_ApiObject, frozen=True):
    workload: str
    nodes_before: int
    nodes_after: int
    lost_nodes: list[str]
    misplaced_pods: list[str]


class Preview(_ApiObject, frozen=True):
    """What applying the spec would do on one node."""

    node: str
    observed_generation: int
    diff: str = ""
    findings: tuple[PreviewFinding, ...] = ()
    workloads: tuple[PreviewWorkload, ...] = ()

    @property
    def is_refused(self) -> bool:
        return any(each.severity == "error" for each in self.findings)


class Status(_ApiObject, frozen=True):
    observed_generation: int = 0
    conditions: tuple[Condition, ...] = ()
    nodes: tuple[Entry, ...] = ()
    last_good: dict[str, Any] | None = None
    """The last spec that every node had, for a node that joins while the present one is bad."""
    preview: Preview | None = None

    def condition(self, kind: str) -> Condition:
        return next((each for each in self.conditions if each.type == kind), Condition(kind, "Unknown"))


class Metadata(_ApiObject, frozen=True):
    name: str
    uid: str = ""
    generation: int = 0
    resource_version: str = ""
    creation_timestamp: str = ""
    deletion_timestamp: str | None = None


class Resource(_ApiObject, frozen=True):
    metadata: Metadata
    spec: Any = None
    status: Status = Status()

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def is_preview(self) -> bool:
        return isinstance(self.spec, dict) and self.spec.get("preview") is True

    @property
    def preview(self) -> Preview | None:
        """The preview of the present spec."""
        found = self.status.preview
        return found if found and found.observed_generation == self.metadata.generation else None

    def condition(self, kind: str) -> Condition:
        """Return the condition, or an Unknown one if the spec has changed since it was set."""
        found = self.status.condition(kind)
        return found if found.observed_generation == self.metadata.generation else Condition(kind, "Unknown")

    def entry(self, node: str) -> Entry | None:
        return next((each for each in self.status.nodes if each.name == node), None)


def conditions_of(resource: Resource, members: Sequence[Member]) -> tuple[Condition, ...]:
    """Compute the conditions from the entries. Every agent gets the same, so none has to lead."""
    generation = resource.metadata.generation
    names = [each.name for each in members] or [each.name for each in resource.status.nodes]
    current = (each for each in resource.status.nodes if each.observed_generation == generation)
    entries = [each for each in current if each.name in names]
    placed = {each.name for each in entries if each.state in IN_PLACE}
    fault = next((each for state in FAULTS for each in entries if each.state == state), None)

    accepted = Condition("Accepted", "True" if entries else "Unknown", "Valid" if entries else PENDING)
    if fault and fault.state == REFUSED:
        reason = fault.reason.title().replace("-", "") or REFUSED
        accepted = Condition("Accepted", "False", reason, fault.message)

    degraded = Condition("Degraded", "False", "NoFault")
    if fault:
        degraded = Condition("Degraded", "True", fault.state, f"on {fault.name}: {fault.message}")

    behind = [name for name in names if name not in placed]
    stopped = next((each for each in entries if each.state == FAILING and each.reason in STOPS_PODS), None)
    if fault and fault.name in behind:
        ready = replace(degraded, type="Ready", status="False")
    elif stopped:
        ready = Condition("Ready", "False", FAILING, f"on {stopped.name}: {stopped.message}")
    elif lost := [each.name for each in members if each.has_lost_agent]:
        ready = Condition("Ready", "False", "AgentMissing", f"no agent is running on {', '.join(lost)}")
    elif behind or len({each.digest for each in entries}) != 1:
        ready = Condition("Ready", "False", PENDING, f"not yet on {', '.join(behind) or 'every node'}")
    else:
        caveat = f", but {degraded.message}" if fault else ""
        ready = Condition("Ready", "True", APPLIED, f"on every control-plane node{caveat}")
    conditions = [accepted, ready, degraded]
    if resource.is_preview:
        conditions = _as_preview(
            accepted, degraded, entries, [each.name for each in members if each.is_active]
        )
    if final := next(
        (each for each in entries if each.state in (REFUSED, HELD) or each.message.endswith(NO_RETRY)), None
    ):
        conditions.append(Condition(STALLED, "True", final.state, f"on {final.name}: {final.message}"))
    return tuple(_with_transition_time(each, resource) for each in conditions)


def _as_preview(
    accepted: Condition, degraded: Condition, entries: Sequence[Entry], active: Sequence[str]
) -> list[Condition]:
    """A preview is never Ready. To kstatus, one that has no such condition is done."""
    checked = {each.name for each in entries if each.state != PENDING}
    if waiting := [name for name in active if name not in checked]:
        return [
            accepted,
            Condition("Ready", "False", PENDING, f"not yet previewed on {', '.join(waiting)}"),
            degraded,
        ]
    previewed = Condition(PREVIEWED, "True", PREVIEWED, "nothing was changed; see status.preview")
    faulty = [replace(degraded, type="Ready", status="False")] if degraded.status == "True" else []
    return [accepted, *faulty, degraded, previewed]


def with_entry(
    resource: Resource,
    node: str,
    entry: Entry | None,
    members: Sequence[Member],
    spec: dict[str, Any] | None,
    preview: Preview | None = None,
) -> Status | None:
    """Return the status with this node's entry, or None if nothing changes. `spec` is for `last_good`."""
    before, names = resource.status, {each.name for each in members}
    # Drop the entries of removed nodes, unless this node is unlisted too: two such would fight.
    kept = (each for each in before.nodes if each.name in names or node not in names)
    others = [each for each in kept if each.name != node]
    nodes = tuple(sorted([*others, *filter(None, [entry])], key=lambda each: each.name))
    status = replace(before, nodes=nodes, observed_generation=resource.metadata.generation)
    status = replace(status, conditions=conditions_of(replace(resource, status=status), members))
    status = replace(status, preview=_shown_preview(resource.preview, preview))
    if entry and entry.state in IN_PLACE and not resource.is_preview:
        same_spec = {each.name for each in nodes if each.state in IN_PLACE and each.digest == entry.digest}
        if all(each.name in same_spec for each in members if each.ready):
            status = replace(status, last_good=spec)
    is_news = entry != resource.entry(node) and not _only_awaits_its_turn(entry, resource.entry(node))
    has_changed = is_news or _comparable(status) != _comparable(before)
    # An older CRD drops the preview, so its absence alone is no reason to write.
    return status if has_changed or before.preview not in (None, status.preview) else None


def _only_awaits_its_turn(entry: Entry | None, published: Entry | None) -> bool:
    """Return whether the entry says what its absence does. Writing it would wake every agent for nothing."""
    awaits = entry is not None and entry.state == PENDING and entry.reason in ROUTINE_WAITS
    return awaits and (
        published is None or (published.state == PENDING and published.reason in ROUTINE_WAITS)
    )


def _shown_preview(published: Preview | None, own: Preview | None) -> Preview | None:
    """Return the first node's preview, unless this node refuses what that one accepts."""
    if published and own and published.node != own.node and (published.is_refused or not own.is_refused):
        return published
    return own or published


def _comparable(status: Status) -> object:
    """Return the status without the parts that agents of two versions would keep overwriting."""
    conditions = [
        (each.type, each.status, each.reason, each.observed_generation)
        for each in status.conditions
        if each.type != STALLED
    ]
    return conditions, status.last_good


def _with_transition_time(condition: Condition, resource: Resource) -> Condition:
    earlier = resource.status.condition(condition.type)
    now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
    since = (earlier.status == condition.status and earlier.last_transition_time) or now
    return replace(condition, observed_generation=resource.metadata.generation, last_transition_time=since)

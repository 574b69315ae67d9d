"""A SchedulerPatch as the API server holds it, and the conditions that its nodes' entries add up to."""

from collections.abc import Sequence
from datetime import datetime, timezone
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from schedpatch.cluster.members import Member

GROUP, VERSION, KIND, PLURAL = "schedpatch.io", "v1alpha1", "SchedulerPatch", "schedulerpatches"

APPLIED, PENDING, WAITING, HELD = "Applied", "Pending", "Waiting", "Held"
ROLLED_BACK, REFUSED, FAILING = "RolledBack", "Refused", "Failing"
IN_PLACE = (APPLIED, FAILING)
FAULTS = (REFUSED, ROLLED_BACK, HELD, FAILING, WAITING)
"""The states that make it Degraded, the most telling first."""


class _Fields(Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class Entry(_Fields, frozen=True):
    """How one node stands. Only that node's agent writes it."""

    name: str
    state: str = ""
    reason: str = ""
    """The code of the finding behind the message."""
    message: str = ""
    revision: int = 0
    observed_generation: int = 0
    digest: str = ""
    """Of the spec and its CA."""
    rollbacks: int = 0


class Condition(_Fields, frozen=True):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    observed_generation: int = 0
    last_transition_time: str = ""


class Status(_Fields, frozen=True):
    observed_generation: int = 0
    conditions: tuple[Condition, ...] = ()
    nodes: tuple[Entry, ...] = ()
    last_good: dict[str, Any] | None = None
    """The last spec that every node had, for a node that joins while the present one is bad."""

    def condition(self, kind: str) -> Condition:
        return next((each for each in self.conditions if each.type == kind), Condition(kind, "Unknown"))


class Metadata(_Fields, frozen=True):
    name: str
    uid: str = ""
    generation: int = 0
    resource_version: str = ""
    creation_timestamp: str = ""
    deletion_timestamp: str | None = None


class Resource(_Fields, frozen=True):
    metadata: Metadata
    spec: Any = None
    status: Status = Status()

    @property
    def name(self) -> str:
        return self.metadata.name

    def condition(self, kind: str) -> Condition:
        """Unknown, if the spec has changed since."""
        found = self.status.condition(kind)
        return found if found.observed_generation == self.metadata.generation else Condition(kind, "Unknown")

    def entry(self, node: str) -> Entry | None:
        return next((each for each in self.status.nodes if each.name == node), None)


def conditions_of(resource: Resource, members: Sequence[Member]) -> tuple[Condition, ...]:
    """Every agent works out the same from the same entries, so none of them needs to be in charge."""
    generation = resource.metadata.generation
    names = [each.name for each in members] or [each.name for each in resource.status.nodes]
    current = (each for each in resource.status.nodes if each.observed_generation == generation)
    entries = [each for each in current if each.name in names]
    placed = {each.name for each in entries if each.state in IN_PLACE}
    fault = next((each for state in FAULTS for each in entries if each.state == state), None)

    accepted = Condition("Accepted", "True" if entries else "Unknown", "Valid" if entries else PENDING)
    if fault and fault.state == REFUSED:
        accepted = Condition("Accepted", "False", _camel(fault.reason), fault.message)

    degraded = Condition("Degraded", "False", "NoFault")
    if fault:
        degraded = Condition("Degraded", "True", fault.state, f"on {fault.name}: {fault.message}")

    behind = [name for name in names if name not in placed]
    if fault and fault.name in behind:
        ready = replace(degraded, type="Ready", status="False")
    elif behind or len({each.digest for each in entries}) != 1:
        ready = Condition("Ready", "False", PENDING, f"not yet on {', '.join(behind) or 'every node'}")
    else:
        trouble = f", but {degraded.message}" if fault else ""
        ready = Condition("Ready", "True", APPLIED, f"on every control-plane node{trouble}")
    return tuple(_dated(each, resource) for each in (accepted, ready, degraded))


def with_entry(
    resource: Resource, node: str, entry: Entry | None, members: Sequence[Member], spec: dict[str, Any] | None
) -> Status | None:
    """The status with this node's entry in it, or None if that would be no news. `spec` is what it has."""
    before, names = resource.status, {each.name for each in members}
    # A node that is not listed would only write its entry again, so it drops nobody's.
    kept = (each for each in before.nodes if each.name in names or node not in names)
    others = [each for each in kept if each.name != node]
    nodes = tuple(sorted([*others, *filter(None, [entry])], key=lambda each: each.name))
    status = replace(before, nodes=nodes, observed_generation=resource.metadata.generation)
    status = replace(status, conditions=conditions_of(replace(resource, status=status), members))
    if entry and entry.state in IN_PLACE:
        alike = {each.name for each in nodes if each.state in IN_PLACE and each.digest == entry.digest}
        if all(each.name in alike for each in members if each.ready):
            status = replace(status, last_good=spec)
    is_news = entry != resource.entry(node) or _gist(status) != _gist(before)
    return status if is_news else None


def _gist(status: Status) -> object:
    """Without the wording, over which agents of two versions would never stop correcting each other."""
    verdicts = [(each.type, each.status, each.reason, each.observed_generation) for each in status.conditions]
    return verdicts, status.last_good


def _dated(condition: Condition, resource: Resource) -> Condition:
    earlier = resource.status.condition(condition.type)
    now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
    since = earlier.last_transition_time if earlier.status == condition.status else ""
    return replace(
        condition, observed_generation=resource.metadata.generation, last_transition_time=since or now
    )


def _camel(code: str) -> str:
    return code.title().replace("-", "") or REFUSED

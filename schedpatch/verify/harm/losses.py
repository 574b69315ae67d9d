"""What it means for a workload that a change takes some of its nodes away."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from schedpatch.model import AffectedWorkload, Finding
from schedpatch.simulator.census import Member, Shape
from schedpatch.simulator.cluster import Object
from schedpatch.verify.harm.comparison import in_words

MAX_LOST_NODES = 10


class Allowed(NamedTuple):
    """The nodes that a pod may go to."""

    before: set[str]
    lawful: set[str]
    """Before, had the rules that the change restores been in force. Only these count against it."""
    after: set[str]

    @property
    def lost(self) -> set[str]:
        return self.before - self.after


class Losses:
    def __init__(self, nodes: Sequence[Object], shapes: Iterable[Shape]) -> None:
        self._pod_counts = Counter(
            name for shape in shapes for name, members in shape.workloads.items() for _ in members
        )
        self._labels = {each["metadata"]["name"]: each["metadata"].get("labels", {}) for each in nodes}
        self._affected: dict[str, AffectedWorkload] = {}
        self._stranded: dict[str, str] = {}
        """Why each workload that the change leaves without a node has none."""
        self._excused: set[str] = set()
        """The other workloads that have pods with no node afterwards."""

    def add(self, workload: str, members: list[Member], allowed: Allowed, reason: str) -> None:
        """Take in a workload's pods of one shape. `reason` is the scheduler's, under the new config."""
        if is_daemon := workload.startswith("DaemonSet "):  # Each of its pods can go only to its own node.
            own = {each.node for each in members}
            allowed = Allowed(*(each & own for each in allowed))
        if not allowed.lost:
            return
        self._record(workload, members, allowed)
        placed = [each for each in members if not each.is_waiting]
        kept = self._room_for(placed, allowed.after)
        if not is_daemon and kept < self._room_for(placed, allowed.lawful):
            crowded = f"only {kept:,} of its {len(placed):,} pods fit, one for each {placed[0].alone_in}"
            self._stranded[workload] = crowded if kept else f"the scheduler says: {reason}"
        elif is_daemon or not allowed.after:
            self._excused.add(workload)

    def findings(self, preface: str) -> Iterator[Finding]:
        if stranded := sorted(self._stranded):
            why = self._stranded[stranded[0]]
            why = f"Of {stranded[0]}, {why}" if stranded[1:] else why[0].upper() + why[1:]
            message = f"{preface}no node is left for {in_words(stranded)}. {why}"
            remedy = "Correct the patch, or move them first."
            yield Finding("error", "workload-stranded", message, remedy=remedy, forceable=True)
        if excused := sorted(self._excused - self._stranded.keys()):
            yield Finding(
                "warning", "nodes-lost", f"{preface}some pods of {in_words(excused)} can go on no node"
            )

    def worst_first(self) -> list[AffectedWorkload]:
        return sorted(self._affected.values(), key=lambda each: (each.nodes_after, each.workload))

    def _room_for(self, pods: list[Member], nodes: set[str]) -> int:
        """Return how many of the pods these nodes could hold, however large they were."""
        if not (pods and nodes):
            return 0
        if not (key := pods[0].alone_in):
            return len(pods)
        domains = {self._labels[each].get(key) for each in nodes}
        return len(pods) if None in domains else min(len(pods), len(domains))

    def _record(self, workload: str, members: list[Member], allowed: Allowed) -> None:
        lost = allowed.lost
        misplaced = [each.name for each in members if each.node in lost]
        counts = len(allowed.before), len(allowed.after)
        new = AffectedWorkload(workload, *counts, sorted(lost)[:MAX_LOST_NODES], misplaced)
        if earlier := self._affected.get(workload):
            worst = min(earlier, new, key=lambda each: each.nodes_after)
            new = replace(worst, misplaced_pods=earlier.misplaced_pods + misplaced)
        if workload.startswith("DaemonSet "):  # Its pods differ in shape where their nodes' taints do.
            total, lost_nodes = (
                self._pod_counts[workload],
                sorted({*lost, *(earlier.lost_nodes if earlier else ())}),
            )
            new = AffectedWorkload(
                workload,
                total,
                total - len(new.misplaced_pods),
                lost_nodes[:MAX_LOST_NODES],
                new.misplaced_pods,
            )
        self._affected[workload] = new

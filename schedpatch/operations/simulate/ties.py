"""Telling what a change does from how ties fell. The scheduler picks among equal nodes at random."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import product
from operator import and_, or_
from typing import NamedTuple

from schedpatch.config.merging.spreading import OVER_HOSTS
from schedpatch.model import Finding
from schedpatch.operations.simulate.comparison import ZONE_LABELS, Comparison, lost
from schedpatch.operations.simulate.results import LostSpread, Outcome, Unplaced
from schedpatch.simulator import volumes
from schedpatch.simulator.cluster import key_of
from schedpatch.simulator.owners import is_daemon_or_static
from schedpatch.simulator.placement import Placement
from schedpatch.simulator.scenario import Scenario, node_of

ENOUGH_RUNS = 10
"""A toss of a coin falls one way in all of these before, and the other in all after, once in a million."""
MAX_WORK = 40_000_000
"""Pods times nodes over all the runs of a side. It takes a scheduler a minute or two."""
WORK_FOR_ANY_POD = 300
BEYOND_TIES = 10
"""The nodes that must be freed, or hosts that a workload must lose, for one run to be proof."""
_RULES = ("nodeSelector", "affinity", "topologySpreadConstraints")


class Run(NamedTuple):
    placement: Placement
    outcome: Outcome


def runs_needed(scene: Scenario, before: Outcome, after: Outcome, spread: Sequence[LostSpread]) -> int:
    """Return how many runs each side needs, as far as the cluster's size allows, given the first of each."""
    freed = before.nodes_used - after.nodes_used
    is_clear = abs(freed) >= max(BEYOND_TIES, before.nodes_used / 10) or any(map(_is_clear, spread))
    if not (lost(before, after) or lost(after, before)) and (is_clear or not (freed or spread)):
        return 1
    nodes = len(scene.pool.names if scene.pool else scene.objects["nodes"])
    return max(1, min(ENOUGH_RUNS, MAX_WORK // (max(1, len(scene.pods)) * (nodes + WORK_FOR_ANY_POD))))


def _is_clear(spread: LostSpread) -> bool:
    return spread.before - spread.after >= max(BEYOND_TIES, spread.after)


def certain(spread: Iterable[LostSpread], runs: int) -> list[LostSpread]:
    """Drop what one run cannot show: a small loss by a workload that nothing was spreading."""
    return [
        each
        for each in spread
        if runs > 1 or _is_clear(each) or not each.workload.startswith(("Job ", "CronJob "))
    ]


def closest_pair(before: Sequence[Run], after: Sequence[Run]) -> tuple[Run, Run]:
    """Return the runs that differ least, which are the ones to show."""

    def distance(pair: tuple[Run, Run]) -> tuple[int, ...]:
        first, second = (each.outcome for each in pair)
        return (
            abs(first.unplaced - second.unplaced),
            len(lost(first, second)),
            abs(first.nodes_used - second.nodes_used),
        )

    return min(product(before, after), key=distance)


def surely_lost(shown: Sequence[Unplaced], before: Sequence[Run], after: Sequence[Run]) -> list[Unplaced]:
    """Return as many of `shown` as the best run after loses against the worst before.

    That is counted for each workload, and for all together, since ties may choose which one loses.
    """
    was, now = (
        [Counter(each.workload for each in run.outcome.unplaced_pods) for run in side]
        for side in (before, after)
    )
    extra = reduce(and_, now) - reduce(or_, was)
    unassigned = min(map(Counter.total, now)) - max(map(Counter.total, was)) - extra.total()
    found = []
    for each in shown:
        if extra[each.workload] > 0:
            extra[each.workload] -= 1
            found.append(each)
        elif unassigned > 0:
            unassigned -= 1
            found.append(each)
    return found


def findings(before: Sequence[Run], after: Sequence[Run], *, has_lost: bool) -> Iterator[Finding]:
    counts = [sorted({run.outcome.unplaced for run in side}) for side in (before, after)]
    if max(map(len, counts)) > 1:
        ranges = [" to ".join(map(str, dict.fromkeys((each[0], each[-1])))) for each in counts]
        message = f"ties decide how many pods are unplaced: {ranges[0]} before, and {ranges[1]} after"
        yield Finding(
            "warning", "ties", message, remedy=f"Of {len(after)} runs each, the closest two are shown."
        )
    if has_lost and len(after) < ENOUGH_RUNS:
        message = (
            f"the cluster is too large for {ENOUGH_RUNS} runs, so ties may have caused the pods that are lost"
        )
        yield Finding("warning", "ties", message, remedy="Simulate their node pool, with --only.")


def aligned(placement: Placement, scene: Scenario, compared: Comparison, config: str) -> Placement:
    """Swap the pods of nodes that the scheduler cannot tell apart, so that most stay where they are."""
    today = _contents({key_of(pod): node_of(pod) for pod in scene.pods}, compared)
    simulated = _contents(placement.nodes, compared)
    renamed: dict[str, str] = {}
    for nodes in _interchangeable(scene, compared, config):
        fullest_first = (
            sorted(nodes, key=lambda name: (-len(each[name]), each[name], name))
            for each in (simulated, today)
        )
        renamed |= dict(zip(*fullest_first, strict=True))
    swapped = Placement(
        {pod: renamed.get(node, node) for pod, node in placement.nodes.items()}, placement.reasons
    )
    return min(swapped, placement, key=lambda each: compared.moved(scene, each))


def _contents(homes: Mapping[str, str], compared: Comparison) -> dict[str, list[str]]:
    contents = defaultdict(list)
    for node, workload in sorted((node, compared.workloads[pod]) for pod, node in homes.items()):
        contents[node].append(workload)
    return contents


def _interchangeable(scene: Scenario, compared: Comparison, config: str) -> Iterable[list[str]]:
    """Group the nodes that have the same room, taints, fixed pods, and labels that anything mentions."""
    objects, hostname = scene.objects, OVER_HOSTS["topologyKey"]
    rules = {json.dumps([pod["spec"].get(key) for key in _RULES]) for pod in (*scene.pods, *objects["pods"])}
    storage = [
        [each["spec"].get("nodeAffinity") for each in objects.get(volumes.VOLUMES, ())],
        objects.get("storageclasses"),
    ]
    words = {*ZONE_LABELS, *re.findall(r"[\w./-]+", " ".join((config, json.dumps(storage), *rules)))}
    fixed: dict[str, Counter[str]] = defaultdict(Counter)
    for pod in objects["pods"]:
        key = key_of(pod)
        fixed[node_of(pod)].update(
            {compared.workloads[key] if is_daemon_or_static(pod) else key: 1, **compared.requests[key]}
        )
    groups = defaultdict(list)
    for node in objects["nodes"]:
        name, labels = node["metadata"]["name"], node["metadata"].get("labels", {})
        mentioned = {
            key: value
            for key, value in labels.items()
            if key in words and (key != hostname or value in words)
        }
        traits = [
            name in words and name,
            mentioned,
            node.get("spec"),
            node["status"]["allocatable"],
            fixed[name],
        ]
        if not scene.pool or name in scene.pool.names:
            groups[json.dumps(traits, sort_keys=True)].append(name)
    return groups.values()

"""A simulation from start to end. It changes nothing, on the node or in the cluster."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from schedpatch.model import Finding, refusal
from schedpatch.operations.patch_input import PatchInput
from schedpatch.operations.session import Session
from schedpatch.operations.simulate import caveats, comparison, packing, placing, sources, ties
from schedpatch.operations.simulate.comparison import Comparison
from schedpatch.operations.simulate.placing import Side
from schedpatch.operations.simulate.results import LostSpread, Progress, SimulationResult
from schedpatch.operations.simulate.ties import Run
from schedpatch.simulator import pools, scenario, workloads
from schedpatch.simulator.cluster import key_of
from schedpatch.simulator.placement import UndecodableObject
from schedpatch.simulator.scenario import node_of
from schedpatch.simulator.snapshot import manifests
from schedpatch.simulator.snapshot.objects import Objects, malformed

LEFT_OUT = ("extenders", "preemption")


@dataclass(frozen=True)
class Question:
    workload_files: Sequence[str]
    without: Sequence[str]
    only: Sequence[str]


def simulate(
    source: sources.Source, given: PatchInput, asked: Question, progress: Progress
) -> SimulationResult:
    progress("Reading", 0, None)
    workload = manifests.read(asked.workload_files) if asked.workload_files else None
    setups, cluster, findings = source.read(given, for_new_pods=bool(workload))
    # What the options foretell of the packing gives way to what is seen.
    findings = [*(each for each in findings if each.code != "packing"), *caveats.of_cluster(cluster)]
    keys, notes = workloads.add(workload, cluster) if workload else ([], [])
    added, (pool, leaving) = set(keys), _chosen_nodes(cluster, asked)
    compared, profiles = Comparison(cluster), {*setups.before.profiles, *setups.after.profiles}
    scene = scenario.of(cluster, profiles, added if workload else None, pool, leaving)
    findings += [*notes, *scene.findings, *caveats.of_pods(scene, cluster, compared)]
    findings += [*caveats.of_pool(scene, cluster), *caveats.of_removal(scene, leaving)]
    if not (scene.pods or added or leaving):
        remedy = "Add some with --workload."
        findings.append(Finding("note", "nothing-placed", "there is no pod to place", remedy=remedy))

    # What runs under a profile that only the patches have was placed by something else.
    staying = {
        key_of(pod)
        for pod in scene.pods
        if node_of(pod) in leaving
        or (node_of(pod) and pod["spec"]["schedulerName"] not in setups.before.profiles)
    }
    scenes = scene.keeping(staying), scene.without_nodes(leaving)
    sides = [Side("before", setups.before, scenes[0]), Side("after", setups.after, scenes[1])]
    try:
        # Placing twice under one config would only show how the ties fell.
        runs = _run(
            sides[:1] if setups.are_equal and not leaving else sides, compared, source.session, progress
        )
    except UndecodableObject as error:
        names = " or ".join(each.source for each in (cluster, workload) if each)
        raise malformed(f"holds an object that the scheduler cannot read: {error}", names) from error
    shown = ties.closest_pair(runs[0], runs[-1])
    if not (workload or leaving):
        config = " ".join(text for side in sides for text in side.setup.rendering.files.values())
        first, second = (
            ties.aligned(run.placement, own, compared, config) for run, own in zip(shown, scenes, strict=True)
        )
        shown = (
            Run(first, compared.outcome(scenes[0], first)),
            Run(second, compared.outcome(scenes[1], second)),
        )
    before, after = shown
    lost = ties.surely_lost(comparison.lost(before.outcome, after.outcome), runs[0], runs[-1])
    findings += ties.findings(runs[0], runs[-1], has_lost=bool(lost))
    findings += caveats.of_config(scenes[1], setups.after, after.placement, compared.requests)
    findings += packing.findings(scenes[1], setups.after, after.outcome, compared)
    return SimulationResult(
        str(setups.after.version),
        compared.now(added),
        before.outcome,
        after.outcome,
        compared.moved(scene, after.placement),
        len(runs[0]),
        sorted(pool.names) if pool else None,
        lost,
        ties.certain(_lost_spread(sides, runs, compared), len(runs[0])),
        list(LEFT_OUT),
        list(dict.fromkeys(findings)),
    )


def _chosen_nodes(cluster: Objects, asked: Question) -> tuple[pools.Pool | None, set[str]]:
    """Return the pool, and those of its nodes that are to go."""
    nodes = cluster["nodes"]
    pool = pools.Pool(nodes, pools.select(nodes, asked.only, "--only")) if asked.only else None
    in_play = pool.names if pool else {key[1:] for key in nodes}
    leaving = pools.select(nodes, asked.without, "--without") & in_play
    if asked.without and not leaving:
        raise refusal(
            "no-nodes", "names no node that --only does", where="--without", remedy="Leave one of them out."
        )
    if leaving == in_play:
        raise refusal(
            "no-nodes", "leaves no node to place pods on", where="--without", remedy="Name fewer nodes."
        )
    return pool, leaving


def _run(
    sides: Sequence[Side], compared: Comparison, session: Session, progress: Progress
) -> list[list[Run]]:
    """Return each side's runs: one, and more if ties could explain how those differ."""
    at_once = not session.has_cluster and placing.has_room_for_two()

    def place(step: str, times: int) -> list[list[Run]]:
        placed = placing.place(sides, times, partial(progress, step), session.stop, at_once=at_once)
        return [
            [Run(each, compared.outcome(side.scene, each)) for each in own]
            for side, own in zip(sides, placed, strict=True)
        ]

    runs = place("Placing pods", 1)
    first, second = runs[0][0].outcome, runs[-1][0].outcome
    if more := ties.runs_needed(sides[-1].scene, first, second, _lost_spread(sides, runs, compared)) - 1:
        runs = [
            own + others
            for own, others in zip(runs, place("Placing them again, to rule out ties", more), strict=True)
        ]
    return runs


def _lost_spread(
    sides: Sequence[Side], runs: Sequence[Sequence[Run]], compared: Comparison
) -> list[LostSpread]:
    before, after = (
        [sides[at].scene.decided.nodes | each.placement.nodes for each in runs[at]] for at in (0, -1)
    )
    return compared.lost_spread(before, after)

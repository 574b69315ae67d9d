"""A simulation from start to end. It changes nothing, on the node or in the cluster."""

from collections.abc import Sequence

from schedpatch.host import trace
from schedpatch.model import Finding, refusal
from schedpatch.operations.patch_input import PatchInput
from schedpatch.operations.session import Session
from schedpatch.operations.simulate import comparison, sources
from schedpatch.operations.simulate.results import Progress, SimulationResult
from schedpatch.simulator import feeding, scenario, workloads
from schedpatch.simulator.cluster import key_of
from schedpatch.simulator.isolation import SchedulerSetup
from schedpatch.simulator.placement import Placement, SimulationUnavailable, UndecodableObject
from schedpatch.simulator.scenario import Scenario
from schedpatch.simulator.snapshot import files
from schedpatch.simulator.snapshot.objects import malformed
from schedpatch.simulator.snapshot.shapes import WORKLOAD_KINDS

LEFT_OUT = ("extenders", "preemption")


def simulate(
    session: Session,
    given: PatchInput,
    snapshot: str | None,
    workload_files: Sequence[str],
    progress: Progress,
) -> SimulationResult:
    progress("Reading", 0, None)
    added = [files.read(path, WORKLOAD_KINDS) for path in workload_files]
    setups, cluster, findings = sources.read(session, given, snapshot, for_new_pods=bool(added))
    new: set[str] = set()
    for workload in added:
        keys, notes = workloads.add(workload, cluster)
        new.update(keys)
        findings += notes
    profiles = {*setups.before.profiles, *setups.after.profiles}
    scene = scenario.of(cluster, profiles, new if added else None)
    if not scene.pods:
        remedy = "Add some with --workload."
        findings.append(Finding("note", "nothing-placed", "there is no pod to place", remedy=remedy))

    try:
        first = _place(session, setups.before, scene, "before", progress)
        # Placing twice under one config would only show how the ties fell.
        second = first if setups.are_equal else _place(session, setups.after, scene, "after", progress)
    except UndecodableObject as error:
        names = " or ".join(each.source for each in (cluster, *added))
        raise malformed(f"holds an object that the scheduler cannot read: {error}", names) from error
    compared = comparison.Comparison(scene)
    before, after = compared.outcome(first), compared.outcome(second)
    return SimulationResult(
        str(setups.after.version),
        before,
        after,
        comparison.lost(before, after),
        compared.lost_spread(first, second),
        list(LEFT_OUT),
        list(dict.fromkeys([*findings, *scene.findings])),
    )


def _place(
    session: Session, setup: SchedulerSetup, scene: Scenario, side: str, progress: Progress
) -> Placement:
    profiles = setup.profiles
    served = [pod for pod in scene.pods if pod["spec"]["schedulerName"] in profiles]
    unserved = [pod for pod in scene.pods if pod["spec"]["schedulerName"] not in profiles]
    reasons = {key_of(pod): f"no profile is called {pod['spec']['schedulerName']}" for pod in unserved}

    def on_placed(done: int) -> None:
        progress(f"Placing pods, {side}", done, len(served))

    try:
        with trace.timed("place", side=side, pods=len(served)):
            placement = feeding.place_in_order(setup, scene.objects, served, on_placed, session.stop)
    except UndecodableObject:
        raise
    except SimulationUnavailable as error:
        config = "the patched config" if side == "after" else "the config as it is"
        remedy = "On a node, the plan command checks a config against its scheduler."
        raise refusal("not-simulated", f"{config} could not be simulated: {error}", remedy=remedy) from error
    return Placement(placement.nodes, placement.reasons | reasons)

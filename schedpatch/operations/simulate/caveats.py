"""What a simulation's picture would otherwise hide, each with the number of pods that it concerns."""

from collections import Counter
from collections.abc import Iterator, Mapping

from schedpatch.config import urls
from schedpatch.config.documents import dig
from schedpatch.config.profiles import REQUIRED
from schedpatch.model import Finding
from schedpatch.model.wording import count, some_pods
from schedpatch.operations.simulate.comparison import Comparison
from schedpatch.simulator import volumes
from schedpatch.simulator.cluster import Object, key_of
from schedpatch.simulator.isolation import SchedulerSetup
from schedpatch.simulator.owners import controller_of, is_daemon_or_static, is_finished
from schedpatch.simulator.placement import Placement
from schedpatch.simulator.scenario import Scenario, is_live, node_of
from schedpatch.simulator.snapshot.objects import Objects

MANY_WITHOUT_REQUESTS = 0.1


def of_cluster(cluster: Objects) -> Iterator[Finding]:
    pods = cluster["pods"].items()
    if ending := [key for key, pod in pods if node_of(pod) and not (is_live(pod) or is_finished(pod))]:
        yield Finding("note", "left-out", f"the room of terminating pods counts as free: {some_pods(ending)}")
    if astray := [
        key
        for key, pod in pods
        if node_of(pod) and is_live(pod) and f"/{node_of(pod)}" not in cluster["nodes"]
    ]:
        message = f"a node that pods are on is not in {cluster.source}: {some_pods(astray)}"
        yield Finding(
            "warning", "incomplete", message, remedy="Take a snapshot of all nodes, and choose with --only."
        )


def of_pods(scene: Scenario, cluster: Objects, compared: Comparison) -> Iterator[Finding]:
    keys = [key_of(pod) for pod in scene.pods]
    if bare := [key for key in keys if not compared.requests[key].keys() & {"cpu", "memory"}]:
        message = (
            f"{len(bare):,} of the {count(len(keys), 'pod')} request no CPU or memory, such as {bare[0]}, "
            "so the bars and the empty nodes say nothing of their real load"
        )
        is_many = len(bare) >= MANY_WITHOUT_REQUESTS * len(keys)
        yield Finding("warning" if is_many else "note", "no-requests", message, remedy="Give them requests.")
    lacking = Counter(each for pod in scene.pods for each in set(_lacking_storage(pod, cluster)))
    for what, pods in lacking.items():
        message = f"there is no {what}, so {count(pods, 'pod')} may be shown not to fit"
        yield Finding(
            "warning",
            "incomplete",
            message,
            remedy="Add pvc, pv and storageclasses to the snapshot or the workload.",
        )


def _lacking_storage(pod: Object, cluster: Objects) -> Iterator[str]:
    for key in volumes.claims_of(pod):
        if (claim := cluster[volumes.CLAIMS].get(key)) is None:
            yield f"claim {key}"
        elif name := claim["spec"].get("volumeName"):
            yield from [] if f"/{name}" in cluster[volumes.VOLUMES] else [f"volume {name}"]
        elif f"/{(name := claim['spec'].get('storageClassName'))}" not in cluster["storageclasses"]:
            yield {None: "default storage class", "": "free volume without a storage class"}.get(
                name, f"storage class {name}"
            )


def of_config(
    scene: Scenario, setup: SchedulerSetup, placement: Placement, requests: Mapping[str, Mapping[str, int]]
) -> Iterator[Finding]:
    for extender in setup.rendering.extenders:
        managed = {each.get("name") for each in extender.get("managedResources", ())}
        if seen := sum(not managed or not managed.isdisjoint(requests[key_of(pod)]) for pod in scene.pods):
            url = urls.without_password(extender.get("urlPrefix", ""))
            yield Finding(
                "note", "left-out", f"the extender at {url} was not asked about {count(seen, 'pod')}"
            )
    for profile in setup.profiles.values():
        if profile.foreign_plugins and (
            pods := sum(pod["spec"]["schedulerName"] == profile.name for pod in scene.pods)
        ):
            names = ", ".join(sorted(profile.foreign_plugins))
            message = f"{names} saw no custom resources or metrics for {count(pods, 'pod')}"
            yield Finding("note", "left-out", message)
    lowest = min((pod["spec"].get("priority", 0) for pod in scene.objects["pods"]), default=None)
    unplaced = (
        pod
        for pod in scene.pods
        if key_of(pod) in placement.reasons and pod["spec"].get("preemptionPolicy") != "Never"
    )
    if lowest is not None and (
        stronger := [key_of(pod) for pod in unplaced if pod["spec"].get("priority", 0) > lowest]
    ):
        yield Finding(
            "note", "left-out", f"preemption was not tried, and may make room for {some_pods(stronger)}"
        )


def of_pool(scene: Scenario, cluster: Objects) -> Iterator[Finding]:
    if not (pool := scene.pool):
        return
    placed = {key_of(pod) for pod in scene.pods}
    groups = {
        "these were kept to the pool, but may go to other nodes": [
            key_of(pod) for pod in scene.pods if not pool.confines(pod)
        ],
        "the affinity or spread of these saw only the pool's pods": [
            key_of(pod) for pod in scene.pods if _looks_at_others(pod)
        ],
        "these are Pending, and were left out since they do not need the pool": [
            key
            for key, pod in cluster["pods"].items()
            if is_live(pod) and not (node_of(pod) or key in placed or pool.confines(pod))
        ],
    }
    yield from (
        Finding("note", "left-out", f"{what}: {some_pods(keys)}") for what, keys in groups.items() if keys
    )


def _looks_at_others(pod: Object) -> bool:
    spec = pod["spec"]
    return bool(spec.get("topologySpreadConstraints")) or any(
        dig(spec, "affinity", kind, REQUIRED) for kind in ("podAffinity", "podAntiAffinity")
    )


def of_removal(scene: Scenario, leaving: set[str]) -> Iterator[Finding]:
    stuck = (pod for pod in scene.objects["pods"] if node_of(pod) in leaving and not is_daemon_or_static(pod))
    if unknown := [key for pod in stuck if (key := key_of(pod)) not in scene.decided.nodes]:
        message = (
            f"these must leave too, but were not placed, so their room is not shown: {some_pods(unknown)}"
        )
        yield Finding("warning", "not-simulated", message)
    if orphans := [key_of(pod) for pod in scene.pods if node_of(pod) in leaving and not controller_of(pod)]:
        yield Finding(
            "warning",
            "left-out",
            f"these were placed, but no controller would make them again: {some_pods(orphans)}",
        )

"""Turning placements into loads, and comparing them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from schedpatch.operations.simulate.results import LostSpread, NodeLoad, Outcome, ResourceLoad, Unplaced
from schedpatch.simulator import resources
from schedpatch.simulator.cluster import Object, key_of
from schedpatch.simulator.owners import is_daemon_or_static, workload_of
from schedpatch.simulator.placement import Placement
from schedpatch.simulator.scenario import Scenario, is_live, node_of
from schedpatch.simulator.snapshot.objects import Objects

ZONE_LABELS = ("topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone")
KEPT_SPREAD = 0.75
"""A workload that keeps more than this share of its hosts or zones is not reported."""
PENDING = "it is Pending today"


class Comparison:
    def __init__(self, cluster: Objects) -> None:
        self._nodes = list(cluster["nodes"].values())
        self._pods = {key: pod for key, pod in cluster["pods"].items() if is_live(pod)}
        self._uncounted = {key for key, pod in self._pods.items() if is_daemon_or_static(pod)}
        self.workloads = {key: workload_of(pod) for key, pod in self._pods.items()}
        self.requests = {key: resources.all_requested(pod) for key, pod in self._pods.items()}
        self._extended = sorted(
            {name for each in self.requests.values() for name in each if resources.is_extended(name)}
        )

    def now(self, added: Collection[str]) -> Outcome:
        homes = {key: node_of(pod) for key, pod in self._pods.items() if key not in added}
        running = {key: node for key, node in homes.items() if node}
        pending = {key: PENDING for key, node in homes.items() if not node}
        return self._outcome(self._nodes, running, len(running.keys() - self._uncounted), pending)

    def outcome(self, scene: Scenario, placement: Placement) -> Outcome:
        homes = {key_of(pod): node_of(pod) for pod in scene.objects["pods"]} | placement.nodes
        placed = len(scene.decided.nodes) + len(placement.nodes)
        return self._outcome(scene.objects["nodes"], homes, placed, scene.decided.reasons | placement.reasons)

    def _outcome(
        self, nodes: Iterable[Object], homes: Mapping[str, str], placed: int, reasons: Mapping[str, str]
    ) -> Outcome:
        pods = Counter(node for pod, node in homes.items() if pod not in self._uncounted)
        requested: dict[str, Counter[str]] = defaultdict(Counter)
        for pod, node in homes.items():
            requested[node].update(self.requests[pod])
        room = sorted((node["metadata"]["name"], node["status"]["allocatable"]) for node in nodes)
        loads = {name: self._load(pods[name], requested[name], allocatable) for name, allocatable in room}
        unplaced = [Unplaced(pod, self.workloads[pod], reason) for pod, reason in sorted(reasons.items())]
        return Outcome(
            placed, len(unplaced), sum(bool(load.pods) for load in loads.values()), loads, unplaced
        )

    def _load(self, pods: int, requested: Counter[str], allocatable: Object) -> NodeLoad:
        cpu, memory = (resources.amount(allocatable, name) for name in ("cpu", "memory"))
        extended = {
            name: ResourceLoad(requested[name], resources.amount(allocatable, name))
            for name in self._extended
            if name in allocatable or requested[name]
        }
        return NodeLoad(pods, requested["cpu"], cpu, requested["memory"], memory, extended)

    def moved(self, scene: Scenario, placement: Placement) -> int:
        """Return how many running pods have another node in `placement`, counting replicas as alike."""
        homes = Counter((self.workloads[key_of(pod)], node_of(pod)) for pod in scene.pods if node_of(pod))
        return (homes - Counter((self.workloads[pod], node) for pod, node in placement.nodes.items())).total()

    def lost_spread(
        self, before: Sequence[Mapping[str, str]], after: Sequence[Mapping[str, str]]
    ) -> list[LostSpread]:
        """Return the workloads that are less spread out in every run, worst first.

        A run is each pod's node. Only the pods that have one in all of them count.
        """
        members = defaultdict(list)
        for pod in set(before[0]).intersection(*before, *after):
            members[self.workloads[pod]].append(pod)
        found = []
        for over, domains in self._topology_domains().items():
            for workload, pods in members.items():
                spans = [len({domains.get(run[pod]) for pod in pods} - {None}) for run in (*before, *after)]
                was, now = min(spans[: len(before)]), max(spans[len(before) :])
                if now < was and now <= KEPT_SPREAD * was:
                    found.append(LostSpread(workload, len(pods), over, was, now))
        return sorted(found, key=lambda each: (each.after, -each.before, each.workload, each.over))

    def _topology_domains(self) -> dict[str, dict[str, str]]:
        """Return each node's host and each node's zone."""
        labels = {node["metadata"]["name"]: node["metadata"].get("labels", {}) for node in self._nodes}
        zones = {name: own[key] for name, own in labels.items() for key in ZONE_LABELS[::-1] if key in own}
        return {"hosts": {name: name for name in labels}, "zones": zones}


def lost(before: Outcome, after: Outcome) -> list[Unplaced]:
    """Return the pods that no longer fit: per workload, as many as its unplaced replicas have grown by."""
    extra = Counter(each.workload for each in after.unplaced_pods)
    extra.subtract(each.workload for each in before.unplaced_pods)
    already, found = {each.pod for each in before.unplaced_pods}, []
    for each in after.unplaced_pods:
        if each.pod not in already and extra[each.workload] > 0:
            extra[each.workload] -= 1
            found.append(each)
    return found

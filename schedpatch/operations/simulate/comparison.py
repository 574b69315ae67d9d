"""Comparing where pods were placed before and after the patches."""

from collections import Counter, defaultdict

from schedpatch.operations.simulate.results import LostSpread, NodeLoad, Outcome, Unplaced
from schedpatch.simulator import resources
from schedpatch.simulator.cluster import key_of
from schedpatch.simulator.owners import is_daemon_or_static, workload_of
from schedpatch.simulator.placement import Placement
from schedpatch.simulator.scenario import Scenario

ZONE_LABELS = ("topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone")
KEPT_SPREAD = 0.75
"""A workload that keeps more than this share of its hosts or zones is not reported: ties are random."""


class Comparison:
    def __init__(self, scenario: Scenario) -> None:
        fixed_pods = scenario.objects["pods"]
        self._nodes = {node["metadata"]["name"]: node for node in scenario.objects["nodes"]}
        self._fixed_pods = {key_of(pod): pod["spec"]["nodeName"] for pod in fixed_pods}
        pods = {key_of(pod): pod for pod in (*fixed_pods, *scenario.pods)}
        self._workloads = {key: workload_of(pod) for key, pod in pods.items() if not is_daemon_or_static(pod)}
        self._requests = {
            key: (resources.requested(pod, "cpu"), resources.requested(pod, "memory"))
            for key, pod in pods.items()
        }

    def outcome(self, placement: Placement) -> Outcome:
        pods, cpu, memory = Counter[str](), Counter[str](), Counter[str]()
        for pod, node in (self._fixed_pods | placement.nodes).items():
            pods[node] += pod in self._workloads
            cpu[node] += self._requests[pod][0]
            memory[node] += self._requests[pod][1]
        nodes = {
            name: NodeLoad(
                pods[name],
                cpu[name],
                resources.amount(node["status"]["allocatable"], "cpu"),
                memory[name],
                resources.amount(node["status"]["allocatable"], "memory"),
            )
            for name, node in sorted(self._nodes.items())
        }
        unplaced = [
            Unplaced(pod, self._workload(pod), reason) for pod, reason in sorted(placement.reasons.items())
        ]
        return Outcome(len(placement.nodes), len(unplaced), len(+pods), nodes, unplaced)

    def lost_spread(self, before: Placement, after: Placement) -> list[LostSpread]:
        """Return the workloads that are less spread out, worst first. Only pods placed both times count."""
        members = defaultdict(list)
        for pod in before.nodes.keys() & after.nodes.keys():
            members[self._workload(pod)].append(pod)
        found = []
        for over, domains in self._topology_domains().items():
            for workload, pods in members.items():
                was, now = (
                    len({domains.get(side.nodes[pod]) for pod in pods} - {None}) for side in (before, after)
                )
                if now < was and now <= KEPT_SPREAD * was:
                    found.append(LostSpread(workload, len(pods), over, was, now))
        return sorted(found, key=lambda each: (each.after, -each.before, each.workload, each.over))

    def _workload(self, pod: str) -> str:
        return self._workloads.get(pod, f"Pod {pod}")

    def _topology_domains(self) -> dict[str, dict[str, str]]:
        """Return each node's host and each node's zone."""
        labels = {name: node["metadata"].get("labels", {}) for name, node in self._nodes.items()}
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

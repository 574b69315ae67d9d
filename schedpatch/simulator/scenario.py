"""Which of a cluster's pods a simulation places, and which stay where they are."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from schedpatch.config.documents import dig
from schedpatch.config.tables.schema import DEFAULT_PROFILE
from schedpatch.model import Finding
from schedpatch.model.wording import some_pods
from schedpatch.simulator import kubelet, resources, volumes
from schedpatch.simulator.cluster import Object, key_of
from schedpatch.simulator.owners import (
    controller_of,
    is_daemon_or_static,
    is_finished,
    was_created_on_its_node,
)
from schedpatch.simulator.placement import Placement
from schedpatch.simulator.pools import Pool
from schedpatch.simulator.snapshot.objects import NAMESPACE_LABEL, Objects

_SPREAD_OWNERS = {"ReplicaSet": "replicasets", "StatefulSet": "statefulsets"}
_TEMPLATE_OWNERS = {**_SPREAD_OWNERS, "ReplicationController": "replicationcontrollers", "Job": "jobs"}
_PER_POD_LABELS = (
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "controller-revision-hash",
)
_DEVICE_CLASS_PREFIX = "deviceclass.resource.kubernetes.io/"
_ADD_VOLUMES_REMEDY = "Add pvc, pv and storageclasses to the snapshot."
_PINNED = ("the spec names the node", "")


@dataclass(frozen=True)
class Scenario:
    objects: dict[str, list[Object]]
    """The cluster's objects by resource. Its pods are those that stay where they are."""
    pods: list[Object]
    """The pods to place, in order. One that runs today still has its node."""
    decided: Placement
    """The pods that count without being given to the scheduler. Those with a node are among `objects`."""
    pool: Pool | None = None
    findings: list[Finding] = field(default_factory=list)

    def for_scheduler(self) -> tuple[dict[str, list[Object]], list[Object]]:
        """Return the objects that the scheduler sees, and the pods that it is given."""
        objects = _on_nodes(self.objects, self.pool.names) if self.pool else self.objects
        return objects, [
            pod | {"spec": pod["spec"] | {"nodeName": "", "preemptionPolicy": "Never"}} for pod in self.pods
        ]

    def keeping(self, keys: Collection[str]) -> "Scenario":
        """Return the scenario in which these running pods are not placed, but stay."""
        kept = [pod for pod in self.pods if key_of(pod) in keys]
        return replace(
            self,
            objects=self.objects | {"pods": [*self.objects["pods"], *kept]},
            pods=[pod for pod in self.pods if key_of(pod) not in keys],
            decided=Placement(
                self.decided.nodes | {key_of(pod): node_of(pod) for pod in kept}, self.decided.reasons
            ),
        )

    def without_nodes(self, nodes: Collection[str]) -> "Scenario":
        homes = self.decided.nodes.items()
        kept = {pod: node for pod, node in homes if node not in nodes}
        gone = {pod: f"it must run on {node}, which is removed" for pod, node in homes if node in nodes}
        rest = {node["metadata"]["name"] for node in self.objects["nodes"]}.difference(nodes)
        return replace(
            self, objects=_on_nodes(self.objects, rest), decided=Placement(kept, self.decided.reasons | gone)
        )


def of(
    cluster: Objects,
    profiles: Collection[str],
    added: Collection[str] | None,
    pool: Pool | None = None,
    leaving: Collection[str] = (),
) -> Scenario:
    """Choose the pods to place: those with the keys `added`, or if that is None, all that can move.

    When nodes are `leaving`, their pods are placed too, and no other pod that runs is moved.
    """
    staying, moving, new_on_node = [], [], []
    settled: dict[str, str] = {}
    skipped: dict[tuple[str, str], list[str]] = defaultdict(list)
    devices = {dig(each, "spec", "extendedResourceName") for each in cluster["deviceclasses"].values()}
    for key, pod in cluster["pods"].items():
        spec, node = pod["spec"], node_of(pod)
        spec["schedulerName"] = spec.get("schedulerName") or DEFAULT_PROFILE
        if not is_live(pod):
            continue
        if added and key in added and node:
            new_on_node.append(pod)
            continue
        is_wanted = not is_daemon_or_static(pod) and (
            node in leaving or (key in added if added is not None else not pool or pool.has(pod))
        )
        reason = _why_unmovable(pod, cluster, profiles, devices) if is_wanted else None
        pod["metadata"].pop("managedFields", None)
        pod.pop("status", None)
        if reason:
            skipped[reason].append(key)
        if is_wanted and not reason and not (leaving and node and node not in leaving):
            moving.append(pod)
            _add_missing_owner(pod, cluster)
        elif f"/{node}" in cluster["nodes"]:
            staying.append(pod)
            settled |= {key: node} if is_wanted and reason in (None, _PINNED) else {}
    new_on_node.sort(key=lambda pod: not is_daemon_or_static(pod))
    rejected = kubelet.rejections(new_on_node, staying, cluster["nodes"])
    admitted = [pod for pod in new_on_node if key_of(pod) not in rejected]
    settled |= {key_of(pod): node_of(pod) for pod in admitted if not is_daemon_or_static(pod)}
    findings = [
        Finding(
            "warning" if remedy else "note",
            "not-simulated",
            f"left as found, since {why}: {some_pods(keys)}",
            remedy=remedy,
        )
        for (why, remedy), keys in skipped.items()
    ]
    objects = _with_pods(cluster, [*staying, *admitted])
    return Scenario(objects, sorted(moving, key=_queue_order), Placement(settled, rejected), pool, findings)


def node_of(pod: Object) -> str:
    return str(pod["spec"].get("nodeName") or "")


def is_live(pod: Object) -> bool:
    return not is_finished(pod) and "deletionTimestamp" not in pod["metadata"]


def _on_nodes(objects: dict[str, list[Object]], names: Collection[str]) -> dict[str, list[Object]]:
    nodes = [node for node in objects["nodes"] if node["metadata"]["name"] in names]
    return objects | {"nodes": nodes, "pods": [pod for pod in objects["pods"] if node_of(pod) in names]}


def without(cluster: Objects, pod: Object) -> dict[str, list[Object]]:
    """Return the cluster as the scheduler would see it if `pod` were new. Terminating pods still count."""
    _add_missing_owner(pod, cluster)
    others = [each for each in cluster["pods"].values() if each is not pod and not is_finished(each)]
    for other in others:  # The scheduler holds a preemptor's room against all but pods of higher priority.
        if (node := nominated_node(other)) and other["spec"].get("priority", 0) >= pod["spec"].get(
            "priority", 0
        ):
            other["spec"]["nodeName"] = node
    return _with_pods(
        cluster, [each for each in others if f"/{each['spec'].get('nodeName')}" in cluster["nodes"]]
    )


def nominated_node(pod: Object) -> str:
    """Return the node on which a Pending pod has evicted others, and waits for them to end."""
    return "" if pod["spec"].get("nodeName") else pod.get("status", {}).get("nominatedNodeName", "")


def _with_pods(cluster: Objects, pods: list[Object]) -> dict[str, list[Object]]:
    objects = {resource: list(items.values()) for resource, items in cluster.by_resource.items()}
    return objects | {"pods": pods, "namespaces": _namespaces(cluster), "deviceclasses": []}


def _why_unmovable(
    pod: Object, cluster: Objects, profiles: Collection[str], devices: Collection[str]
) -> tuple[str, str] | None:
    """Return why the pod cannot be placed again and the remedy, or None if it can."""
    spec = pod["spec"]
    if node_of(pod) and _is_pinned(pod, cluster):
        return _PINNED
    if spec["schedulerName"] not in profiles:
        return f"the scheduler {spec['schedulerName']} is not simulated", ""
    if spec.get("schedulingGates"):
        return "a scheduling gate is closed", ""
    if spec.get("resourceClaims") or any(
        name in devices or name.startswith(_DEVICE_CLASS_PREFIX) for name in resources.names_in(pod)
    ):
        return "dynamic resource allocation is not simulated", ""
    for key in volumes.claims_of(pod) if spec.get("nodeName") else ():
        claim = cluster[volumes.CLAIMS].get(key)
        volume = claim["spec"].get("volumeName") if claim else None
        if not claim or (volume and f"/{volume}" not in cluster[volumes.VOLUMES]):
            return "a volume is not in the snapshot", _ADD_VOLUMES_REMEDY
    return None


def _is_pinned(pod: Object, cluster: Objects) -> bool:
    owner = controller_of(pod)
    controllers = cluster[_TEMPLATE_OWNERS[owner["kind"]]] if owner.get("kind") in _TEMPLATE_OWNERS else {}
    controller = controllers.get(f"{pod['metadata']['namespace']}/{owner.get('name')}")
    return was_created_on_its_node(pod) or bool(dig(controller, "spec", "template", "spec", "nodeName"))


def _add_missing_owner(pod: Object, cluster: Objects) -> None:
    """Add the pod's owner if the snapshot lacks it, since the scheduler spreads pods by owner."""
    owner, metadata = controller_of(pod), pod["metadata"]
    if resource := _SPREAD_OWNERS.get(owner.get("kind", "")):
        pod_labels = metadata.get("labels", {})
        labels = {key: value for key, value in pod_labels.items() if key not in _PER_POD_LABELS}
        inferred = {
            "metadata": {"name": owner["name"], "namespace": metadata["namespace"]},
            "spec": {"selector": {"matchLabels": labels}},
        }
        cluster[resource].setdefault(key_of(inferred), inferred)


def _namespaces(cluster: Objects) -> list[Object]:
    names = {pod["metadata"]["namespace"] for pod in cluster["pods"].values()}
    inferred = {f"/{name}": {"metadata": {"name": name, "labels": {NAMESPACE_LABEL: name}}} for name in names}
    return list((inferred | cluster["namespaces"]).values())


def _queue_order(pod: Object) -> tuple[int, bool, str]:
    """Sort by priority, like the scheduler's queue, then running pods before pending ones, then by age."""
    spec = pod["spec"]
    return -spec.get("priority", 0), not spec.get("nodeName"), pod["metadata"].get("creationTimestamp", "")

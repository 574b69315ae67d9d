"""Which of a cluster's pods a simulation places, and which stay where they are."""

from collections.abc import Collection
from dataclasses import dataclass

from schedpatch.config.tables.schema import DEFAULT_PROFILE
from schedpatch.model import Finding
from schedpatch.simulator import volumes
from schedpatch.simulator.cluster import Object, key_of
from schedpatch.simulator.snapshot.objects import Objects
from schedpatch.simulator.workloads import TEMPLATE_HASH

_MIRROR = "kubernetes.io/config.mirror"
_SPREAD_OWNERS = {"ReplicaSet": "replicasets", "StatefulSet": "statefulsets"}
_PER_POD_LABELS = (
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "controller-revision-hash",
)
_GET_VOLUMES = "Add pvc, pv and storageclasses to the snapshot."


@dataclass
class Scenario:
    objects: dict[str, list[Object]]
    """By resource. Its pods are those that stay."""
    pods: list[Object]
    """Those to be placed, in order."""
    findings: list[Finding]


def of(cluster: Objects, profiles: Collection[str], added: Collection[str] | None) -> Scenario:
    """With pods that were `added`, only those are placed."""
    staying, moving = [], []
    held: dict[tuple[str, str], list[str]] = {}
    for key, pod in cluster["pods"].items():
        spec = pod["spec"]
        spec["schedulerName"] = spec.get("schedulerName") or DEFAULT_PROFILE
        phase = pod.pop("status", {}).get("phase")
        if phase in ("Succeeded", "Failed") or "deletionTimestamp" in pod["metadata"]:
            continue
        is_unbound = not spec.get("nodeName")
        is_wanted = not is_part_of_its_node(pod) if added is None else key in added and is_unbound
        obstacle = _obstacle(pod, cluster, profiles) if is_wanted else None
        if obstacle:
            held.setdefault(obstacle, []).append(key)
        if is_wanted and not obstacle:
            moving.append(pod)
            _supply_owner(pod, cluster)
        elif f"/{spec.get('nodeName')}" in cluster["nodes"]:
            staying.append(pod)
    moving.sort(key=_turn)
    objects = {resource: list(items.values()) for resource, items in cluster.by_resource.items()}
    objects |= {"pods": staying, "namespaces": _namespaces(cluster)}
    findings = []
    for (why, remedy), keys in held.items():
        message = f"{_some(keys)} left as found: {why}"
        findings.append(Finding("warning" if remedy else "note", "not-simulated", message, remedy=remedy))
    return Scenario(objects, [_unbound(pod) for pod in moving], findings)


def is_part_of_its_node(pod: Object) -> bool:
    """A DaemonSet's pod, or a static one."""
    is_static = _MIRROR in pod["metadata"].get("annotations", ())
    return is_static or _controller(pod).get("kind") in ("DaemonSet", "Node")


def workload_of(pod: Object) -> str:
    """Such as `Deployment shop/web`."""
    metadata, owner = pod["metadata"], _controller(pod)
    kind, name = owner.get("kind", "Pod"), owner.get("name", metadata["name"])
    if kind == "ReplicaSet" and name.endswith(suffix := f"-{metadata.get('labels', {}).get(TEMPLATE_HASH)}"):
        kind, name = "Deployment", name.removesuffix(suffix)
    return f"{kind} {metadata['namespace']}/{name}"


def _controller(pod: Object) -> Object:
    owners: list[Object] = pod["metadata"].get("ownerReferences") or [{}]
    return next((each for each in owners if each.get("controller")), owners[0])


def _obstacle(pod: Object, cluster: Objects, profiles: Collection[str]) -> tuple[str, str] | None:
    """Why it cannot be placed afresh, and what would mend that."""
    spec = pod["spec"]
    if spec["schedulerName"] not in profiles:
        return f"the scheduler {spec['schedulerName']} is not simulated", ""
    if spec.get("schedulingGates"):
        return "a scheduling gate is closed", ""
    if spec.get("resourceClaims"):
        return "dynamic resource claims are not simulated", ""
    for key in volumes.claims_of(pod) if spec.get("nodeName") else ():
        claim = cluster[volumes.CLAIMS].get(key)
        volume = claim["spec"].get("volumeName") if claim else None
        if not claim or (volume and f"/{volume}" not in cluster[volumes.VOLUMES]):
            return "a volume is not in the snapshot", _GET_VOLUMES
    return None


def _supply_owner(pod: Object, cluster: Objects) -> None:
    """Without it the scheduler would not spread the pod, so one that the snapshot lacks is inferred."""
    owner, metadata = _controller(pod), pod["metadata"]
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
    inferred = {
        f"/{name}": {"metadata": {"name": name, "labels": {"kubernetes.io/metadata.name": name}}}
        for name in names
    }
    return list((inferred | cluster["namespaces"]).values())


def _turn(pod: Object) -> tuple[int, bool, str]:
    """By priority, as in the scheduler's queue. A pod that waits today does not displace one that runs."""
    spec = pod["spec"]
    return -spec.get("priority", 0), not spec.get("nodeName"), pod["metadata"].get("creationTimestamp", "")


def _unbound(pod: Object) -> Object:
    return pod | {"spec": pod["spec"] | {"nodeName": "", "preemptionPolicy": "Never"}}


def _some(keys: list[str]) -> str:
    return f"the pod {keys[0]} is" if len(keys) == 1 else f"{len(keys):,} pods, such as {keys[0]}, are"

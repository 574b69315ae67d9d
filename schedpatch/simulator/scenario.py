"""Which of a cluster's pods a simulation places, and which stay where they are."""

from collections.abc import Collection
from dataclasses import dataclass

from schedpatch.config.tables.schema import DEFAULT_PROFILE
from schedpatch.model import Finding
from schedpatch.simulator import volumes
from schedpatch.simulator.cluster import Object, key_of
from schedpatch.simulator.owners import controller_of, is_daemon_or_static, is_finished
from schedpatch.simulator.snapshot.objects import Objects

_SPREAD_OWNERS = {"ReplicaSet": "replicasets", "StatefulSet": "statefulsets"}
_PER_POD_LABELS = (
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "controller-revision-hash",
)
_ADD_VOLUMES_REMEDY = "Add pvc, pv and storageclasses to the snapshot."


@dataclass
class Scenario:
    objects: dict[str, list[Object]]
    """The cluster's objects by resource. Its pods are those that stay where they are."""
    pods: list[Object]
    """The pods to place, in order."""
    findings: list[Finding]


def of(cluster: Objects, profiles: Collection[str], added: Collection[str] | None) -> Scenario:
    """Choose the pods to place: those with the keys `added`, or if that is None, all that can move."""
    staying, moving = [], []
    skipped: dict[tuple[str, str], list[str]] = {}
    for key, pod in cluster["pods"].items():
        spec = pod["spec"]
        spec["schedulerName"] = spec.get("schedulerName") or DEFAULT_PROFILE
        if is_finished(pod) or "deletionTimestamp" in pod["metadata"]:
            continue
        pod.pop("status", None)
        is_unbound = not spec.get("nodeName")
        is_wanted = not is_daemon_or_static(pod) if added is None else key in added and is_unbound
        reason = _why_unmovable(pod, cluster, profiles) if is_wanted else None
        if reason:
            skipped.setdefault(reason, []).append(key)
        if is_wanted and not reason:
            moving.append(pod)
            _add_missing_owner(pod, cluster)
        elif f"/{spec.get('nodeName')}" in cluster["nodes"]:
            staying.append(pod)
    moving.sort(key=_queue_order)
    findings = []
    for (why, remedy), keys in skipped.items():
        message = f"{_describe_pods(keys)} left as found: {why}"
        findings.append(Finding("warning" if remedy else "note", "not-simulated", message, remedy=remedy))
    return Scenario(_with_pods(cluster, staying), [_unbound(pod) for pod in moving], findings)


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
    return objects | {"pods": pods, "namespaces": _namespaces(cluster)}


def _why_unmovable(pod: Object, cluster: Objects, profiles: Collection[str]) -> tuple[str, str] | None:
    """Return why the pod cannot be placed again and the remedy, or None if it can."""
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
            return "a volume is not in the snapshot", _ADD_VOLUMES_REMEDY
    return None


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
    inferred = {
        f"/{name}": {"metadata": {"name": name, "labels": {"kubernetes.io/metadata.name": name}}}
        for name in names
    }
    return list((inferred | cluster["namespaces"]).values())


def _queue_order(pod: Object) -> tuple[int, bool, str]:
    """Sort by priority, like the scheduler's queue, then running pods before pending ones, then by age."""
    spec = pod["spec"]
    return -spec.get("priority", 0), not spec.get("nodeName"), pod["metadata"].get("creationTimestamp", "")


def _unbound(pod: Object) -> Object:
    return pod | {"spec": pod["spec"] | {"nodeName": "", "preemptionPolicy": "Never"}}


def _describe_pods(keys: list[str]) -> str:
    return f"the pod {keys[0]} is" if len(keys) == 1 else f"{len(keys):,} pods, such as {keys[0]}, are"

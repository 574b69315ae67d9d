"""The workload that a pod belongs to."""

import re
import time

from schedpatch.simulator.cluster import Object

TEMPLATE_HASH = "pod-template-hash"
_MIRROR = "kubernetes.io/config.mirror"
_CRON_RUN = re.compile(r"(.+)-([0-9]{8})")
_CRON_MINUTES = 2 * 366 * 24 * 60


def controller_of(item: Object) -> Object:
    owners: list[Object] = item["metadata"].get("ownerReferences") or [{}]
    return next((each for each in owners if each.get("controller")), owners[0])


def is_static(pod: Object) -> bool:
    return _MIRROR in pod["metadata"].get("annotations", ()) or controller_of(pod).get("kind") == "Node"


def is_daemon_or_static(pod: Object) -> bool:
    return is_static(pod) or controller_of(pod).get("kind") == "DaemonSet"


def was_created_on_its_node(pod: Object) -> bool:
    """Return whether its creator set `nodeName`. A scheduler's binding leaves that field with no manager."""
    managers = pod["metadata"].get("managedFields", ())
    return any("f:nodeName" in each.get("fieldsV1", {}).get("f:spec", ()) for each in managers)


def is_finished(pod: Object) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def workload_of(pod: Object) -> str:
    """Return the name of the pod's workload, such as `Deployment shop/web`."""
    metadata, owner = pod["metadata"], controller_of(pod)
    kind, name = owner.get("kind", "Pod"), owner.get("name", metadata["name"])
    if kind == "ReplicaSet" and name.endswith(suffix := f"-{metadata.get('labels', {}).get(TEMPLATE_HASH)}"):
        kind, name = "Deployment", name.removesuffix(suffix)
    # A CronJob names each Job after the minute for which it is due. The scheduler may not read either kind.
    run = _CRON_RUN.fullmatch(name) if kind == "Job" else None
    if run and abs(int(run[2]) - time.time() / 60) < _CRON_MINUTES:
        kind, name = "CronJob", run[1]
    return f"{kind} {metadata['namespace']}/{name}"

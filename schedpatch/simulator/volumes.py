"""A pod's claims, and what provisioning and binding make of a claim."""

from collections.abc import Iterator

from schedpatch.simulator.cluster import Object, key_of

NO_PROVISIONER = "kubernetes.io/no-provisioner"
CLAIMS, VOLUMES = "persistentvolumeclaims", "persistentvolumes"
TOPOLOGY_LABELS = tuple(
    f"{prefix}.kubernetes.io/{name}"
    for prefix in ("topology", "failure-domain.beta")
    for name in ("zone", "region")
)


def claims_of(pod: Object) -> Iterator[str]:
    namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
    for volume in pod["spec"].get("volumes", ()):
        if "persistentVolumeClaim" in volume:
            yield f"{namespace}/{volume['persistentVolumeClaim']['claimName']}"
        elif "ephemeral" in volume:
            yield f"{namespace}/{name}-{volume['name']}"


def reference_to(claim: Object) -> Object:
    return {key: claim["metadata"][key] for key in ("namespace", "name", "uid")}


def provisioned(claim: Object, driver: str) -> Object:
    """Return a new volume for a claim. It has no node affinity, which only the real driver would know."""
    name = f"pvc-{claim['metadata']['uid']}"
    spec = {
        "claimRef": reference_to(claim),
        "csi": {"driver": driver, "volumeHandle": key_of(claim)},
    }
    return {"metadata": {"name": name, "uid": name, "resourceVersion": "1"}, "spec": spec}


def bound(claim: Object, volume: Object) -> Object:
    annotations = claim["metadata"].get("annotations", {}) | {"pv.kubernetes.io/bind-completed": "yes"}
    return claim | {
        "metadata": claim["metadata"] | {"annotations": annotations},
        "spec": claim["spec"] | {"volumeName": volume["metadata"]["name"]},
        "status": {"phase": "Bound"},
    }

"""What the volume controller and a provisioner do, so that a pod which waits for its volume gets bound."""

from collections.abc import Iterator

from schedpatch.simulator.cluster import Object, key_of

CLAIMS, VOLUMES = "persistentvolumeclaims", "persistentvolumes"


def claims_of(pod: Object) -> Iterator[str]:
    namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
    for volume in pod["spec"].get("volumes", ()):
        if "persistentVolumeClaim" in volume:
            yield f"{namespace}/{volume['persistentVolumeClaim']['claimName']}"
        elif "ephemeral" in volume:
            yield f"{namespace}/{name}-{volume['name']}"


def provisioned(claim: Object, driver: str) -> Object:
    """It can be reached from every node: only the real driver knows better."""
    name = f"pvc-{claim['metadata']['uid']}"
    spec = {
        "claimRef": {key: claim["metadata"][key] for key in ("namespace", "name", "uid")},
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

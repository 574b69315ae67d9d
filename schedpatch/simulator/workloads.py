"""A stand-in for the controllers, which turns new Deployments, StatefulSets, Jobs and Pods into pods."""

from collections.abc import Iterator

from schedpatch.model import Finding, refusal
from schedpatch.simulator import admission, volumes
from schedpatch.simulator.cluster import Object, key_of, owner_reference
from schedpatch.simulator.owners import TEMPLATE_HASH
from schedpatch.simulator.snapshot.objects import Objects, check_count, set_uid_and_version
from schedpatch.simulator.snapshot.shapes import CLUSTER_KINDS, CONTROLLERS

_HASH = "simulated"
_UNSUPPORTED_CONTROLLERS = ("CronJob", "DaemonSet")


def add(workload: Objects, cluster: Objects) -> tuple[list[str], list[Finding]]:
    """Add the workload to the cluster, and return its pods' keys and any warnings."""
    controllers = [
        (name, each) for name, kind in CONTROLLERS.items() for each in workload[kind.resource].values()
    ]
    if not (controllers or workload["pods"]):
        message = "has no Deployment, StatefulSet, Job or Pod"
        remedy = "Check that this is the right file."
        raise refusal("no-workload", message, where=workload.source, remedy=remedy)
    wanted = len(workload["pods"]) + sum(_replicas(name, each["spec"]) for name, each in controllers)
    check_count("pods", len(cluster["pods"]) + wanted, f"{workload.source}, with the cluster")
    for name, kind in CLUSTER_KINDS.items():
        if name not in ("Pod", "PersistentVolumeClaim", *CONTROLLERS):
            cluster[kind.resource].update(workload[kind.resource])
    for claim in workload[volumes.CLAIMS].values():
        _add_claim(claim, cluster)

    findings = [
        Finding("warning", "left-out", f"a {name} is not simulated", workload.source)
        for name in _UNSUPPORTED_CONTROLLERS
        if workload.ignored[name]
    ]
    pods = list(workload["pods"].values())
    for pod in pods:
        pod.pop("status", None)
        findings += admission.admit_pod(pod, pod["metadata"]["namespace"], cluster)
    for name, controller in controllers:
        owner = _add_owner(name, controller, cluster)
        template, namespace = controller["spec"]["template"], controller["metadata"]["namespace"]
        findings += admission.admit_pod(template, namespace, cluster)
        pods += _pods(controller, owner, _replicas(name, controller["spec"]), cluster)
    for pod in pods:
        _add_pod(pod, cluster, workload.source)
    return [key_of(pod) for pod in pods], findings


def _replicas(kind: str, spec: Object) -> int:
    if kind != "Job":
        return int(spec.get("replicas", 1))
    parallelism: int = spec.get("parallelism", 1)
    completions: int = spec.get("completions", parallelism)
    return 0 if spec.get("suspend") else min(parallelism, completions)


def _add_owner(kind: str, controller: Object, cluster: Objects) -> Object:
    """Add the pods' owner, whose selector default spreading uses, and return a reference to it."""
    metadata, spec = dict(controller["metadata"]), controller["spec"]
    labels = spec["template"].setdefault("metadata", {}).setdefault("labels", {})
    selector = spec.get("selector") or {"matchLabels": dict(labels)}
    if kind == "Deployment":
        kind, metadata["name"], labels[TEMPLATE_HASH] = "ReplicaSet", f"{metadata['name']}-{_HASH}", _HASH
        selector = selector | {"matchLabels": selector.get("matchLabels", {}) | {TEMPLATE_HASH: _HASH}}
    if kind == "Job":
        labels |= dict.fromkeys(("job-name", "batch.kubernetes.io/job-name"), metadata["name"])
    else:
        owner = {"metadata": metadata, "spec": {"selector": selector}}
        cluster[CONTROLLERS[kind].resource][key_of(owner)] = owner
    return owner_reference(f"{CONTROLLERS[kind].group}/v1", kind, metadata)


def _pods(controller: Object, owner: Object, count: int, cluster: Objects) -> Iterator[Object]:
    template, namespace = controller["spec"]["template"], controller["metadata"]["namespace"]
    stem = owner["name"] if owner["kind"] != "Job" else f"{owner['name']}-job"
    for index in range(count):
        name, spec = f"{stem}-{index}", dict(template["spec"])
        identity = {"name": name, "namespace": namespace, "uid": "", "ownerReferences": [owner]}
        for claim in controller["spec"].get("volumeClaimTemplates", ()):
            volume = claim.get("metadata", {}).get("name", "")
            source = {"name": volume, "persistentVolumeClaim": {"claimName": f"{volume}-{name}"}}
            spec["volumes"] = [*(each for each in spec.get("volumes", ()) if each["name"] != volume), source]
            claim_metadata = {"name": f"{volume}-{name}", "namespace": namespace}
            _add_claim({"metadata": claim_metadata, "spec": dict(claim["spec"])}, cluster)
        yield {"metadata": template["metadata"] | identity, "spec": spec}


def _add_pod(pod: Object, cluster: Objects, source: str) -> None:
    metadata = pod["metadata"]
    if key_of(pod) in cluster["pods"]:
        message = f"would add the pod {key_of(pod)}, which already exists"
        raise refusal("name-taken", message, where=source, remedy="Give the workload another name.")
    metadata["uid"] = ""  # It may be a copy of a pod that runs.
    set_uid_and_version(metadata, "pods")
    cluster["pods"][key_of(pod)] = pod
    for volume in pod["spec"].get("volumes", ()):
        if "ephemeral" in volume:
            own = {
                "name": f"{metadata['name']}-{volume['name']}",
                "namespace": metadata["namespace"],
                "ownerReferences": [owner_reference("v1", "Pod", metadata)],
            }
            template = volume["ephemeral"]["volumeClaimTemplate"]
            _add_claim({"metadata": own, "spec": dict(template["spec"])}, cluster)


def _add_claim(claim: Object, cluster: Objects) -> None:
    """Add a claim unless it exists, and provision its volume now if its class does not wait for a pod."""
    if key_of(claim) in cluster[volumes.CLAIMS]:
        return
    set_uid_and_version(claim["metadata"], volumes.CLAIMS)
    admission.admit_claim(claim, cluster)
    storage_class = cluster["storageclasses"].get(f"/{claim['spec'].get('storageClassName')}")
    volume = cluster[volumes.VOLUMES].get(f"/{claim['spec'].get('volumeName')}")
    if not volume and storage_class and storage_class.get("volumeBindingMode", "Immediate") == "Immediate":
        volume = volumes.provisioned(claim, storage_class["provisioner"])
        cluster[volumes.VOLUMES][key_of(volume)] = volume
    cluster[volumes.CLAIMS][key_of(claim)] = volumes.bound(claim, volume) if volume else claim

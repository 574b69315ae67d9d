"""A stand-in for the controllers, which turns a new workload's objects into pods and claims."""

from collections import Counter
from collections.abc import Iterator

from schedpatch.model import Finding, refusal
from schedpatch.model.wording import count, some
from schedpatch.simulator import admission, selectors, volumes
from schedpatch.simulator.claims import Claims
from schedpatch.simulator.cluster import Object, key_of, owner_reference
from schedpatch.simulator.owners import TEMPLATE_HASH, workload_of
from schedpatch.simulator.snapshot.manifests import Manifests
from schedpatch.simulator.snapshot.objects import Objects, check_count, set_uid_and_version
from schedpatch.simulator.snapshot.shapes import AUTOSCALERS, CLUSTER_KINDS, CONTROLLERS

_HASH = "simulated"
# What the DaemonSet controller has its pods tolerate.
_NODE_CONDITIONS = ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
_DAEMON_TOLERATIONS = [
    *({"key": f"node.kubernetes.io/{each}", "operator": "Exists"} for each in _NODE_CONDITIONS),
    *(
        {"key": f"node.kubernetes.io/{each}", "operator": "Exists", "effect": "NoExecute"}
        for each in ("not-ready", "unreachable")
    ),
]


def add(workload: Manifests, cluster: Objects) -> tuple[list[str], list[Finding]]:
    """Add the workload to the cluster, and return its pods' keys, and what could not be simulated."""
    controllers = [
        (name, each) for name, kind in CONTROLLERS.items() for each in workload[kind.resource].values()
    ]
    if not (controllers or workload["pods"]):
        message = "has no Deployment, StatefulSet, DaemonSet, Job or Pod"
        message += f", and {some(workload.left_out)} cannot be simulated" if workload.left_out else ""
        raise refusal(
            "no-workload", message, where=workload.source, remedy="Check that this is the right file."
        )
    findings = [*workload.findings, *_autoscale(workload, cluster), *_left_out(workload)]
    for name, kind in CLUSTER_KINDS.items():
        if name not in ("Pod", "PersistentVolumeClaim", *CONTROLLERS):
            cluster[kind.resource].update(workload[kind.resource])
    wanted = sum(
        len(cluster["nodes"]) if name == "DaemonSet" else _replicas(name, each["spec"])
        for name, each in controllers
    )
    check_count(
        "pods", len(cluster["pods"]) + len(workload["pods"]) + wanted, f"{workload.source}, with the cluster"
    )
    claims, today = Claims(cluster), Counter(map(workload_of, cluster["pods"].values()))
    for claim in workload[volumes.CLAIMS].values():
        claims.add(claim)

    pods, unknown = list(workload["pods"].values()), Counter[str]()
    for pod in pods:
        pod.pop("status", None)
        pod["metadata"]["name"] += f"-{_HASH}" * (key_of(pod) in cluster["pods"])
        unknown.update(admission.admit_pod(pod, pod["metadata"]["namespace"], cluster))
    for name, controller in controllers:
        metadata = controller["metadata"]
        if running := today[subject := f"{name} {key_of(controller)}"]:
            message = f"the {subject} has {count(running, 'pod')} already, and its new ones come beside those"
            findings.append(Finding("note", "name-taken", message))
        metadata["name"] += f"-{_HASH}" * (
            name == "StatefulSet" and f"{key_of(controller)}-0" in cluster["pods"]
        )
        owner = _add_owner(name, controller, cluster)
        template, namespace = controller["spec"]["template"], controller["metadata"]["namespace"]
        problems = admission.admit_pod(template, namespace, cluster)
        made = list(
            _daemon_pods(controller, owner, cluster)
            if name == "DaemonSet"
            else _pods(controller, owner, _replicas(name, controller["spec"]), claims)
        )
        unknown.update(dict.fromkeys(problems, len(made)))
        pods += made
    for pod in pods:
        _add_pod(pod, cluster, claims, workload.source)
    remedy = "Add it to the workload or the snapshot."
    findings += (
        Finding("warning", "incomplete", f"{why} for {count(n, 'pod')}", remedy=remedy)
        for why, n in (+unknown).items()
    )
    return [key_of(pod) for pod in pods], findings


def _autoscale(workload: Manifests, cluster: Objects) -> Iterator[Finding]:
    """Bring each autoscaler's target within its bounds."""
    own = workload[AUTOSCALERS.resource]
    for key, autoscaler in (cluster[AUTOSCALERS.resource] | own).items():
        spec, metadata = autoscaler["spec"], autoscaler["metadata"]
        kind, name = spec["scaleTargetRef"]["kind"], spec["scaleTargetRef"]["name"]
        target = (
            workload[CONTROLLERS[kind].resource].get(f"{metadata['namespace']}/{name}")
            if kind in CONTROLLERS
            else None
        )
        if target is None and key in own:
            workload.left_out.append(f"the autoscaler of the {kind} {name}, which is not in the workload")
        elif target and (replicas := target["spec"].get("replicas", 1)):  # At 0, an autoscaler stands aside.
            target["spec"]["replicas"] = replicas = min(
                max(replicas, spec.get("minReplicas", 1)), spec["maxReplicas"]
            )
            message = (
                f"the {kind} {name} is given {replicas:,} of its autoscaler's {spec['maxReplicas']:,} pods"
            )
            yield Finding("note", "left-out", message)


def _left_out(workload: Manifests) -> Iterator[Finding]:
    for each in workload.left_out:
        remedy = "The room shown does not allow for it. To include its pods, give them as a Deployment."
        yield Finding("warning", "left-out", f"{each} is not simulated", workload.source, remedy)
    if kinds := Counter(workload.custom):
        listed = ", ".join(f"{kind} ({number:,})" for kind, number in kinds.items())
        yield Finding(
            "note",
            "left-out",
            f"any pods that operators make for these are left out: {listed}",
            workload.source,
        )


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
    selector = spec.get("selector") or (
        dict(labels) if kind == "ReplicationController" else {"matchLabels": dict(labels)}
    )
    if kind == "Deployment":
        kind, metadata["name"], labels[TEMPLATE_HASH] = "ReplicaSet", f"{metadata['name']}-{_HASH}", _HASH
        selector = selector | {"matchLabels": selector.get("matchLabels", {}) | {TEMPLATE_HASH: _HASH}}
    if kind == "Job":
        labels |= dict.fromkeys(("job-name", "batch.kubernetes.io/job-name"), metadata["name"])
    elif kind != "DaemonSet":
        owner = {"metadata": metadata, "spec": {"selector": selector}}
        cluster[CONTROLLERS[kind].resource][key_of(owner)] = owner
    return owner_reference(f"{CONTROLLERS[kind].group}/v1".lstrip("/"), kind, metadata)


def _pods(controller: Object, owner: Object, replicas: int, claims: Claims) -> Iterator[Object]:
    template, namespace = controller["spec"]["template"], controller["metadata"]["namespace"]
    stem = owner["name"] + {"Job": "-job", "ReplicationController": "-rc"}.get(owner["kind"], "")
    for index in range(replicas):
        name, spec, labels = f"{stem}-{index}", dict(template["spec"]), template["metadata"]["labels"]
        if owner["kind"] == "StatefulSet":
            labels = labels | {
                "statefulset.kubernetes.io/pod-name": name,
                "apps.kubernetes.io/pod-index": str(index),
            }
        for claim in controller["spec"].get("volumeClaimTemplates", ()):
            volume = claim.get("metadata", {}).get("name", "")
            source = {"name": volume, "persistentVolumeClaim": {"claimName": f"{volume}-{name}"}}
            spec["volumes"] = [*(each for each in spec.get("volumes", ()) if each["name"] != volume), source]
            claims.add(
                {
                    "metadata": {"name": f"{volume}-{name}", "namespace": namespace},
                    "spec": dict(claim["spec"]),
                }
            )
        identity = {"name": name, "namespace": namespace, "labels": labels, "ownerReferences": [owner]}
        yield {"metadata": template["metadata"] | identity, "spec": spec}


def _daemon_pods(controller: Object, owner: Object, cluster: Objects) -> Iterator[Object]:
    template = controller["spec"]["template"]
    spec = template["spec"] | {
        "tolerations": [*template["spec"].get("tolerations", ()), *_DAEMON_TOLERATIONS]
    }
    for node in (each for each in cluster["nodes"].values() if selectors.is_allowed_on(spec, each)):
        name = node["metadata"]["name"]
        identity = {
            "name": f"{owner['name']}-{_HASH}-{name}",
            "namespace": controller["metadata"]["namespace"],
            "ownerReferences": [owner],
        }
        yield {"metadata": template["metadata"] | identity, "spec": spec | {"nodeName": name}}


def _add_pod(pod: Object, cluster: Objects, claims: Claims, source: str) -> None:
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
            claims.add({"metadata": own, "spec": dict(volume["ephemeral"]["volumeClaimTemplate"]["spec"])})

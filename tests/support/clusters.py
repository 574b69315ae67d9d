"""Kubernetes objects to simulate with."""

import json

ZONE = "topology.kubernetes.io/zone"
GPU = "nvidia.com/gpu"
HOST = "kubernetes.io/hostname"


def item(kind, name, api="v1", namespace=None, labels=None, **fields):
    metadata = {"name": name, "labels": labels or {}} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api, "kind": kind, "metadata": metadata, **fields}


def node(name, cpu="8", memory="32Gi", labels=None, **spec):
    room = {"cpu": cpu, "memory": memory, "pods": "110"}
    status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
    return item("Node", name, labels={HOST: name, **(labels or {})}, spec=spec, status=status)


def nodes(count, zones=0):
    return [node(f"worker-{i}", labels={ZONE: f"zone-{i % zones}"} if zones else {}) for i in range(count)]


def with_gpus(made, gpus):
    made["status"]["allocatable"][GPU] = str(gpus)
    return made


def pod_spec(cpu="500m", memory="2Gi", gpus=0, **spec):
    requests = {name: value for name, value in (("cpu", cpu), ("memory", memory), (GPU, gpus)) if value}
    resources = {"requests": requests} | ({"limits": {GPU: gpus}} if gpus else {})
    return {
        "containers": [{"name": "main", "image": "example.test/app", "resources": resources}],
        **spec,
    }


def pod(name, on=None, owner=None, phase="Running", labels=None, **spec):
    made = item(
        "Pod", name, namespace="default", labels=labels, spec=pod_spec(**spec), status={"phase": phase}
    )
    made["spec"] |= {"nodeName": on} if on else {}
    if owner:
        kind, owner_name = owner.split("/")
        reference = {
            "apiVersion": "apps/v1",
            "kind": kind,
            "name": owner_name,
            "uid": owner,
            "controller": True,
        }
        made["metadata"]["ownerReferences"] = [reference]
        made["metadata"]["labels"] |= {"app": owner_name}
    return made


def deployment(name, replicas, kind="Deployment", **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec(**spec)}
    selector = {"matchLabels": {"app": name}}
    return item(
        kind, name, "apps/v1", spec={"replicas": replicas, "selector": selector, "template": template}
    )


def listing(items):
    return {"apiVersion": "v1", "items": list(items), "kind": "List", "metadata": {"resourceVersion": ""}}


def saved(path, items):
    path.write_text(json.dumps(listing(items)))
    return path


def daemon_pod(owner, on):
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [on]}]}
    return pod(f"{owner}-{on}", on, f"DaemonSet/{owner}", affinity={"nodeAffinity": _requiring(term)})


def bound_volume(name, labels):
    """A volume that needs a node with these labels, and its claim."""
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": [labels[key]]} for key in labels]}
    shared = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    volume = shared | {
        "capacity": {"storage": "1Gi"},
        "local": {"path": "/data"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    wanted = shared | {"volumeName": name, "resources": {"requests": {"storage": "1Gi"}}}
    claim = item("PersistentVolumeClaim", name, namespace="default", spec=wanted, status={"phase": "Bound"})
    claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    volume["claimRef"] = {"namespace": "default", "name": name}
    return item("PersistentVolume", name, spec=volume), claim


def using(*claims):
    return [{"name": each, "persistentVolumeClaim": {"claimName": each}} for each in claims]


# Fragments of a scheduler's config.


def arguments(plugin, **args):
    return {"profiles": [{"pluginConfig": [{"name": plugin, "args": args}]}]}


def added_affinity(key, *values):
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}
    return arguments("NodeAffinity", addedAffinity=_requiring(term))


def disabling(*plugins, point="multiPoint"):
    return {"profiles": [{"plugins": {point: {"disabled": [{"name": each} for each in plugins]}}}]}


def _requiring(term):
    return {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}

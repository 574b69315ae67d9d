"""Register Node objects as big as a cloud's, which no kubelet stands behind, and pods on each.

register_nodes.py FIRST END PODS_PER_NODE
"""

import hashlib
import http.client
import json
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor

WORKERS, SHAPES = 4, 300
FIRST, END, PODS = map(int, sys.argv[1:])
PKI = "/etc/kubernetes/pki"
TIME = "2025-01-01T00:00:00Z"
RESOURCES = {"cpu": "8", "memory": "32Gi", "ephemeral-storage": "100Gi", "hugepages-2Mi": "0", "pods": "110"}
CONDITIONS = {"MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False", "Ready": "True"}
# The kubelet reports its 50 largest.
IMAGES = [
    {
        "names": [
            f"example.test/team/app-{index}@sha256:{hashlib.sha256(bytes(index)).hexdigest()}",
            f"example.test/team/app-{index}:v1.2.3",
        ],
        "sizeBytes": 10**8,
    }
    for index in range(50)
]


def node(index: int) -> dict:
    name, zone, machine = f"worker-{index:04}", f"zone-{index % 3}", f"{index:032x}"
    labels = {
        **{f"{prefix}kubernetes.io/arch": "amd64" for prefix in ("", "beta.")},
        **{f"{prefix}kubernetes.io/os": "linux" for prefix in ("", "beta.")},
        "kubernetes.io/hostname": name,
        "node.kubernetes.io/instance-type": "standard-8",
        "topology.kubernetes.io/region": "region-1",
        "topology.kubernetes.io/zone": zone,
    }
    annotations = {
        "csi.volume.kubernetes.io/nodeid": json.dumps({"disk.csi.example.test": machine}),
        "node.alpha.kubernetes.io/ttl": "300",
        "volumes.kubernetes.io/controller-managed-attach-detach": "true",
    }
    condition = {
        "lastHeartbeatTime": TIME,
        "lastTransitionTime": TIME,
        "reason": "KubeletHasSufficientResources",
        "message": "kubelet has sufficient resources available",
    }
    status = {
        "capacity": RESOURCES,
        "allocatable": RESOURCES,
        "conditions": [{"type": kind, "status": value, **condition} for kind, value in CONDITIONS.items()],
        "addresses": [{"type": "Hostname", "address": name}],
        "nodeInfo": {
            "machineID": machine,
            "systemUUID": machine,
            "bootID": machine,
            "kubeletVersion": "v1.34.3",
        },
        "images": IMAGES,
    }
    metadata = {"name": name, "labels": labels, "annotations": annotations}
    return {"metadata": metadata, "spec": {"providerID": f"lab:///{zone}/{machine}"}, "status": status}


def pod(number: int) -> dict:
    app = f"app-{number % SHAPES}"
    container = {
        "name": "main",
        "image": f"example.test/team/{app}:v1.2.3",
        "env": [{"name": f"SETTING_{index}", "value": f"value-{index}"} for index in range(10)],
        "resources": {"requests": {"cpu": f"{100 + number % SHAPES}m", "memory": "1Gi"}},
    }
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": True}
    metadata = {"name": f"{app}-{number}", "labels": {"app": app}, "ownerReferences": [owner]}
    return {"metadata": metadata, "spec": {"containers": [container]}}


def placing(pod: dict, node_name: str) -> list[tuple[str, str, dict]]:
    """The calls that create and bind it. A pod that is created on its node would need no scheduler."""
    pods, name = "namespaces/default/pods", pod["metadata"]["name"]
    binding = {"metadata": {"name": name}, "target": {"name": node_name}}
    return [("POST", pods, pod), ("POST", f"{pods}/{name}/binding", binding)]


def register(indexes: range) -> None:
    tls = ssl.create_default_context(cafile=f"{PKI}/ca.crt")
    tls.load_cert_chain("/root/registrar.crt", "/root/registrar.key")
    api = http.client.HTTPSConnection("10.77.0.1", 6443, context=tls)
    for index in indexes:
        data = node(index)
        name = data["metadata"]["name"]
        # Admission taints a new node as not ready, and the update takes that off.
        calls = [("POST", "nodes", data), ("PUT", f"nodes/{name}", data)]
        calls += (call for each in range(PODS) for call in placing(pod(index * PODS + each), name))
        for method, path, sent in calls:
            api.request(method, f"/api/v1/{path}", json.dumps(sent), {"Content-Type": "application/json"})
            reply = api.getresponse()
            if (body := reply.read()) and reply.status >= 300:
                raise RuntimeError(body)


with ThreadPoolExecutor(WORKERS) as pool:
    list(pool.map(register, (range(FIRST + first, END, WORKERS) for first in range(WORKERS))))

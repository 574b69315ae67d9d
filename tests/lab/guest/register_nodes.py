"""Register Node objects as big as a cloud's, which no kubelet stands behind: register_nodes.py COUNT"""

import hashlib
import http.client
import json
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor

WORKERS = 4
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


def register(indexes: range) -> None:
    tls = ssl.create_default_context(cafile=f"{PKI}/ca.crt")
    tls.load_cert_chain("/root/registrar.crt", "/root/registrar.key")
    api = http.client.HTTPSConnection("10.77.0.1", 6443, context=tls)
    for index in indexes:
        data = node(index)
        # Admission taints a new node as not ready, and the update takes that off.
        for method, path in (("POST", ""), ("PUT", f"/{data['metadata']['name']}")):
            api.request(
                method, f"/api/v1/nodes{path}", json.dumps(data), {"Content-Type": "application/json"}
            )
            reply = api.getresponse()
            if (body := reply.read()) and reply.status >= 300:
                raise RuntimeError(body)


with ThreadPoolExecutor(WORKERS) as pool:
    list(pool.map(register, (range(first, int(sys.argv[1]), WORKERS) for first in range(WORKERS))))

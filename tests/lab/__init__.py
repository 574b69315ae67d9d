"""Throw-away Kubernetes nodes and real binaries for tests and benchmarks. See README.md."""

from tests.lab.cluster import LabCluster
from tests.lab.errors import LabError, wait_until
from tests.lab.images import PAUSE_IMAGE
from tests.lab.kubeadm import KUBEADM_CONFIG, SCHEDULER_MANIFEST
from tests.lab.node import NODE_VERSIONS, LabNode

__all__ = [
    "KUBEADM_CONFIG",
    "NODE_VERSIONS",
    "PAUSE_IMAGE",
    "SCHEDULER_MANIFEST",
    "LabCluster",
    "LabError",
    "LabNode",
    "wait_until",
]

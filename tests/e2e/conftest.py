"""The order of the live tests, and the node that they share."""

import contextlib

import pytest

from tests.lab import SCHEDULER_MANIFEST, LabCluster, LabNode
from tests.lab.binaries import DEFAULT_VERSION
from tests.lab.node import DEFAULT_SYNC_FREQUENCY
from tests.lab.sharing import SharedNode
from tests.support.live import uninstall_quickly

# The files of a group run in turn on one worker and share `booted`, so only the last may change it for good.
# The longest groups start first, so that all workers end together. An unlisted file is a group of its own.
GROUPS = [
    ["test_with_kubectl", "test_resources"],
    ["test_rollout", "test_outage", "test_chaos"],
    ["test_standby"],
    ["test_proof"],
    ["test_live_faults"],
    ["test_formats", "test_taking_over"],
    ["test_predictions"],
    ["test_kubeadm", "test_rke2"],
    ["test_k3s"],
    ["test_deb"],
    ["test_helm"],
    ["test_schema", "test_agent", "test_workloads", "test_kops"],
    ["test_install"],
    ["test_k3s_servers"],
]
ORDER = [name for group in GROUPS for name in group]


def group_of(path):
    return next((group for group in GROUPS if path.stem in group), [path.stem])


@pytest.hookimpl(tryfirst=True)  # Before xdist reads the marks.
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: ORDER.index(item.path.stem) if item.path.stem in ORDER else len(ORDER))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item.path)[0]))


@pytest.fixture(scope="session")
def shared_node():
    shared = SharedNode()
    yield shared
    shared.close()


@pytest.fixture(scope="module")
def booted(shared_node, request):
    """A stock kubeadm node with schedpatch, and an extender on 8889. A file may set `KUBE_VERSION`."""
    try:
        yield shared_node.get(getattr(request.module, "KUBE_VERSION", DEFAULT_VERSION))
    finally:
        if group_of(request.path)[-1] == request.path.stem:
            shared_node.close()


@pytest.fixture(scope="session")
def shared_cluster():
    with contextlib.ExitStack() as stack:
        stack.cluster = None
        yield stack


@pytest.fixture(scope="module")
def cluster(shared_cluster, request):
    """Three kubeadm nodes, with schedpatch and an extender on 8889, as the group's last file left them.

    A file that installs the chart sets `SYNC_FREQUENCY`.
    """
    if shared_cluster.cluster is None:
        frequency = getattr(request.module, "SYNC_FREQUENCY", DEFAULT_SYNC_FREQUENCY)
        shared_cluster.cluster = cluster = shared_cluster.enter_context(LabCluster(sync_frequency=frequency))
        cluster.on_each(LabNode.install_schedpatch)
        cluster.on_each(LabNode.start_extender)
        cluster.stock = [node.read(SCHEDULER_MANIFEST) for node in cluster.nodes]
    yield shared_cluster.cluster
    if group_of(request.path)[-1] == request.path.stem:
        shared_cluster.close()
        shared_cluster.cluster = None


@pytest.fixture
def node(booted):
    """`booted`, from which the test's patches are uninstalled afterwards."""
    stock = booted.read_bytes(SCHEDULER_MANIFEST)
    yield booted
    uninstall_quickly(booted)
    assert booted.read_bytes(SCHEDULER_MANIFEST) == stock
    assert not booted.exists("/etc/kubernetes/schedpatch")

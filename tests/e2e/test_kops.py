"""kOps's manifest with the real log runner and kubelet. The tests share a node and run in order."""

import json

import pytest

from schedpatch.config import documents
from schedpatch.model import Source
from tests.lab.errors import wait_until
from tests.lab.standins import become_kops
from tests.support.live import await_repair, extender_is_called, schedpatch

MANIFEST = "/etc/kubernetes/manifests/kube-scheduler.manifest"
BASE = "/var/lib/kube-scheduler/config.yaml"
CONFIG = "/etc/kubernetes/schedpatch/config.yaml"
POLICY = {
    "apiVersion": "v1",
    "kind": "Policy",
    "priorities": [{"name": "MostRequestedPriority", "weight": 1}],
    "extenders": [{"urlPrefix": "http://127.0.0.1:8890", "filterVerb": "filter", "ignorable": True}],
}


@pytest.fixture(scope="module")
def node(booted):
    become_kops(booted)
    booted.start_extender(8890)
    return booted


def test_apply_builds_on_the_kops_config_and_uninstall_restores_the_manifest(node):
    stock = node.read(MANIFEST), node.read(BASE)
    applied = schedpatch(node, "apply", "--extender", "csi")
    assert "Verified" in applied.stdout and "no standby" not in applied.stderr
    assert "A boot undoes this edit unless the agent runs" in applied.stdout
    assert extender_is_called(node)
    assert documents.load(Source(CONFIG, node.read(CONFIG)))["clientConnection"]["qps"] == 75

    patched = node.read(MANIFEST)
    crashing = "tls-cert-file=/etc/hostname"
    assert "crashed" in schedpatch(node, "apply", "--scheduler-arg", crashing, status=3).stderr
    assert node.read(MANIFEST) == patched

    unmounted = "client-ca-file=/etc/kubernetes/pki/ca.crt"
    assert schedpatch(node, "apply", "--scheduler-arg", unmounted, "--json").json["verified"]

    undone = schedpatch(node, "uninstall", "--json").json
    assert undone["verified"] and "standby" in undone["proofs"]
    assert (node.read(MANIFEST), node.read(BASE)) == stock


def test_a_node_stuck_on_a_policy_configmap_is_migrated_once_that_can_be_read(node):
    flags = "    - --policy-configmap=scheduler-policy\n    - --policy-configmap-namespace=kube-system\n"
    stuck = node.read(MANIFEST).replace("    - --profiling", f"{flags}    - --profiling")
    node.write(MANIFEST, stuck)
    wait_until(lambda: node.scheduler_pid() is None, "the scheduler to stop", timeout=120)
    assert "dead-flag" in schedpatch(node, "doctor", "--json", status=1).codes
    assert "ConfigMap kube-system/scheduler-policy" in schedpatch(node, "apply", status=2).stderr
    assert node.read(MANIFEST) == stuck

    content = f"--from-literal=policy.cfg={json.dumps(POLICY)}"
    node.kubectl("create", "configmap", "--namespace=kube-system", "scheduler-policy", content)
    assert schedpatch(node, "apply", "--json").json["verified"]
    assert "MostAllocated" in node.read(CONFIG)
    assert extender_is_called(node, 8890)


def test_the_patches_come_back_after_nodeup_has_undone_the_edit(node):
    schedpatch(node, "apply", "--extender", "csi", "--no-standby")

    node.run("systemctl restart kops-configuration")

    await_repair(node)
    assert extender_is_called(node)

"""RKE2's stand-in, generating a manifest for the real kubelet. The tests share a node and run in order."""

import json

import pytest

from tests.lab.errors import wait_until
from tests.lab.standins import become_rke2
from tests.lab.standins.rke2 import DATA_DIR
from tests.support.live import extender_is_called, schedpatch

MANIFEST = f"{DATA_DIR}/agent/pod-manifests/kube-scheduler.yaml"
CONFIG = f"{DATA_DIR}/schedpatch/config.yaml"
DROP_INS = "/etc/rancher/rke2/config.yaml.d"
HOOK = "/etc/systemd/system/rke2-server.service.d/schedpatch.conf"
CERTIFICATES = f"{DATA_DIR}/server/tls/kube-scheduler"
RANCHERS = json.dumps(
    {
        "kube-scheduler-arg": [f"cert-dir={CERTIFICATES}", "secure-port=10259"],
        "kube-scheduler-extra-mount": ["/srv/rancher:/srv/rancher"],
        "token": "hunter2",
    },
    indent=2,
)


@pytest.fixture(scope="module")
def node(booted):
    booted.write(f"{DROP_INS}/50-rancher.yaml", RANCHERS)
    become_rke2(booted)
    return booted


def server_pid(node):
    return node.run("systemctl show --value --property=MainPID rke2-server").stdout


def is_starting(node):
    return node.run("systemctl show --value --property=SubState rke2-server").stdout.strip() == "start"


def restart_server(node):
    """Until the manifest that RKE2 generates has replaced the edited one, and its scheduler is up."""
    old = node.scheduler_pid()
    node.run("systemctl restart rke2-server")
    wait_until(lambda: node.scheduler_pid() not in (None, old), "the regenerated pod", timeout=180)
    probe = "curl --fail --insecure --max-time 5 https://127.0.0.1:10259/readyz"
    wait_until(lambda: node.run(probe, check=False).returncode == 0, "its scheduler", timeout=120)
    assert "schedpatch.io" not in node.read(MANIFEST)


def assert_only_ranchers_items_are_left(node):
    manifest = node.read(MANIFEST)
    assert "schedpatch" not in manifest
    assert f"--cert-dir={CERTIFICATES}" in manifest
    assert "/srv/rancher" in manifest
    assert node.run(f"cat {DROP_INS}/*").stdout == RANCHERS
    assert not node.exists(CONFIG)
    assert not node.exists(HOOK)


def test_apply_restarts_only_the_scheduler_and_uninstall_restores_the_manifest(node):
    stock, server = node.read(MANIFEST), server_pid(node)
    applied = schedpatch(node, "apply", "--extender", "csi", "--json").json
    assert applied["verified"] and "standby" in applied["proofs"]
    assert extender_is_called(node)

    assert schedpatch(node, "uninstall", "--json").json["verified"]
    assert (node.read(MANIFEST), server_pid(node)) == (stock, server)
    assert_only_ranchers_items_are_left(node)


def test_the_change_and_its_mounts_outlive_a_restart_of_the_server(node):
    extender = node.start_extender(8890, tls=True)
    entry = {
        "urlPrefix": extender.url,
        "filterVerb": "filter",
        "enableHTTPS": True,
        "tlsConfig": {"caFile": extender.ca_file},
    }
    node.write("/root/secure.yaml", json.dumps({"extenders": [entry]}))
    schedpatch(node, "apply", "-f", "/root/secure.yaml")
    restart_server(node)
    assert extender_is_called(node, 8890)
    assert f"--cert-dir={CERTIFICATES}" in node.read(MANIFEST)
    assert not schedpatch(node, "apply", "--json").json["changed"]


def test_a_crash_is_rolled_back_to_the_regenerated_manifest(node):
    before = node.run(f"cat {MANIFEST} {DROP_INS}/*").stdout
    crashing = "tls-cert-file=/etc/hostname"
    assert "crashed" in schedpatch(node, "apply", "--scheduler-arg", crashing, status=3).stderr
    assert node.run(f"cat {MANIFEST} {DROP_INS}/*").stdout == before
    assert extender_is_called(node, 8890)


def test_uninstall_works_after_regeneration(node):
    assert schedpatch(node, "uninstall", "--json").json["verified"]
    assert_only_ranchers_items_are_left(node)
    assert "8890" not in node.read(MANIFEST)
    assert not extender_is_called(node, 8890)


def test_an_image_that_the_server_writes_in_full_is_no_drift_and_an_uninstall_waits_for_its_start(node):
    stock = f"registry.k8s.io/kube-scheduler:v{node.version}"
    node.run(["ctr", "--namespace=k8s.io", "images", "tag", stock, "docker.io/acme/scheduler:1"])
    schedpatch(node, "apply", "--extender", "csi", "--image", "acme/scheduler:1")
    restart_server(node)
    assert "image: index.docker.io/acme/scheduler:1" in node.read(MANIFEST)
    assert schedpatch(node, "status", "--json").json["inSync"]

    node.write("/opt/lab/rke2-delay", "12")
    node.run("systemctl restart --no-block rke2-server")
    wait_until(lambda: is_starting(node), "a start")
    assert "Waiting for rke2-server to start" in schedpatch(node, "uninstall").stderr
    assert not is_starting(node) and "acme" not in node.read(MANIFEST)
    assert_only_ranchers_items_are_left(node)
    assert not extender_is_called(node)

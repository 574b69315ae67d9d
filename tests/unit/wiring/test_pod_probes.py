"""A pod's probes follow the scheduler's port and address, and come back with them."""

import shutil

import pytest
import yaml

from schedpatch.wiring.staticpod import probes
from tests.support.samples import MANIFEST, STATE

MANIFESTS = {
    "kubeadm-1.22": MANIFEST,
    "kubeadm-1.34": MANIFEST,
    "kops": "/etc/kubernetes/manifests/kube-scheduler.manifest",
    "rke2": "/var/lib/rancher/rke2/agent/pod-manifests/kube-scheduler.yaml",
}
PORT, ADDRESS = "--scheduler-arg=secure-port=10359", "--scheduler-arg=bind-address=192.0.2.7"


def targets(node, manifest=MANIFEST):
    """Where the kubelet would send the probes."""
    container = yaml.safe_load(node.read(manifest))["spec"]["containers"][0]
    named = {each.get("name"): each["containerPort"] for each in container.get("ports", ())}
    actions = [
        action
        for name, probe in container.items()
        if name.endswith("Probe") and (action := probe.get("httpGet") or probe.get("tcpSocket"))
    ]
    return {(each["host"], named.get(each["port"], each["port"])) for each in actions}


@pytest.mark.parametrize("state_is_lost", [False, True])
@pytest.mark.parametrize("name", MANIFESTS)
def test_they_move_there_and_back(sample, name, state_is_lost):
    node = sample(name)
    manifest = node.read(MANIFESTS[name])

    node.run("apply", PORT, ADDRESS, "--force")

    assert targets(node, MANIFESTS[name]) == {("192.0.2.7", 10359)}
    was, now = (yaml.safe_load(text)["spec"] for text in (manifest, node.read(MANIFESTS[name])))
    assert now["containers"][0].pop("ports", None) == was["containers"][0].get("ports")
    assert "10259" not in yaml.safe_dump(now)
    if state_is_lost:
        shutil.rmtree(node.path(STATE))
    node.run("uninstall")
    assert node.read(MANIFESTS[name]) == manifest


def test_a_wildcard_address_is_still_reached_on_loopback(sample):
    node = sample("kubeadm-1.34")

    node.run("apply", "--scheduler-arg=bind-address=0.0.0.0")

    assert targets(node) == {("127.0.0.1", 10259)}


def test_a_socket_probe_moves_and_a_probe_of_another_port_does_not(sample):
    node = sample("kubeadm-1.22")
    node.replace(MANIFEST, "port: 10259", "port: 9000")
    node.replace(
        MANIFEST,
        "    startupProbe:\n",
        "    readinessProbe:\n      tcpSocket: {host: 127.0.0.1, port: 10259}\n    startupProbe:\n",
    )

    node.run("apply", PORT, ADDRESS)

    assert targets(node) == {("127.0.0.1", 9000), ("192.0.2.7", 10359)}


def test_an_uninstall_leaves_a_probe_that_somebody_has_changed_or_removed(sample):
    node = sample("kubeadm-1.22")
    node.run("apply", PORT)
    node.replace(MANIFEST, "port: 10359", "port: 9000")
    pod = yaml.safe_load(node.read(MANIFEST))
    del pod["spec"]["containers"][0]["startupProbe"]
    node.write(MANIFEST, yaml.safe_dump(pod))

    node.run("uninstall")

    assert targets(node) == {("127.0.0.1", 9000)} and "startupProbe" not in node.read(MANIFEST)


def test_rke2_would_put_them_back_so_a_move_is_refused(sample):
    node = sample("rke2")

    for option in (PORT, ADDRESS):
        assert "probes-fixed" in node.run("plan", option, "--json", status=2).codes
    assert "probes-fixed" not in node.run("plan", "--scheduler-arg=bind-address=0.0.0.0", "--json").codes


@pytest.mark.parametrize("name", ["kubeadm-1.22", "kubeadm-1.34"])
def test_a_port_that_the_release_moved_alone_is_warned_of_and_restarts_nothing(sample, name, monkeypatch):
    node = sample(name)
    with monkeypatch.context() as as_released:
        as_released.setattr(probes, "field_changes", lambda *args: {})
        node.run("apply", PORT)
    before = node.snapshot()
    assert targets(node) == {("127.0.0.1", 10259)}

    result = node.run("apply", "--json").json

    assert (result["restarts"], result["edits"]) == (None, []) and node.snapshot() == before
    assert "probes-astray" in node.run("doctor", "--json", status=None).codes

    node.run("apply", "--scoring=most-allocated")
    assert targets(node) == {("127.0.0.1", 10359)}
    assert "probes-astray" not in node.run("doctor", "--json").codes

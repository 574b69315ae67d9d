"""The agent on one real node."""

import pytest

from tests.lab.errors import wait_until
from tests.lab.kubeadm import KUBEADM_CONFIG
from tests.support.agents import LiveAgent
from tests.support.live import extender_is_called, schedpatch
from tests.support.samples import CONFIG, MANIFEST

API_MANIFEST = "/etc/kubernetes/manifests/kube-apiserver.yaml"


@pytest.fixture(scope="module")
def node(booted):
    """The tests run in order, each on what the last one left."""
    return booted


@pytest.fixture(scope="module")
def agent(node):
    agent = LiveAgent(node)
    agent.ask("--extender csi")
    agent.start()
    try:
        agent.wait_for("in sync")
        yield agent
    finally:
        agent.kill()


def scheduler_arguments(node):
    return node.read(f"/proc/{node.scheduler_pid()}/cmdline").split("\0")


def test_its_input_takes_effect_and_shows_in_the_metrics(node, agent):
    assert extender_is_called(node)
    reachable = 'schedpatch_extender_reachable{url="http://127.0.0.1:8889"} 1.0'
    assert wait_until(lambda: reachable in agent.get("/metrics"), "the extender to be probed")
    assert schedpatch(node, "status", "--cluster", "--json").json["nodes"][0]["state"] == "in-sync"


def test_its_metrics_tell_an_extender_that_is_down_from_one_that_the_scheduler_skips(node, agent):
    def shows(reachable, working):
        agent.ask("--extender csi")  # The same again. Left alone, it looks every two minutes.
        values = {"reachable": reachable, "working": working}
        lines = {f'schedpatch_extender_{n}{{url="http://127.0.0.1:8889"}} {v}.0' for n, v in values.items()}
        return wait_until(lambda: lines <= set(agent.get("/metrics").splitlines()), f"the metrics {values}")

    assert shows(reachable=1, working=1)
    try:
        node.stop_extender()
        node.bind_pod()
        assert shows(reachable=0, working=0)
        node.start_extender()
        assert shows(reachable=1, working=1)
        node.start_extender(mode="500", only="probe-")
        node.bind_pod()
        assert shows(reachable=1, working=0)
    finally:
        node.start_extender()


def test_it_waits_for_kubeadm_then_restores_the_patch_and_keeps_kubeadms_change(node, agent):
    settings = node.read(KUBEADM_CONFIG)
    changed = settings.replace("apiServer:", 'scheduler: {extraArgs: {v: "3"}}\napiServer:')
    node.write("/root/changed.yaml", changed)
    agent.forget()
    # An upgrade runs on after it has written the manifest. So does this kubeadm, reading its settings.
    lingering = node.popen("mkfifo /root/never && exec kubeadm config validate --config /root/never")
    try:
        wait_until(lambda: node.run("pgrep -x kubeadm", check=False).stdout, "kubeadm to start")
        node.run("kubeadm init phase control-plane scheduler --config /root/changed.yaml")
        agent.wait_for("regenerating")
        assert CONFIG not in node.read(MANIFEST)
    finally:
        lingering.kill()
        lingering.communicate()

    kept = agent.wait_for("change kept")
    assert (kept["reason"], kept["verified"]) == ("repair", True)
    assert {"--v=3", f"--config={CONFIG}"} <= set(scheduler_arguments(node))
    assert extender_is_called(node)


def test_it_repairs_with_the_api_server_down_and_reports_once_it_is_back(node, agent):
    def reports():
        return (
            node.kubectl("get", "-n=kube-system", "configmap/schedpatch-status", check=False).returncode == 0
        )

    config = node.read(CONFIG)
    node.kubectl("delete", "-n=kube-system", "configmap/schedpatch-status")
    agent.forget()
    node.run(["mv", API_MANIFEST, "/root"])
    wait_until(lambda: not node.run("pgrep -x kube-apiserver", check=False).stdout, "the API to stop", 120)
    try:
        node.write(CONFIG, config.replace("8889", "9999"))
        assert agent.wait_for("change kept")["reason"] == "repair"
        assert agent.logged("uncoordinated")
        assert node.read(CONFIG) == config
    finally:
        node.run(["mv", "/root/kube-apiserver.yaml", API_MANIFEST])
    assert wait_until(reports, "the agent to report", 240, interval=1)

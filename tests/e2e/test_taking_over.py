"""One real node: adopted as others have left it, and then with its scheduler as a plain systemd unit."""

import re

import pytest

from tests.lab import SCHEDULER_MANIFEST, wait_until
from tests.lab.binaries import scheduler_binary
from tests.lab.extender import issue_certificates
from tests.support import installers
from tests.support.agents import LiveAgent
from tests.support.live import configz, extender_is_called, schedpatch

UNIT, ENVIRONMENT = "/etc/systemd/system/kube-scheduler.service", "/etc/kubernetes/scheduler.env"
KUBECONFIG = "/etc/kubernetes/scheduler.conf"
FLAGS = " ".join(f"--{kind}kubeconfig={KUBECONFIG}" for kind in ("", "authentication-", "authorization-"))


@pytest.fixture(scope="module")
def node(booted):
    booted.stock = booted.read(SCHEDULER_MANIFEST)
    return booted


def await_another_scheduler(node, old):
    def serves():
        is_up = node.run("curl -fsk https://127.0.0.1:10259/healthz", check=False).returncode == 0
        return is_up and node.scheduler_pid() not in (None, old)

    wait_until(serves, "another scheduler", timeout=180)


def wire(node, install):
    """In one write, from the stock manifest."""

    class Stock:
        read, write = staticmethod(lambda path: node.stock), node.write

    old = node.scheduler_pid()
    install(Stock)
    await_another_scheduler(node, old)
    return node.read(SCHEDULER_MANIFEST)


def intel(node):
    def install(files):
        installers.intel(files, certificate=node.read(secure.cert_file), key=node.read(secure.key_file))

    secure = node.start_extender(8891, client_certificate=True)
    return install


@pytest.mark.parametrize(
    ("installer", "patches"),
    [
        (lambda node: installers.by_hand, ["config", "racks", "zones"]),
        (intel, ["intel-tas"]),
        (lambda node: installers.dell, ["csi"]),
    ],
    ids=["by-hand", "intel", "dell"],
)
def test_adopt_keeps_the_effective_config_and_uninstall_returns_to_it(node, installer, patches):
    found = wire(node, installer(node))
    before = configz(node)

    adopted = schedpatch(node, "adopt", "--json").json
    assert (adopted["verified"], adopted["patches"]) == (True, patches) and configz(node) == before

    schedpatch(node, "uninstall")
    assert node.read(SCHEDULER_MANIFEST) == found and configz(node) == before


def test_a_patcher_that_is_still_at_work_is_named(node):
    script = f"while sleep 60; do grep -q scheduler/config {SCHEDULER_MANIFEST}; done"
    node.run(["systemd-run", "--unit=patcher", "sh", "-c", script])
    assert "other-patcher" in schedpatch(node, "adopt", "--dry-run", "--json").codes
    node.run("systemctl stop patcher")
    assert "other-patcher" not in schedpatch(node, "doctor", "--json").codes


def test_the_agent_restarts_the_scheduler_when_a_ca_is_replaced(node):
    secure = node.start_extender(8891, tls=True)
    settings = (f"--set=acme.tlsConfig.caFile={secure.ca_file}", "--set=acme.ignorable=false")
    schedpatch(node, "apply", f"--extender=acme={secure.url}", *settings)
    agent = LiveAgent(node)
    agent.start()
    try:
        agent.wait_for("in sync")
        agent.forget()
        node.stop_extender(8891)
        issue_certificates(node, new_ca=True)
        node.start_extender(8891, tls=True)
        agent.wait_for("change kept", timeout=100)
    finally:
        agent.kill()
    assert extender_is_called(node, 8891)
    schedpatch(node, "uninstall")


@pytest.fixture(params=["inline", "environment-file"])
def unit(node, request):
    """For the last tests, since the node stays so."""
    old = node.scheduler_pid()
    node.run(f"rm -f {SCHEDULER_MANIFEST}; systemctl stop kube-scheduler", check=False)
    wait_until(lambda: node.scheduler_pid() is None, "the scheduler to end")
    node.put(scheduler_binary(node.version), "/usr/local/bin/kube-scheduler")
    lines = [
        "Restart=on-failure",
        "RestartSec=5",
        f"ExecStart=/usr/local/bin/kube-scheduler \\\n  {FLAGS}",
    ]
    if request.param == "environment-file":
        node.run(f"useradd --system kube && chown kube {KUBECONFIG}")
        node.write(ENVIRONMENT, f'OPTIONS="{FLAGS}"\n')
        lines[2:] = [
            "User=kube",
            f"EnvironmentFile={ENVIRONMENT}",
            "ExecStart=/usr/local/bin/kube-scheduler $OPTIONS",
        ]
    node.write(UNIT, text := "\n".join(["[Service]", *lines, ""]))
    node.run("systemctl daemon-reload && systemctl start kube-scheduler")
    await_another_scheduler(node, old)
    return text


def test_a_plain_unit_gets_rehearsal_canary_and_rollback(node, unit):
    change = schedpatch(node, "apply", "--extender=csi", "--json").json
    assert (change["distro"], change["verified"]) == ("plain-unit", True)
    assert {"rehearsal", "canary", "configz"} <= set(change["proofs"]) and extender_is_called(node)
    assert schedpatch(node, "status", "--json").json["inEffect"]
    patched, running = node.read(UNIT), node.scheduler_pid()

    node.start_extender(8890, "no-nodes")
    picky = ("--extender=picky=http://127.0.0.1:8890", "--set=picky.ignorable=false")
    refused = schedpatch(node, "apply", *picky, status=2).stderr
    assert "in a rehearsal" in refused and node.scheduler_pid() == running
    forced = re.search("--force: schedpatch (.+)", refused)[1].split()
    assert "a canary pod was bound before" in schedpatch(node, *forced, status=3).stderr

    crashing = schedpatch(node, "apply", "--scheduler-arg=tls-cert-file=/etc/hostname", status=3)
    assert "missing filename for serving cert" in crashing.stderr
    assert node.read(UNIT) == patched and extender_is_called(node)

    assert schedpatch(node, "uninstall", "--json").json["verified"]
    assert node.read(UNIT) == unit and not node.exists(f"{UNIT}.d") and not extender_is_called(node)

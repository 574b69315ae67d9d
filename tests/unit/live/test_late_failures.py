"""Settings that a healthy start would hide."""

import socket

import pytest

from schedpatch.model import Refused
from schedpatch.verify.before import late_failures
from tests.support.fakes.loopback import serving
from tests.unit.live.support import PACK, codes, finding, raised

SLOW = "extenders: [{urlPrefix: 'http://127.0.0.1:9', prioritizeVerb: p, weight: 1, httpTimeout: %s}]"
LEASE = "leaderElection: {leaseDuration: 3s, retryPeriod: 200ms, renewDeadline: %s}"


def run(node, command, patch, *args, **expectations):
    return node.run(command, "-f", "mine=-", "--json", *args, stdin=patch, **expectations).json


def severities(result):
    return {each["code"]: each["severity"] for each in result["findings"]}


@pytest.mark.parametrize(
    ("code", "bad", "good"),
    [
        ("client-starved", "clientConnection: {qps: 0.9}", "clientConnection: {qps: 1}"),
        ("client-starved", "clientConnection: {qps: 0.01}", "clientConnection: {qps: -1}"),
        ("lease-fragile", LEASE % "1900ms", LEASE % "2s"),
        ("extender-timeout", SLOW % "121s", SLOW % "2m"),
    ],
)
def test_a_setting_that_cannot_last_is_refused_even_offline_unless_it_is_in_force(sample, code, bad, good):
    node = sample("kubeadm-1.34")

    assert code not in severities(run(node, "plan", good))
    assert severities(run(node, "apply", bad, status=2))[code] == "error"

    run(node, "apply", bad, "--force")
    assert severities(run(node, "plan", bad, PACK))[code] == "warning"


def test_a_lease_that_is_not_held_cannot_be_lost(sample):
    patch = "leaderElection: {leaderElect: false, renewDeadline: 1s}"

    assert "lease-fragile" not in severities(run(sample("k3s"), "plan", patch))


def test_a_new_master_must_answer_the_schedulers_credentials(node, dead_extender):
    error = raised(Refused, node.plan, f"--scheduler-arg=master={dead_extender}")
    assert f"could not use --master={dead_extender}" in finding(error, "master-unreachable").message

    calls = []
    with serving(lambda *request: calls.append(request[1]) or node.api.answer(*request)) as master:
        assert node.apply(f"--scheduler-arg=master={master}").verified
        assert "master" not in node.binary.rehearsals[0].flags

        calls.clear()
        node.plan(PACK)
        assert any("/nodes" in path for path in calls)

    assert "master-unreachable" not in codes(node.plan(PACK))


def test_a_new_port_must_be_free(node):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        error = raised(Refused, node.plan, f"--scheduler-arg=secure-port={port}")

    assert f"listen on port {port}: Address already in use" in finding(error, "cannot-listen").message
    assert node.apply(f"--scheduler-arg=secure-port={port}").verified and node.scheduler.listens_on(port)

    with socket.create_server(("127.0.0.2", port)):  # The scheduler's own port is not held against it.
        assert "cannot-listen" not in codes(node.plan("--scheduler-arg=bind-address=127.0.0.2"))


def test_a_new_address_must_be_the_nodes(node):
    error = raised(Refused, node.plan, "--scheduler-arg=bind-address=192.0.2.1")

    assert "Cannot assign requested address" in finding(error, "cannot-listen").message


def test_a_port_that_only_the_pod_may_take_is_let_through(node, monkeypatch):
    def refuse(*args, **options):
        raise PermissionError

    monkeypatch.setattr(late_failures.socket, "create_server", refuse)

    assert "cannot-listen" not in codes(node.plan("--scheduler-arg=secure-port=443"))

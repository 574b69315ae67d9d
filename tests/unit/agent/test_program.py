"""The agent as a program: file events, signals, its log and its endpoints."""

import json
import socket

import pytest

from schedpatch.host import http
from tests.lab.errors import wait_until
from tests.support.samples import CONFIG, MANIFEST
from tests.unit.agent.support import RunningAgent

BASE = "/etc/kubernetes/kubescheduler-config.yaml"


@pytest.fixture
def start(tmp_path, volume):
    agents = []

    def start(node, listen=""):
        options = ("--patch-dir", volume.path, "--listen", listen)
        agents.append(RunningAgent(node, tmp_path / "agent.log", *options))
        agents[-1].wait_for("in sync")
        return agents[-1]

    yield start
    for agent in agents:
        agent.process.kill()
        agent.process.wait()


@pytest.fixture
def address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


def test_it_wakes_for_each_kind_of_file_and_stopping_never_unpatches(sample, volume, start):
    node = sample("kubespray")
    stock = node.read(MANIFEST)
    agent = start(node)

    volume.ask("--extender csi")
    agent.wait_for("in sync", 2)
    volume.ask("--extender csi=http://127.0.0.1:7001")  # Only the hidden link changes.
    agent.wait_for("in sync", 3)
    node.replace(BASE, "39001", "39002")
    agent.wait_for("in sync", 4)
    wanted = node.snapshot()
    assert "7001" in node.read(CONFIG)
    assert "39002" in node.read(CONFIG)

    node.path(CONFIG).unlink()
    agent.wait_for("in sync", 5)
    node.path(MANIFEST).unlink()
    agent.wait_for("no-manifest")
    node.write(MANIFEST, stock)
    agent.wait_for("in sync", 6)

    agent.process.terminate()
    assert agent.process.wait(60) == 0
    assert node.snapshot() == wanted
    assert agent.entries[-1]["event"] == "stopped"


def test_endpoints_and_log_tell_how_it_stands_and_keep_secrets(node, volume, start, address):
    def get(path):
        reply = http.request(f"http://{address}{path}", timeout=30)
        return reply.status, reply.body.decode()

    volume.ask("--extender csi")
    agent = start(node, address)
    assert get("/healthz") == get("/readyz") == (200, "ok\n")
    assert get("/other")[0] == 404
    assert "schedpatch_in_sync 1.0" in get("/metrics")[1]
    assert "schedpatch_last_change_timestamp_seconds 0.0" not in get("/metrics")[1]

    volume.ask("--scoring http://admin:hunter2@127.0.0.1")
    wait_until(lambda: get("/readyz")[0] == 503, "the bad input to show")
    assert get("/healthz")[0] == 200
    assert "schedpatch_in_sync 0.0" in get("/metrics")[1]
    for shown in (get("/readyz")[1], json.dumps(agent.entries)):
        assert "admin:********@" in shown
        assert "hunter2" not in shown
    assert all({"event", "level", "timestamp"} <= set(entry) for entry in agent.entries)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--scoring", "best"], "best"),
        (["-f", "-"], "cannot be -"),
        (["--patch-dir", "/no/such/folder"], "cannot be read"),
        (["--listen", "127.0.0.1:http"], "cannot listen"),
    ],
)
def test_a_mistaken_option_ends_it_at_once(node, options, complaint):
    assert complaint in node.run("agent", *options, status=2).stderr

"""Things going wrong in the middle of a change, on a real node."""

import json
import os
import signal
from contextlib import contextmanager

import pytest

from tests.lab import SCHEDULER_MANIFEST, LabError, wait_until
from tests.support.live import extender_is_called, schedpatch, uninstall_quickly
from tests.support.samples import CONFIG

# The oldest kubelet that the lab has, so that the restart is tested on more than one.
KUBE_VERSION = "1.25.3"
APPLY = ["schedpatch", "apply", "--extender", "csi"]
# After a standby, the watch for stability may be over as soon as it is announced.
WATCHED_IN_FULL = [*APPLY, "--no-standby"]
API_SERVER = "/etc/kubernetes/manifests/kube-apiserver.yaml"

# Runs a command on a terminal, and closes the terminal once the restart has begun, as a lost SSH link does.
HANG_UP = """
import os, pty, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execvp(sys.argv[1], sys.argv[1:])
seen = b""
while b"Restarting" not in seen:
    seen += os.read(terminal, 4096)
os.close(terminal)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
"""
# Adds a flag this long after the final manifest is in place, which is as its pod is starting.
EDIT_ONCE_WIRED = """
import os, pathlib, sys, time
manifest, flag, delay = pathlib.Path(sys.argv[1]), sys.argv[2], float(sys.argv[3])
while "config-digest" not in (text := manifest.read_text()) or "handover" in text:
    time.sleep(0.005)
time.sleep(delay)
manifest.with_name(".edit").write_text(text.replace(flag, flag + "    - --v=1\\n"))
os.rename(manifest.with_name(".edit"), manifest)
"""


@pytest.fixture
def node(booted):
    booted.stock = booted.read(SCHEDULER_MANIFEST)
    yield booted
    uninstall_quickly(booted)
    booted.bind_pod()


def started_at(node, step, command=APPLY):
    """The command, once it has said that it is at this step."""
    process = node.popen(command)
    assert any(step in line for line in process.stderr), f"never reached: {step}"
    return process


def is_unchanged(node):
    return (
        node.read(SCHEDULER_MANIFEST) == node.stock
        and not node.exists(CONFIG)
        and not extender_is_called(node)
    )


@contextmanager
def kubelet_stopped(node):
    node.run("systemctl stop kubelet")
    try:
        yield
    finally:
        node.run("systemctl start kubelet")


@pytest.mark.parametrize(
    ("number", "step", "command"),
    [
        (signal.SIGINT, "Restarting", APPLY),
        (signal.SIGTERM, "take over from the standby", APPLY),
        (signal.SIGTERM, "stays up", WATCHED_IN_FULL),
    ],
)
def test_a_signal_rolls_the_change_back(node, number, step, command):
    process = started_at(node, step, command)
    process.send_signal(number)
    assert "interrupted by a signal" in process.stderr.read()
    assert process.wait() == 3
    assert is_unchanged(node)


def test_a_dropped_connection_does_not_stop_the_change(node):
    node.run(["python3", "-c", HANG_UP, *APPLY], env={"TERM": "xterm"})
    assert schedpatch(node, "history", "--json").json["revisions"][-1]["verified"]
    assert extender_is_called(node)


def test_a_kill_between_the_two_writes_leaves_a_scheduler_and_the_next_command_recovers(node):
    lose_timer = (
        "kill -STOP $!; systemctl stop 'schedpatch-*.timer' 'schedpatch-*.service' 'schedpatch-*.path'"
    )
    killer = f"until grep -q handover {SCHEDULER_MANIFEST}; do :; done; {lose_timer}; kill -KILL $!"
    node.run(f"{' '.join(APPLY)} & {killer}")
    assert "handover" in node.read(SCHEDULER_MANIFEST)
    wait_until(lambda: extender_is_called(node), "the interim pod to schedule", timeout=120)
    assert "unfinished" in schedpatch(node, "status", "--json", status=1).codes

    assert "recovered" in schedpatch(node, "apply", "--json").codes
    assert is_unchanged(node)


def test_a_killed_uninstall_is_finished_by_the_next_command(node):
    node.run(APPLY)
    node.run(f"schedpatch uninstall & until grep -q handover {SCHEDULER_MANIFEST}; do :; done; kill -KILL $!")
    assert "has been finished" in schedpatch(node, "apply").stderr
    assert is_unchanged(node)


def test_a_second_run_is_refused(node):
    first = started_at(node, "stays up", WATCHED_IN_FULL)
    first.send_signal(signal.SIGSTOP)
    assert schedpatch(node, "apply", "--scoring", "most-allocated", "--json", status=2).codes == ["locked"]
    assert "in-progress" in schedpatch(node, "status", "--json", status=None).codes
    os.kill(first.pid, signal.SIGCONT)  # nsenter has stopped too, and passes this on.
    assert first.wait() == 0


@pytest.mark.parametrize("option", ["--standby", "--no-standby"])
@pytest.mark.parametrize("delay", [0, 0.3, 0.6])
def test_an_edit_made_as_the_new_pod_starts_survives_and_the_scheduler_comes_back(node, delay, option):
    flag = "    - --leader-elect=true\n"
    editor = node.popen(["python3", "-c", EDIT_ONCE_WIRED, SCHEDULER_MANIFEST, flag, str(delay)])
    try:
        assert "something else changed" in schedpatch(node, *APPLY[1:], option, status=3).stderr
        assert node.read(SCHEDULER_MANIFEST) == node.stock.replace(flag, flag + "    - --v=1\n")
    finally:
        editor.kill()
        editor.communicate()
    node.write(SCHEDULER_MANIFEST, node.stock)
    wait_until(lambda: not node.run("pgrep -f 'v=[1]'", check=False).stdout and node.scheduler_pid(), "stock")


def test_before_1_30_an_ignorable_extender_that_binds_does_block_pods_as_the_warning_says(node):
    node.start_extender(8890)
    binder = {"urlPrefix": "http://127.0.0.1:8890", "bindVerb": "bind", "ignorable": True}
    node.write("/root/binder.json", json.dumps({"extenders": [binder]}))
    assert "ignorable-binder" in schedpatch(node, "apply", "-f", "/root/binder.json", "--json").codes
    node.stop_extender(8890)
    with pytest.raises(LabError, match="connection refused"):
        node.bind_pod(timeout=3)


def test_a_stopped_kubelet_refuses_an_apply_and_does_not_block_an_uninstall(node):
    node.run(APPLY)
    with kubelet_stopped(node):
        assert "the kubelet is not running" in schedpatch(node, "apply", "--spread", "zone", status=2).stderr
        result = schedpatch(node, "uninstall", "--json").json
        assert (result["changed"], result["verified"]) == (True, False)
    wait_until(lambda: not extender_is_called(node), "the kubelet to catch up", timeout=120)
    assert is_unchanged(node)


def test_a_scheduler_that_cannot_come_back_ends_with_exit_4_and_what_to_do(node):
    process = started_at(node, "Restarting", [*APPLY, "--timeout", "8", "--no-standby"])
    wait_until(lambda: not node.scheduler_pid(), "the old scheduler to stop", interval=0.02)
    with kubelet_stopped(node):
        if pid := node.scheduler_pid():  # The kubelet got as far as the new pod.
            node.run(f"kill -KILL {pid}")
        said = process.stderr.read()
    assert process.wait() == 4
    assert "the previous files are back, but the scheduler has not recovered" in said
    assert "schedpatch doctor" in said
    wait_until(node.scheduler_pid, "the scheduler", timeout=120)
    assert is_unchanged(node)


def test_with_the_api_server_stopped_the_output_says_what_is_unproven(node):
    node.run(["mv", API_SERVER, "/root"])
    try:
        wait_until(
            lambda: node.kubectl("get", "--raw=/livez", check=False).returncode, "the API server to stop"
        )
        assert "cannot ask for the rollout Lease" in schedpatch(node, *APPLY[1:], status=2).stderr
        result = schedpatch(node, "apply", "--extender", "csi", "--force", "--json").json
        assert (result["changed"], result["verified"]) == (True, False)
        assert any("API server could not be asked" in gap for gap in result["unverified"])
        schedpatch(node, "apply", "--scheduler-arg", "tls-cert-file=/etc/hostname", "--force", status=3)
    finally:
        node.run(["mv", "/root/kube-apiserver.yaml", API_SERVER])
    wait_until(
        lambda: schedpatch(node, "status", status=None).status == 0, "the cluster to return", timeout=180
    )
    assert extender_is_called(node)

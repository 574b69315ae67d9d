"""The standby on a real node: kills at every step, and that two schedulers never act at once."""

import itertools
import json
import signal
import subprocess
from pathlib import Path

import pytest

from bench.waits import PodWaits
from tests.lab import SCHEDULER_MANIFEST, wait_until
from tests.support.live import schedpatch
from tests.support.samples import CONFIG

KUBE_VERSION = "1.29.4"
MANIFESTS, STANDBY = "/etc/kubernetes/manifests", "/etc/kubernetes/manifests/schedpatch-standby.yaml"
COPY = "/etc/kubernetes/schedpatch/standby.yaml"
GOOD = ["schedpatch", "apply", "--scoring", "most-allocated"]
CRASHING = ["schedpatch", "apply", "--scheduler-arg", "secure-port=10257", "--force"]
# What --verbose says after each step that leaves the node in a new state, in order.
UP_TO_THE_RESTART = [
    "phase name='open journal'",
    f"step name='write {COPY}",
    f"step name='write {STANDBY}",
    f"step name='write {CONFIG}",
    INTERIM := "in an interim form",
    REAL_WRITTEN := f"step name='write {SCHEDULER_MANIFEST}'",
]
RELEASE = [f"step name='remove {STANDBY}", "step name='end the standby", f"step name='remove {COPY}"]
GOOD_STEPS = [*UP_TO_THE_RESTART, *RELEASE, "Scheduling a canary pod"]
CRASHING_STEPS = [*UP_TO_THE_RESTART, "Rolling back", INTERIM, REAL_WRITTEN, *RELEASE]
# On the node itself, so that the signal follows the line at once.
KILL_AFTER = """
import json, os, subprocess, sys
command, lines, keeps_timer, others = json.loads(sys.argv[1])
process = subprocess.Popen([*command, "--verbose"], stderr=subprocess.PIPE, text=True)
for wanted in lines:
    assert any(wanted in line for line in process.stderr), f"never reached: {wanted}"
if not keeps_timer:
    process.send_signal(19)
    subprocess.run(["systemctl", "stop", "schedpatch-*.timer", "schedpatch-*.service", "schedpatch-*.path"])
process.kill()
for pid in others:
    os.kill(pid, 9)
print(process.wait())
"""


@pytest.fixture(scope="module")
def stock(booted):
    return manifests(booted)


@pytest.fixture
def node(booted, stock):
    """In full, since the uninstall is what clears a standby that a test has left."""
    yield booted
    said = schedpatch(booted, "uninstall").output
    assert manifests(booted) == stock and not booted.exists("/etc/kubernetes/schedpatch"), said
    wait_until(lambda: len(booted.run("pgrep -x kube-scheduler").stdout.split()) == 1, "one scheduler")
    wait_until(lambda: "standby" not in booted.kubectl("get", "pods", "-A").stdout, "no mirror pod")


def manifests(node):
    """Each manifest's digest. One that goes between the listing and the reading shows as an error line."""
    return node.run(f"cd {MANIFESTS} && (sha256sum $(ls -A) 2>&1 || :)").stdout


def kill_after(node, command, lines, timer=False, others=()):
    """SIGKILL it and the pids `others` once it has logged each line. Unless `timer`, that dies too."""
    run = node.run(["python3", "-c", KILL_AFTER, json.dumps([command, lines, timer, others])])
    assert int(run.stdout) == -signal.SIGKILL


def each_step(name, command, steps):
    return [pytest.param(command, steps[:n], id=f"{name}-{n}") for n in range(1, len(steps) + 1)]


@pytest.mark.parametrize(
    ("command", "lines"),
    each_step("good", GOOD, GOOD_STEPS) + each_step("crashing", CRASHING, CRASHING_STEPS),
)
def test_after_a_kill_pods_are_bound_and_the_change_is_undone_with_nobodys_help(node, stock, command, lines):
    kill_after(node, command, lines, timer=True)
    node.bind_pod(timeout=30)
    wait_until(lambda: manifests(node) == stock, "the timer", timeout=150, interval=1)
    node.bind_pod(timeout=30)


def test_after_a_kill_the_undo_frees_a_lease_that_the_old_scheduler_kept(node, stock):
    node.bind_pod()  # So that it leads.
    kill_after(node, GOOD, [f"step name='write {CONFIG}"], timer=True, others=[node.scheduler_pid()])
    # Then no scheduler can take the lease by waiting.
    lasting = json.dumps({"spec": {"leaseDurationSeconds": 300}})
    node.kubectl("patch", "lease/kube-scheduler", "--namespace=kube-system", f"--patch={lasting}")
    node.bind_pod()
    wait_until(lambda: manifests(node) == stock, "the timer", timeout=150, interval=1)


def test_on_a_host_without_schedpatch_the_undo_script_does_it(node, stock):
    node.run("mv /usr/local/bin/schedpatch /root/")
    try:
        kill_after(node, ["/root/schedpatch", *CRASHING[1:]], UP_TO_THE_RESTART, timer=True)
    finally:
        node.run("mv /root/schedpatch /usr/local/bin/")
    node.bind_pod(timeout=30)
    wait_until(lambda: manifests(node) == stock, "the timer", timeout=150, interval=1)
    assert node.run("ls /var/lib/schedpatch/revisions/*/undone").stdout
    node.bind_pod(timeout=30)


def test_a_killed_undo_is_finished_once_its_interim_pod_runs(node):
    kill_after(node, CRASHING, [*UP_TO_THE_RESTART, "Rolling back", INTERIM])
    probe = "curl -fsk https://127.0.0.1:10259/healthz"
    wait_until(lambda: node.run(probe, check=False).returncode == 0, "the interim pod")
    assert "handover" in node.read(SCHEDULER_MANIFEST)
    assert "standby-left" not in schedpatch(node, "uninstall", "--json").codes


def test_a_left_standby_places_pods_after_a_reboot_when_the_real_scheduler_cannot(node):
    kill_after(node, CRASHING, UP_TO_THE_RESTART)
    node.reboot()
    node.bind_pod()
    for verb in ("status", "doctor"):
        assert "standby-left" in schedpatch(node, verb, "--json", status=1).codes


def test_a_left_standby_does_no_harm_to_a_kubeadm_upgrade(node):
    kill_after(node, GOOD, UP_TO_THE_RESTART)
    node.bind_pod()
    options = "--certificate-renewal=false --patches=/opt/lab/patches"
    said = node.run(f"kubeadm upgrade node phase control-plane {options}").stdout
    assert 'Component "kube-scheduler" upgraded successfully' in said
    assert node.exists(STANDBY) and "schedpatch" not in node.read(SCHEDULER_MANIFEST)
    node.bind_pod()


def test_what_cannot_start_never_reaches_the_real_scheduler(node):
    pid = node.scheduler_pid()
    run = schedpatch(node, "apply", "--scheduler-arg", "tls-cert-file=/etc/hostname", status=3)
    assert "before the real scheduler was touched" in run.stderr
    assert node.scheduler_pid() == pid


def test_two_schedulers_never_act_at_once(node):
    schedpatch(node, "apply", "--scheduler-arg", "v=2")
    node.write("/root/watch.py", Path(__file__).parents[1].joinpath("support/watch_leaders.py").read_text())
    watcher = node.popen(["python3", "/root/watch.py"], stdin=subprocess.PIPE)
    with PodWaits(node):
        for scoring in ("most-allocated", "least-allocated") * 2:
            assert "standby" in schedpatch(node, *GOOD[1:-1], scoring, "--json").json["proofs"]
        schedpatch(node, *CRASHING[1:], status=3)
    seen = json.loads(watcher.communicate("")[0])
    for kind in ("holders", "binders"):
        turns = [who for who, _ in itertools.groupby(seen[kind])]
        assert len(turns) == len(set(turns)) == 11, f"{kind} took turns as {turns}"


def test_with_election_off_there_is_no_standby_and_the_output_says_so(node):
    stock = node.read(SCHEDULER_MANIFEST)
    node.write(SCHEDULER_MANIFEST, stock.replace("leader-elect=true", "leader-elect=false"))
    try:
        wait_until(lambda: node.run("pgrep -f leader-elect=fals[e]", check=False).stdout, "the new pod")
        node.bind_pod()
        assert "with no standby: leader election is off" in schedpatch(node, *GOOD[1:]).stderr
        schedpatch(node, "uninstall")
    finally:
        node.write(SCHEDULER_MANIFEST, stock)
    wait_until(
        lambda: node.run("pgrep -f 'kube-scheduler .*leader-elect=tru[e]'", check=False).stdout, "stock"
    )
    node.bind_pod()


def test_no_standby_competes_with_a_scheduler_whose_lease_is_longer(node):
    node.write("/root/slow.yaml", "leaderElection: {leaseDuration: 137s}\n")
    assert "standby" in schedpatch(node, "apply", "-f", "/root/slow.yaml", "--json").json["proofs"]
    assert "with no standby: the lease gets shorter" in schedpatch(node, "uninstall").stderr


def test_with_no_free_port_there_is_no_standby_and_the_output_says_so(node):
    hold = "import socket, sys; held = [socket.create_server(('', p)) for p in range(10270, 10280)]"
    holder = node.popen(["python3", "-uc", f"{hold}; print(); sys.stdin.read()"], stdin=subprocess.PIPE)
    try:
        holder.stdout.readline()
        assert "no port from 10270 to 10279 is free" in schedpatch(node, *GOOD[1:]).stderr
    finally:
        holder.communicate("")

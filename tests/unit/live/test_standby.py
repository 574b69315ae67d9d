"""A second scheduler that places pods while the real one restarts."""

import shutil
import socket
import subprocess
from contextlib import ExitStack
from functools import partial
from itertools import product
from unittest.mock import Mock, call

import pytest
import yaml

from schedpatch.host import Host, atomic
from schedpatch.model import RolledBack, Stranded
from schedpatch.operations.change.lease_release import NOTE, LeaseReleaser
from schedpatch.operations.diagnose import status
from schedpatch.wiring.staticpod import standby
from tests.support.fakes.dns import KUBELET_CONFIG
from tests.support.fakes.scheduler import IS_STANDBY, Scheduler
from tests.support.samples import CONFIG, MANIFEST, STATE
from tests.unit.live.support import HEAD, IN_STANDBY, PACK, PACKS, SPREAD, codes, finding, raised, recording
from tests.unit.live.test_agent import Agent

STANDBY, COPY = "/etc/kubernetes/manifests/schedpatch-standby.yaml", "/etc/kubernetes/schedpatch/standby.yaml"
BRIEF = 1
"""Seconds. The fake clock moves in steps of half of that."""


@pytest.fixture
def election(node):
    return node.election


def is_alone(node):
    node.clock.sleep(1)
    left = [path for path in (STANDBY, COPY) if node.path(path).exists()]
    return not left and len(list(node.system.processes("kube-scheduler"))) == 1


@pytest.mark.parametrize("releases", [True, False])
def test_a_scheduler_leads_throughout_whether_or_not_each_gives_up_its_lease(node, election, releases):
    before, election.releases = node.files(), releases
    node.schedulers(fills_seconds=1)
    assert "standby" in node.apply(PACK).proofs
    assert PACKS in node.scheduler.config and is_alone(node)
    assert "standby" in node.uninstall().proofs
    assert election.longest_gap <= 1 + BRIEF
    assert node.files() == before and is_alone(node)


@pytest.mark.parametrize("may_free", [True, False])
def test_without_a_standby_an_unreleased_lease_is_freed_too(node, election, may_free):
    election.releases = False
    if not may_free:
        node.events.before("api PUT leases/kube-scheduler", lambda: node.api.forbidden.add("leases"))
    node.apply(PACK, standby=False, canary=False)
    node.clock.sleep(20)
    assert (election.longest_gap < 5) == may_free


def test_a_lease_is_freed_even_if_its_holders_last_renewal_comes_in_between(node, election):
    election.releases, conflicts = False, [(409, "the object has been modified")]
    node.api.fails = lambda *request: (
        request == ("PUT", "leases", "kube-scheduler") and conflicts and conflicts.pop()
    )
    node.apply(PACK)
    assert not conflicts and election.longest_gap <= 1 + BRIEF


def test_on_a_large_cluster_the_standby_stays_until_the_caches_are_nearly_full(node, election):
    node.schedulers(fills_seconds=10)
    node.apply(PACK)
    node.clock.sleep(5)
    assert election.longest_gap <= 1 + BRIEF and election.holder.endswith(str(node.scheduler.pid))


def test_another_nodes_lease_is_left_alone(node, election):
    node.api.elect("cp-2")
    node.apply(PACK)
    assert not node.events.like("api PUT leases/kube-scheduler")


def test_the_standby_cannot_be_taken_for_the_scheduler(node, election):
    node.die(f"write {MANIFEST}", lambda: node.apply(PACK))
    pod = yaml.safe_load(node.read(STANDBY))
    (container,) = pod["spec"]["containers"]
    assert "kube-scheduler" not in (str(pod["metadata"]) + container["name"])
    assert not {"resources", "livenessProbe", "ports"} & container.keys()
    assert f"--config={COPY}" in container["command"] and PACKS in node.read(COPY)


def test_what_cannot_start_fails_before_the_real_scheduler_is_touched(node, election):
    before, scheduler = node.files(), node.scheduler
    node.schedulers(PACKS, crash="no such plugin")
    error = raised(RolledBack, node.apply, PACK, force=True)
    assert "before the real scheduler was touched" in str(error) and "no such plugin" in str(error)
    assert not node.events.like(f"write {MANIFEST}", f"write {CONFIG}")
    assert scheduler.alive() and node.files() == before and election.longest_gap == 0


@pytest.mark.parametrize(("fills_seconds", "watched"), [(0.5, 3), (4, 1)])
def test_the_new_scheduler_is_watched_for_less_only_if_the_standby_has_lasted(node, fills_seconds, watched):
    node.schedulers(fills_seconds=fills_seconds)
    node.apply(PACK)
    assert node.events.like("say Watching") == [f"say Watching that it stays up for {watched} s"]


def test_a_standby_that_has_died_vouches_for_nothing(node):
    node.schedulers(IS_STANDBY, fills_seconds=4, crash="out of memory", crash_after=5)
    node.apply(PACK)
    assert node.events.like("say Watching") == ["say Watching that it stays up for 3 s"] and is_alone(node)


def test_a_standby_that_logs_elsewhere_is_followed_by_its_metrics(node, monkeypatch):
    monkeypatch.setattr(Scheduler, "say", lambda *args: None)
    assert "standby" in node.apply(PACK).proofs


def test_a_standby_whose_caches_never_fill_fails_the_change(node):
    scheduler = node.scheduler
    node.schedulers(PACKS, fills_seconds=999)
    assert str(raised(RolledBack, node.apply, PACK)) == f"{IN_STANDBY}its caches were not full within 60 s"
    assert scheduler.alive() and is_alone(node)


@pytest.mark.parametrize("behaviour", [{"crash": "no such plugin"}, {"fills_seconds": 999}], ids=str)
def test_a_failed_standbys_pod_has_ended_before_the_change_is_closed(node, behaviour):
    """The runtime makes whatever folder a container mounts, and the kubelet restarts one at once."""
    node.schedulers(PACKS, **behaviour)
    pods = []
    node.events.before(recording(1), lambda: pods.extend(node.supervisor.pods))
    raised(RolledBack, node.apply, PACK)
    assert pods == ["kube-scheduler.yaml"]


def test_a_failed_standbys_pod_is_awaited_when_the_kubelet_lags(node):
    def lag():
        node.supervisor.stuck = True
        node.clock.after(10, lambda: setattr(node.supervisor, "stuck", False))

    node.schedulers(PACKS, crash="no such plugin")
    pods = []
    node.events.before(f"remove {STANDBY}", lag)
    node.events.before(recording(1), lambda: pods.extend(node.supervisor.pods))
    raised(RolledBack, node.apply, PACK)
    assert pods == ["kube-scheduler.yaml"]


def test_the_standby_leads_while_a_crash_is_rolled_back(node, election):
    before = node.files()
    node.schedulers(PACKS, lacking=IS_STANDBY, crash="address already in use")
    assert "already in use" in str(raised(RolledBack, node.apply, PACK))
    assert election.longest_gap <= BRIEF
    assert node.files() == before and is_alone(node)


def test_an_undo_after_the_handover_has_a_standby_of_its_own(node, election):
    node.schedulers(PACKS, lacking=IS_STANDBY, shows={})
    raised(RolledBack, node.apply, PACK)
    assert len(node.events.like(f"write {STANDBY}")) == 2
    assert election.longest_gap <= BRIEF and is_alone(node)


def test_an_undo_goes_on_when_somebody_removes_its_standby(node):
    before = node.files()
    node.schedulers(PACKS, lacking=IS_STANDBY, shows={})
    remove = partial(node.clock.after, 0.5, node.path(STANDBY).unlink)
    node.events.before(f"write {STANDBY}", remove, skip=1)
    raised(RolledBack, node.apply, PACK)
    assert node.files() == before and is_alone(node)


def test_an_uninstall_goes_on_when_its_standby_fails(node, election):
    node.apply(PACK)
    node.schedulers(IS_STANDBY, crash="out of memory")
    assert "out of memory" in finding(node.uninstall(), "standby-failed").message
    assert node.scheduler.config == "" and is_alone(node)


def test_a_standby_stays_for_as_long_as_it_is_the_only_scheduler(node, election):
    node.schedulers(lacking=IS_STANDBY, times=4, crash="address already in use")
    raised(Stranded, node.apply, PACK)
    assert "standby-left" in codes(status.of_node(node.session()))
    node.clock.sleep(60)
    assert "standby-cleared" in codes(node.apply())
    assert election.longest_gap <= 4 + BRIEF and is_alone(node)


@pytest.mark.parametrize("standby", [True, False])
def test_it_outlasts_a_further_change_that_fails(node, election, standby):
    node.schedulers(lacking=IS_STANDBY, crash="address already in use")
    raised(Stranded, node.apply, SPREAD)
    left = node.read(STANDBY)
    node.schedulers(PACKS, crash="no such plugin")
    raised(RolledBack, node.apply, PACK, force=True, standby=standby)
    node.clock.sleep(30)
    assert node.read(STANDBY) == left and election.longest_gap <= BRIEF


def test_the_agent_clears_one_that_no_journal_speaks_of(node, election, tmp_path):
    node.die(f"write {CONFIG}", lambda: node.apply(PACK))
    shutil.rmtree(node.path(STATE))
    agent = Agent(node, tmp_path / "input")
    agent.reconcile()
    assert "standby-cleared" in agent.codes and is_alone(node)


def test_the_undo_script_removes_it(node, election):
    node.die(f"write {MANIFEST}", lambda: node.apply(PACK))
    subprocess.run(["sh", node.path(f"{STATE}/revisions/1/undo.sh"), node.root], check=True)
    assert is_alone(node)


def test_the_timers_run_of_the_undo_script_leaves_it_to_place_pods(node, election):
    before = node.read(MANIFEST)
    node.die(f"remove {STANDBY}", lambda: node.apply(PACK))
    subprocess.run(["sh", node.path(f"{STATE}/revisions/1/undo.sh"), "--if-unfinished"], check=True)
    assert node.read(MANIFEST) == before
    assert node.path(STANDBY).exists() and node.path(COPY).exists()


@pytest.mark.parametrize(
    ("binary", "listener"),
    [
        ("kube-scheduler", "kube-scheduler"),
        ("kube-scheduler", "another"),
        ("kube-scheduler", None),
        ("a vendor's own scheduler", "a vendor's own scheduler"),
    ],
)
def test_the_timer_removes_it_only_once_a_scheduler_listens(node, election, tmp_path, binary, listener):
    node.write(MANIFEST, node.read(MANIFEST).replace("- kube-scheduler\n", f"- {binary}\n"))
    node.clock.sleep(30)
    node.die(f"remove {STANDBY}", lambda: node.apply(PACK))
    script = node.path(f"{STATE}/revisions/1/undo.sh")
    with socket.socket() as held, ExitStack() as processes:
        held.bind(("127.0.0.1", 0))
        script.write_text(script.read_text().replace(f":{10259:04X} ", f":{held.getsockname()[1]:04X} "))
        if listener:
            held.listen()
        for name in (binary, "another"):
            (tmp_path / name).symlink_to("/bin/sh")
            fds = [held.fileno()] if listener in (name, None) else []
            waits = subprocess.Popen(
                [tmp_path / name, "-c", "read line"], stdin=subprocess.PIPE, pass_fds=fds
            )
            processes.enter_context(waits)
        status = subprocess.run(["sh", script, "--if-listening"]).returncode
    is_back = listener == binary
    assert (status, node.path(STANDBY).exists(), node.path(COPY).exists()) == (
        (0, False, False) if is_back else (1, True, True)
    )


def test_the_undo_script_keeps_it_beside_a_manifest_that_it_could_not_put_back(node, election):
    node.die(f"remove {STANDBY}", lambda: node.apply(PACK))
    node.write(MANIFEST, "broken by hand")
    subprocess.run(["sh", node.path(f"{STATE}/revisions/1/undo.sh"), node.root], check=True)
    assert node.path(STANDBY).exists() and node.path(COPY).exists()


MOMENTS = [
    (f"write {STANDBY}", 0),
    (f"write {CONFIG}", 0),
    (f"write {MANIFEST}", 0),
    (f"write {MANIFEST}", 1),
    (f"remove {STANDBY}", 0),
    (f"remove {COPY}", 0),
]


@pytest.mark.parametrize("crashes", [False, True])
@pytest.mark.parametrize(("moment", "skip"), MOMENTS)
def test_after_a_kill_a_scheduler_leads_and_the_next_command_clears_up(node, election, moment, skip, crashes):
    node.apply(SPREAD)
    before = node.files()
    if crashes:
        node.schedulers(PACKS, lacking=IS_STANDBY, crash="address already in use")
    node.die(moment, lambda: node.apply(PACK), skip=skip)
    node.clock.sleep(30)
    assert election.longest_gap <= 4 + BRIEF
    assert ("standby-left" in codes(status.of_node(node.session()))) == node.path(STANDBY).exists()
    assert "recovered" in codes(node.apply())
    assert node.files() == before and is_alone(node)


@pytest.mark.parametrize("pause", [0, 5])
@pytest.mark.parametrize(
    ("choices", "dies_after"),
    [({}, "end scheduler"), ({}, "end standby"), ({"standby": False}, "end scheduler")],
    ids=str,
)
def test_a_lease_that_a_killed_command_was_about_to_free_is_freed_by_its_undo(
    node, election, choices, dies_after, pause
):
    """Otherwise each scheduler that the undo starts waits out the lease from the beginning."""
    before, election.releases = node.files(), False
    node.choices |= choices
    stopped = election.stopped

    def kill_schedpatch(scheduler):
        stopped(scheduler)
        if node.events[-1] == dies_after:
            election.stopped, node.events.killed = stopped, True

    election.stopped = kill_schedpatch
    node.die("never", lambda: node.apply(PACK))
    node.clock.sleep(pause)
    assert "recovered" in codes(node.apply())
    node.clock.sleep(30)
    assert election.longest_gap <= pause + 4 + BRIEF
    assert node.files() == before and is_alone(node)


def test_an_undo_leaves_the_lease_of_a_leader_that_was_never_stopped(node, election):
    leader = election.leader
    node.die(f"write {CONFIG}", lambda: node.apply(PACK))
    assert node.read(NOTE).startswith(f"{leader.pid} ")
    assert "recovered" in codes(node.apply())
    assert election.leader is leader and not node.events.like("api PUT leases/kube-scheduler")
    assert not node.path(NOTE).exists()


@pytest.mark.parametrize("content", [b"", b"12 cp-", b"x y\n", b"-1 x\n", b"\xff"], ids=repr)
def test_an_undo_ignores_a_damaged_note_of_the_leader(node, election, content):
    node.die(f"write {CONFIG}", lambda: node.apply(PACK))
    node.path(NOTE).write_bytes(content)
    assert "recovered" in codes(node.apply())
    assert not node.events.like("api PUT leases/kube-scheduler")


@pytest.mark.parametrize(
    "content",
    [b"", b"9999999 cp-", b"x y\n", b"-1 x\n", b"9" * 20 + b" x\n", b"\xff", b"9999999 x\n"],
    ids=repr,
)
def test_only_a_whole_note_of_the_leader_frees_a_lease(tmp_path, content):
    """Without the fake node, which takes any number for a pid."""
    host, lease = Host(tmp_path, live=False), Mock()
    host.path(NOTE).parent.mkdir(parents=True)
    host.path(NOTE).write_bytes(content)
    releaser = LeaseReleaser(host, lambda launch: lease)
    releaser.resume(launch=Mock())
    releaser.release()
    assert lease.mock_calls == ([call.free("x")] if content == b"9999999 x\n" else [])


def test_a_lease_is_freed_even_if_the_leader_cannot_be_noted_on_disk(node, election):
    election.releases = False
    node.path(NOTE).mkdir(parents=True)
    node.apply(PACK)
    assert election.longest_gap <= 1 + BRIEF


@pytest.mark.parametrize(
    ("command", "path"),
    [*product(["apply"], [COPY, STANDBY, CONFIG, MANIFEST]), *product(["uninstall"], [STANDBY, MANIFEST])],
)
def test_a_file_that_a_kill_left_half_written_is_cleared(node, election, path, command):
    before = node.files()
    node.apply(SPREAD)
    change = (lambda: node.apply(PACK)) if command == "apply" else node.uninstall
    node.die(f"write {path}", change)
    atomic.staging_path(node.path(path)).write_text("# Writ")
    node.uninstall(standby=False)
    assert node.files() == before


def goes_without(node):
    change = node.apply(PACK, force=True)
    assert change.restarted and not node.events.like(f"write {STANDBY}")
    return finding(change, "no-standby").message


def test_there_is_none_with_election_off(node):
    node.write(MANIFEST, node.read(MANIFEST).replace("leader-elect=true", "leader-elect=false"))
    node.clock.sleep(20)
    assert "election is off" in goes_without(node)


def test_there_is_none_when_an_edit_to_the_base_moves_it_to_another_lease(node):
    base, mount = "/etc/kubernetes/base.yaml", "    - --leader-elect=true\n"
    node.write(base, HEAD)
    node.replace(MANIFEST, mount, f"{mount}    - --config={base}\n")
    node.replace(
        MANIFEST, "    volumeMounts:\n", f"    volumeMounts:\n    - {{mountPath: {base}, name: b}}\n"
    )
    node.replace(MANIFEST, "  volumes:\n", f"  volumes:\n  - {{hostPath: {{path: {base}}}, name: b}}\n")
    node.clock.sleep(20)
    node.apply(SPREAD)
    node.events.forget()
    node.write(base, f"{HEAD}leaderElection: {{resourceName: other}}\n")
    assert "the lease changes" in goes_without(node)


def test_there_is_none_if_the_user_says_so(node):
    node.choices["standby"] = False
    assert "--no-standby was given" in goes_without(node)


def test_there_is_none_beside_a_scheduler_that_holds_no_lease(node):
    node.api.elect(None)
    assert "holds no lease" in goes_without(node)


def test_there_is_none_while_the_api_server_is_down_and_the_scheduler_with_it(node):
    node.api.down = True
    node.scheduler.end()
    assert "lease cannot be read" in goes_without(node)


def test_there_is_none_without_a_free_port(node, monkeypatch):
    monkeypatch.setattr(standby, "free_port", lambda taken: None)
    assert "no port from 10270 to 10279 is free" in goes_without(node)


def test_there_is_none_on_a_node_that_is_full_of_pods(node):
    node.write(KUBELET_CONFIG, "maxPods: 2")
    assert "limit of 2 pods" in goes_without(node)


def test_there_is_none_on_k3s(k3s):
    assert "runs inside" in goes_without(k3s)

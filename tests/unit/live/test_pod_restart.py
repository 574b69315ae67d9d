"""Restarting a static pod through the kubelet."""

import errno
import os
from itertools import count
from pathlib import Path

import pytest

from schedpatch.model import RolledBack
from tests.support.fakes.scheduler import Scheduler
from tests.support.fakes.system import Process
from tests.support.samples import CONFIG, MANIFEST
from tests.unit.live.support import PACK, PACKS, SPREAD, SPREADS, raised

PORT_HELD = "listen tcp 127.0.0.1:10259: bind: address already in use"


@pytest.fixture
def old_node(live):
    """Its kubelet starts a new pod without waiting for the old one."""
    node = live("kubeadm-1.20")
    node.supervisor.namesake_delay = 0
    return node


@pytest.mark.parametrize("leaves_logs", [False, True])
def test_the_new_pod_is_not_put_off_as_a_namesake(node, leaves_logs):
    node.supervisor.leaves_logs = leaves_logs

    for option, strategy in ((PACK, PACKS), (SPREAD, SPREADS)):
        began = node.clock.now
        assert node.apply(option).verified and strategy in node.scheduler.config
        assert node.clock.now - began < node.supervisor.namesake_delay

    assert len(node.events.like("start scheduler")) == 2


def test_an_old_kubelet_needs_no_interim_manifest(old_node):
    assert old_node.apply("--scheduler-arg=v=4").verified
    assert len(old_node.events.like(f"write {MANIFEST}")) == 1


def test_an_old_kubelet_is_made_to_restart_a_pod_whose_manifest_stays_the_same(old_node):
    old_node.apply("--scheduler-arg=v=4")
    manifest, old = old_node.read(MANIFEST), old_node.scheduler
    old.behaviour.shows = {"profiles": []}

    assert old_node.apply().verified
    assert old_node.scheduler is not old and old_node.read(MANIFEST) == manifest


def test_under_an_old_kubelet_the_port_may_be_held_once(old_node):
    old_node.schedulers("--v=4", crash=PORT_HELD, times=1)
    assert old_node.apply("--scheduler-arg=v=4").verified

    old_node.schedulers("--v=5", crash=PORT_HELD, times=2)
    assert PORT_HELD in str(raised(RolledBack, old_node.apply, "--scheduler-arg=v=5"))


def test_under_a_new_kubelet_a_held_port_is_a_crash(node):
    node.schedulers(PACKS, crash=PORT_HELD, times=1)

    assert PORT_HELD in str(raised(RolledBack, node.apply, PACK))


def test_a_kubelet_that_does_nothing_leaves_the_old_scheduler_running(node):
    before, old = node.files(), node.scheduler
    node.supervisor.stuck = True

    error = raised(RolledBack, node.apply, PACK)

    assert "no new scheduler process started" in str(error)
    assert node.scheduler is old and node.files() == before


def test_the_old_process_is_never_taken_for_the_new_one(patched):
    """It has the same flags, since only the config changes."""
    patched.supervisor.stuck = True

    assert "no new scheduler process started" in str(raised(RolledBack, patched.apply, SPREAD))


def test_another_scheduler_on_the_node_is_not_taken_for_ours(node):
    node.schedulers(PACKS, starts=False)
    node.events.before("say Waiting for", lambda: node.system.spawn(Process("kube-scheduler", "--v=9")))

    assert "no new scheduler process started" in str(raised(RolledBack, node.apply, PACK))


def test_the_end_of_an_earlier_manifests_pod_is_no_crash(patched):
    """With no scheduler running, the interim form's pod starts at once, and has the new pod's flags."""
    passing = Scheduler(patched, patched.scheduler.argv, None, lambda *line: None, port=1)

    def start_and_end():
        patched.system.spawn(passing)
        patched.clock.after(0.5, passing.end)

    patched.scheduler.end()
    patched.events.before("say Waiting for the new scheduler", start_and_end)

    assert patched.apply(SPREAD, force=True, standby=False).restarted and not passing.alive()


def test_a_wrapper_that_has_logged_is_not_a_scheduler_that_has_died(node):
    node.replace(
        MANIFEST, "    - kube-scheduler\n", "    - /go-runner\n    - /usr/local/bin/kube-scheduler\n"
    )
    node.clock.sleep(15)
    node.schedulers(PACKS, wrapper_seconds=2)

    assert node.apply(PACK).verified


def test_a_config_that_needs_a_new_mount_is_written_after_it(patched, tmp_path, dead_extender):
    patched.write("/etc/site/ca.crt", "not a certificate")
    (tmp_path / "tls.yaml").write_text(
        f"extenders: [{{urlPrefix: '{dead_extender}', ignorable: true, "
        "filterVerb: filter, tlsConfig: {caFile: /etc/site/ca.crt}}]"
    )
    manifests = []
    patched.events.before(f"write {CONFIG}", lambda: manifests.append(patched.read(MANIFEST)))

    assert patched.apply(f"--file={tmp_path}/tls.yaml").verified
    assert "/etc/site/ca.crt" in manifests[0]


def test_a_linked_manifest_is_edited_at_its_target_and_the_link_is_touched(node):
    link = node.path(MANIFEST)
    link.rename(node.path("/etc/kubernetes/scheduler.yaml"))
    link.symlink_to("../scheduler.yaml")
    os.utime(link, (0, 0), follow_symlinks=False)

    assert node.apply(PACK).verified
    assert link.is_symlink() and link.lstat().st_mtime > 0


@pytest.mark.parametrize("every", [2, 3, 7])
def test_a_pods_logs_and_folders_may_vanish_as_they_are_read(patched, monkeypatch, every):
    theirs, reads = (
        [str(patched.path(each)) for each in ("/var/log/pods/", "/var/lib/kubelet/pods/")],
        count(1),
    )

    def vanishing(read):
        def call(path=".", *args, **options):
            is_inside = any(str(path).startswith(f"{folder}/") for folder in theirs)
            if is_inside and not patched.clock.is_ticking and next(reads) % every == 0:
                raise FileNotFoundError(errno.ENOENT, "gone", path)
            return read(path, *args, **options)

        return call

    # Python 3.10's pathlib keeps its own references to these functions.
    for owner in {os, getattr(Path, "_accessor", os)}:
        for name in ("scandir", "listdir", "stat"):
            monkeypatch.setattr(owner, name, vanishing(getattr(owner, name)))

    assert patched.uninstall().restarted and patched.scheduler.config == "" and next(reads) > every

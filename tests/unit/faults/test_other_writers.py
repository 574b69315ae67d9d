"""Another run, or a person with an editor, at the same moment."""

import os
import shutil
import signal

import pytest

from schedpatch.host.root import Host
from schedpatch.store import lock
from tests.support.samples import CONFIG, MANIFEST, STATE
from tests.unit.faults import injection
from tests.unit.faults.nodes import CSI, HEAD, assert_starts, stage, store_of

THEIRS = ("cpu: 100m", "cpu: 250m")


def writing(steps, path):
    """The last moment at which an edit to the file can still be noticed."""
    return next(index for index, step in enumerate(steps) if step.replaces(path)) - 1


@pytest.mark.parametrize("change", ["first-apply", "second-apply", "uninstall"])
def test_an_edit_just_ahead_of_ours_is_not_overwritten(sample, change):
    scene = stage(sample, "kubeadm", change)
    node = scene.node
    index = writing(injection.steps_of(node, scene.command), MANIFEST)
    scene.reset()
    node.replace(MANIFEST, *THEIRS)
    expected = node.snapshot()
    scene.reset()

    run = injection.disturbed_at(node, scene.command, index, lambda: node.replace(MANIFEST, *THEIRS))
    assert run.status == 3
    assert f"something else changed {MANIFEST}" in run.json["error"]
    assert node.snapshot() == expected
    node.run(*scene.command)
    assert THEIRS[1] in node.read(MANIFEST)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("change", ["first-apply", "second-apply"])
def test_an_edit_after_a_crash_survives_the_recovery(sample, change, encoding):
    scene = stage(sample, "kubeadm", change)
    node, before = scene.node, scene.node.read(MANIFEST)
    node.write(MANIFEST, before.encode(encoding))
    injection.killed_before_rename(scene, "/revision.json")
    node.write(MANIFEST, node.path(MANIFEST).read_bytes().decode(encoding).replace(*THEIRS).encode(encoding))

    assert "recovered" in node.run("apply", "--json").codes
    assert node.path(MANIFEST).read_bytes().decode(encoding) == before.replace(*THEIRS)
    assert_starts(node, scene.pristine)


def test_undoing_a_crash_does_not_wire_an_old_config_into_an_upgraded_manifest(sample):
    node = sample("kubeadm-1.22")
    node.run(*CSI)
    scene = stage(lambda name: node, "kubeadm", "second-apply")
    injection.killed_before_rename(scene, "/revision.json")
    upgraded = sample("kubeadm-1.34").read(MANIFEST)
    node.write(MANIFEST, upgraded)

    assert "recovered" in node.run("uninstall", "no-such-patch", "--json", status=2).codes
    assert node.read(MANIFEST) == upgraded


def test_a_manifest_that_was_moved_away_mid_change_is_not_written_again(sample):
    scene = stage(sample, "kubeadm", "first-apply")
    node = scene.node
    index = writing(injection.steps_of(node, CSI), MANIFEST)
    scene.reset()
    run = injection.disturbed_at(node, CSI, index, lambda: node.path(MANIFEST).rename(node.path("/aside")))
    assert run.status == 4
    assert "manifest is missing" in run.json["error"]
    assert not node.path(MANIFEST).exists()

    node.path("/aside").rename(node.path(MANIFEST))
    node.run("apply")
    assert node.snapshot() == scene.pristine


def test_a_second_run_is_refused_while_the_first_is_at_work(sample, monkeypatch):
    monkeypatch.setitem(lock.hold.__wrapped__.__kwdefaults__, "timeout", 0)
    scene = stage(sample, "kubeadm", "second-apply")
    node = scene.node
    index = writing(injection.steps_of(node, scene.command), MANIFEST)
    scene.reset()

    def second_run():
        assert node.run("uninstall", "--json", status=2).codes == ["locked"]
        assert "in-progress" in node.run("status", "--json", status=None).codes

    assert injection.disturbed_at(node, scene.command, index, second_run).status == 0


def test_runs_that_start_together_take_turns(sample, monkeypatch):
    monkeypatch.setitem(lock.hold.__wrapped__.__kwdefaults__, "timeout", 600)
    node, names = sample("kubeadm-1.34"), ["a", "b", "c", "d"]
    children = []
    for port, name in enumerate(names, 9000):
        if (child := os.fork()) == 0:
            try:
                os._exit(node.run("apply", "--extender", f"{name}=http://127.0.0.1:{port}").status)
            finally:
                os._exit(1)
        children.append(child)
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * len(names)
    assert [patch.name for patch in store_of(node).state().patches] == names
    assert node.read(CONFIG).count("urlPrefix") == len(names)
    assert not lock.is_held(Host(node.root, live=False))


def test_a_dropped_terminal_does_not_stop_a_change(sample):
    scene = stage(sample, "kubeadm", "first-apply")
    run = injection.disturbed_at(scene.node, CSI, 20, lambda: signal.raise_signal(signal.SIGHUP))
    assert (run.status, run.json["patches"]) == (0, ["csi"])


def test_a_config_that_somebody_put_in_place_of_ours_is_the_base_and_outlives_us(sample):
    node = sample("kubeadm-1.34")
    node.run(*CSI)
    base = f"{HEAD}percentageOfNodesToScore: 42\n"
    node.write("/etc/site/scheduler.yaml", base)
    node.replace(MANIFEST, f"--config={CONFIG}", "--config=/etc/site/scheduler.yaml")
    node.run("apply")
    assert "percentageOfNodesToScore: 42" in node.read(CONFIG)

    shutil.rmtree(node.path(STATE))
    node.run("uninstall")
    assert "--config=/etc/site/scheduler.yaml" in node.read(MANIFEST)
    assert "schedpatch" not in node.read(MANIFEST)
    assert node.read("/etc/site/scheduler.yaml") == base

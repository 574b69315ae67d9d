"""`undo.sh`, run by a real shell. It works on the root that it lies in, here a scratch one."""

import subprocess

import pytest

from tests.support.samples import CONFIG, MANIFEST, STATE
from tests.unit.faults import injection
from tests.unit.faults.nodes import CSI, NODES, assert_starts, stage, store_of


def undo(node, *args):
    script = node.path(f"{STATE}/revisions/{store_of(node).numbers()[0]}/undo.sh")
    # `sync` would wait for every disk on the machine.
    for slow in ("sync", "sleep"):
        node.write(f"{STATE}/bin/{slow}", "#!/bin/sh\n")
        node.path(f"{STATE}/bin/{slow}").chmod(0o755)
    path = f"{node.path(STATE)}/bin:/usr/bin:/bin"
    return subprocess.run(
        ["sh", script, *args], capture_output=True, text=True, env={"PATH": path}, umask=0o77
    )


def contents(snapshot):
    return {path: file[1] for path, file in snapshot.items() if file and "/schedpatch/" not in path}


@pytest.mark.parametrize("kind", NODES)
def test_it_undoes_a_first_apply(sample, kind):
    scene = stage(sample, kind, "first-apply")
    scene.node.run(*scene.command)
    assert undo(scene.node).returncode == 0
    assert contents(scene.node.snapshot()) == contents(scene.pristine)
    again = undo(scene.node)
    assert (again.returncode, again.stdout) == (0, "")


@pytest.mark.parametrize("kind", ["kubeadm", "rke2", "k3s-unit"])
def test_it_undoes_an_uninstall_with_a_config_that_the_scheduler_can_read(sample, kind):
    scene = stage(sample, kind, "uninstall")
    node, before = scene.node, scene.node.snapshot()
    node.run("uninstall")
    assert undo(node).returncode == 0
    assert contents(node.snapshot()) == contents(before)
    config = f"{node.wiring().node.config_dir}/config.yaml"
    assert node.snapshot()[config] == before[config]
    assert node.path(config).parent.stat().st_mode & 0o055 == 0o055


def test_it_undoes_a_killed_change_once_and_the_next_command_closes_it(sample):
    scene = stage(sample, "kubeadm", "swap-mount")
    node, before = scene.node, scene.node.snapshot()
    injection.killed_before_rename(scene, "/revision.json")
    assert undo(node, "--if-unfinished").returncode == 0
    assert node.snapshot() == before
    assert "recovered" in node.run("apply", "--json").codes
    assert node.snapshot() == before


def test_it_removes_a_file_that_was_never_renamed_into_place(sample):
    scene = stage(sample, "kubeadm", "swap-mount")
    before = scene.node.snapshot()
    injection.killed_before_rename(scene, MANIFEST)
    assert any(path.endswith(".schedpatch-tmp") for path in scene.node.snapshot())
    assert undo(scene.node).returncode == 0
    assert scene.node.snapshot() == before


def test_the_timer_leaves_a_finished_change_alone(sample):
    node = sample("kubeadm-1.34")
    node.run(*CSI)
    after = node.snapshot()
    assert undo(node, "--timer", node.path(STATE), "0", "echo", "repairing").stdout == ""
    assert undo(node, "--if-unfinished").returncode == 0
    assert node.snapshot() == after


def test_the_timer_undoes_what_its_command_has_not(sample):
    scene = stage(sample, "kubeadm", "swap-mount")
    node, before = scene.node, scene.node.snapshot()
    injection.killed_before_rename(scene, "/revision.json")
    assert undo(node, "--timer", node.path(STATE), "0", "echo", "tried").stdout.startswith("tried\nput back")
    assert node.snapshot() == before


def test_it_leaves_a_file_that_was_edited_since(sample):
    node = sample("kubeadm-1.34")
    pristine = node.snapshot()
    node.run(*CSI)
    node.replace(MANIFEST, "cpu: 100m", "cpu: 250m")
    assert "left alone" in undo(node).stdout
    assert "cpu: 250m" in node.read(MANIFEST)
    assert_starts(node, pristine)


def test_it_does_not_put_back_wiring_whose_config_it_could_not(sample):
    scene = stage(sample, "kubeadm", "uninstall")
    node = scene.node
    node.run("uninstall")
    node.write(CONFIG.rpartition("/")[0], "a file where the folder should be")
    result = undo(node)
    assert result.returncode == 1
    assert "cannot put back" in result.stderr
    assert node.snapshot()[MANIFEST] == scene.pristine[MANIFEST]


def test_it_does_not_follow_a_link_out_of_its_root(sample, tmp_path):
    node = sample("kubeadm-1.34")
    node.run(*CSI)
    outside = node.path(MANIFEST).rename(tmp_path / "outside.yaml")
    node.path(MANIFEST).symlink_to(outside)
    assert "leads out of" in undo(node).stderr
    assert CONFIG in outside.read_text()

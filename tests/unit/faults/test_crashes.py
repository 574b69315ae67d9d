"""A process killed at any step leaves a scheduler that starts, and the next command recovers."""

from dataclasses import replace

import pytest

from schedpatch.wiring.staticpod.supervisor import interim_form
from schedpatch.wiring.steps import reverse
from tests.unit.faults import injection
from tests.unit.faults.nodes import NODES, assert_starts, stage, store_of, without_times

EVERYWHERE = ("first-apply", "second-apply", "uninstall", "rollback")
CASES = [
    *((kind, change) for kind in NODES for change in EVERYWHERE),
    *(("kubeadm", change) for change in ("add-mount", "drop-mount", "add-image")),
    *(("rke2", change) for change in ("swap-mount", "drop-image")),
    ("k3s-unit", "move"),
]
if injection.EXHAUSTIVE:
    BRIDGED = ("add-mount", "drop-mount", "swap-mount", "add-image", "drop-image")
    CASES = [
        *((kind, change) for kind in NODES for change in EVERYWHERE),
        *((kind, change) for kind in NODES if not kind.startswith("k3s") for change in BRIDGED),
        *((kind, "move") for kind in NODES if kind.startswith("k3s")),
    ]


def distinct(steps, calls=("create", "rename", "remove", "mkdir", "rmdir")):
    """One step for each thing that a kill can leave on disk.

    To a dying process a sync changes nothing, and a staged file or journal is the same whatever it holds.
    """
    if injection.EXHAUSTIVE:
        return range(len(steps))
    return [
        index + 1
        for index, step in enumerate(steps[:-1])
        if not step.stages_journal
        and step.call in calls
        and not (step.call == "remove" and step.path.endswith(".schedpatch-tmp"))
    ]


@pytest.mark.parametrize(("kind", "change"), CASES)
def test_killed_at_every_step(sample, kind, change):
    scene = stage(sample, kind, change)
    node, store = scene.node, store_of(scene.node)
    earlier = store.numbers()
    steps, left = zip(*injection.files_at_each_step(node, scene.command), strict=True)
    goal = node.snapshot(), store.state()
    # What becomes of staged files and new folders does not depend on the change; the next tests have them.
    for index in distinct(steps, calls=("rename", "remove")):
        if not scene.is_new(left[index]):
            continue
        print("killed before", steps[index])
        replace(scene, before=left[index]).reset()
        assert_starts(node, scene.pristine)
        if pending := store.pending():
            assert "unfinished" in node.run("status", "--json", status=1).codes
        if pending or store.numbers() == earlier:
            assert ("recovered" in node.run(*scene.command, "--json").codes) == bool(pending)
        assert (node.snapshot(), store.state()) == goal
    # Every recovery led to the same files and state, so one uninstall speaks for all.
    node.run("uninstall")
    assert node.snapshot() == scene.pristine


def test_sigkill_leaves_the_files_as_they_are_at_that_step(sample):
    """The test above relies on this, which spares it a process for each step."""
    scene = stage(sample, "kubeadm", "first-apply")
    steps, left = zip(*injection.files_at_each_step(scene.node, scene.command), strict=True)
    for index in distinct(steps):
        scene.reset()
        injection.killed_at(scene.node, scene.command, index)
        assert without_times(scene.node.snapshot(state=True)) == without_times(left[index])


@pytest.mark.parametrize("change", ["first-apply", "uninstall"])
def test_uninstall_straight_after_a_kill(sample, change):
    scene = stage(sample, "k3s-drop-in", change)
    for index in distinct(injection.steps_of(scene.node, scene.command)):
        scene.reset()
        injection.killed_at(scene.node, scene.command, index)
        scene.node.run("uninstall")
        assert scene.node.snapshot() == scene.pristine


def test_killed_again_while_recovering(sample):
    scene = stage(sample, "kubeadm", "first-apply")
    injection.killed_before_rename(scene, "/revision.json")
    crashed = replace(scene, before=scene.node.snapshot(state=True))
    for index in distinct(injection.steps_of(scene.node, ("uninstall",))):
        crashed.reset()
        injection.killed_at(scene.node, ("uninstall",), index)
        assert_starts(scene.node, scene.pristine)
        scene.node.run("uninstall")
        assert scene.node.snapshot() == scene.pristine


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("rke2", "first-apply"),
        ("kops", "uninstall"),
        ("kubespray", "rollback"),
        ("kubeadm", "swap-mount"),
        ("kubeadm", "drop-image"),
    ],
)
def test_killed_while_a_restart_has_its_interim_manifest_in_place(sample, kind, change):
    scene = stage(sample, kind, change)
    node = scene.node
    injection.killed_before_rename(scene, "/revision.json")
    edit = next(edit for edit in store_of(node).pending().edits if edit.kind == "manifest")
    forms = {interim_form(each) for each in (edit, *reverse([edit]))}
    assert forms
    for form in forms:
        scene.reset()
        injection.killed_before_rename(scene, edit.path)
        node.write(edit.path, form)
        assert_starts(node, scene.pristine)
        assert "recovered" in node.run("uninstall", "--json").codes
        assert node.snapshot() == scene.pristine

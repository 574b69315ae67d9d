"""The order of syncs that lets a change survive a power cut as it does a kill."""

from posixpath import dirname

import pytest

from tests.support.samples import STATE
from tests.unit.faults import injection
from tests.unit.faults.injection import Step
from tests.unit.faults.nodes import stage


@pytest.mark.parametrize(
    ("kind", "change"), [("rke2", "first-apply"), ("kubeadm", "swap-mount"), ("k3s-drop-in", "uninstall")]
)
def test_nothing_is_built_on_what_is_not_yet_on_disk(sample, kind, change):
    scene = stage(sample, kind, change)
    steps = injection.steps_of(scene.node, scene.command)
    unsynced = set()
    for step in steps:
        if step.call == "fsync":
            unsynced.discard(step.path)
        elif step.call in ("write", "chmod", "chown") and step.path.endswith(".schedpatch-tmp"):
            unsynced.add(step.path)
        elif step.call == "mkdir":
            unsynced.add(dirname(step.path))
        elif step.call == "rename":
            assert step.path not in unsynced
            assert step.stages_journal or not unsynced, step
            unsynced.add(dirname(step.target))
        elif step.call == "remove" and not step.path.endswith(".schedpatch-tmp"):
            assert not unsynced, step
            unsynced.add(dirname(step.path))
    assert not unsynced

    journal, *edits, commit = (step for step in steps if step.replaces(""))
    assert journal == Step("rename", journal.path, dirname(commit.target))
    assert commit.target.endswith("/revision.json")
    assert not any(step.target.startswith(STATE) for step in edits)

"""An error from the disk at any step ends in an exit status that is true, and advice that works."""

import pytest

from schedpatch.store.revisions import FALLBACK_DIRS
from tests.unit.faults import injection
from tests.unit.faults.nodes import NODES, assert_starts, stage, store_of

CASES = [("kubeadm", "second-apply", False), ("k3s-unit", "uninstall", True)]
if injection.EXHAUSTIVE:
    CHANGES = ("first-apply", "second-apply", "uninstall", "rollback")
    CASES = [(kind, change, for_good) for kind in NODES for change in CHANGES for for_good in (False, True)]


def representative(steps):
    """Staging one file fails alike at any step, as does staging the journal."""
    first_of_kind = {}
    for index, step in enumerate(steps):
        staging = step.path.endswith(".schedpatch-tmp") and step.call != "rename"
        kind = "journal" if step.stages_journal else step.path if staging and step.call != "fsync" else index
        first_of_kind.setdefault(index if injection.EXHAUSTIVE else kind, index)
    return first_of_kind.values()


@pytest.mark.parametrize(("kind", "change", "for_good"), CASES)
def test_an_error_at_every_step(sample, kind, change, for_good):
    scene = stage(sample, kind, change)
    node, store = scene.node, store_of(scene.node)
    start = files_in(node), store.state()
    steps = injection.steps_of(node, scene.command)
    goal = files_in(node), store.state()
    statuses = set()
    for index in representative(steps):
        print("failing", steps[index])
        scene.reset()
        run = injection.failing_at(node, scene.command, index, for_good=for_good)
        statuses.add(run.status)
        if is_new := scene.is_new(node.snapshot(state=True)):
            assert_starts(node, scene.pristine)
        if run.status == 0 and "config-kept" not in run.codes:
            assert (files_in(node), store.state()) == goal
            continue
        assert any(finding["remedy"] for finding in run.json["findings"])
        if run.status in (2, 3):
            files = files_in(node)
            if for_good and change == "first-apply":  # Nothing names it, and it cannot be removed yet.
                files.pop(f"{node.wiring().node.config_dir}/config.yaml", None)
            assert (files, store.state()) == start
        if is_new:
            node.run(*scene.command)
            assert (files_in(node), store.state()) == goal
    assert {4 if for_good else 3} <= statuses <= {0, 2, 3, 4}
    # One error from the state folder refuses an apply, but never a way back.
    assert (2 in statuses) == (for_good or change not in ("uninstall", "rollback"))


def files_in(node):
    """A disk that refuses may keep an empty folder, or a staged file that nothing loads.

    What the state folder refuses is kept in a fallback folder, where the store finds it.
    """
    files = node.snapshot().items()
    return {
        path: file for path, file in files if file and "/." not in path and not path.startswith(FALLBACK_DIRS)
    }

"""Old revisions go, but never one that `uninstall` or `rollback` needs."""

import pytest

from schedpatch.host.root import Host
from schedpatch.store import revisions
from tests.support.samples import MANIFEST

LIMIT = 3


@pytest.fixture
def node(sample, monkeypatch):
    monkeypatch.setattr(revisions, "KEPT_REVISIONS", LIMIT)
    return sample("kubeadm-1.34")


def numbers(node):
    return revisions.Store(Host(node.root, live=False)).numbers()


def repair_repeatedly(node, stock):
    for _ in range(LIMIT + 1):
        node.write(MANIFEST, stock)
        node.run("apply")


def test_the_original_outlives_the_revision_that_saved_it(node):
    # Only a saved copy brings back a spelling like this.
    node.replace(MANIFEST, "metadata:\n", "metadata:\n  annotations: {}\n")
    pristine = node.snapshot()
    for level in range(LIMIT + 2):
        node.run("apply", "--scheduler-arg", f"v={level}")
    assert numbers(node) == [5, 4, 3]
    node.run("uninstall")
    assert node.snapshot() == pristine


def test_repairs_do_not_crowd_out_the_previous_patches(node):
    stock = node.read(MANIFEST)
    node.run("apply", "--extender", "csi")
    node.run("apply", "--scoring", "most-allocated")
    repair_repeatedly(node, stock)
    assert numbers(node) == [6, 5, 4, 1]
    assert node.run("rollback", "--json").json["patches"] == ["csi"]


def test_a_first_apply_can_be_rolled_back_after_its_revision_is_gone(node):
    stock, pristine = node.read(MANIFEST), node.snapshot()
    node.run("apply", "--extender", "csi")
    repair_repeatedly(node, stock)
    assert 1 not in numbers(node)
    node.run("rollback")
    assert node.snapshot() == pristine

import pytest

from tests.support.samples import NODES

REFUSED = {"k3s-agent": "not-control-plane", "k3s-etcd-only": "not-control-plane", "openshift": "unsupported"}
PATCHABLE = sorted(path.name for path in NODES.iterdir() if path.is_dir() and path.name not in REFUSED)


@pytest.mark.parametrize("name", PATCHABLE)
def test_a_node_comes_back_byte_for_byte(sample, name):
    node = sample(name)
    before = node.snapshot()
    assert node.run("apply", "--extender", "csi", "--json").json["changed"]
    patched = node.snapshot(state=True)
    assert not node.run("apply", "--extender", "csi", "--json").json["changed"]
    assert node.snapshot(state=True) == patched
    node.run("uninstall")
    assert node.snapshot() == before


@pytest.mark.parametrize("name", REFUSED)
def test_a_node_without_a_scheduler_to_patch_is_left_untouched(sample, name):
    node = sample(name)
    before = node.snapshot(state=True)
    assert node.run("apply", "--extender", "csi", "--json", status=2).codes == [REFUSED[name]]
    assert node.snapshot(state=True) == before

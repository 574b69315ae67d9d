"""Nodes that a release patched read the same, stay as they are, and can still be undone."""

import json

import pytest

from tests.support.samples import FIXTURES

RELEASES = ["632ee57", "5876413"]
SAMPLES = ["kubeadm-1.17", "kubeadm-1.34", "kubespray", "kops", "rke2", "k3s", "k3s-no-args"]


@pytest.fixture(params=SAMPLES)
def name(request):
    return request.param


@pytest.fixture(params=RELEASES)
def recorded(request, name):
    return FIXTURES / "released" / request.param / "nodes" / name


@pytest.fixture
def layered(sample, name, recorded):
    """The sample, with the recorded files laid over it. Git keeps no modes, so they are listed."""

    def build(*layers):
        node = sample(name)
        for path, mode in printed(recorded, "modes").items():
            layer, _, node_path = path.partition("/")
            if layer in ("added", *layers):
                node.write(node_path, (recorded / path).read_bytes())
                node.path(node_path).chmod(int(mode, 8))
        return node

    return build


@pytest.fixture
def node(layered):
    return layered("patched")


def printed(recorded, command):
    return json.loads((recorded / f"{command}.json").read_text())


def as_released(now, then):
    """`now` without the fields that have been added since, which the JSON's contract allows."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: as_released(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_released, now, then))
    return now


def identities(node):
    """A file that is written again, even with the same bytes, has a new inode or time."""
    files = (path for path in node.root.rglob("*") if path.is_file())
    return {path: (path.stat().st_ino, path.stat().st_ctime_ns) for path in files}


@pytest.mark.parametrize("command", ["history", "status"])
def test_it_reads_the_same(node, recorded, command):
    then = printed(recorded, command)
    assert as_released(node.run(command, "--json").json, then) == then


def test_a_bare_apply_touches_no_file(node):
    before = identities(node)
    result = node.run("apply", "--json").json
    assert (result["changed"], result["restarts"], result["edits"]) == (False, None, [])
    assert identities(node) == before


@pytest.mark.parametrize("name", ["rke2", "k3s", "k3s-no-args"])
def test_the_hook_touches_no_file(node):
    (hook,) = node.root.glob("etc/systemd/system/*.service.d/schedpatch.conf")
    assert "ExecStartPre=-/usr/bin/schedpatch prestart\n" in hook.read_text()
    before = identities(node)
    assert node.run("prestart").output == ""
    assert identities(node) == before


def test_rollback_gives_what_the_release_gave(node, recorded, layered):
    then = printed(recorded, "rollback")
    assert then["changed"]
    assert as_released(node.run("rollback", "--json").json, then) == then
    assert node.snapshot() == layered("rolled-back").snapshot()


@pytest.mark.parametrize(
    "first", [(), ("rollback",), ("apply", "--scoring", "least-allocated")], ids=" ".join
)
def test_uninstall_gives_back_the_sample(node, layered, first):
    unpatched = layered().snapshot()
    assert node.snapshot() != unpatched
    if first:
        node.run(*first)
    node.run("uninstall")
    assert node.snapshot() == unpatched

import contextlib

import pytest

from tests.support.fakes.extender import FakeExtender
from tests.support.fakes.loopback import serving
from tests.support.fakes.node import FakeNode
from tests.unit.live.kubectl import Cluster
from tests.unit.live.support import HEAD, PACK, Agent


@pytest.fixture
def live(tmp_path, monkeypatch):
    """`live("kubeadm-1.34")` is that sample, running. A test has one."""
    with contextlib.ExitStack() as stack:
        yield lambda sample: FakeNode(sample, tmp_path, monkeypatch, stack)


@pytest.fixture
def sample_name():
    return "kubeadm-1.34"


@pytest.fixture
def node(live, sample_name):
    return live(sample_name)


@pytest.fixture(params=[True, False], ids=["standby", "no-standby"])
def either_way(request, node):
    node.choices["standby"] = request.param


@pytest.fixture
def patched(node):
    node.apply(PACK)
    node.events.forget()
    return node


@pytest.fixture
def agent(node, tmp_path):
    return Agent(node, tmp_path / "input")


@pytest.fixture
def k3s(live):
    return live("k3s")


@pytest.fixture
def patch_file(tmp_path):
    def option(text):
        (tmp_path / "mine.yaml").write_text(HEAD + text)
        return f"--file={tmp_path}/mine.yaml"

    return option


@pytest.fixture
def extender():
    with serving(FakeExtender(None).answer) as url:
        yield url


@pytest.fixture
def dead_extender():
    with serving(lambda *request: None) as url:
        yield url


@pytest.fixture
def working(node):
    """An extender that passes every node and binds, until it is given other `replies`."""
    made = FakeExtender(node.api)
    with serving(made.answer) as made.url:
        yield made


@pytest.fixture
def cluster(node, agent):
    return Cluster(node, agent)

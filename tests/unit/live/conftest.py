import contextlib

import pytest

from tests.support.fakes.loopback import serving
from tests.support.fakes.node import FakeNode
from tests.unit.live.support import PACK


@pytest.fixture
def live(tmp_path, monkeypatch):
    """`live("kubeadm-1.34")` is that sample, running. A test has one."""
    with contextlib.ExitStack() as stack:
        yield lambda sample: FakeNode(sample, tmp_path, monkeypatch, stack)


@pytest.fixture
def node(live):
    return live("kubeadm-1.34")


@pytest.fixture
def patched(node):
    node.apply(PACK)
    node.events.forget()
    return node


@pytest.fixture
def k3s(live):
    return live("k3s")


@pytest.fixture
def dead_extender():
    with serving(lambda *request: None) as url:
        yield url

import pytest

from tests.unit.agent.support import Volume, offline_agent


@pytest.fixture
def node(sample):
    return sample("kubeadm-1.34")


@pytest.fixture
def volume(tmp_path):
    return Volume(tmp_path / "input")


@pytest.fixture
def agent(node, volume):
    return offline_agent(node, volume)

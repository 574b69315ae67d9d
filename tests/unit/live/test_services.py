"""An extender that is named by its Service, where the scheduler has no cluster DNS."""

import pytest

from schedpatch.operations.change import services
from schedpatch.operations.diagnose import status
from tests.unit.live.support import PACK, codes, finding, refused

BY_NAME = "--extender=csi=https://csi.storage.svc.cluster.local:8889/a"


@pytest.fixture
def sample_name():
    return "k3s"


def give(node, address):
    node.api.put("services", "csi", spec={"clusterIP": address})


def test_it_is_written_as_its_cluster_ip(node):
    give(node, "127.0.0.2")
    node.apply(BY_NAME)
    assert "urlPrefix: https://127.0.0.2:8889/a" in node.scheduler.config
    assert "serverName: csi.storage.svc.cluster.local" in node.scheduler.config


@pytest.mark.parametrize(("address", "said"), [(None, "there is no Service"), ("None", "has no cluster IP")])
def test_one_without_an_address_is_refused(node, address, said):
    if address:
        give(node, address)
    message = finding(refused(node, BY_NAME), "service-missing").message
    assert said in message and "storage/csi" in message


def test_the_agent_follows_a_change_of_address_that_status_calls_drift(node, agent):
    give(node, "127.0.0.2")
    node.apply(BY_NAME)
    give(node, "127.0.0.3")
    assert "drift" in codes(status.of_node(node.session()))

    agent.reconcile()
    assert "//127.0.0.3:" in node.scheduler.config


@pytest.mark.parametrize(
    "fault", [lambda api: api.objects["services"].clear(), lambda api: api.forbidden.add("services")]
)
def test_the_recorded_address_stays_when_there_is_no_other(node, fault):
    give(node, "127.0.0.2")
    node.apply(BY_NAME)
    fault(node.api)

    assert not node.apply().needed
    node.apply(PACK)
    assert "//127.0.0.2:" in node.scheduler.config


def test_a_name_that_is_in_force_as_it_was_given_is_not_rewritten(node, agent, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(services, "addresses", lambda *_: {})
        earlier_release.setattr(services, "with_dns", lambda session, node, rendering, *_: rendering)
        node.apply("--extender=csi=http://csi.io:8889")
    give(node, "127.0.0.2")
    running = node.scheduler

    agent.reconcile()
    assert node.scheduler is running
    node.apply(PACK)
    assert "//csi.io:" in node.scheduler.config


@pytest.mark.parametrize("sample_name", ["kubeadm-1.34"])
def test_where_there_is_cluster_dns_the_name_is_kept(node):
    give(node, "127.0.0.2")
    needs = node.plan(BY_NAME).plan.goal.needs
    assert (needs.cluster_dns, needs.addresses) == (True, {})

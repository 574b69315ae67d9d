"""`restart`, TLS files that change, and `adopt` on a running node."""

import pytest

from schedpatch.model import Refused
from schedpatch.operations import adopt, requests
from schedpatch.operations.change import pipeline
from schedpatch.operations.diagnose import status
from tests.support.fakes.system import Process
from tests.support.samples import MANIFEST
from tests.unit.config.test_resource import PEM
from tests.unit.live.support import HEAD, PACK, Agent, codes, finding, raised

CA = "/etc/acme/ca.crt"


def restart(node):
    return pipeline.execute(node.session(), requests.restart())


@pytest.fixture
def with_ca(node, patch_file, extender):
    node.write(CA, "old")
    node.age_files()
    settings = f"urlPrefix: '{extender}', filterVerb: filter, ignorable: true, tlsConfig: {{caFile: {CA}}}"
    node.apply(patch_file(f"extenders: [{{{settings}}}]"), force=True)
    node.age_files()
    return node


def rotate(node):
    node.scheduler.started -= 10
    node.write(CA, PEM)
    return node.scheduler


@pytest.mark.parametrize("sample_name", ["kubeadm-1.34", "k3s"])
@pytest.mark.parametrize("patches", [[], [PACK]])
def test_it_is_verified_and_leaves_the_files_as_they_were(node, patches):
    node.apply(*patches)
    files, running = node.files(), node.scheduler

    change = restart(node)
    assert change.verified and node.scheduler is not running and node.files() == files
    assert change.revision.command == "restart"


def test_an_unpatched_scheduler_is_not_restarted_onto_a_broken_config(node):
    node.write("/etc/kubernetes/mine.yaml", HEAD + "paralelism: 1")
    node.replace(
        MANIFEST, "- kube-scheduler\n", "- kube-scheduler\n    - --config=/etc/kubernetes/mine.yaml\n"
    )
    raised(Refused, restart, node)
    assert node.session().store.numbers() == []


@pytest.mark.parametrize("mend", [lambda node, agent: node.apply(), lambda node, agent: agent.reconcile()])
def test_a_changed_tls_file_is_drift_that_one_restart_mends(with_ca, agent, mend):
    running = rotate(with_ca)
    found = status.of_node(with_ca.session())
    assert found.in_sync is False and "schedpatch restart" in finding(found, "extender-tls-stale").remedy

    mend(with_ca, agent)
    assert with_ca.scheduler is not running and status.of_node(with_ca.session()).in_sync
    running = with_ca.scheduler
    mend(with_ca, agent)
    assert with_ca.scheduler is running


def test_a_newer_agent_lets_be_what_changed_under_the_first_release(with_ca, tmp_path):
    record = "/var/lib/schedpatch/revisions/1/revision.json"
    with_ca.replace(record, '"base": {', '"unknown": {')
    running = rotate(with_ca)
    agent = Agent(with_ca, tmp_path / "input")
    agent.reconcile()
    assert with_ca.scheduler is running

    agent.session.began -= 10  # The file has now changed in its own time.
    agent.reconcile()
    assert with_ca.scheduler is not running


def test_a_certificate_that_the_scheduler_rejects_is_named(with_ca):
    with_ca.rejection = "unable to load root certificates: unable to parse bytes as PEM block"
    assert CA in finding(raised(Refused, restart, with_ca), "scheduler-rejects").remedy


@pytest.mark.parametrize("sample_name", ["k3s"])
def test_a_server_is_not_restarted_onto_a_certificate_that_cannot_be_read(with_ca):
    running = with_ca.scheduler
    assert finding(raised(Refused, restart, with_ca), "tls-unusable").where == CA
    assert with_ca.scheduler is running


class TestAnotherPatcher:
    def warnings(self, node):
        change = pipeline.preview(node.session(), adopt.request(node.session()))
        return [each for each in change.findings if each.code == "other-patcher"]

    @pytest.mark.parametrize(
        ("path", "read_only", "warns"),
        [
            ("/etc/kubernetes/manifests", False, True),
            ("/etc/kubernetes/", False, True),
            ("/etc/kubernetes", True, False),
            ("/", False, False),
        ],
    )
    def test_in_a_pod(self, node, path, read_only, warns):
        container = {"name": "a", "volumeMounts": [{"name": "v", "mountPath": "/v", "readOnly": read_only}]}
        spec = {
            "nodeName": "cp-1",
            "containers": [container],
            "volumes": [{"name": "v", "hostPath": {"path": path}}],
        }
        owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "patcher", "uid": "1"}
        node.api.put("pods", "patcher-x", {"namespace": "acme", "ownerReferences": [owner]}, spec=spec)

        remedies = [each.remedy for each in self.warnings(node)]
        assert ["kubectl --namespace acme delete daemonset patcher" in each for each in remedies] == [
            True
        ] * warns

    def test_in_a_process(self, node):
        node.system.spawn(Process("tail", "-f", MANIFEST))
        assert codes(pipeline.preview(node.session(), adopt.request(node.session()))) == ["no-base"]
        node.system.spawn(loop := Process("sh", "-c", f"while sleep 60; do cp /root/mine {MANIFEST}; done"))
        assert [f"process {loop.pid} " in each.message for each in self.warnings(node)] == [True]

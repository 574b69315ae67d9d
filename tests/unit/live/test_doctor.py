"""`doctor` on a live node."""

import pytest

from schedpatch.operations.diagnose import doctor
from tests.support.fakes.loopback import serving
from tests.support.samples import MANIFEST
from tests.unit.live.support import PACK

OWN = "/etc/kubernetes/own.yaml"
OWN_CONFIG = """\
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: /etc/kubernetes/scheduler.conf}
"""


def examine(node):
    return {finding.code: finding for finding in doctor.examine(node.session()).findings}


@pytest.fixture
def by_hand(node):
    """A scheduler that somebody gave a config without schedpatch."""
    node.write(OWN, OWN_CONFIG)
    node.replace(MANIFEST, "    - --leader-elect=true\n", f"    - --config={OWN}\n")
    node.replace(MANIFEST, "volumeMounts:\n", f"volumeMounts:\n    - {{name: own, mountPath: {OWN}}}\n")
    node.replace(
        MANIFEST, "volumes:\n", f"volumes:\n  - {{name: own, hostPath: {{path: {OWN}, type: File}}}}\n"
    )
    node.clock.sleep(15)
    return node


def test_a_healthy_node_has_nothing_wrong(node):
    assert examine(node) == {}
    node.apply(PACK)
    assert examine(node) == {}


@pytest.mark.parametrize("sample", ["kubeadm-1.34", "k3s"])
@pytest.mark.parametrize(
    ("last_words", "remedy"),
    [("bind: address already in use", "ss -ltnp"), ("something new", "schedpatch rollback")],
)
def test_a_crash_loop_is_explained_by_the_log(live, sample, last_words, remedy):
    node = live(sample)
    node.schedulers(crash=last_words)
    node.scheduler.end()
    node.clock.sleep(30)

    found = examine(node)

    assert list(found) == ["unhealthy", "crashed"]
    assert found["crashed"].message.endswith(last_words) and remedy in found["crashed"].remedy


def test_a_pod_that_never_started_has_no_log_to_go_by(node):
    node.schedulers(starts=False)
    node.replace(MANIFEST, "v1.34.0", "v1.34.99")
    node.clock.sleep(30)

    assert list(examine(node)) == ["unhealthy"]


def test_a_stopped_kubelet_and_the_edit_that_it_has_missed_are_both_named(node):
    node.supervisor.process.end()
    node.replace(MANIFEST, "--leader-elect=true", "--v=4")

    assert list(examine(node)) == ["not-running", "not-loaded"]


def test_a_config_that_was_edited_after_the_start_is_stale(by_hand):
    assert examine(by_hand) == {}

    by_hand.scheduler.started -= 60
    assert examine(by_hand)["config-stale"].where == OWN


def test_a_plugins_missing_access_and_crd_are_named(by_hand):
    plugins = "profiles: [{plugins: {multiPoint: {enabled: [{name: CapacityScheduling}]}}}]\n"
    by_hand.write(OWN, OWN_CONFIG + plugins)
    by_hand.api.denied.add("elasticquotas")
    assert {"rbac-missing", "crd-missing"} <= examine(by_hand).keys()

    by_hand.api.denied.clear()
    by_hand.api.crds.add("elasticquotas")
    assert not {"rbac-missing", "crd-missing"} & examine(by_hand).keys()


def test_an_api_server_that_is_away_is_named(by_hand):
    by_hand.api.down = True

    assert list(examine(by_hand)) == ["api-unreachable"]


def test_an_extender_that_is_quietly_done_without_is_an_error(node):
    with serving(lambda *request: (404, {})) as url:
        node.apply(f"--extender=csi={url}")

        assert examine(node)["extender-down"].severity == "error"

"""The whole job from outside three nodes, with the chart and a kubeconfig. The tests run in order."""

import base64
import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from bench.waits import PodWaits
from tests.lab import SCHEDULER_MANIFEST, wait_until
from tests.lab.binaries import DEFAULT_VERSION, kubectl_binary, prometheus_binary, scheduler_binary
from tests.lab.kubeadm import API_ENDPOINT
from tests.lab.sandbox import CHECKOUT
from tests.support import charts, clusters, outages, resources

SYNC_FREQUENCY = "3s"
NAMESPACE, AGENTS = "--namespace=kube-system", "--selector=app.kubernetes.io/component=agent"
SCHEDULER = f"--scheduler={scheduler_binary(DEFAULT_VERSION)}"
ANYWHERE = {"tolerations": [{"operator": "Exists"}], "terminationGracePeriodSeconds": 0}

# With a timeout of its own, which a new default cannot change.
EARLIER = {"scoring": "least-allocated", "extender": {"preset": "csi", "settings": {"httpTimeout": "900ms"}}}


class Laptop:
    """This machine's programs, with the nodes' network and a role, but none of their files or processes."""

    def __init__(self, cluster, role, folder):
        self.network = ["nsenter", "--net", f"--target={cluster.first.sandbox.init_pid()}"]
        cluster.kubectl("create", "serviceaccount", role)
        binding = (f"--clusterrole=schedpatch-{role}", f"--serviceaccount=default:{role}")
        cluster.kubectl("create", "clusterrolebinding", f"test-{role}", *binding)
        token = {"token": cluster.kubectl("create", "token", role).stdout.strip()}
        answer = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": token}
        login = {"apiVersion": answer["apiVersion"], "command": "echo", "args": [json.dumps(answer)]}
        authority = base64.b64encode(cluster.first.read_bytes("/etc/kubernetes/pki/ca.crt")).decode()
        server = {"server": f"https://{API_ENDPOINT}", "tls-server-name": "kubernetes"}
        config = {
            "clusters": [{"name": "lab", "cluster": server | {"certificate-authority-data": authority}}],
            "users": [{"name": "lab", "user": {"exec": login | {"interactiveMode": "Never"}}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "current-context": "lab",
        }
        (folder / "config").write_text(json.dumps(config))
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        self._environment = os.environ | {
            "KUBECONFIG": str(folder / "config"),
            "HOME": str(folder),
            "PATH": path,
        }

    def kubectl(self, *arguments, status=0):
        command = [*self.network, kubectl_binary(), *arguments]
        run = subprocess.run(command, env=self._environment, capture_output=True, text=True, timeout=400)
        assert run.returncode == status, run.stdout + run.stderr
        return run.stdout + ("" if "--json" in arguments else run.stderr)

    def asks(self, *arguments, status=0):
        return json.loads(self.kubectl("schedpatch", *arguments, "--json", status=status))


@pytest.fixture(scope="module")
def viewer(cluster, tmp_path_factory):
    return Laptop(cluster, "viewer", tmp_path_factory.mktemp("viewer"))


@pytest.fixture(scope="module")
def editor(cluster, tmp_path_factory):
    return Laptop(cluster, "editor", tmp_path_factory.mktemp("editor"))


@pytest.fixture(autouse=True)
def logs_on_failure(cluster):
    """pytest shows what a fixture prints only for a test that failed."""
    yield
    for node in cluster.nodes:
        print(node.run("tail -n 40 /var/log/pods/*_schedpatch-*/*/*.log", check=False).stdout)


@pytest.fixture
def saved(tmp_path):
    def save(name, spec):
        (tmp_path / f"{name}.yaml").write_text(
            yaml.safe_dump(resources.HEAD | {"metadata": {"name": name}, "spec": spec})
        )
        return str(tmp_path / f"{name}.yaml")

    return save


def running(cluster):
    return [(node.read(SCHEDULER_MANIFEST), node.scheduler_pid()) for node in cluster.nodes]


@contextlib.contextmanager
def prometheus(cluster, laptop, folder):
    """Yields a function that evaluates a query."""
    targets = [f"{node.address}:10269" for node in cluster.nodes]
    config = {
        "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
        "rule_files": [str(CHECKOUT / "packaging/helm/schedpatch/alerts.yaml")],
        "scrape_configs": [{"job_name": "schedpatch", "static_configs": [{"targets": targets}]}],
    }
    (folder / "prometheus.yml").write_text(json.dumps(config))

    def query(expression):
        url = "http://127.0.0.1:9090/api/v1/query"
        answer = cluster.first.run(
            ["curl", "-fs", url, "--data-urlencode", f"query={expression}"], check=False
        )
        return json.loads(answer.stdout)["data"]["result"] if answer.stdout else []

    options = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address=127.0.0.1:9090",
    ]
    with subprocess.Popen([*laptop.network, prometheus_binary(), *options], cwd=folder) as server:
        try:
            yield query
        finally:
            server.terminate()


def test_the_last_release_upgrades_with_its_resources_in_force_and_pods_being_bound(cluster):
    released, *_ = cluster.on_each(lambda node: charts.load_release(node, "0.2.0"))
    cluster.on_each(lambda node: node.load_schedpatch_image(charts.IMAGE))
    charts.put_archive(cluster.first)
    cluster.helm("install", "schedpatch", released, NAMESPACE)
    resources.apply(cluster, mine=EARLIER)
    ready = resources.wait(cluster, "mine")
    before = running(cluster)

    with PodWaits(cluster.first) as waits:
        cluster.kubectl("apply", "--filename=-", input=cluster.helm("show", "crds", charts.ARCHIVE).stdout)
        values = ("--reuse-values", "--set=restartIntervalSeconds=1", "--set=listen.address=0.0.0.0")
        cluster.helm(
            "upgrade", "schedpatch", charts.ARCHIVE, NAMESPACE, *values, "--wait", major=4, timeout=400
        )

    images = cluster.kubectl("get", "pods", NAMESPACE, AGENTS, "-ojsonpath={..spec.containers[*].image}")
    assert images.stdout.split() == [charts.IMAGE] * 3
    assert running(cluster) == before and waits.longest is not None
    assert resources.wait(cluster, "mine", timeout=0)["lastTransitionTime"] == ready["lastTransitionTime"]


def test_a_change_is_checked_previewed_simulated_applied_and_explained(cluster, viewer, editor, saved):
    spec = {
        "scoring": "most-allocated",
        "extender": {"url": "http://127.0.0.1:8890", "settings": {"ignorable": False}},
    }
    cluster.on_each(lambda node: node.start_extender(8890))
    before = running(cluster)
    misspelt = saved("mine", spec | {"fillto": 75})
    assert "Did you mean fillTo?" in viewer.kubectl(
        "schedpatch", "validate", misspelt, "--kube-version=1.34", status=1
    )
    assert "unknown field" in editor.kubectl("apply", "--dry-run=server", "-f", misspelt, status=1)

    file = saved("mine", spec | {"preview": True})
    assert "forbidden" in viewer.kubectl("apply", "-f", file, status=1)
    editor.kubectl("apply", "-f", file)
    [preview] = viewer.asks("wait", "mine")["resources"]
    assert preview["state"] == "previewed" and "+        type: MostAllocated" in preview["diff"]
    assert running(cluster) == before

    web = clusters.deployment("web", 6, cpu="200m", **ANYWHERE)
    Path(workload := f"{file}.workload.json").write_text(json.dumps(web))
    simulated = viewer.asks("simulate", "-f", file, "--workload", workload, SCHEDULER)
    assert simulated["before"]["placed"] == simulated["after"]["placed"] == 6
    assert "incomplete" not in [each["code"] for each in simulated["findings"]]

    editor.kubectl("apply", "-f", saved("mine", spec))
    assert "mine is in force" in viewer.kubectl("schedpatch", "wait", "mine")
    # At once, as in a pipeline: the kubelet has not yet probed the last scheduler to restart.
    assert viewer.asks("doctor")["ok"] and viewer.asks("status")["inEffect"]
    assert "MostAllocated" in viewer.kubectl("schedpatch", "show")
    assert "-        type: LeastAllocated" in viewer.kubectl("schedpatch", "diff")
    assert [each["patches"] for each in viewer.asks("history")["revisions"][-2:]] == [
        ["schedulerpatch/mine"]
    ] * 2

    cluster.kubectl("create", "-f-", input=json.dumps(clusters.pod("big", None, cpu="500", **ANYWHERE)))
    assert "needs 500 CPUs" in viewer.kubectl("schedpatch", "explain", "big", SCHEDULER, status=1)
    cluster.kubectl("delete", "pod/big")


def test_a_stopped_extender_raises_its_alerts_and_the_earlier_file_ends_them(
    cluster, viewer, editor, saved, tmp_path
):
    def alerts():
        return {each["metric"]["alertname"] for each in query("ALERTS")}

    with prometheus(cluster, viewer, tmp_path) as query:
        wait_until(lambda: len(query("schedpatch_agent_running == 1")) == 9, "every agent's view", 180, 2)
        assert len(query("count by (digest) (schedpatch_patches_info)")) == 1
        wait_until(lambda: not alerts(), "no alert", interval=2)

        cluster.on_each(lambda node: node.stop_extender(8890))
        with outages.waiting_pod(cluster) as is_bound:
            raised = {"SchedpatchExtenderFailing", "SchedpatchSchedulingBlocked"}
            wait_until(lambda: raised <= alerts(), "the alerts", 180, interval=2)
            assert "8890" in viewer.kubectl("schedpatch", "doctor", status=1)

            editor.kubectl("apply", "-f", saved("mine", EARLIER))
            viewer.kubectl("schedpatch", "wait", "mine")
            wait_until(is_bound, "the pod that waited", 120, interval=1)
        wait_until(lambda: not alerts(), "the alerts to end", 180, interval=2)
    editor.kubectl("delete", "schedulerpatch/mine")
    viewer.kubectl("schedpatch", "wait")
    assert {each["code"] for each in viewer.asks("doctor")["findings"]} == {"not-checked"}

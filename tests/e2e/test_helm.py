"""The chart and the plain manifests, installed on a real node."""

import json

import pytest
import yaml

from schedpatch import __version__
from tests.lab import SCHEDULER_MANIFEST, LabError, LabNode, wait_until
from tests.lab.sandbox import CHECKOUT
from tests.support import charts, outages, resources
from tests.support.live import extender_is_called, schedpatch
from tests.support.samples import CONFIG

CHART = "/root/packaging/helm/schedpatch"
MANIFESTS = "/root/packaging/manifests"
NAMESPACE = "--namespace=schedpatch"
AGENTS = "--selector=app.kubernetes.io/component=agent"
PATIENCE = 240
# The only findings that a busy machine excuses, each with the reason that it must give.
SLOW_MACHINE = {"not-judged": "it did not finish in", "extender-down": "no answer within"}

MANDATORY_EXTENDER = """\
extenders:
  - {urlPrefix: "http://127.0.0.1:8890", filterVerb: filter, ignorable: false}
"""


@pytest.fixture(scope="module")
def node():
    with LabNode(sync_frequency="3s") as node:
        node.load_schedpatch_image(f"localhost/schedpatch:{__version__}")
        node.put(CHECKOUT / "packaging", "/root/packaging")
        node.kubectl("create", "namespace", "schedpatch")
        node.start_extender(8889)
        yield node


@pytest.fixture(scope="module")
def original(node):
    return node.read_bytes(SCHEDULER_MANIFEST)


@pytest.fixture(autouse=True)
def agent_log_on_failure(node, original):
    """pytest shows what a fixture prints only for a test that failed."""
    yield
    print(node.kubectl("get", "pods", "--all-namespaces").stdout)
    print(node.run("tail -n 40 /var/log/pods/*_schedpatch-*/*/*.log", check=False).stdout)


def helm(node, verb, *options, check=True):
    chart = [] if verb == "uninstall" else [CHART]
    return node.helm(verb, "schedpatch", *chart, NAMESPACE, *options, timeout=400, check=check)


def await_patches(node, *names):
    def reported():
        reports = node.kubectl(
            "get", "configmap/schedpatch-status", "-nkube-system", "--ignore-not-found", "-ojsonpath={.data}"
        ).stdout
        report = json.loads(json.loads(reports or "{}").get(node.name, "{}"))
        return report.get("condition") == "in-sync" and report["agent_patches"] == list(names)

    wait_until(reported, f"the agent to report {names}", timeout=PATIENCE, interval=1)


def agent_pods(node):
    return node.kubectl("get", "pods", "--all-namespaces", AGENTS, "--output=name").stdout.split()


def await_agent_in_sync(node):
    def in_sync():
        return node.run("curl --fail --silent http://127.0.0.1:10269/readyz", check=False).returncode == 0

    wait_until(in_sync, "the agent to be in sync", timeout=PATIENCE, interval=1)


def await_no_agent(node):
    wait_until(lambda: not agent_pods(node), "the agent's pod to go", timeout=PATIENCE, interval=1)


def leftovers(node):
    kinds = "cm,ds,deploy,jobs,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings"
    ours = "--selector=app.kubernetes.io/name=schedpatch"
    return node.kubectl("get", kinds, "--all-namespaces", ours, "--output=name").stdout.split()


def test_a_release_from_install_to_uninstall(node, original):
    node.kubectl("create", "configmap", "schedpatch-retire", NAMESPACE, "--from-literal=retire=")  # Stale.
    helm(node, "install", "--set=extenders={csi}", "--wait")
    await_patches(node, "csi")
    assert extender_is_called(node)

    # Its service account and capabilities are enough for everything that it does.
    log = [
        json.loads(line) for line in node.kubectl("logs", NAMESPACE, AGENTS, "--tail=-1").stdout.splitlines()
    ]
    gaps = [entry for entry in log if entry["level"] != "info" or entry.get("code") == "not-judged"]
    for gap in gaps:
        assert gap.get("code") in SLOW_MACHINE and SLOW_MACHINE[gap["code"]] in gap["event"], gap
    [kept] = (entry for entry in log if entry["event"] == "change kept")
    assert kept["verified"]
    assert {"rehearsal", "standby", "canary"} <= set(kept["proofs"])
    assert "canary" not in node.kubectl("get", "pods,jobs", "--namespace=kube-system").stdout
    assert "SchedulerPatched" in node.kubectl("get", "events", "--namespace=default").stdout
    status = ("schedpatch", "status", "--root=/host", "--cluster")
    assert node.name in node.kubectl("exec", NAMESPACE, "daemonset/schedpatch", "--", *status).stdout

    scheduler = node.scheduler_pid()
    node.kubectl("delete", "pods", NAMESPACE, AGENTS)
    wait_until(
        lambda: "in sync" in node.kubectl("logs", NAMESPACE, AGENTS, check=False).stdout, "the next", PATIENCE
    )
    assert node.scheduler_pid() == scheduler

    node.start_extender(8890)
    resources.apply(node, mine=outages.MANDATORY)
    resources.wait(node, "mine")
    node.stop_extender(8890)
    with outages.waiting_pod(node) as is_bound:
        assert "connection refused" in resources.wait(node, "mine", "Ready=False")["message"].lower()
        node.kubectl("delete", "pods", NAMESPACE, AGENTS)
        assert not is_bound()
        node.kubectl("delete", "schedulerpatch/mine")
        wait_until(is_bound, "the pod that waited", PATIENCE, interval=1)
    await_patches(node, "csi")

    agents = agent_pods(node)
    node.start_extender(8890)
    node.write("/root/mandatory.yaml", MANDATORY_EXTENDER)
    helm(node, "upgrade", r"--set-file=files.mandatory\.yaml=/root/mandatory.yaml")
    await_patches(node, "mandatory")
    pod = node.bind_pod()
    assert pod in node.extender_calls(8890)
    assert pod not in node.extender_calls(8889)
    assert agent_pods(node) == agents

    # With no agent left and no scheduler to start one, the uninstall's Job does.
    node.stop_extender(8890)
    outages.lose_agent_pod(node, node, NAMESPACE)
    with pytest.raises(LabError, match="connection refused"):
        node.bind_pod(timeout=10)
    assert not node.kubectl("get", "pods", NAMESPACE, AGENTS, "-ojsonpath={..spec.nodeName}").stdout
    helm(node, "uninstall")
    assert node.read_bytes(SCHEDULER_MANIFEST) == original
    assert leftovers(node) == []
    await_no_agent(node)
    assert node.read_bytes(SCHEDULER_MANIFEST) == original
    node.bind_pod()


def test_an_install_that_waits_fails_on_patches_that_are_refused(node, original):
    install = helm(node, "install", "--set=extenders={topolvn}", "--wait", "--timeout=15s", check=False)
    assert install.returncode and "context deadline exceeded" in install.stderr

    def is_told():
        return any("topolvn" in each["message"] for each in resources.events(node, "SchedulerChangeRefused"))

    wait_until(is_told, "an event", PATIENCE, interval=1)
    log = ("logs", NAMESPACE, "deployment/schedpatch-wait", "--container=wait")
    wait_until(lambda: "topolvn" in node.kubectl(*log, check=False).stdout, "the reason", PATIENCE)
    helm(node, "uninstall")
    await_no_agent(node)
    assert node.read_bytes(SCHEDULER_MANIFEST) == original


def test_kept_patches_outlive_the_release_and_the_plain_manifests_take_them_over(node, original):
    helm(node, "install", "--set=extenders={csi}", "--set=keepPatches=true")
    await_patches(node, "csi")
    patched, scheduler = node.read_bytes(SCHEDULER_MANIFEST), node.scheduler_pid()
    helm(node, "uninstall")
    await_no_agent(node)
    assert leftovers(node) == []
    assert (node.read_bytes(SCHEDULER_MANIFEST), node.scheduler_pid()) == (patched, scheduler)

    plain = node.read(f"{MANIFESTS}/schedpatch.yaml")
    node.write(f"{MANIFESTS}/schedpatch.yaml", plain.replace("# One option a line, such as: ", ""))
    node.kubectl("apply", f"--filename={MANIFESTS}")
    await_agent_in_sync(node)
    assert node.scheduler_pid() == scheduler
    assert extender_is_called(node)

    retire = node.read(f"{MANIFESTS}/uninstall/retire.yaml").replace('nodeName: ""', f"nodeName: {node.name}")
    node.kubectl("apply", "--filename=-", input=retire)
    node.kubectl(
        "wait", "-nkube-system", "job/schedpatch-retire", "--for=condition=Complete", "--timeout=280s"
    )
    node.kubectl("delete", "--recursive", f"--filename={MANIFESTS}")
    await_no_agent(node)
    assert node.read_bytes(SCHEDULER_MANIFEST) == original
    assert leftovers(node) == []


def test_a_rendered_chart_patches_the_node_and_a_new_install_ends_a_hold(node, original):
    rendered = node.helm("template", "schedpatch", CHART, NAMESPACE, "--set=extenders={csi}").stdout
    node.kubectl("apply", "--filename=-", input=rendered)
    await_patches(node, "csi")

    schedpatch(node, "uninstall")
    metrics = "curl --silent http://127.0.0.1:10269/metrics"
    wait_until(lambda: "schedpatch_in_sync 0.0" in node.run(metrics).stdout, "the agent to notice")
    node.kubectl("delete", "--filename=-", input=rendered)
    await_no_agent(node)
    assert node.read_bytes(SCHEDULER_MANIFEST) == original

    helm(node, "install", "--set=extenders={csi}")
    await_patches(node, "csi")
    assert extender_is_called(node)


def test_the_first_release_upgrades_as_the_changelog_says_and_takes_the_crd_later(node, original):
    helm(node, "uninstall")
    await_no_agent(node)
    node.kubectl("delete", "crd/schedulerpatches.schedpatch.io", "--ignore-not-found")
    node.helm("install", "schedpatch", charts.load_release(node, "0.1.0"), NAMESPACE, "--set=extenders={csi}")
    await_patches(node, "csi")
    config = yaml.safe_load(node.read(CONFIG))

    notes = helm(node, "upgrade", "--reuse-values", "--wait").stdout
    node.kubectl("rollout", "status", NAMESPACE, "daemonset/schedpatch", "--timeout=240s")

    config["extenders"][0]["httpTimeout"] = "900ms"
    assert yaml.safe_load(node.read(CONFIG)) == config
    assert node.kubectl("logs", NAMESPACE, AGENTS, "--tail=-1").stdout.count('"change kept"') == 1
    assert extender_is_called(node)
    assert "helm show crds CHART | kubectl apply" in notes
    resources.install_crd(node)
    resources.apply(node, mine={"scoring": "pack", "preview": True})
    resources.wait(node, "mine", "Previewed")

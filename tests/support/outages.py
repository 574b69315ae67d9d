"""The chart's agents on a lab cluster, and ways to break it and to see whether pods are still placed."""

import contextlib
import json

from schedpatch import __version__
from tests.lab import images, install, wait_until
from tests.lab.kubeadm import LAB_KUBECONFIG
from tests.lab.node import unique_name
from tests.lab.sandbox import CHECKOUT
from tests.support import resources
from tests.support.live import schedpatch

NAMESPACE = "--namespace=kube-system"
AGENTS = "--selector=app.kubernetes.io/component=agent"
PORT = 8890
MANDATORY = {"extender": {"url": f"http://127.0.0.1:{PORT}", "settings": {"ignorable": False}}}
BINDER = {
    "extender": {"url": f"http://127.0.0.1:{PORT}", "settings": {"ignorable": False, "bindVerb": "bind"}}
}
PATIENCE = 300


def install_chart(cluster):
    """Unless it is installed. Whatever patches the nodes have are left to its agents."""
    if not cluster.helm("list", NAMESPACE, "--short").stdout:
        cluster.on_each(
            lambda node: install.load_schedpatch_image(node, f"localhost/schedpatch:{__version__}")
        )
        cluster.first.put(CHECKOUT / "packaging/helm/schedpatch", "/root/chart")
        cluster.helm("install", "schedpatch", "/root/chart", NAMESPACE, "--set=restartIntervalSeconds=1")
    await_unpatched(cluster)


def agent_logs(cluster):
    return "\n".join(
        node.run("tail -n 60 /var/log/pods/*_schedpatch-*/agent/*.log", check=False).stdout
        for node in cluster.nodes
    )


def reports(cluster):
    query = ("get", "configmap/schedpatch-status", NAMESPACE, "--ignore-not-found", "-ojsonpath={.data}")
    data = json.loads(cluster.kubectl(*query).stdout or "{}")
    return [json.loads(data[node.name]) for node in cluster.nodes if node.name in data]


def await_unpatched(cluster):
    def is_so():
        is_unpatched = [each["condition"] for each in reports(cluster)] == ["unpatched"] * len(cluster.nodes)
        return is_unpatched and all("schedpatch_in_sync 1" in metrics(node) for node in cluster.nodes)

    wait_until(is_so, "every node to be unpatched, with its agent at rest", PATIENCE, interval=1)


def metrics(node):
    return node.run("curl --silent --max-time 5 http://127.0.0.1:10269/metrics", check=False).stdout


def status_from_afar(cluster):
    return schedpatch(
        cluster.first, "status", "--cluster", f"--kubeconfig={LAB_KUBECONFIG}", "--json", status=None
    )


def delete_agent_pod(cluster, node):
    cluster.kubectl(
        "delete", "pods", NAMESPACE, AGENTS, f"--field-selector=spec.nodeName={node.name}", "--wait=false"
    )


def signal_agent(node, name):
    node.run(["pkill", f"-{name}", "--full", "schedpatch agent --root=/host"], check=False)


def lose_agent_pod(cluster, node, namespace=NAMESPACE):
    """As when it is evicted: the agent gets no time to hand over."""
    signal_agent(node, "STOP")
    on_node = f"--field-selector=spec.nodeName={node.name}"
    cluster.kubectl("delete", "pods", namespace, AGENTS, on_node, "--force", "--wait=false")
    signal_agent(node, "KILL")


@contextlib.contextmanager
def waiting_pod(cluster):
    """Yields a function that says whether this new pod has a node."""
    name = unique_name("probe")
    spec = {
        "hostNetwork": True,
        "automountServiceAccountToken": False,
        "tolerations": [{"operator": "Exists"}],
    }
    cluster.kubectl("run", name, f"--image={images.PAUSE_IMAGE}", f"--overrides={json.dumps({'spec': spec})}")
    try:
        yield lambda: bool(cluster.kubectl("get", "pod", name, "-ojsonpath={.spec.nodeName}").stdout)
    finally:
        cluster.kubectl("delete", "pod", name, "--force", "--wait=false", check=False)


def await_red(cluster, name):
    """Until the resource, the leader's metrics and `status --cluster` all say that pods are not placed."""

    def is_shown():
        lines = metrics(cluster.leader()).splitlines()
        ready = f'schedpatch_resource_ready{{name="{name}"}} 0.0'
        return {"schedpatch_in_sync 0.0", "schedpatch_scheduling_blocked 1.0", ready} <= set(lines)

    assert resources.wait(cluster, name, "Ready=False", PATIENCE)
    wait_until(is_shown, "the leader's metrics to show the outage", PATIENCE, interval=1)
    seen = status_from_afar(cluster)
    assert seen.status == 1 and "pods-failing" in seen.codes and not seen.json["inEffect"], seen.stdout


def end_scheduler(node):
    """It gives up the lease, and the kubelet starts it again."""
    if pid := node.scheduler_pid():
        node.run(["kill", str(pid)], check=False)


def bind_under_each_scheduler(cluster):
    """Bind a pod under each in turn. One that has had its turn is frozen, so that it cannot lead again."""
    wait_until(lambda: all(cluster.on_each(_scheduler_answers)), "every scheduler", PATIENCE, interval=1)
    frozen = {}
    try:
        while True:
            leader = cluster.leader()
            cluster.bind_pod()
            assert cluster.leader() is leader and leader not in frozen
            if len(frozen) == len(cluster.nodes) - 1:
                return
            frozen[leader] = pid = str(leader.scheduler_pid())
            leader.run(["kill", "-STOP", pid])
            released = '--patch={"spec": {"holderIdentity": "", "leaseDurationSeconds": 1}}'
            cluster.kubectl("patch", "lease/kube-scheduler", NAMESPACE, "--type=merge", released)
    finally:
        for node, pid in frozen.items():
            # A new kubelet has forgotten earlier kills, after nine of which it would wait five minutes.
            node.run(f"systemctl stop kubelet; kill -KILL {pid}; systemctl start kubelet")
        wait_until(lambda: all(cluster.on_each(_scheduler_answers)), "every scheduler", PATIENCE, interval=1)


def _scheduler_answers(node):
    return not node.run("curl -fsk --max-time 5 https://127.0.0.1:10259/healthz", check=False).returncode


@contextlib.contextmanager
def api_errors(cluster):
    """Every write that an agent makes with its own account is answered with 500."""
    hook = {
        "name": "errors.lab.test",
        "clientConfig": {"url": "https://127.0.0.1:1"},
        "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*/*"]}],
        "matchConditions": [
            {"name": "agents", "expression": "request.userInfo.username.endsWith(':schedpatch')"}
        ],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    cluster.kubectl(
        "create", "--filename=-", input=json.dumps(head | {"metadata": {"name": "lab"}, "webhooks": [hook]})
    )
    try:
        yield
    finally:
        cluster.kubectl("delete", "validatingwebhookconfiguration/lab")

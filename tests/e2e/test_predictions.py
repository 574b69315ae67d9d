"""`simulate` and `explain` on a node, against what that node's real API server and scheduler then do."""

import json
import os
import random
from collections import Counter
from datetime import datetime, timezone

import pytest

from schedpatch import Patches, explain, render
from schedpatch.operations.explain.run import OLDEST_MINOR
from tests.lab import LabNode, wait_until
from tests.lab.binaries import DEFAULT_VERSION, scheduler_binary
from tests.support import clusters, random_clusters
from tests.support.live import schedpatch, uninstall_quickly

SEED, PODS = int(os.environ.get("SCHEDPATCH_SEED", "1")), int(os.environ.get("SCHEDPATCH_PODS", "32"))
WORKERS = [clusters.with_gpus(each, 8) for each in clusters.nodes(10)]
NAMES = [worker["metadata"]["name"] for worker in WORKERS]
WEB = "/root/web.json"
SELECTOR = "--selector=app=web"


def heartbeat(node):
    """No kubelet stands behind the workers, and the controller taints a node that is silent for 40 s."""
    spec = {"renewTime": datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")}
    leases = [
        clusters.item("Lease", name, "coordination.k8s.io/v1", "kube-node-lease", spec=spec) for name in NAMES
    ]
    node.kubectl("apply", "--server-side", "--filename=-", input=json.dumps(clusters.listing(leases)))


def get(node, *what):
    return json.loads(node.kubectl("get", *what, "--output=json").stdout)["items"]


def await_workers(node):
    def are_untainted():
        heartbeat(node)
        tainted = [
            each["metadata"]["name"] for each in get(node, "nodes", *NAMES) if each["spec"].get("taints")
        ]
        if tainted:  # A step took longer than that, and only a kubelet would call the node ready again.
            ready = json.dumps({"status": {"conditions": [{"type": "Ready", "status": "True"}]}})
            node.kubectl("patch", "nodes", *tainted, "--subresource=status", f"--patch={ready}")
        return not tainted

    wait_until(are_untainted, "the workers to be ready")


def simulate(node, *options):
    await_workers(node)
    return schedpatch(node, "simulate", *options, "--json").json


def really_place(node, replicas=40):
    """The number of pods on each node that has any."""

    def hosts():
        return [pod["spec"].get("nodeName") for pod in get(node, "pods", SELECTOR)]

    await_workers(node)
    node.kubectl("create", f"--filename={WEB}")
    wait_until(lambda: sum(map(bool, hosts())) == replicas, "every replica to be bound")
    return Counter(hosts())


def remove_web(node):
    node.kubectl("delete", "deployment,replicaset", "--all", "--cascade=orphan")
    node.kubectl("delete", "pods", SELECTOR, "--force", "--grace-period=0", "--wait=false")
    heartbeat(node)


def simulated(side):
    return {name: load["pods"] for name, load in side["nodes"].items() if load["pods"]}


@pytest.fixture(scope="module", params=[f"1.{OLDEST_MINOR}.3", DEFAULT_VERSION])
def node(request):
    with LabNode(request.param) as node:
        node.install_schedpatch()
        yield node


def test_forty_replicas_use_ten_nodes_before_pack_and_three_after(node):
    node.write(WEB, json.dumps(clusters.deployment("web", 40, cpu="500m", memory="2Gi")))
    node.kubectl("create", "--filename=-", input=json.dumps(clusters.listing(WORKERS)))

    foreseen = simulate(node, "--scoring", "pack", "--workload", WEB)
    assert (foreseen["before"]["nodesUsed"], foreseen["after"]["nodesUsed"]) == (10, 3)
    assert get(node, "pods") == []
    spread = really_place(node)
    assert spread.keys() == simulated(foreseen["before"]).keys() == set(NAMES)

    # The same pods once they exist: read live, and from kubectl's own output.
    node.run("kubectl get all,nodes,namespaces,pv,pvc,csinodes -A -o yaml >/root/cluster.yaml")
    offline = ("--snapshot", "/root/cluster.yaml", "--scheduler", f"/proc/{node.scheduler_pid()}/exe")
    for options in ((), offline):
        afresh = simulate(node, "--scoring", "pack", *options)
        assert (afresh["before"]["nodesUsed"], afresh["after"]["nodesUsed"]) == (10, 3)
        assert afresh["after"]["placed"] == 40

    remove_web(node)
    schedpatch(node, "apply", "--scoring", "pack")
    packed = really_place(node)
    assert sorted(packed.values()) == sorted(simulated(foreseen["after"]).values()) == [8, 16, 16]

    # "Before" is now the patched config. The scheduler's own credentials are enough to read with.
    node.run("mkdir /root/away && mv /etc/kubernetes/*admin.conf /root/away")
    back = schedpatch(node, "simulate", "--scoring", "least-allocated", "--json").json
    assert (back["before"]["nodesUsed"], back["after"]["nodesUsed"]) == (3, 10)
    node.run("mv /root/away/* /etc/kubernetes")


def test_a_ceiling_holds_and_gpus_are_packed(node):
    """It goes on from the test above. Each profile is another way to pack, so one restart serves both."""
    profile = {"scoring": "pack", "weight": f"{clusters.GPU}=10", "profile": "gpu"}
    gpu = render(Patches(**profile), kube_version=node.version).text
    node.write("/root/gpu.yaml", gpu)
    schedpatch(node, "apply", "--scoring=pack", "--fill-to=75", "-f", "/root/gpu.yaml")
    for memory in ("2Gi", "1Gi"):
        remove_web(node)
        node.write(WEB, json.dumps(clusters.deployment("web", 40, memory=memory)))
        assert sorted(really_place(node).values()) == [4, 12, 12, 12]

    # By CPU alone, the fuller node would win.
    remove_web(node)
    residents = [clusters.pod("busy", NAMES[0], cpu="4"), clusters.pod("serve", NAMES[1], gpus=2)]
    node.kubectl("create", "--filename=-", input=json.dumps(clusters.listing(residents)))
    node.write(WEB, json.dumps(clusters.deployment("web", 6, gpus=1, schedulerName="gpu")))
    foreseen = simulate(node, "--workload", WEB)["after"]["nodes"][NAMES[1]]["resources"][clusters.GPU]
    assert really_place(node, 6) == {NAMES[1]: 6} and foreseen == {"requested": 8, "allocatable": 8}
    remove_web(node)
    uninstall_quickly(node)


def test_a_pod_is_bound_exactly_when_explain_says_that_it_fits_and_to_a_best_node(node, tmp_path):
    """It leaves the node without controllers, which would taint the silent nodes and delete the pods."""
    chance = random.Random(SEED)
    node.run("mv /etc/kubernetes/manifests/kube-controller-manager.yaml /root")
    wait_until(
        lambda: node.run("pgrep -x kube-controller", check=False).returncode, "the controllers to stop"
    )
    node.kubectl("delete", "pods", "--all", "--force", "--wait=false")
    node.kubectl("delete", "nodes", *NAMES, "--ignore-not-found")
    surroundings = random_clusters.surroundings(chance)
    node.kubectl("create", "--filename=-", input=json.dumps(clusters.listing(surroundings)))
    # Admission taints a new node as not ready, and the update takes that off.
    nodes = [each for each in surroundings if each["kind"] == "Node"]
    node.kubectl("replace", "--filename=-", input=json.dumps(clusters.listing(nodes)))
    cluster, outcomes, refusers = get(node, "nodes,pods,replicasets,pv,pvc,namespaces", "-A"), [], set()

    for number in range(PODS):
        pod = decided(node, random_clusters.new_pod(chance, f"random-{number}"))
        snapshot = clusters.saved(tmp_path / "cluster.json", [*cluster, pod])
        said = explain(f"random-{number}", snapshot=snapshot, scheduler=scheduler_binary(node.version))
        assert said.node in (said.best or [None]), (said, pod)
        cluster += [pod] if said.node else []
        outcomes.append(bool(said.node))
        refusers.update(plugin for each in said.nodes.values() for plugin in each.refused_by)
        if said.node:
            last = said

    assert set(outcomes) == {True, False} and refusers == random_clusters.FILTERS
    live = schedpatch(node, "explain", last.pod, "--json").json
    assert (live["node"], live["best"]) == (last.node, last.best)


def decided(node, pod):
    """The pod once the scheduler has judged it. One that does not fit is deleted, or it might fit later."""
    name = f"pod/{pod['metadata']['name']}"
    judged = "--for=jsonpath={.status.conditions[0].type}=PodScheduled"
    script = f"kubectl create --validate=false -f - >&2 && kubectl wait {name} '{judged}' -o json"
    made = json.loads(node.run(script, input=json.dumps(pod)).stdout)
    if not made["spec"].get("nodeName"):
        node.kubectl("delete", name, "--force", "--wait=false")
    return made

"""`simulate` on a node, against what that node's real API server and scheduler then do."""

import json
from collections import Counter
from datetime import datetime, timezone

import pytest

from tests.lab import LabNode, wait_until
from tests.support import clusters
from tests.support.live import schedpatch

WORKERS = clusters.nodes(10)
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
        return not any(each["spec"].get("taints") for each in get(node, "nodes", *NAMES))

    wait_until(are_untainted, "the workers to be ready")


def simulate(node, *options):
    await_workers(node)
    return schedpatch(node, "simulate", *options, "--json").json


def really_place(node):
    """The number of pods on each node that has any."""

    def hosts():
        return [pod["spec"].get("nodeName") for pod in get(node, "pods", SELECTOR)]

    await_workers(node)
    node.kubectl("create", f"--filename={WEB}")
    wait_until(lambda: sum(map(bool, hosts())) == 40, "every replica to be bound")
    return Counter(hosts())


def simulated(side):
    return {name: load["pods"] for name, load in side["nodes"].items() if load["pods"]}


@pytest.mark.parametrize("version", ["1.25.3", "1.34.3"])
def test_forty_replicas_use_ten_nodes_before_pack_and_three_after(version):
    with LabNode(version) as node:
        node.install_schedpatch()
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

        node.kubectl("delete", "deployment,replicaset", "--all", "--cascade=orphan")
        node.kubectl("delete", "pods", SELECTOR, "--force", "--grace-period=0", "--wait=false")
        heartbeat(node)
        schedpatch(node, "apply", "--scoring", "pack")
        packed = really_place(node)
        assert sorted(packed.values()) == sorted(simulated(foreseen["after"]).values()) == [8, 16, 16]

        # "Before" is now the patched config. The scheduler's own credentials are enough to read with.
        node.run("mkdir /root/away && mv /etc/kubernetes/*admin.conf /root/away")
        back = schedpatch(node, "simulate", "--scoring", "least-allocated", "--json").json
        assert (back["before"]["nodesUsed"], back["after"]["nodesUsed"]) == (3, 10)

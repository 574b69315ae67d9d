"""What the rehearsal adds to a change on a cluster of 5,000 nodes, which a real API server holds."""

import json

from tests.lab import wait_until

NODES = 5000


def only_on(host):
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [host]}]}
    affinity = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return {"profiles": [{"pluginConfig": [{"name": "NodeAffinity", "args": {"addedAffinity": affinity}}]}]}


def rehearsal_seconds(node, options, status):
    """As `--verbose` times the check: fetching the nodes, and every run of the scheduler."""
    result = node.run(f"schedpatch plan {options} --json --verbose", check=False)
    proofs = json.loads(result.stdout).get("proofs", [])
    if (result.returncode, "rehearsal" in proofs) != (status, status == 0):
        raise RuntimeError(f"`plan {options}` exited {result.returncode}:\n{result.stdout}")
    log = map(json.loads, result.stderr.splitlines())
    return next(entry["seconds"] for entry in log if entry.get("name") == "rehearsal")


def register_nodes(node, first=0, end=NODES, pods_each=0):
    # It would mark nodes that send no heartbeats as unreachable.
    node.run("mv /etc/kubernetes/manifests/kube-controller-manager.yaml /root", check=False)
    wait_until(
        lambda: node.run("pgrep -x kube-controller", check=False).returncode, "the controllers to stop"
    )
    node.run(
        "sh /opt/lab/issue_certificate.sh /etc/kubernetes/pki/ca /root/registrar /O=system:masters/CN=lab"
    )
    node.run(["python3", "/opt/lab/register_nodes.py", *map(str, (first, end, pods_each))], timeout=3000)


def measure(node, runs):
    """Leaves the node unfit for anything else."""
    register_nodes(node)
    node.write("/root/last.json", json.dumps(only_on(f"worker-{NODES - 1}")))
    node.write("/root/none.json", json.dumps(only_on("no-such-node")))
    cases = {
        "pods fit on the first page of nodes": ("--scoring most-allocated", 0),
        "pods fit only on the last node": ("-f /root/last.json", 0),
        "pods fit nowhere, a refusal": ("-f /root/none.json", 2),
    }
    return {
        f"5,000 nodes, {name} (s)": [rehearsal_seconds(node, *case) for _ in range(runs)]
        for name, case in cases.items()
    }

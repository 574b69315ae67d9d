"""Three of k3s's stand-ins as the servers of one cluster, which elect a leader as they do on etcd."""

import json

from tests.lab import LabCluster, LabNode
from tests.lab.standins import become_k3s
from tests.lab.standins.k3s import DATA_DIR
from tests.support.agents import LiveAgent
from tests.support.live import each_alone, outages, schedpatch


def starts(node):
    return node.run("journalctl --unit=k3s --output=cat").stdout.count("Starting k3s v")


def test_agents_roll_a_change_across_the_servers_one_at_a_time_and_a_follower_proves_its_own():
    with LabCluster() as cluster:
        joining = ["--server", f"https://{cluster.first.address}:6443", "--token", "hunter2"]
        cluster.on_each(LabNode.install_schedpatch)
        cluster.on_each(LabNode.start_extender)
        cluster.on_each(
            lambda node: become_k3s(
                node, server_args=["--cluster-init"] if node is cluster.first else joining
            )
        )
        agents = [LiveAgent(node) for node in cluster.nodes]
        before = cluster.on_each(starts)
        try:
            with outages(cluster) as down:
                for agent in agents:
                    agent.ask("--extender csi")
                    agent.start()
                kept = [agent.wait_for("change kept") for agent in agents]
        finally:
            for agent in agents:
                agent.kill()

        assert cluster.on_each(starts) == [count + 1 for count in before]
        assert down == each_alone(cluster)
        assert all("configz" in entry["proofs"] for entry in kept)
        for node in cluster.nodes:
            assert "leaderElect: true" in node.read(f"{DATA_DIR}/schedpatch/config.yaml")
        pod = cluster.bind_pod()
        assert [node for node in cluster.nodes if pod in node.extender_calls()] == [cluster.leader()]
        assert schedpatch(cluster.first, "status", "--cluster", "--json").json["inEffect"]

        follower = next(node for node in cluster.nodes if node is not cluster.leader())
        for key, status in (("example.test/no", 3), ("kubernetes.io/hostname", 0)):
            terms = {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "Exists"}]}]}
            args = {"addedAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
            profile = {"pluginConfig": [{"name": "NodeAffinity", "args": args}]}
            follower.write("/root/pool.json", json.dumps({"profiles": [profile]}))
            run = schedpatch(follower, "apply", "-f", "/root/pool.json", "--json", status=status)
            assert "scheduler-enforced" in run.stdout if status else run.json["verified"]
        assert cluster.leader() is not follower, "it proved both without ever leading"

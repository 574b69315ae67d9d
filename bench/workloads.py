"""What the check of workloads costs, on a real API server with pods of 300 shapes."""

import json
import time
from collections import defaultdict
from pathlib import Path

import psutil

from bench.rehearsal import register_nodes
from tests.lab import SCHEDULER_MANIFEST, wait_until
from tests.support.agents import INPUT, LiveAgent
from tests.support.clusters import ZONE, added_affinity

HARM_CHECKS = ("rules", "names", "workloads")
NARROWING = json.dumps(added_affinity(ZONE, "zone-0", "zone-1"))
"""It takes a third of the nodes from every shape, so that both configs are asked about all of them."""


def check_seconds(node, options, affected):
    result = node.run(f"schedpatch plan {options} --json --verbose", timeout=600)
    assert len(json.loads(result.stdout)["workloads"]) == affected, result.stdout[:2000]
    log = map(json.loads, result.stderr.splitlines())
    return sum(entry["seconds"] for entry in log if entry.get("name") in HARM_CHECKS)


def agent_memory(node):
    """Its own MiB before a change that is checked, at the peak, and afterwards."""
    agent = LiveAgent(node)
    agent.start()
    try:
        agent.wait_for("in sync")
        (process,) = psutil.Process(agent.pid).children()
        before = process.memory_info().rss
        node.write(f"{INPUT}/narrow.json", NARROWING)
        wait_until(lambda: agent.logged("change kept"), "the change", 900, interval=2)
        time.sleep(10)
        peak = 1024 * int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0])
        return [each / 2**20 for each in (before, peak, process.memory_info().rss)]
    finally:
        agent.kill()


def add_nodes_with_pods(node, first, end):
    """The scheduler is stopped meanwhile, or it would bind some of the pods first."""
    node.run(["mv", SCHEDULER_MANIFEST, "/root"])
    wait_until(lambda: not node.scheduler_pid(), "the scheduler to stop")
    register_nodes(node, first, end, pods_each=10)
    node.run(["mv", "/root/kube-scheduler.yaml", SCHEDULER_MANIFEST])
    node.bind_pod(timeout=300)


def measure(node, runs):
    """Leaves the node unfit for anything else."""
    node.write("/root/narrow.json", NARROWING)
    figures = defaultdict(list)
    for first, end in ((0, 500), (500, 5000)):
        add_nodes_with_pods(node, first, end)
        size = f"{end:,} nodes, {10 * end:,} pods"
        for _ in range(runs):
            figures[f"{size}: added to plan (s)"].append(check_seconds(node, "-f /root/narrow.json", 300))
            figures[f"{size}: for scores alone (s)"].append(check_seconds(node, "--scoring pack", 0))
    names = (f"the agent's memory, {when} (MiB)" for when in ("before", "at its peak", "afterwards"))
    return figures | {name: [value] for name, value in zip(names, agent_memory(node), strict=True)}

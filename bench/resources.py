"""How soon a SchedulerPatch is Ready, and what many of them cost an idle agent."""

import contextlib
import time

from bench.agent import Agent
from schedpatch.agent.loop import POLL_SECONDS
from tests.lab import wait_until
from tests.support import resources
from tests.support.agents import LiveAgent

SCORINGS = ("most-allocated", "least-allocated")
MANY, VERY_MANY = 100, 500
WRITTEN = ("schedulerpatches", "events", "configmap/schedpatch-status", "lease/schedpatch-rollout")


@contextlib.contextmanager
def agents_on(cluster, nodes):
    resources.install_crd(cluster)
    with contextlib.ExitStack() as stack:
        agents = [LiveAgent(node) for node in nodes]
        for agent in agents:
            agent.forget()
            agent.start()
            stack.callback(agent.kill)
        for agent in agents:
            agent.wait_for("in sync")
        yield agents


def time_for_many(cluster):
    """From the start of `kubectl apply` until all are Ready."""

    def ready():
        query = '--output=jsonpath={..conditions[?(@.type=="Ready")].status}'
        return cluster.kubectl("get", "schedulerpatches", query).stdout.count("True")

    cluster.on_each(lambda node: node.start_extender())
    with agents_on(cluster, cluster.nodes):
        began = time.monotonic()
        resources.apply(cluster, **{f"vendor-{index}": _spec(index) for index in range(VERY_MANY)})
        wait_until(lambda: ready() == VERY_MANY, "all to be Ready", 900, interval=4)
        return {f"{VERY_MANY} resources at once, until all are Ready (s)": [time.monotonic() - began]}


def memory_over_changes(node, changes):
    """The idle agent's memory after its first change, and after this many more."""
    resources.install_crd(node)
    with Agent(node, "--restart-interval=0") as agent:
        first = agent.rss_mib()
        for index in range(changes):
            resources.apply(node, timed={"config": {"percentageOfNodesToScore": index % 100 + 1}})
            resources.wait(node, "timed")
        agent.disturb()
        last = agent.rss_mib()
        node.kubectl("delete", "schedulerpatch/timed")
    return {"idle memory after one change (MiB)": [first], f"after {changes} more (MiB)": [last]}


def time_to_ready(cluster, nodes, runs):
    """From the start of `kubectl apply` until `kubectl wait` returns. The nodes are left unpatched."""
    seconds = []
    with agents_on(cluster, nodes) as agents:
        for run in range(runs):
            began = time.monotonic()
            resources.apply(cluster, timed={"scoring": SCORINGS[run % 2]})
            resources.wait(cluster, "timed")
            seconds.append(time.monotonic() - began)
            for agent in agents:
                agent.forget()
            cluster.kubectl("delete", "schedulerpatch/timed")
            for agent in agents:
                agent.wait_for("in sync")
    return {f"kubectl apply to Ready, on {len(nodes)} (s)": seconds}


def idle_cost(node, runs):
    """Memory has a sample after each of `runs` passes. Writes are counted over those and one glance."""
    resources.install_crd(node)
    specs = {f"vendor-{index}": _spec(index) for index in range(MANY)}
    with Agent(node) as agent:
        resources.apply(node, **specs)
        node.kubectl(
            "wait", "schedulerpatches", "--all", "--for=condition=Ready", "--timeout=5m", timeout=360
        )
        agent.disturb()
        before, memory, cpu = _versions(node), [], agent.cpu_seconds()
        for _ in range(runs):
            agent.disturb()
            memory.append(agent.rss_mib())
        idle = agent.idle_cpu_percent(pass_seconds=(agent.cpu_seconds() - cpu) / runs)
        memory.append(agent.rss_mib())
        writes = len(_versions(node) - before)
    node.kubectl("delete", "schedulerpatches", "--all")
    return {
        f"idle memory with {MANY} resources (MiB)": memory,
        f"idle CPU with {MANY} resources (%)": [idle],
        f"objects written in {runs} passes and {POLL_SECONDS} s": [writes],
    }


def _spec(index):
    managed = [{"name": f"vendor-{index}.example/device"}]
    return {"extender": {"url": f"http://127.0.0.1:8889/{index}", "settings": {"managedResources": managed}}}


def _versions(node):
    """Of everything that an agent writes to, apart from its heartbeat."""
    query = "--output=jsonpath={..metadata.resourceVersion}"
    options = {"events": ["--field-selector=source=schedpatch"], "schedulerpatches": []}
    reads = (node.kubectl("get", kind, query, *options.get(kind, ["-nkube-system"])) for kind in WRITTEN)
    return {version for each in reads for version in each.stdout.split()}

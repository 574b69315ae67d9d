"""`simulate` against the least that it must do: two runs of a scheduler that is handed every pod at once.

It needs no node. The larger size takes tens of minutes on two cores, so it is a part of its own.
"""

import contextlib
import json
import sys
import tempfile
import threading
import time
from collections import defaultdict
from pathlib import Path

import psutil

from schedpatch.config.compose import compose
from schedpatch.config.scoring import Scoring
from schedpatch.model import Base, KubeVersion, Target
from schedpatch.simulator import placement
from schedpatch.simulator.cluster import Cluster
from schedpatch.simulator.isolation import SchedulerSetup
from tests.lab.binaries import DEFAULT_VERSION, scheduler_binary
from tests.support import clusters

NODES, PODS_PER_NODE, REPLICAS = 500, 10, 50
SAMPLE_SECONDS = 0.05
STOCK_AND_PACK = ([], [Scoring.named("pack").patch()])


def cluster_of(size):
    """By resource, with a namespace for each app. Every pod waits, so both are given the same work."""
    apps = [f"app-{index}" for index in range(size * PODS_PER_NODE // REPLICAS)]
    objects = {
        "nodes": clusters.nodes(size, zones=3),
        "replicasets": [clusters.deployment(app, REPLICAS, "ReplicaSet") for app in apps],
        "pods": [
            clusters.pod(
                f"{app}-{index}", None, f"ReplicaSet/{app}", "Pending", schedulerName="default-scheduler"
            )
            for app in apps
            for index in range(REPLICAS)
        ],
    }
    for item in (*objects["replicasets"], *objects["pods"]):
        metadata = item["metadata"]
        metadata |= {"namespace": metadata["labels"].get("app", metadata["name"]), "uid": metadata["name"]}
    return objects


def bare(objects, configs=STOCK_AND_PACK):
    """Seconds for all the configs, and the scheduler's peak MiB."""
    version, peak, began = KubeVersion.parse(DEFAULT_VERSION), 0, time.monotonic()
    for given in configs:
        rendering, cluster = compose(Target(version, "/", None), Base(), given), Cluster(objects)
        trial = SchedulerSetup(str(scheduler_binary(DEFAULT_VERSION)), version, rendering)
        with placement.running(trial, cluster, threading.Event(), memory_bytes=2**34) as scheduler:
            process = psutil.Process(scheduler.process.pid)
            while len(cluster.bound) < len(objects["pods"]):
                time.sleep(SAMPLE_SECONDS)
                scheduler.check()
                assert not cluster.reasons, cluster.reasons
                peak = max(peak, process.memory_info().rss)
    return time.monotonic() - began, peak / 2**20


def running(objects):
    """The same cluster with its pods on nodes, and a tenth of those as a pool."""
    nodes = objects["nodes"]
    for index, node in enumerate(nodes):
        node["metadata"]["labels"]["pool"] = f"pool-{index * 10 // len(nodes)}"
    for index, pod in enumerate(objects["pods"]):
        pod["spec"]["nodeName"] = nodes[index % len(nodes)]["metadata"]["name"]
    return objects


def simulated(objects, pods, *more, workload=None):
    """Seconds for the whole command, and what it takes with and without its schedulers."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        snapshot = clusters.saved(
            Path(folder, "cluster.json"), [item for each in objects.values() for item in each]
        )
        options = (
            "--scoring",
            "pack",
            "--snapshot",
            snapshot,
            "--scheduler",
            scheduler_binary(DEFAULT_VERSION),
        )
        options += (
            *more,
            *(("--workload", clusters.saved(Path(folder, "new.json"), [workload])) if workload else ()),
        )
        peak, own, own_seconds, began = 0, 0, 0, time.monotonic()
        process = psutil.Popen(
            [sys.executable, "-m", "schedpatch", "simulate", *options, "--json"], stdout=output
        )
        while process.poll() is None:
            time.sleep(SAMPLE_SECONDS)
            with contextlib.suppress(psutil.NoSuchProcess):
                own = max(own, process.memory_info().rss)
                own_seconds = sum(process.cpu_times()[:2])
                # Until its exec, a child shows its parent's memory.
                schedulers = [each for each in process.children() if each.exe() != process.exe()]
                peak = max(peak, sum(each.memory_info().rss for each in (process, *schedulers)))
        seconds = time.monotonic() - began
        output.seek(0)
        result = json.load(output)
    assert result["before"]["placed"] == result["after"]["placed"] == pods
    return {
        "s": seconds,
        "MiB with its schedulers": peak / 2**20,
        "own MiB": own / 2**20,
        "own CPU s": own_seconds,
    }


def measure(runs):
    figures, objects = defaultdict(list), cluster_of(NODES)
    for _ in range(runs):
        (bare_seconds, bare_peak), found = bare(objects), simulated(objects, len(objects["pods"]))
        found |= {
            "two bare runs, s": bare_seconds,
            "over two bare runs": found["s"] / bare_seconds,
            "bare MiB": bare_peak,
        }
        for name, value in found.items():
            figures[f"{NODES} nodes: {name}"].append(value)
    large = running(cluster_of(10 * NODES))
    for _ in range(runs):
        pool = simulated(large, len(large["pods"]) // 10, "--only=pool=pool-0")
        added = simulated(large, 100, workload=clusters.deployment("new", 100))
        figures[f"{10 * NODES} nodes: --only a tenth, s"].append(pool["s"])
        figures[f"{10 * NODES} nodes: --workload of 100 pods, s"].append(added["s"])
    return figures


def measure_large(runs):
    objects = cluster_of(10 * NODES)
    found = [simulated(objects, len(objects["pods"])) for _ in range(runs)]
    return {f"{10 * NODES} nodes: {name}": [each[name] for each in found] for name in found[0]}

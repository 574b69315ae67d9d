"""`simulate` against the least that it must do: two runs of a scheduler that is handed every pod at once.

It needs no node. The larger size takes tens of minutes on two cores, so it is run once.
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

from schedpatch.config import patches
from schedpatch.config.compose import compose
from schedpatch.model import Base, KubeVersion, Target
from schedpatch.simulator import placement
from schedpatch.simulator.cluster import Cluster
from schedpatch.simulator.isolation import SchedulerSetup
from tests.lab.binaries import DEFAULT_VERSION, scheduler_binary
from tests.support import clusters

NODES, PODS_PER_NODE, REPLICAS = 500, 10, 50
SAMPLE_SECONDS = 0.05
STOCK_AND_PACK = ([], [patches.from_scoring("pack")])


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


def simulated(objects):
    """Seconds for the whole command, and the peak MiB of it and its scheduler together."""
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
        peak, began = 0, time.monotonic()
        process = psutil.Popen(
            [sys.executable, "-m", "schedpatch", "simulate", *options, "--json"], stdout=output
        )
        while process.poll() is None:
            time.sleep(SAMPLE_SECONDS)
            with contextlib.suppress(psutil.NoSuchProcess):
                # Until its exec, a child shows its parent's memory.
                schedulers = [each for each in process.children() if each.exe() != process.exe()]
                peak = max(peak, sum(each.memory_info().rss for each in (process, *schedulers)))
        seconds = time.monotonic() - began
        output.seek(0)
        result = json.load(output)
    assert result["before"]["placed"] == result["after"]["placed"] == len(objects["pods"])
    return seconds, peak / 2**20


def measure(runs):
    figures = defaultdict(list)
    for size, times in ((NODES, runs), (10 * NODES, 1)):
        objects = cluster_of(size)
        for _ in range(times):
            (bare_seconds, bare_peak), (seconds, peak) = bare(objects), simulated(objects)
            found = {
                "two bare runs (s)": bare_seconds,
                "simulate (s)": seconds,
                "simulate over two bare runs": seconds / bare_seconds,
                "bare scheduler (MiB)": bare_peak,
                "simulate with its scheduler (MiB)": peak,
            }
            for name, value in found.items():
                figures[f"{size} nodes, {size * PODS_PER_NODE} pods: {name}"].append(value)
    return figures

"""`explain` for one pod, against a bare scheduler that places them all. It needs no node."""

import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from bench.simulate import NODES, bare, cluster_of
from tests.lab.binaries import DEFAULT_VERSION, scheduler_binary
from tests.support import clusters


def measure(runs):
    waiting, placed, figures = cluster_of(NODES), cluster_of(NODES), defaultdict(list)
    for index, pod in enumerate(placed["pods"]):
        pod["spec"]["nodeName"] = f"worker-{index % NODES}"
    with tempfile.TemporaryDirectory() as folder:
        snapshot = clusters.saved(
            Path(folder, "cluster.json"), [item for each in placed.values() for item in each]
        )
        options = ("app-0/app-0-0", "--snapshot", snapshot, "--scheduler", scheduler_binary(DEFAULT_VERSION))
        for _ in range(runs):
            bare_seconds, began = bare(waiting, configs=[[]])[0], time.monotonic()
            subprocess.run(
                [sys.executable, "-m", "schedpatch", "explain", *options], check=True, capture_output=True
            )
            figures["explain (s)"].append(seconds := time.monotonic() - began)
            figures["one bare run (s)"].append(bare_seconds)
            figures["explain over one bare run"].append(seconds / bare_seconds)
    return figures

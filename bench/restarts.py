"""The outage and duration of a change, beside a plain swap of the manifest."""

import json
import random
import time

from bench.waits import PodWaits
from tests.lab import SCHEDULER_MANIFEST, wait_until

CRASHING = "schedpatch apply --extender csi --scheduler-arg secure-port=10257 --force"
# Times a command on the node itself, so that entering the node is not counted.
STOPWATCH = """
import subprocess, sys, time
began = time.monotonic()
status = subprocess.run(sys.argv[1].split(), stdout=sys.stderr).returncode
print(status, time.monotonic() - began)
"""


def timed(node, command, status=0):
    result = node.run(["python3", "-c", STOPWATCH, command])
    exited, seconds = result.stdout.split()
    if int(exited) != status:
        raise RuntimeError(f"`{command}` exited {exited}:\n{result.stderr}")
    return float(seconds)


def disturbed(node, command, status=0):
    """The longest wait for a pod, and the command's own time."""
    with PodWaits(node) as waits:
        time.sleep(random.random())  # The kubelet works on a one-second beat, which runs must not lock onto.
        seconds = timed(node, command, status)
    return waits.longest, seconds


def plain_swap(node, manifest, mark):
    """The longest wait for a pod, and the time until the mirror pod is Ready."""

    def is_ready():
        found = node.kubectl(
            "get", "--raw", f"/api/v1/namespaces/kube-system/pods/kube-scheduler-{node.name}", check=False
        )
        pod = json.loads(found.stdout or "{}")
        ready = {"type": "Ready", "status": "True"}.items()
        conditions = pod.get("status", {}).get("conditions", ())
        return pod.get("metadata", {}).get("annotations", {}).get("swap") == mark and any(
            ready <= each.items() for each in conditions
        )

    with PodWaits(node) as waits:
        began = time.monotonic()
        node.write(
            SCHEDULER_MANIFEST,
            manifest.replace("metadata:\n", f"metadata:\n  annotations: {{swap: {mark}}}\n", 1),
        )
        wait_until(is_ready, "the mirror pod", timeout=180, interval=0.5)
        return waits, time.monotonic() - began


def measure(node, runs, *, crashes=True):
    """Leaves an annotation on the manifest."""
    stock = node.read(SCHEDULER_MANIFEST)
    swaps = [plain_swap(node, stock, f"run{run}") for run in range(runs)]
    figures = {
        "plain swap: longest wait (s)": [waits.longest for waits, _ in swaps],
        "plain swap: until the mirror pod is Ready (s)": [seconds for _, seconds in swaps],
    }

    def record(name, result):
        figures.setdefault(f"{name}: longest wait (s)", []).append(result[0])
        figures.setdefault(f"{name}: start to end (s)", []).append(result[1])

    for way in ("", " --standby"):
        for _ in range(runs):
            record(f"apply{way}", disturbed(node, f"schedpatch apply --extender csi{way}"))
            record(f"uninstall{way}", disturbed(node, f"schedpatch uninstall{way}"))
        for _ in range(runs if crashes else 0):
            record(f"crash and rollback{way}", disturbed(node, CRASHING + way, status=3))
    return figures

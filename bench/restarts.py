"""The outage and duration of a change, beside a plain swap of the manifest."""

import random
import statistics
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
    """The longest wait for a pod."""
    old = node.scheduler_pid()
    with PodWaits(node) as waits:
        time.sleep(random.random())
        node.write(
            SCHEDULER_MANIFEST,
            manifest.replace("metadata:\n", f"metadata:\n  annotations: {{swap: {mark}}}\n", 1),
        )
        wait_until(lambda: node.scheduler_pid() not in (None, old), "the new pod", timeout=180, interval=0.5)
    return waits.longest


def changes(node, runs, options=""):
    """The longest waits of `runs` applies and as many uninstalls, and how long each apply took."""
    waits, seconds = [], []
    for _ in range(runs):
        wait, took = disturbed(node, f"schedpatch apply --extender csi {options}")
        waits += [wait, disturbed(node, f"schedpatch uninstall {options}")[0]]
        seconds.append(took)
    return waits, seconds


def measure(node, runs):
    """Leaves an annotation on the manifest."""
    stock, few = node.read(SCHEDULER_MANIFEST), max(1, runs // 4)
    swaps = [plain_swap(node, stock, f"run{run}") for run in range(runs)]
    waits, seconds = changes(node, runs)
    crashes = [disturbed(node, CRASHING, status=3)[0] for _ in range(2 * few)]
    swap = statistics.median(swaps)
    return {
        "plain swap: longest wait (s)": swaps,
        "apply or uninstall: longest wait (s)": waits,
        "apply or uninstall: times the median plain swap": [wait / swap for wait in waits],
        "crash and rollback: longest wait (s)": crashes,
        "crash and rollback: times the median plain swap": [wait / swap for wait in crashes],
        "--no-standby: longest wait (s)": changes(node, few, "--no-standby")[0],
        "apply: start to verified (s)": seconds,
    }

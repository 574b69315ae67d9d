"""What the agent costs while nothing happens, and how soon it notices when something does."""

import contextlib
import json
import time
from datetime import datetime

import psutil

from schedpatch.agent.loop import POLL_SECONDS, RESCAN_SECONDS
from tests.lab.errors import wait_until

CONFIG = "/etc/kubernetes/schedpatch/config.yaml"
STATE = "/var/lib/schedpatch"
LOG = "/root/bench-agent.log"
QUIET_SECONDS = 1
# Prints the time just before the rename. The content stays the same, so nothing restarts.
REPLACE = f"""
import os, shutil, time
shutil.copy2("{CONFIG}", "{CONFIG}.new")
time.sleep(0.2)
print(time.time())
os.rename("{CONFIG}.new", "{CONFIG}")
"""


def measure(node, runs):
    """Memory has a sample after a real change and one after each later pass. CPU has a single one."""
    had_state = node.exists(STATE)
    node.start_extender()
    try:
        with Agent(node, "--no-cluster") as agent:
            alone = [agent.rss_mib()]
            for _ in range(runs):
                agent.disturb()
                alone.append(agent.rss_mib())
        with Agent(node) as agent:
            with_client, noticed, before = [agent.rss_mib()], [], agent.cpu_seconds()
            for _ in range(runs):
                noticed.append(agent.disturb())
                with_client.append(agent.rss_mib())
            idle = agent.idle_cpu_percent(pass_seconds=(agent.cpu_seconds() - before) / runs)
    finally:
        node.stop_extender()
    if not had_state:
        node.run(["rm", "-rf", STATE])
    return {
        "idle memory, alone (MiB)": alone,
        "idle memory, with the cluster client (MiB)": with_client,
        "idle CPU (%)": [idle],
        "drift noticed (s)": noticed,
    }


class Agent(contextlib.AbstractContextManager):
    """An agent that has just patched the node. On the way out, the patch is removed."""

    def __init__(self, node, *options):
        self._node = node
        self._command = f"exec schedpatch agent --extender csi {' '.join(options)} 2>{LOG}"

    def __enter__(self):
        self._node.write(LOG, "")
        self._wrapper = self._node.popen(self._command)
        try:
            wait_until(lambda: self._logged("in sync"), "the agent to patch the node", 180, interval=1)
            if not self._logged("change kept"):
                raise RuntimeError("the agent had nothing to change")
            (self._process,) = psutil.Process(self._wrapper.pid).children()
            self._wait_until_idle()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._wrapper.terminate()
        self._wrapper.communicate(timeout=180)
        # The agent's own way out, which leaves no hold behind.
        self._node.run("mkdir -p /root/bench-retire && touch /root/bench-retire/retire")
        self._node.write(LOG, "")
        retiring = self._node.popen(f"exec schedpatch agent --patch-dir /root/bench-retire 2>{LOG}")
        try:
            wait_until(lambda: self._logged("in sync"), "the agent to retire", 180, interval=1)
        finally:
            retiring.terminate()
            retiring.communicate(timeout=180)
            self._node.run(["rm", "-rf", "/root/bench-retire", LOG])

    def rss_mib(self):
        return self._process.memory_info().rss / 2**20

    def cpu_seconds(self):
        """From the process's CPU clock, as clock_getcpuclockid(3) numbers it: ticks are too coarse."""
        return time.clock_gettime((~self._process.pid << 3) | 2)

    def disturb(self):
        """Replace a watched file, and return the seconds until the agent said so."""
        replaced = float(self._node.run(["python3", "-c", REPLACE]).stdout)

        def noticed():
            return [when for when in self._logged("change noticed") if when > replaced]

        delay = wait_until(noticed, "the agent to notice")[0] - replaced
        self._wait_until_idle()
        return delay

    def idle_cpu_percent(self, pass_seconds):
        """A window that holds one glance, plus the share of the rescan, which is one whole pass."""
        before = self.cpu_seconds()
        time.sleep(POLL_SECONDS)
        return 100 * ((self.cpu_seconds() - before) / POLL_SECONDS + pass_seconds / RESCAN_SECONDS)

    def _wait_until_idle(self):
        def idle():
            before = self.cpu_seconds()
            time.sleep(QUIET_SECONDS)
            return self.cpu_seconds() - before < 0.001

        wait_until(idle, "the agent to go idle", interval=0)

    def _logged(self, event):
        entries = map(json.loads, self._node.read(LOG).split("\n")[:-1])
        stamps = (entry["timestamp"] for entry in entries if entry["event"] == event)
        return [datetime.fromisoformat(stamp.replace("Z", "+00:00")).timestamp() for stamp in stamps]

"""An agent on a sample node: its passes made one by one in this process, or the real program."""

import json
import subprocess
import sys

import structlog

import distros
from schedpatch.agent.inputs import AgentInput
from schedpatch.agent.log import AgentLog
from schedpatch.agent.monitoring import Monitor
from schedpatch.agent.pacing import Pace
from schedpatch.agent.reconciler import Reconciler
from schedpatch.agent.scheduling import SchedulingWatch
from schedpatch.agent.unbound_pods import UnboundPods
from schedpatch.host.root import open_host
from schedpatch.operations.patch_options import Patches
from schedpatch.operations.session import Session
from tests.lab.errors import wait_until


class Volume:
    """A folder that is updated as the kubelet updates a mounted ConfigMap."""

    def __init__(self, path):
        self.path, self._version = path, 0
        path.mkdir()
        self.set({})

    def ask(self, *lines):
        self.set({"patches.conf": "".join(f"{line}\n" for line in lines)})

    def set(self, files):
        self.swap(files)
        for link in self.path.glob("[!.]*"):
            if link.name not in files:
                link.unlink()
        for name in files:
            if not (self.path / name).is_symlink():
                (self.path / name).symlink_to(f"..data/{name}")

    def swap(self, files):
        """The first half of `set`."""
        self._version += 1
        content = self.path / f"..{self._version}"
        content.mkdir()
        for name, text in files.items():
            (content / name).write_text(text)
        (self.path / "..data_tmp").symlink_to(content.name)
        (self.path / "..data_tmp").rename(self.path / "..data")


class SteppedAgent:
    def __init__(self, session, folder, restart_interval=0, **source):
        self.session, self._folder = session, folder
        self.monitor, self._capture = Monitor(), structlog.testing.LogCapture()
        log = AgentLog(structlog.wrap_logger(None, processors=[self._capture]))
        self.scheduling = SchedulingWatch(session, UnboundPods())
        given = AgentInput(Patches(patch_dir=folder), **source)
        self.reconciler = Reconciler(
            session, given, self.monitor, log, self.scheduling, Pace(restart_interval)
        )

    def ask(self, *options):
        (self._folder / "patches.conf").write_text("\n".join(options))
        return self.reconcile()

    def reconcile(self):
        """Pass until the loop would rest, and return for how long."""
        for _ in range(10):
            if (delay := self.reconciler.reconcile()) != 0:
                return delay
        raise AssertionError(f"the agent never rests: {self._capture.entries}")

    def look(self):
        """Look at the extenders and the pods as the loop does, and return whether anything has changed."""
        has_changed = self.scheduling.look(self.session.detect(self.session.store.state()))
        self.monitor.set_scheduling_metrics(self.scheduling.latest)
        return has_changed

    @property
    def codes(self):
        return self.logged("code")

    def logged(self, field):
        return [entry[field] for entry in self._capture.entries if field in entry]

    @property
    def owners(self):
        return {patch.name: patch.owner for patch in self.session.store.state().patches}


def offline_agent(node, volume):
    return SteppedAgent(Session(open_host(node.root, offline=True), distros.ALL), volume.path)


class RunningAgent:
    def __init__(self, node, log, *options):
        self._log = log
        command = [sys.executable, "-m", "schedpatch", "agent", "--root", node.root, "--offline", *options]
        with log.open("w") as stream:
            self.process = subprocess.Popen(command, stdout=stream, stderr=stream)

    @property
    def entries(self):
        return [json.loads(line) for line in self._log.read_text().split("\n")[:-1]]

    def wait_for(self, event, times=1):
        """Gives up well before the agent's own slow look would hide a missed file event."""

        def logged():
            assert self.process.poll() is None, self._log.read_text()
            return sum(event in (entry["event"], entry.get("code")) for entry in self.entries) >= times

        wait_until(logged, f"{event!r} in {self._log}", timeout=60, interval=0.02)

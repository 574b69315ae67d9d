"""A k3s server under systemd or OpenRC. Its API server is up only while it runs."""

import math
import re
import time

from tests.support.fakes.scheduler import Scheduler
from tests.support.fakes.system import Process, failure, output

BINARY = "/usr/local/bin/k3s"
UNIT = "/etc/systemd/system/k3s.service"
RESTART_SECONDS = 5


class FakeTimers(list):
    """The arguments of each `systemd-run` that has not been stopped."""

    def __init__(self, node):
        super().__init__()
        node.path("/run/systemd/system").mkdir(parents=True)
        node.write("/usr/bin/flock", "")
        node.system.programs["systemd-run"] = lambda *args: self.append(args) or output()
        node.system.programs["systemctl"] = self.systemctl

    def systemctl(self, verb, *names):
        if verb == "stop" and all(name.startswith("schedpatch-undo-") for name in names):
            self.clear()
        else:
            assert verb == "daemon-reload" or names == ("schedpatch-repair.path",)
        return output()


class FakeService:
    def __init__(self, node):
        self.server, self.wanted, self.refusal = None, True, None
        """`refusal` is what a request to restart fails with."""
        self._node, self._unit, self._due, self._runs = node, "", 0, 0
        node.write(BINARY, "")
        node.system.programs["k3s"] = lambda *args: output(f"k3s version v{node.version}+k3s1 (0a1b2c3d)")
        node.clock.on_tick(self._sync)

    def stop(self):
        self.wanted = False
        self._end()

    def restart(self):
        if self.refusal:
            return failure(self.refusal)
        self._end()
        self.wanted, self._due, self._runs = True, self._node.clock.now + 1, 0
        return output()

    def _end(self):
        if self.server:
            self.server.end()
        self.server, self._node.api.down = None, True

    def _sync(self):
        node = self._node
        if self.server and not self.server.alive():
            self._end()
            self._due = node.clock.now + RESTART_SECONDS
        if self.server or not self.wanted or node.clock.now < self._due:
            return
        settings = "".join(file.read_text() for file in node.path("/etc/rancher/k3s").rglob("*.yaml"))
        configs = re.findall(r"\bconfig=(/[\w./-]+)", settings + self._unit)
        server = Scheduler(node, (BINARY, "server"), configs[-1] if configs else None, self._log)
        if server.behaviour.starts:
            self.server, self._runs = server, self._runs + 1
            self._starting(server)
            server.start()
            node.api.down = not server.alive()


class FakeSystemd(FakeService):
    def __init__(self, node):
        super().__init__(node)
        self._unit, self._journal, self._invocation, self._began = node.read(UNIT), [], "", 0
        node.system.programs |= {"systemctl": self._systemctl, "journalctl": self._journalctl}

    def _starting(self, server):
        self._invocation, self._began = str(server.pid), self._node.clock.now

    def _log(self, line, when):
        self._journal.append((self._invocation, when, line))

    def _systemctl(self, verb, *args):
        if verb == "show":
            return output("\n".join(f"{name}={value}" for name, value in self._properties().items()))
        if verb == "daemon-reload":
            self._unit = self._node.read(UNIT)
        elif verb == "stop" or "schedpatch-repair.path" in args:
            return self._node.timers.systemctl(verb, *args)
        else:
            assert verb in ("restart", "reset-failed")
        return self.restart() if verb == "restart" else output()

    def _properties(self):
        running = self.server and self.server.alive()
        return {
            "MainPID": self.server.pid if running else 0,
            "ActiveState": "active" if running else "activating" if self.wanted else "inactive",
            "InvocationID": self._invocation,
            "NRestarts": max(self._runs - 1, 0),
            "ExecMainStartTimestampMonotonic": int(self._began * 1e6),
        }

    def _journalctl(self, *args):
        options = dict(word.partition("=")[::2] for word in args)
        wanted = options.get("_SYSTEMD_INVOCATION_ID")
        since = (
            time.time() + float(options["--since"].removesuffix("s")) if "--since" in options else -math.inf
        )
        return output(
            "\n".join(line for run, when, line in self._journal if wanted in (None, run) and when >= since)
        )


class FakeOpenRC(FakeService):
    def __init__(self, node):
        super().__init__(node)
        self._daemon = node.system.spawn(Process("supervise-daemon", "k3s", "--start", BINARY))
        node.write("/var/log/k3s.log", "")
        node.system.programs["rc-service"] = self._rc_service

    def _starting(self, server):
        self._daemon.offspring = [server]

    def _log(self, line, when):
        self._node.write("/var/log/k3s.log", f"{self._node.read('/var/log/k3s.log')}{line}\n")

    def _rc_service(self, name, verb):
        if verb == "restart":
            return self.restart()
        return output(f" * status: {'started' if self.wanted else 'stopped'}")

"""One run of a scheduler, which reads its config once and then behaves as it was told to."""

import json
import math
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

import yaml

from schedpatch.host.http import Reply, Unreachable
from tests.support.fakes.system import Process

IS_STANDBY = "--leader-elect-retry-period=100ms"


@dataclass
class Behaviour:
    """Times are in seconds since the process started."""

    starts: bool = True
    wrapper_seconds: float = 0
    """For how long a wrapper such as go-runner runs, and logs, ahead of it."""
    crash: str | None = None
    """Its last words, if it is to die. They may be empty."""
    crash_after: float = 0
    hangs: bool = False
    healthy_from: float = 0
    healthy_until: float = math.inf
    ready: bool = True
    fills_seconds: float = 0.5
    """How long its caches take, after which it tries for the lease."""
    configz_from: float = 0
    """Until then, it takes every client for anonymous, and /configz answers 403."""
    shows: dict | None = None
    """What /configz shows in place of its config."""
    logs: str = "Starting Kubernetes Scheduler"
    turns_down: str | None = None
    """Its reason for placing no pod. With an empty one, it never decides."""


class Scheduler(Process):
    def __init__(self, node, argv, config_path, log, port=10259):
        super().__init__(*argv)
        self._clock, self._began, self._log, self._port = node.clock, node.clock.now, log, port
        found = config_path and node.path(config_path).is_file()
        self.config = node.read(config_path) if found else ""
        self.behaviour = node.behaviour_of(" ".join(argv) + self.config)
        if config_path and not found:
            self.behaviour = Behaviour(crash=f"open {config_path}: no such file or directory")
        self._node, self.is_campaigning, self.is_standby = node, False, IS_STANDBY in argv

    def start(self):
        self._node.system.spawn(self)
        self._node.events.append(f"start {self._role}")
        if self.behaviour.crash is None or self.behaviour.crash_after:
            self.say(self.behaviour.logs)
        self._clock.on_tick(self._tick)
        self._tick()

    def say(self, message, level="I", ago=0):
        """Logs go by the wall clock."""
        when = time.time() - ago
        self._log(
            f"{level}{time.strftime('%m%d %H:%M:%S', time.gmtime(when))}.000000 1 x.go:1] {message}", when
        )

    def end(self):
        if self.alive():
            self._node.events.append(f"end {self._role}")
            if self._node.election:
                self._node.election.stopped(self)
        super().end()

    terminate = end

    def bytes_read(self):
        return 1000 * min(1, self._age / self.behaviour.fills_seconds)

    def _tick(self):
        crash = self.behaviour.crash
        if self.alive() and crash is not None and self._age >= self.behaviour.crash_after:
            if crash:
                self.say(f'"command failed" err={json.dumps(crash)}', "E")
            self.end()
        if self._age >= self.behaviour.fills_seconds and self.alive() and not self.is_campaigning:
            self.is_campaigning = True
            self.say("attempting to acquire leader lease kube-system/kube-scheduler...")

    @property
    def _role(self):
        return "standby" if self.is_standby else "scheduler"

    @property
    def _age(self):
        return self._clock.now - self._began

    def listens_on(self, port):
        return port == self._port

    def is_listening(self):
        return self.alive()

    def get(self, url, timeout, tls=None):
        url, told = urlsplit(url), self.behaviour
        if not (self.alive() and self.listens_on(url.port)):
            raise Unreachable("Connection refused")
        if told.hangs:
            self._clock.sleep(timeout)
            raise Unreachable(f"no answer within {timeout:g} s")
        if url.path == "/metrics":
            return self._node.election.metrics(self) if self._node.election else Reply(200, b"")
        if url.path == "/configz":
            return self._configz() if self._age >= told.configz_from else Reply(403, b"Forbidden")
        healthy = told.healthy_from <= self._age < told.healthy_until
        return Reply(200 if {"/healthz": healthy, "/readyz": healthy and told.ready}[url.path] else 500, b"")

    def _configz(self):
        loaded = yaml.safe_load(self.config) if self.behaviour.shows is None else self.behaviour.shows
        defaults = {"profiles": [{"schedulerName": "default-scheduler"}]}
        return Reply(200, json.dumps({"componentconfig": defaults | (loaded or {})}).encode())

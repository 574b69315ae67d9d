"""A scheduler binary in the sandbox. It reads its real arguments and files, and calls the real trial API."""

import json
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from schedpatch.host.sandbox import Sandbox
from schedpatch.simulator import fitting
from schedpatch.simulator.cluster import key_of
from schedpatch.simulator.placement import SimulationUnavailable

POLL_SECONDS = 5


@dataclass
class Run:
    """What one run was given. It also stands in for its `Popen`."""

    flags: dict
    config: dict
    environment: dict
    nodes: list = ()
    pods: list = ()
    status: int | None = None
    clock: object = None
    pause: float = 0

    def wait(self, timeout):
        return self.status

    def poll(self):
        self.clock.sleep(self.pause)
        self.pause = POLL_SECONDS  # Time passes only for one that keeps its caller waiting.
        return self.status


class FakeBinary:
    def __init__(self, node, monkeypatch):
        self.refusal = None
        """The `OSError` with which it cannot be started."""
        self.crash, self.crashes_on = None, ""
        """Its last words in a rehearsal, under a config that has this text."""
        self.hangs = False
        """In a rehearsal, before it has asked for anything."""
        self.objection = lambda run, pod: None
        """Why it turns a pod down, if it does. With an empty reason it never decides."""
        self.rehearsals = []
        self.shuts_out = None
        """Text of a config under which no node is allowed for any of the cluster's own pods."""
        monkeypatch.setattr(fitting, "fits", self._fits)
        self._node, self._printed = node, ""
        monkeypatch.setattr(Sandbox, "start", lambda box, *args: self._start(*args))
        monkeypatch.setattr(Sandbox, "output", lambda box: self._printed)

    def turns_down(self, reason, having="", lacking=None):
        """Every pod, under a config that has, or lacks, some text."""

        def objection(run, pod):
            text = json.dumps(run.config)
            return reason if having in text and not (lacking and lacking in text) else None

        self.objection = objection

    def _fits(self, setup, objects, pods, stop):
        """A rule's probe gets no answer, which leaves the rules to the tables."""
        if any(pod["metadata"]["name"].startswith("rule-") for pod in pods):
            raise SimulationUnavailable("this stand-in has no filters")
        names = [node["metadata"]["name"] for node in objects["nodes"]]
        is_allowed = not (self.shuts_out and self.shuts_out in setup.rendering.files["config.yaml"])
        return {key_of(pod): fitting.Fit(names, bytes([is_allowed] * len(names)), "shut out") for pod in pods}

    def _start(self, binary, arguments, environment=None, memory_bytes=None):
        self._node.events.note(f"run {binary} {' '.join(arguments)}")
        if self.refusal:
            raise self.refusal
        flags = dict(word.lstrip("-").partition("=")[::2] for word in arguments)
        run = Run(flags, _load(flags["config"]) if "config" in flags else {}, dict(environment or {}))
        run.clock = self._node.clock
        if "help" in flags:
            run.status, self._printed = 0, "The Kubernetes scheduler is a control plane process"
        elif "version" in flags:
            run.status, self._printed = 0, f"Kubernetes v{self._node.version}"
        elif "write-config-to" in flags:
            rejection = self._node.rejection
            run.status, self._printed = (1, f"Error: {rejection}") if rejection else (0, "")
        else:
            self.rehearsals.append(run)
            self._rehearse(run)
        return run

    def _rehearse(self, run):
        if crashes := self.crash and self.crashes_on in json.dumps(run.config):
            run.status, self._printed = 1, f"Error: {self.crash}"
        if crashes or self.hangs:
            return
        url = urlsplit(
            _load(run.config["clientConnection"]["kubeconfig"])["clusters"][0]["cluster"]["server"]
        )
        connection = HTTPConnection(url.netloc)

        def call(method, path, body=None):
            connection.request(method, f"{url.path}/api/v1/{path}", body and json.dumps(body).encode())
            return json.load(connection.getresponse())

        run.nodes, run.pods = call("GET", "nodes")["items"], call("GET", "pods")["items"]
        for pod in run.pods:
            path = "namespaces/{namespace}/pods/{name}".format(**pod["metadata"])
            if (reason := self.objection(run, pod)) is None:
                call("POST", f"{path}/binding", {"target": run.nodes[-1]["metadata"]})
            elif reason:
                call("PATCH", f"{path}/status", {"status": unschedulable(reason)})
        connection.close()


def unschedulable(reason):
    """A pod's status."""
    return {"conditions": [{"type": "PodScheduled", "status": "False", "message": reason}]}


def _load(path):
    return json.loads(Path(path).read_text())

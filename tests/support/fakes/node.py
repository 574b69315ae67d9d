"""A sample node that schedpatch takes for a live one, and the operations run on it."""

import contextlib
import functools
import json
import os
import socket
from dataclasses import dataclass

import pytest

import distros
import schedpatch.cluster.api  # noqa: F401 (it is loaded late, and must get the fake clock)
from schedpatch.cluster.canary import UNSERVED_PROFILE
from schedpatch.host import atomic, commands
from schedpatch.host.processes import Instance
from schedpatch.host.root import Host
from schedpatch.operations import requests
from schedpatch.operations.change import pipeline
from schedpatch.operations.own_presets import OwnPresets
from schedpatch.operations.patch_options import OptionValue, parse
from schedpatch.operations.session import Session, parse_version
from schedpatch.wiring.staticpod import standby
from tests.support.fakes.api import FakeApi
from tests.support.fakes.binary import FakeBinary, unschedulable
from tests.support.fakes.clock import FakeClock, Stop
from tests.support.fakes.election import FakeElection
from tests.support.fakes.events import Events, Killed
from tests.support.fakes.kubelet import FakeKubelet
from tests.support.fakes.loopback import serving
from tests.support.fakes.scheduler import Behaviour, Scheduler
from tests.support.fakes.services import FakeOpenRC, FakeSystemd, FakeTimers
from tests.support.fakes.system import FakeSystem
from tests.support.samples import STATE, SampleNode

KUBECONFIGS = {
    "kubeadm": ("/etc/kubernetes/admin.conf", "/etc/kubernetes/scheduler.conf"),
    "k3s": tuple(f"/var/lib/rancher/k3s/server/cred/{who}.kubeconfig" for who in ("admin", "scheduler")),
}


@dataclass(frozen=True)
class FakeHost(Host):
    system: FakeSystem = None
    # Following links is much of a poll's cost. So a test makes its links before its first operation.
    _resolve = functools.lru_cache(maxsize=1000)(Host._resolve)


class FakeNode(SampleNode):
    """A kubeadm or k3s sample, alone in its control plane, with a healthy scheduler that leads."""

    name = "cp-1"

    def __init__(self, sample, folder, monkeypatch, stack: contextlib.ExitStack):
        super().__init__(sample, folder)
        distro, _, variant = sample.partition("-")
        self.version = f"{variant}.0" if distro == "kubeadm" else "1.33.5"
        """What its binary says."""
        self.election, self.choices = None, {}
        """The choices are for every session, unless an operation is given its own."""
        self.rejection = None
        """What its binary says against any config in a trial run."""
        self.clock, self.events, self._behaviours = FakeClock(), Events(), []
        self.system, self.api, self.stop = FakeSystem(self.events), FakeApi(self.events), Stop(self.clock)
        self.binary, self.api.schedule = FakeBinary(self, monkeypatch), self._schedule
        self._replace_the_machine(monkeypatch)
        self._join(
            KUBECONFIGS[distro], stack.enter_context(serving(lambda *request: self.api.answer(*request)))
        )
        self.timers = FakeTimers(self) if variant != "openrc" else None
        init = FakeOpenRC if variant == "openrc" else FakeSystemd
        self.supervisor = FakeKubelet(self) if distro == "kubeadm" else init(self)
        self.age_files()
        self.clock.sleep(1)
        self.election = FakeElection(self) if distro == "kubeadm" else None
        """On k3s the lease stays where it is put."""
        self.events.forget()

    def _replace_the_machine(self, monkeypatch):
        """Wherever schedpatch reaches it other than through `Host.system`."""
        self.clock.install(monkeypatch)
        monkeypatch.setattr(commands, "execute", lambda argv, *_: self.system.run(*argv))
        monkeypatch.setattr(standby, "free_port", lambda taken: 10270)
        monkeypatch.setattr(Instance, "of", self.system.process)
        monkeypatch.setattr(socket, "gethostname", lambda: self.name)
        monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
        monkeypatch.setattr(os, "fsync", lambda descriptor: None)
        for verb in ("write", "remove"):
            monkeypatch.setattr(atomic, verb, self._noting(verb, getattr(atomic, verb)))

    def _noting(self, verb, act):
        def noted(path, *args, **options):
            self.events.note(f"{verb} /{path.relative_to(self.root)}")
            act(path, *args, **options)

        return noted

    def _join(self, kubeconfigs, url):
        for path in kubeconfigs:
            self.write(path, json.dumps(kubeconfig_for(url)))
        self.api.member(self.name)
        self.api.elect(self.name)

    def _schedule(self, pod):
        """Another node's scheduler, if it leads, places every pod."""
        reason, is_on_trial = None, self.scheduler and UNSERVED_PROFILE in self.scheduler.config
        if pod["spec"].get("schedulerName") == UNSERVED_PROFILE:
            reason = self.scheduler.behaviour.turns_down if is_on_trial else ""
        elif self.api.leader in (None, self.name):
            acting = self.election.leader if self.election and self.api.leader else self.scheduler
            reason = acting.behaviour.turns_down if acting else ""
        if reason is None:
            pod["spec"]["nodeName"] = self.name
        elif reason:
            pod["status"] = unschedulable(reason)

    # Setting the scene.

    def schedulers(self, having="", *, lacking=None, times=None, **behaviour):
        """How the next ones behave whose flags or config have, or lack, some text. The last word counts."""
        self._behaviours.insert(0, [having, lacking, times, behaviour])

    def behaviour_of(self, text):
        for rule in self._behaviours:
            having, lacking, times, behaviour = rule
            if having in text and not (lacking and lacking in text) and times != 0:
                rule[2] = times and times - 1
                return Behaviour(**behaviour)
        return Behaviour()

    def age_files(self):
        for path in self.root.rglob("*"):
            os.utime(path, (0, 0))

    def die(self, before, operation, **when):
        """Run `operation` as far as an event, where it ends as if by SIGKILL."""
        self.events.before(before, lambda: setattr(self.events, "killed", True), **when)
        with pytest.raises(Killed):
            operation()
        self.events.killed = False
        self.events.forget()

    # Operations. `choices` are fields of `Session`.

    def session(self, version=None, **choices):
        return Session(
            FakeHost(self.root, True, self.system),
            distros.ALL,
            version=version and parse_version(version),
            progress=lambda step: self.events.note(f"say {step}"),
            stop=self.stop,
            **self.choices | choices,
        )

    def plan(self, *options, **choices):
        return pipeline.preview(self.session(**choices), request_for(options))

    def apply(self, *options, warn=None, **choices):
        """Each option is written like `--scoring=most-allocated`."""
        return pipeline.execute(self.session(**choices), request_for(options), warn)

    def uninstall(self, *names, **choices):
        return pipeline.execute(self.session(**choices), requests.uninstall(names))

    def rollback(self, number, **choices):
        session = self.session(**choices)
        return pipeline.execute(session, requests.rollback(lambda: session.store.read(number)))

    # Looking.

    @property
    def scheduler(self):
        """The real one that runs now, if any."""
        return next((each for each in self.system.running(Scheduler) if not each.is_standby), None)

    def record(self, number):
        return json.loads(self.read(f"{STATE}/revisions/{number}/revision.json"))

    @property
    def outcomes(self):
        """Of the recorded revisions, oldest first."""
        numbers = sorted(int(path.name) for path in self.path(f"{STATE}/revisions").glob("[0-9]*"))
        return [self.record(number)["outcome"] for number in numbers]

    def files(self):
        """The snapshot, less what the supervisor writes."""
        theirs = ("/var/log", "/var/lib/kubelet/pods")
        return {path: file for path, file in self.snapshot().items() if not path.startswith(theirs)}


def kubeconfig_for(url):
    return {
        "clusters": [{"name": "c", "cluster": {"server": url}}],
        "users": [{"name": "u", "user": {}}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "c",
    }


def request_for(options):
    pairs = (option.lstrip("-").partition("=")[::2] for option in options)
    given = parse((OptionValue(name.replace("-", "_"), value) for name, value in pairs), OwnPresets())
    # Scoring stands for any change here, and its note says nothing about the node.
    given.findings = [finding for finding in given.findings if finding.code != "packing"]
    return requests.apply(given)

"""A node, and the user's choices about it, for the length of one command."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from schedpatch.cluster import connect
from schedpatch.cluster.connect import Api
from schedpatch.cluster.errors import NoCredentials
from schedpatch.config.documents import choose_from
from schedpatch.host import trace
from schedpatch.host.root import Host, open_host
from schedpatch.model import Finding, KubeVersion, Node, Refused, State, advise, command, refusal
from schedpatch.model.remedies import PATCHES, VERSION
from schedpatch.simulator.binary import Binary
from schedpatch.store.revisions import Store
from schedpatch.wiring.protocol import Detection, Distro, Hints, Wiring

LONGEST_TIMEOUT = 86400


@dataclass
class Session:
    host: Host
    distros: Sequence[Distro]
    distro: str | None = None
    version: KubeVersion | None = None
    method: str | None = None
    timeout: float | None = None
    force: bool = False
    node_name: str | None = None
    starting: bool = False
    uses_cluster: bool = True
    progress: Callable[[str], None] = lambda step: None
    stop: threading.Event = field(default_factory=threading.Event)
    canary: bool = True
    standby: bool = True
    scheduler: Binary | None = None
    """The kube-scheduler that the user gave to rehearse or simulate with."""
    lenient: bool = False
    """Whether to tolerate broken files that are not schedpatch's, which must not prevent an undo."""
    began: float = field(default_factory=time.time)

    @property
    def has_live_scheduler(self) -> bool:
        """Whether there is a scheduler to ask and restart. A server that is about to start has none yet."""
        return self.host.live and not self.starting

    @property
    def has_cluster(self) -> bool:
        return self.has_live_scheduler and self.uses_cluster

    @property
    def store(self) -> Store:
        return Store(self.host)

    def detect(self, state: State) -> Wiring:
        """Detect the node from its current files, and return its wiring."""
        with trace.timed("detect") as outcome:
            detection = self._choose_distro(state.distro)
            outcome["distro"] = detection.distro
        if isinstance(detection.wire, Finding):
            raise Refused(detection.wire)
        recorded = state if state.distro == detection.distro else State()
        method = self.method or recorded.method
        hints = Hints(self.version, method, recorded.displaced, self.starting, self.lenient, recorded.version)
        return detection.wire(hints)

    def api(self, node: Node) -> closing[Api]:
        """Connect to the API server as the node's admin. Raises `ApiError` if that is not possible."""
        if not self.has_live_scheduler:
            raise NoCredentials("an offline run does not ask the API server")
        if not self.uses_cluster:
            raise NoCredentials("--no-cluster was given")
        return closing(connect.from_node(self.host, node.admin_kubeconfigs))

    def name_of(self, node: Node) -> str:
        return self.node_name or node.name

    def _choose_distro(self, recorded: str | None) -> Detection:
        distros = [distro_named(self.distros, self.distro)] if self.distro else self.distros
        detections: list[Detection] = []
        failures = {}
        for distro in distros:
            try:
                detections += filter(None, [distro.detect(self.host)])
            except Refused as refused:
                failures[distro.names] = refused
        # What another distro has left behind does not matter once this node's own is found.
        is_found = any(not each.weak_evidence for each in detections)
        for names, failure in failures.items():
            if not is_found or recorded in names:
                raise failure
        preferences: list[Callable[[Detection], bool]] = [
            lambda each: not each.weak_evidence,
            lambda each: each.running,
            lambda each: each.distro == recorded,
            lambda each: not each.secondary,
        ]
        for prefers in preferences:
            detections = list(filter(prefers, detections)) or detections
        if not detections:
            message = f"found no {self.distro or 'Kubernetes'} control plane under {self.host.root}"
            remedy = advise(
                "Run schedpatch on a control-plane node. For another distro, `{}` prints the config.",
                command("render", PATCHES, "--kube-version", VERSION),
            )
            raise refusal("no-distro", message, remedy=remedy)
        if len(detections) > 1 and not detections[0].weak_evidence:
            evidence = " and ".join(f"{each.distro} ({each.evidence[0]})" for each in detections)
            message, example = f"this node has signs of {evidence}", detections[0].distro
            remedy = f"Say which one with --distro, such as {example}."
            raise refusal("ambiguous", message, remedy=remedy, retry=f"--distro={example}")
        return detections[-1]


def open_session(
    distros: Sequence[Distro],
    root: str | os.PathLike[str] | None = None,
    offline: bool = False,
    kube_version: str | None = None,
    **choices: Any,
) -> Session:
    """Check the user's options, and open the node. `choices` are fields of `Session`."""
    version = parse_version(kube_version) if kube_version else None
    if (timeout := choices.get("timeout")) is not None and not 1 <= timeout <= LONGEST_TIMEOUT:
        message = f"is not a number from 1 to {LONGEST_TIMEOUT}"
        raise refusal("bad-value", message, where="--timeout", remedy="Give it in seconds.")
    if method := choices.get("method"):
        choices["method"] = method.lower()
    if (scheduler := choices.get("scheduler")) is not None:
        choices["scheduler"] = Binary.given(os.fspath(scheduler))
    return Session(open_host(Path(root or "/"), offline=offline), distros, version=version, **choices)


def parse_version(text: str) -> KubeVersion:
    if version := KubeVersion.parse(text):
        return version
    remedy = "Write it like 1.34 or v1.34.3. OpenShift 4.N is Kubernetes 1.(N+13)."
    message = f"{text!r} is not a Kubernetes version"
    raise refusal("bad-version", message, where="--kube-version", remedy=remedy)


def distro_named(distros: Sequence[Distro], name: str) -> Distro:
    for distro in distros:
        if name.lower() in distro.names:
            return distro
    known = (each for distro in distros if distro.target for each in distro.names)
    raise refusal("bad-distro", f"there is no distro called {name}", remedy=choose_from(name, known))

"""A node, and the user's choices about it, for the length of one command."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from schedpatch.cluster import connect
from schedpatch.cluster.members import ApiError
from schedpatch.host.root import Host
from schedpatch.model import Finding, KubeVersion, Node, Refused, State, refusal
from schedpatch.store.revisions import Store
from schedpatch.wiring.protocol import Distro, Hints, Sighting, Wiring

if TYPE_CHECKING:
    from schedpatch.cluster.api import Api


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

    @property
    def store(self) -> Store:
        return Store(self.host)

    def detect(self, state: State) -> Wiring:
        """The node's wiring as its files stand now."""
        sighting = self._sighting(state.distro)
        if isinstance(sighting.wire, Finding):
            raise Refused(sighting.wire)
        recorded = state if state.distro == sighting.distro else State()
        return sighting.wire(
            Hints(self.version, self.method or recorded.method, recorded.displaced, self.starting)
        )

    @contextlib.contextmanager
    def api(self, node: Node) -> Iterator[Api]:
        """Raises `ApiError`, as its calls do."""
        if not self.uses_cluster:
            raise ApiError("--no-cluster was given")
        with contextlib.closing(connect.from_node(self.host, node.admin_kubeconfigs)) as api:
            yield api

    def name_of(self, node: Node) -> str:
        return self.node_name or node.name

    def _sighting(self, recorded: str | None) -> Sighting:
        distros = [distro_named(self.distros, self.distro)] if self.distro else self.distros
        sightings = [sighting for distro in distros if (sighting := distro.survey(self.host))]
        preferences: list[Callable[[Sighting], bool]] = [
            lambda each: not each.faint,
            lambda each: each.running,
            lambda each: each.distro == recorded,
        ]
        for prefers in preferences:
            sightings = list(filter(prefers, sightings)) or sightings
        if not sightings:
            raise refusal(
                "no-distro",
                f"found no {self.distro or 'Kubernetes'} control plane under {self.host.root}",
                remedy="Run schedpatch on a control-plane node. For another distro, `schedpatch render "
                "PATCHES --format extenders --kube-version V` prints what its own setting needs.",
            )
        if len(sightings) > 1 and not sightings[0].faint:
            signs = " and ".join(f"{each.distro} ({each.evidence[0]})" for each in sightings)
            raise refusal(
                "ambiguous", f"this node has signs of {signs}", remedy="Say which one with --distro."
            )
        return sightings[-1]


def distro_named(distros: Sequence[Distro], name: str) -> Distro:
    for distro in distros:
        if name.lower() in distro.names:
            return distro
    known = ", ".join(name for distro in distros if distro.target for name in distro.names)
    raise refusal("bad-distro", f"there is no distro called {name}", remedy=f"Use one of: {known}.")

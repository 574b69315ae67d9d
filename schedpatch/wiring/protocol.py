"""What varies between distros: finding the node, wiring a config in, and restarting."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from schedpatch.host.clock import Clock
from schedpatch.host.processes import Instance
from schedpatch.host.root import Host
from schedpatch.model import Displaced, Edit, Finding, KubeVersion, Needs, Node, Patch, Rendering, Target

Write = Callable[[Edit, bytes | None], None]
"""Give the edit's file this content."""


class Launch(Protocol):
    """A restart that is under way."""

    def instance(self) -> Instance | None:
        """The new scheduler process, once there is one."""

    def crash(self) -> str | None:
        """The scheduler's own error, if it started and died."""


class Supervisor(Protocol):
    """Whatever keeps the scheduler running. Only for a live node."""

    restarts: str
    """What a restart takes down, in words."""
    restarts_api_server: bool
    default_timeout: float
    settle_seconds: float

    @property
    def log_command(self) -> str: ...

    def instance(self) -> Instance | None: ...

    def runs_as_written(self, instance: Instance) -> bool: ...

    def binary(self) -> str | None:
        """A scheduler binary that can judge a config."""

    def log(self) -> list[str]:
        """The end of the current run's log, or of the last run's."""

    def absence(self) -> Finding | None:
        """Why nothing could be restarted now, if that is so."""

    def risks(self) -> list[Finding]:
        """What a restart would do beyond the planned change."""

    def fetch_image(self, ref: str, stop: threading.Event, *, pull: bool) -> list[Finding]: ...

    def touched_by_restart(self) -> tuple[Edit, ...]:
        """Files that a restart writes and puts back even when the plan leaves them as they are."""

    def interim_forms(self, edit: Edit) -> set[bytes]:
        """Contents that `restart` may give the file on the way, in either direction."""

    def restart(self, edits: Sequence[Edit], write: Write, clock: Clock) -> Launch: ...

    def restart_command(self) -> Sequence[str] | None:
        """For a person or a timer to run, where writing the files is not enough."""


@dataclass(frozen=True)
class Rewiring:
    edits: tuple[Edit, ...]
    restart: bool
    """Whether the edits change how the scheduler runs."""
    displaced: Displaced = field(default_factory=Displaced)
    findings: tuple[Finding, ...] = ()


class Wiring(Protocol):
    """A node's files as they stood when it was opened."""

    @property
    def node(self) -> Node: ...

    @property
    def supervisor(self) -> Supervisor: ...

    def host_path(self, path: str) -> str | None:
        """The node's path for one that the scheduler uses, or None if it cannot see that path."""

    def faults(self) -> list[Finding]:
        """What is wrong with the wiring as it stands."""

    def rewire(self, needs: Needs | None, *, config_changed: bool) -> Rewiring:
        """The edits that meet `needs`, or with None, that take schedpatch out."""


@dataclass(frozen=True)
class Hints:
    """What the user said, or what was recorded, about a node."""

    version: KubeVersion | None = None
    method: str | None = None
    displaced: Displaced = field(default_factory=Displaced)
    starting: bool = False
    """The server is about to start, so its binary outranks the files that it will regenerate."""


@dataclass(frozen=True)
class Sighting:
    """Signs of a distro on a node."""

    distro: str
    evidence: tuple[str, ...]
    running: bool
    wire: Callable[[Hints], Wiring] | Finding
    """How to open it, or why it cannot be patched."""
    faint: bool = False
    """Signs that any node may carry, which count only when there are no others."""


def not_control_plane(what: str) -> Finding:
    remedy = "Run schedpatch on the control-plane nodes that do."
    return Finding("error", "not-control-plane", f"this is {what}, which runs no scheduler", remedy=remedy)


Format = Callable[[Target, Sequence[Patch]], tuple[str, Rendering]]
"""Text for a distro's own settings, and the rendering inside it."""


@dataclass(frozen=True)
class Distro:
    names: tuple[str, ...]
    survey: Callable[[Host], Sighting | None]
    target: Callable[[KubeVersion], Target] | None = None
    """A stock node of this distro, to render for without one."""
    formats: Mapping[str, Format] = field(default_factory=dict)

"""The record of a change."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from schedpatch.model.node import KubeVersion
from schedpatch.model.plan import Edit, State

Outcome = Literal["pending", "kept", "rolled-back", "interrupted"]


@dataclass(frozen=True)
class Supervision:
    """What keeps the scheduler running: enough to restart it without detecting the node."""

    by: Literal["kubelet", "systemd", "openrc"]
    target: str
    """The manifest, or the service's name."""
    logs: str = ""
    pod_dirs: str = ""
    runtime_endpoint: str | None = None
    version: KubeVersion | None = None
    standby: tuple[str, ...] = ()
    """The files of a standby, where there can be one: its manifest and its config."""
    max_pods: int | None = None
    is_scheduler: bool = False
    """Whether the service is the scheduler itself, and not a server that has one inside it."""


@dataclass(frozen=True)
class Checkpoint:
    """What an undo must know about the node, so that it need not detect it again."""

    supervision: Supervision
    endpoint: str
    user: int
    referrers: tuple[str, ...]
    """The wiring's files, which may name schedpatch's config."""


@dataclass(frozen=True)
class Revision:
    """A plan that was carried out. While `pending`, it is the journal."""

    number: int
    time: str
    command: str
    outcome: Outcome
    state: State
    edits: tuple[Edit, ...]
    restart: bool
    input: str = ""
    """Digest of the patches that were asked for; empty for a repair or an undo."""
    verified: bool = False
    failure: str = ""
    instance: str = ""
    """The identity of the scheduler process that ran before the change."""
    checkpoint: Checkpoint | None = None
    proofs: tuple[str, ...] = ()

    @property
    def created_at(self) -> datetime:
        return datetime.fromisoformat(self.time.replace("Z", "+00:00"))

    @property
    def uninstalls(self) -> bool:
        return self.state.needs is None

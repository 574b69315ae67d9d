"""Edits to files, and the recorded state that they lead to."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from typing import Any, Literal

from schedpatch.model.findings import Finding
from schedpatch.model.node import KubeVersion
from schedpatch.model.patch import Adoption, BaseFiles, Patch
from schedpatch.model.rendering import LaunchRequirements, Rendering

EditKind = Literal["config", "manifest", "unit", "settings"]


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class Edit:
    """One file's content before and after. None is a file that does not exist."""

    path: str
    kind: EditKind
    before: bytes | None
    after: bytes | None
    bridge: bytes | None = None
    """Content that works with both the old config and the new, written between the two when needed."""
    interim: tuple[str, ...] = field(default=(), compare=False)
    """Digests of what else a restart, or its undo, may write to the file for a moment."""

    @property
    def is_config(self) -> bool:
        """Whether the file is schedpatch's own config. Any other is wiring, which names the config."""
        return self.kind == "config"

    @property
    def deletes_config(self) -> bool:
        return self.is_config and self.after is None

    @property
    def action(self) -> Literal["create", "change", "delete"]:
        return "create" if self.before is None else "delete" if self.after is None else "change"

    @property
    def possible_digests(self) -> set[str | None]:
        """Return the digests of every content that the edit may leave in the file. None means no file."""
        contents = (self.before, self.after, self.bridge or self.after)
        return {None if each is None else digest(each) for each in contents} | set(self.interim)


@dataclass(frozen=True)
class Swap:
    """A value that schedpatch set, and the one it displaced. None is no value."""

    ours: str | int | None
    theirs: str | int | None


@dataclass(frozen=True)
class Displaced:
    """What schedpatch replaced in a pod, so that it can be restored even in a manifest edited since."""

    flags: dict[str, Swap] = field(default_factory=dict)
    fields: dict[str, Swap] = field(default_factory=dict)
    added_mounts: tuple[str, ...] = ()
    removed_mounts: tuple[dict[str, Any], ...] = ()
    removed_volumes: tuple[dict[str, Any], ...] = ()


@dataclass(frozen=True)
class Original:
    """A file's content before schedpatch. It is valid while the patched file has `patched_digest`."""

    content: bytes
    patched_digest: str


@dataclass(frozen=True)
class RecordedBinary:
    """A kube-scheduler that was given to rehearse with. It is run again only while its digest holds."""

    path: str
    digest: str


@dataclass(frozen=True)
class State:
    """What is recorded for a node. Without `needs`, schedpatch is not installed on it."""

    patches: tuple[Patch, ...] = ()
    needs: LaunchRequirements | None = None
    distro: str | None = None
    method: str | None = None
    version: KubeVersion | None = None
    displaced: Displaced = Displaced()
    originals: dict[str, Original] = field(default_factory=dict)
    created_dirs: tuple[str, ...] = ()
    agent_input: str | None = None
    """The digest of the input that the agent last applied."""
    held: tuple[str, ...] = ()
    """The agent's patches that were removed or replaced by hand."""
    base: BaseFiles | None = None
    """Where the base was read from. None if 0.1.0 wrote this state."""
    adoption: Adoption | None = None
    scheduler: RecordedBinary | None = None

    @property
    def installed(self) -> bool:
        return self.needs is not None

    @property
    def addresses(self) -> dict[str, str]:
        return self.needs.addresses if self.needs else {}

    def has_same_patches(self, other: State) -> bool:
        is_same_base = self.installed == other.installed and self.adoption == other.adoption
        return is_same_base and self.patches == other.patches


@dataclass(frozen=True)
class Plan:
    """File edits in a safe order, whether to restart, and the state they lead to."""

    edits: tuple[Edit, ...]
    restart: bool
    goal: State
    rendering: Rendering | None
    findings: tuple[Finding, ...] = ()

    def adds_to(self, state: State) -> bool:
        """Return whether it brings a patch that `state` lacks, or has in another form."""
        return any(patch not in state.patches for patch in self.goal.patches)

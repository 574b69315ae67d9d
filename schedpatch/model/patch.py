"""Patches, and the base that they are merged onto."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

Owner = Literal["cli", "agent"]
RESOURCE_PREFIX = "schedulerpatch/"
"""Begins the name of a patch that came from a SchedulerPatch, in the cluster or in a file."""
CLUSTER_ORIGIN = "SchedulerPatch "


def is_resource(patch_name: str) -> bool:
    return patch_name.startswith(RESOURCE_PREFIX)


@dataclass(frozen=True)
class Patch:
    """A named fragment of scheduler configuration, kept as given so that it suits any later version."""

    name: str
    origin: str
    """The option, or the file's absolute path, that it came from."""
    text: str = ""
    flags: dict[str, str] = field(default_factory=dict)
    image: str | None = None
    image_minor: int | None = None
    """The Kubernetes minor that the image was given for."""
    owner: Owner = "cli"
    settings: dict[str, str] = field(default_factory=dict)
    """Fields of its one extender, from --set. They override those in the text."""
    binary: str | None = None
    """The scheduler's path in the image."""
    mounts: dict[str, str] = field(default_factory=dict)
    """Paths on the node, by the path at which the scheduler sees them."""
    allow: tuple[str, ...] = ()
    """The codes of the refusals that its author accepts."""

    @property
    def is_from_cluster(self) -> bool:
        """Whether a SchedulerPatch in the cluster made it, and so takes it away again."""
        return self.origin.startswith(CLUSTER_ORIGIN)


@dataclass(frozen=True)
class Source:
    """A document's text, and the name that messages about it use."""

    name: str
    text: str


@dataclass(frozen=True)
class Base:
    """The config or Policy that the scheduler used before schedpatch."""

    config: Source | None = None
    policy: Source | None = None
    is_unwired: bool = False
    """Whether an upgrade removed the flags and mounts that named it."""
    adoption: Adoption | None = None
    is_in_settings: bool = False


NO_BASE = Base()


@dataclass(frozen=True)
class BaseFiles:
    """Where a base was read from."""

    config: str | None = None
    policy: str | None = None
    is_unwired: bool = False
    is_in_settings: bool = False
    """Whether the server's own settings named it, so that losing it is somebody's choice."""

    @property
    def main_path(self) -> str:
        return self.config or self.policy or ""


@dataclass(frozen=True)
class Adoption:
    """A base that has become patches, and is no longer read."""

    files: BaseFiles
    digest: str
    """The base's digest when it was adopted."""
    stub: str = ""
    """A config with the settings that no patch can hold, such as the kubeconfig."""
    order: tuple[str, ...] = ()
    """Patches that come ahead of the rest, so that their extenders are called in the same order."""

    def as_base(self) -> Base:
        return Base(Source("the adopted base", self.stub) if self.stub else None, adoption=self)

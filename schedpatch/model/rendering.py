"""The config that a base and its patches add up to, for one scheduler."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from schedpatch.model.findings import Finding
from schedpatch.model.node import KubeVersion
from schedpatch.model.patch import NO_BASE, Base


@dataclass(frozen=True)
class Target:
    """The scheduler that a config is rendered for."""

    version: KubeVersion
    config_dir: str
    kubeconfig: str | None
    """None where the platform supplies it."""
    flags: Mapping[str, str] = field(default_factory=dict)
    """The scheduler's flags, without dashes, except those that schedpatch set."""
    image: str | None = None
    api: str | None = None
    """The apiVersion in use, which is kept while the patches are unchanged."""
    addresses: Mapping[str, str] = field(default_factory=dict)
    """The cluster IP to write for each host that is a Service."""
    base: Base = NO_BASE
    """The base to include when rendering a distro's own format."""


@dataclass(frozen=True)
class Image:
    """Another scheduler build, and how it must be run."""

    ref: str
    binary: str | None = None
    needs_root: bool = False


@dataclass(frozen=True)
class LaunchRequirements:
    """What a rendered config requires of whatever starts the scheduler."""

    digest: str
    """The digest of the rendered files."""
    flags: dict[str, str | None]
    """Flags to set, the one that names our file among them. None removes a flag."""
    files: tuple[str, ...] = ()
    """Host files that patches and flags name, which the scheduler must see at the same paths."""
    cluster_dns: bool = False
    image: Image | None = None
    addresses: dict[str, str] = field(default_factory=dict)
    """The cluster IP that is written for each Service name. The agent updates it when it changes."""
    mounts: dict[str, str] = field(default_factory=dict)
    """The files and folders that patches mount. `files` leaves out what is under them."""

    def mounted_from(self, path: str) -> str | None:
        """Return the node's path for a path that is under one of `mounts`."""
        covering = (each for each in self.mounts if f"{path}/".startswith(f"{each}/"))
        mount = max(covering, key=len, default=None)
        return self.mounts[mount] + path.removeprefix(mount) if mount else None

    def applied_to(self, flags: Mapping[str, str]) -> dict[str, str]:
        return {name: value for name, value in {**flags, **self.flags}.items() if value is not None}


@dataclass(frozen=True)
class Rule:
    """API access that the scheduler needs."""

    group: str
    resource: str
    verbs: tuple[str, ...]
    plugin: str = ""
    """The out-of-tree plugin that needs it, if any."""
    crd_version: str = ""
    """Set when the resource is a CRD that must be installed."""


class ExtenderHost(NamedTuple):
    """An extender's host as it was given, and the patch that gave it."""

    patch: str
    host: str


@dataclass(frozen=True)
class Rendering:
    """A base and its patches, composed for one target."""

    files: dict[str, str]
    """Text by file name, in an order that is safe to write them in."""
    needs: LaunchRequirements
    extenders: tuple[dict[str, Any], ...] = ()
    """Every extender in the result, spelt as in v1."""
    rules: tuple[Rule, ...] = ()
    """Access needed beyond the stock scheduler's."""
    findings: tuple[Finding, ...] = ()
    hosts: tuple[ExtenderHost, ...] = ()
    """The extenders' hosts that schedpatch must make resolvable for the scheduler."""
    trees: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """Each file as a tree that knows where its entries were written."""

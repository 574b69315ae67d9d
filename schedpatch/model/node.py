"""A control-plane node, as detection finds it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from schedpatch.model.errors import refusal

CONFIG_FILE = "config.yaml"
POLICY_FILE = "policy.json"
CONFIG_FILES = (CONFIG_FILE, POLICY_FILE)


@dataclass(frozen=True, order=True)
class KubeVersion:
    """Kubernetes 1.MINOR.PATCH."""

    minor: int
    patch: int = 0

    @classmethod
    def parse(cls, text: str) -> KubeVersion | None:
        """Read `1.34`, `v1.34.3` or a vendor's `v1.34.3+k3s1`."""
        match = re.fullmatch(r"[vV]?1\.([0-9]{1,3})(?:\.([0-9]{1,4}))?(?:[-+_].*)?", text.strip())
        return cls(int(match[1]), int(match[2] or 0)) if match else None

    @classmethod
    def from_output(cls, output: str) -> KubeVersion | None:
        """Find the version in what a program's `--version` prints."""
        return next(filter(None, map(cls.parse, output.split())), None)

    def __str__(self) -> str:
        return f"1.{self.minor}.{self.patch}"


@dataclass(frozen=True)
class ClusterDns:
    servers: tuple[str, ...] = ()
    domain: str = "cluster.local"


@dataclass(frozen=True)
class Node:
    """The distro, and the scheduler's version, flags and paths. Paths are as the node sees them."""

    name: str
    distro: str
    evidence: tuple[str, ...]
    version: KubeVersion | None
    method: str
    config_dir: str
    wiring_files: tuple[str, ...]
    base_flags: dict[str, str]
    """The scheduler's flags as they would be without schedpatch."""
    flags: dict[str, str]
    """The flags that its files give it now."""
    persistence_note: str
    """Tells the user what can undo a change on this distro, and how to prevent that."""
    base_image: str | None = None
    image: str | None = None
    pod: tuple[str, str] | None = None
    """The namespace and name in the scheduler's manifest, where it is a static pod."""
    user: int = 0
    cluster_dns: bool = False
    admin_kubeconfigs: tuple[str, ...] = ()
    regenerators: tuple[str, ...] = ()
    """Programs that rewrite the wiring while they run."""
    settings_files: tuple[str, ...] = ()
    settings_configmap: str | None = None
    """Files, and a ConfigMap in kube-system, that the wiring is regenerated from."""
    dns: ClusterDns = ClusterDns()
    """The DNS settings that the kubelet gives a pod that asks for cluster DNS."""
    offers_cluster_dns: bool = False
    added_mounts: tuple[str, ...] = ()
    """The files that the scheduler sees only because schedpatch mounted them."""
    environment: dict[str, str] = field(default_factory=dict)
    """The scheduler's proxy and trust settings, where its process does not show them."""
    api_server_flags: dict[str, str] | None = None
    """The flags of the API server on this node, where they can be read."""
    closed_namespaces: tuple[str, ...] = ()
    """Those whose NetworkPolicies, as the distro sets them, keep other nodes' schedulers out."""
    base_is_in_settings: bool | None = None
    """Where the distro writes the manifest afresh at each start: whether it would name the base again."""
    service_binary: str | None = None
    """The program that an upgrade replaces, where the scheduler is a service or inside one."""

    @property
    def config_files(self) -> tuple[str, ...]:
        return tuple(f"{self.config_dir}/{name}" for name in CONFIG_FILES)

    @property
    def wired(self) -> bool:
        return (self.flags.get("config") or self.flags.get("policy-config-file")) in self.config_files

    @property
    def version_text(self) -> str | None:
        return str(self.version) if self.version else None

    def known_version(self) -> KubeVersion:
        if self.version is None:
            message = f"cannot tell which Kubernetes version this {self.distro} node runs"
            remedy = "Give it with --kube-version, for example --kube-version 1.34."
            raise refusal("version-unknown", message, remedy=remedy)
        return self.version

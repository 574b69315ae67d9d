"""The four ideas (node, patch, plan, revision), the values they are made of, and the errors."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, NamedTuple

Severity = Literal["note", "warning", "error"]
Owner = Literal["cli", "agent"]
Outcome = Literal["pending", "kept", "rolled-back", "interrupted"]
EditKind = Literal["config", "manifest", "unit", "settings"]

CONFIG_FILE = "config.yaml"
POLICY_FILE = "policy.json"
CONFIG_FILES = (CONFIG_FILE, POLICY_FILE)
RESOURCE_PREFIX = "schedulerpatch/"
"""Begins the name of a patch that came from a SchedulerPatch. No other patch's name has a slash."""


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def is_resource(patch_name: str) -> bool:
    return patch_name.startswith(RESOURCE_PREFIX)


@dataclass(frozen=True)
class Finding:
    """Something a user should know: what, where, and what to do about it."""

    severity: Severity
    code: str
    message: str
    where: str = ""
    remedy: str = ""
    forceable: bool = False
    retry: str = field(default="", repr=False, compare=False)
    """An option, as `--NAME=VALUE`, `--NAME` or `no --NAME`, with which the command would pass."""

    def __str__(self) -> str:
        return f"{self.where}: {self.message}" if self.where else self.message

    def waived(self) -> Finding:
        return replace(self, severity="warning") if self.severity == "error" else self


@dataclass(frozen=True)
class Proven:
    name: Literal["rehearsal", "standby", "health", "access", "configz", "canary", "stability"]


@dataclass(frozen=True)
class Gap:
    """Something that a verified change needs, and that could not be shown."""

    reason: str


Result = Finding | Proven | Gap
"""What a check or a proof step has to say."""
BOUND_A_POD = frozenset({"rehearsal", "canary"})


def errors_in(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


class SchedpatchError(Exception):
    """An expected failure, reported as findings and never as a traceback."""

    exit_code = 5

    def __init__(self, *findings: Finding) -> None:
        super().__init__("; ".join(map(str, errors_in(findings) or findings)))
        self.findings = findings

    def __reduce__(self) -> tuple[type, tuple[Finding, ...]]:
        return type(self), self.findings


class Refused(SchedpatchError):
    """Nothing was changed."""

    exit_code = 2


class NotYet(Refused):
    """Refused for a reason that passes by itself, such as another run holding the lock."""


class RolledBack(SchedpatchError):
    """The change failed and the previous files are back."""

    exit_code = 3


class Stranded(SchedpatchError):
    """The change failed and the scheduler did not recover."""

    exit_code = 4


def refusal(code: str, message: str, *, where: str = "", remedy: str = "", retry: str = "") -> Refused:
    return Refused(Finding("error", code, message, where, remedy, retry=retry))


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
    def printed(cls, output: str) -> KubeVersion | None:
        """From what a program's `--version` says."""
        return next(filter(None, map(cls.parse, output.split())), None)

    def __str__(self) -> str:
        return f"1.{self.minor}.{self.patch}"


@dataclass(frozen=True)
class Source:
    """A document's text, and the name that messages about it use."""

    name: str
    text: str


@dataclass(frozen=True)
class Base:
    """What configured the scheduler before schedpatch did."""

    config: Source | None = None
    policy: Source | None = None
    is_unwired: bool = False
    """An upgrade took it out of the wiring, with its mounts."""
    adoption: Adoption | None = None


NO_BASE = Base()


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
    """Fields of its one extender, which take the place of those in the text."""
    binary: str | None = None
    """The scheduler's path in the image."""
    mounts: dict[str, str] = field(default_factory=dict)
    """The node's path for each that the scheduler is to see."""


@dataclass(frozen=True)
class Target:
    """The scheduler that a config is rendered for."""

    version: KubeVersion
    config_dir: str
    kubeconfig: str | None
    """None where the platform supplies it."""
    flags: Mapping[str, str] = field(default_factory=dict)
    """Its own flags without dashes, less any that schedpatch set."""
    image: str | None = None
    api: str | None = None
    """A format to keep to, because the same patches are in force in it."""
    addresses: Mapping[str, str] = field(default_factory=dict)
    """The cluster IP to write for each host that is a Service."""
    base: Base = NO_BASE
    """What a distro's form is to include."""


@dataclass(frozen=True)
class Image:
    """Another scheduler build, and how it must be run."""

    ref: str
    binary: str | None = None
    needs_root: bool = False


@dataclass(frozen=True)
class Needs:
    """What a rendered config requires of whatever starts the scheduler."""

    digest: str
    """Of the rendered files."""
    flags: dict[str, str | None]
    """Flags to set, the one that names our file among them. None removes a flag."""
    files: tuple[str, ...] = ()
    """Host files that patches and flags name, which the scheduler must see at the same paths."""
    cluster_dns: bool = False
    image: Image | None = None
    addresses: dict[str, str] = field(default_factory=dict)
    """The Services' names that are written as cluster IPs, which the agent follows."""
    mounts: dict[str, str] = field(default_factory=dict)
    """Those that patches ask for, of files or folders. `files` leaves out what is under them."""

    def mounted_from(self, path: str) -> str | None:
        """The node's path for one that is under `mounts`."""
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


class Called(NamedTuple):
    """An extender's host as it was given, and the patch that gave it."""

    patch: str
    host: str


@dataclass(frozen=True)
class Rendering:
    """A base and its patches, composed for one target."""

    files: dict[str, str]
    """Text by file name, in an order that is safe to write them in."""
    needs: Needs
    extenders: tuple[dict[str, Any], ...] = ()
    """Every extender in the result, spelt as in v1."""
    rules: tuple[Rule, ...] = ()
    """Access needed beyond the stock scheduler's."""
    findings: tuple[Finding, ...] = ()
    hosts: tuple[Called, ...] = ()
    """Those of the extenders that schedpatch must see to it that the scheduler can resolve."""
    trees: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """Each file as a tree that knows where its entries were written."""


@dataclass(frozen=True)
class ClusterDns:
    servers: tuple[str, ...] = ()
    domain: str = "cluster.local"


@dataclass(frozen=True)
class Node:
    """What detection found. Paths are as the node sees them."""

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
    """Its flags as the files stand."""
    lasting: str
    """What can undo a change here, and what keeps it."""
    base_image: str | None = None
    image: str | None = None
    user: int = 0
    cluster_dns: bool = False
    admin_kubeconfigs: tuple[str, ...] = ()
    regenerators: tuple[str, ...] = ()
    """Programs that rewrite the wiring while they run."""
    settings_files: tuple[str, ...] = ()
    settings_configmap: str | None = None
    """Files, and a ConfigMap in kube-system, that the wiring is regenerated from."""
    dns: ClusterDns = ClusterDns()
    """What the kubelet gives a pod that asks for cluster DNS."""
    offers_cluster_dns: bool = False
    added_mounts: tuple[str, ...] = ()
    """The files that the scheduler sees only because schedpatch mounted them."""
    environment: dict[str, str] = field(default_factory=dict)
    """The scheduler's proxy and trust settings, where its process does not show them."""

    @property
    def config_files(self) -> tuple[str, ...]:
        return tuple(f"{self.config_dir}/{name}" for name in CONFIG_FILES)

    @property
    def wired(self) -> bool:
        return (self.flags.get("config") or self.flags.get("policy-config-file")) in self.config_files

    def known_version(self) -> KubeVersion:
        if self.version is None:
            message = f"cannot tell which Kubernetes version this {self.distro} node runs"
            remedy = "Give it with --kube-version, for example --kube-version 1.34."
            raise refusal("version-unknown", message, remedy=remedy)
        return self.version


@dataclass(frozen=True)
class Edit:
    """One file's content before and after. None is a file that does not exist."""

    path: str
    kind: EditKind
    before: bytes | None
    after: bytes | None
    bridge: bytes | None = None
    """A form that works with the config from either side, for when neither does."""
    interim: tuple[str, ...] = field(default=(), compare=False)
    """Digests of the forms that a restart may give the file on the way, in either direction."""

    @property
    def is_config(self) -> bool:
        """Such a file is schedpatch's alone. Any other is wiring, which names the config."""
        return self.kind == "config"

    @property
    def retires_config(self) -> bool:
        return self.is_config and self.after is None

    @property
    def action(self) -> Literal["create", "change", "delete"]:
        return "create" if self.before is None else "delete" if self.after is None else "change"

    @property
    def forms(self) -> set[str | None]:
        """Digests of all that the edit may leave in the file. None is no file."""
        contents = (self.before, self.after, self.bridge or self.after)
        return {None if each is None else digest(each) for each in contents} | set(self.interim)


@dataclass(frozen=True)
class Swap:
    """A value that schedpatch set, and the one it displaced. None is no value."""

    ours: str | int | None
    theirs: str | int | None


@dataclass(frozen=True)
class Displaced:
    """What wiring a pod did beyond adding to it; enough to undo it in a manifest edited since."""

    flags: dict[str, Swap] = field(default_factory=dict)
    fields: dict[str, Swap] = field(default_factory=dict)
    added_mounts: tuple[str, ...] = ()
    removed_mounts: tuple[dict[str, Any], ...] = ()
    removed_volumes: tuple[dict[str, Any], ...] = ()


@dataclass(frozen=True)
class Original:
    """A file before schedpatch, good for as long as the patched file keeps this digest."""

    content: bytes
    patched_digest: str


@dataclass(frozen=True)
class BaseFiles:
    """Where a base was read from."""

    config: str | None = None
    policy: str | None = None
    is_unwired: bool = False


@dataclass(frozen=True)
class Adoption:
    """A base that has become patches, and is no longer read."""

    files: BaseFiles
    digest: str
    """Of the base as it was then."""
    stub: str = ""
    """A config with what a patch cannot say."""
    order: tuple[str, ...] = ()
    """Patches that come ahead of the rest, so that their extenders are called in the same order."""

    def as_base(self) -> Base:
        return Base(Source("the adopted base", self.stub) if self.stub else None, adoption=self)


@dataclass(frozen=True)
class State:
    """What is recorded for a node. Without `needs`, schedpatch is not installed on it."""

    patches: tuple[Patch, ...] = ()
    needs: Needs | None = None
    distro: str | None = None
    method: str | None = None
    version: KubeVersion | None = None
    displaced: Displaced = Displaced()
    originals: dict[str, Original] = field(default_factory=dict)
    created_dirs: tuple[str, ...] = ()
    agent_input: str | None = None
    """Digest of the agent's input when it was last taken up."""
    held: tuple[str, ...] = ()
    """The agent's patches that were removed or replaced by hand."""
    base: BaseFiles | None = None
    """None in the state of the first release."""
    adoption: Adoption | None = None

    @property
    def installed(self) -> bool:
        return self.needs is not None

    @property
    def addresses(self) -> dict[str, str]:
        return self.needs.addresses if self.needs else {}

    def asks_the_same(self, other: State) -> bool:
        return (self.patches, self.installed, self.adoption) == (
            other.patches,
            other.installed,
            other.adoption,
        )


@dataclass(frozen=True)
class Plan:
    """File edits in a safe order, whether to restart, and the state they lead to."""

    edits: tuple[Edit, ...]
    restart: bool
    goal: State
    rendering: Rendering | None
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class Supervision:
    """Who keeps the scheduler running, as plain facts."""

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
    """The service is the scheduler itself, and not a server that has one inside it."""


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
    """The scheduler process that ran beforehand."""
    checkpoint: Checkpoint | None = None
    proofs: tuple[str, ...] = ()

    @property
    def moment(self) -> datetime:
        return datetime.fromisoformat(self.time.replace("Z", "+00:00"))

    @property
    def uninstalls(self) -> bool:
        return self.state.needs is None

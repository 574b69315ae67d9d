"""What varies between distros: finding the node, wiring a config in, and restarting."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from schedpatch.host import Deadline, Host, Instance
from schedpatch.model import (
    Displaced,
    Edit,
    Finding,
    KubeVersion,
    LaunchRequirements,
    Node,
    Refused,
    Source,
    Supervision,
    Target,
    advise,
    command,
    refusal,
)
from schedpatch.wiring.formats import Format
from schedpatch.wiring.steps import Step


class Restart(Protocol):
    """The steps that make some edits and restart the scheduler, and what came of them."""

    steps: list[Step]

    def instance(self) -> Instance | None:
        """The new scheduler process, once there is one."""

    def crash(self) -> str | None:
        """The scheduler's own error, if it started and died."""


@dataclass(frozen=True)
class Launch:
    """What a scheduler pod is started with."""

    flags: dict[str, str]
    version: KubeVersion | None
    config: Source | None
    kubeconfig: str | None


class Standby(Restart, Protocol):
    """A second scheduler, and the steps that start it."""

    launch: Launch

    def log(self) -> list[str]: ...

    def end(self) -> Callable[[Deadline], None]:
        """Asked before its manifest is removed. Returns a wait for nothing more to be started from that."""


class NoStandby(Exception):
    """There can be none, for this reason."""


class Observer(Protocol):
    def instance(self) -> Instance | None: ...

    def runs_as_written(self, instance: Instance) -> bool: ...

    def log(self, seconds: float | None = None) -> list[str]:
        """The end of the current run's log, or of the last run's; or only its last `seconds`."""


class Restarter(Protocol):
    def why_cannot_restart(self) -> Finding | None:
        """Why nothing could be restarted now, if that is so."""

    def with_restart_edits(self, edits: Sequence[Edit]) -> Sequence[Edit]:
        """`edits` with every other file and interim form that a restart, or its undo, would write."""

    def restart(self, edits: Sequence[Edit], on_exit: Callable[[], None] = ...) -> Restart:
        """`on_exit` is called as soon as the old process is seen to have gone."""


class StandbySource(Protocol):
    def launch(self) -> Launch | None:
        """The real scheduler's, if it is a pod."""

    def standby(self, edits: Sequence[Edit]) -> Standby:
        """One that runs the scheduler as `edits` will leave it. Raises `NoStandby`."""

    def left_standby(self) -> Standby | None:
        """One whose manifest is there already."""


@dataclass(frozen=True)
class Traits:
    timeout: float
    settle_seconds: float
    log_command: str
    restarts_api_server: bool = False
    restart_command: tuple[str, ...] = ()
    """For a person or a timer to run, where writing the files is not enough."""


class Supervisor(Observer, Restarter, StandbySource, Protocol):
    """Whatever keeps the scheduler running."""

    supervision: Supervision
    traits: Traits
    restarts: str
    """What a restart takes down, in words."""


class Program(Protocol):
    """The executable that a restart would run."""

    def binary(self) -> str | None:
        """The running scheduler's, if it has one to itself."""

    def prepare(self, image: str | None, stop: threading.Event, *, pull: bool) -> list[Finding]:
        """Have it at hand, from another `image` if one is given, or say what is in the way."""


@dataclass(frozen=True)
class Rewiring:
    edits: tuple[Edit, ...]
    restart: bool
    """Whether the edits change how the scheduler runs."""
    displaced: Displaced = field(default_factory=Displaced)
    findings: tuple[Finding, ...] = ()


class Wiring(Protocol):
    """A node's files as they stood when it was opened."""

    host: Host
    node: Node
    supervisor: Supervisor
    program: Program

    def host_path(self, path: str) -> str | None:
        """The node's path for one that the scheduler uses, or None if it cannot see that path."""
        return path

    def faults(self) -> list[Finding]:
        """What is wrong with the wiring as it stands."""

    def regenerator(self) -> str | None:
        """A service that is about to write the wiring afresh, from settings that it has read already."""
        return None

    def rewire(self, needs: LaunchRequirements | None, *, config_changed: bool) -> Rewiring:
        """The edits that meet `needs`, or with None, that take schedpatch out."""


def on_host(wiring: Wiring, path: str) -> str:
    """A file that was never mounted is still the one that was meant."""
    return wiring.host_path(path) or path


@dataclass(frozen=True)
class Hints:
    """What the user said, or what was recorded, about a node."""

    version: KubeVersion | None = None
    method: str | None = None
    displaced: Displaced = field(default_factory=Displaced)
    starting: bool = False
    """The server is about to start, so its binary outranks the files that it will regenerate."""
    lenient: bool = False
    """Do without the kubelet's settings, and without the manifest's layout, if need be."""


def version_evidence(version: KubeVersion | None, hints: Hints, source: str) -> list[str]:
    return [f"version {version} from {'--kube-version' if hints.version else source}"] if version else []


@dataclass(frozen=True)
class Detection:
    """Signs of a distro on a node."""

    distro: str
    evidence: tuple[str, ...]
    running: bool
    wire: Callable[[Hints], Wiring] | Finding
    """How to open it, or why it cannot be patched."""
    weak_evidence: bool = False
    """Signs that any node may carry, which count only when there are no others."""
    secondary: bool = False
    """Beside another distro, this would be a second scheduler."""


def not_control_plane(what: str) -> Finding:
    remedy = "Run schedpatch on the control-plane nodes that do."
    return Finding("error", "not-control-plane", f"this is {what}, which runs no scheduler", remedy=remedy)


def choose_method(requested: str | None, default: str, available: Sequence[str]) -> str:
    """Return the wiring method to use, and refuse one that the node does not have."""
    if (method := requested or default) in available:
        return method
    remedy = f"Use --method {' or '.join(available)}." if available[1:] else "Leave --method out."
    message = f"this node has no method {method}, only {' and '.join(available)}"
    raise refusal("bad-method", message, remedy=remedy, retry="no --method")


def dead_flag(message: str, where: str, name: str, value: str) -> Refused:
    """Return the refusal for a flag that only the user can remove."""
    remedy = "Remove it."
    if name == "policy-config-file":
        remedy = advise("Remove it, then run: {}", command("apply", "-f", value))
    return refusal("dead-flag", message, where=where, remedy=remedy)


def no_cluster_dns(reason: str) -> Refused:
    message = f"an extender is addressed by a Service name, which would not resolve: {reason}"
    remedy = "Give --extender a URL with the Service's cluster IP, a NodePort or a host port."
    return refusal("dns-unsupported", message, remedy=remedy)


def require_no_pod(needs: LaunchRequirements, program: str) -> None:
    """For a scheduler that runs on the node itself."""
    if needs.image:
        message = f"{program} runs the scheduler as a host process, so it has no image to replace"
        remedy = "Run that image as a second scheduler in a Deployment."
        raise refusal("image-unsupported", message, remedy=remedy)
    if needs.cluster_dns:
        raise no_cluster_dns(f"{program} runs the scheduler as a host process")
    for path, source in needs.mounts.items():
        if path != source:
            message = f"{program} runs the scheduler as a host process, which cannot see {source} as {path}"
            raise refusal("mount-unsupported", message, remedy="Leave it out, and use the node's path.")


@dataclass(frozen=True)
class Distro:
    names: tuple[str, ...]
    detect: Callable[[Host], Detection | None]
    target: Callable[[KubeVersion], Target] | None = None
    """A stock node of this distro, to render for without one."""
    formats: Mapping[str, Format] = field(default_factory=dict)

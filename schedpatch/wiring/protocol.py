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
    """The steps that make some edits and restart the scheduler, and their outcome."""

    steps: list[Step]

    def instance(self) -> Instance | None:
        """Return the new scheduler process, once there is one."""

    def crash(self) -> str | None:
        """Return the scheduler's own error, if it started and died."""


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
        """Return a function that waits until the pod is gone. Call this before removing its manifest."""


class NoStandby(Exception):
    """A standby cannot be started. The message says why."""


class Observer(Protocol):
    def instance(self) -> Instance | None: ...

    def runs_as_written(self, instance: Instance) -> bool:
        """Return whether the process has the flags that its manifest or unit has now."""

    def log(self, seconds: float | None = None) -> list[str]:
        """Return the end of the latest run's log, or only its last `seconds`."""


class Restarter(Protocol):
    def why_cannot_restart(self) -> Finding | None:
        """Return the reason why a restart is impossible now, or None."""

    def with_restart_edits(self, edits: Sequence[Edit]) -> Sequence[Edit]:
        """Return `edits` with every other file and interim content that a restart or its undo writes."""

    def restart(self, edits: Sequence[Edit], on_exit: Callable[[], None] = ...) -> Restart:
        """Plan a restart. Its steps call `on_exit` as soon as the old process has gone."""


class StandbySource(Protocol):
    def launch(self) -> Launch | None:
        """Return what the real scheduler is started with, if it is a pod."""

    def standby(self, edits: Sequence[Edit]) -> Standby:
        """Plan a standby that runs the scheduler as `edits` will leave it, or raise `NoStandby`."""

    def leftover_standby(self) -> Standby | None:
        """Return the standby that an earlier run left behind, if any."""


@dataclass(frozen=True)
class RestartTraits:
    """How long a supervisor's restarts take, what they affect, and its commands."""

    timeout: float
    settle_seconds: float
    log_command: str
    restarts_api_server: bool = False
    restart_command: tuple[str, ...] = ()
    """The command that a person or the undo timer runs, where writing the files does not cause a restart."""
    process_names: tuple[str, ...] = ("kube-scheduler",)
    """The names that the scheduler's process may have."""


class Supervisor(Observer, Restarter, StandbySource, Protocol):
    """What keeps the scheduler running: the kubelet, systemd or OpenRC."""

    supervision: Supervision
    traits: RestartTraits
    restart_subject: str
    """What a restart takes down, as a phrase for messages."""


class Program(Protocol):
    """The executable that a restart would run."""

    def binary(self) -> str | None:
        """Return the running scheduler's executable, unless it is part of a larger program."""

    def prepare(self, image: str | None, stop: threading.Event, *, pull: bool) -> list[Finding]:
        """Check that a restart would run the right program, and pull `image` first if `pull` is set."""


@dataclass(frozen=True)
class Rewiring:
    edits: tuple[Edit, ...]
    restart: bool
    """Whether the edits change how the scheduler runs."""
    displaced: Displaced = field(default_factory=Displaced)
    findings: tuple[Finding, ...] = ()


class Wiring(Protocol):
    """How one node passes a config to its scheduler. It reflects the files as they were when it was made."""

    host: Host
    node: Node
    supervisor: Supervisor
    program: Program

    def host_path(self, path: str) -> str | None:
        """Return the node's path for a path that the scheduler uses, or None if that is not mounted."""
        return path

    def faults(self) -> list[Finding]:
        """Return the problems in the node's current manifest, unit or settings."""

    def unread_settings(self) -> list[Finding]:
        """Return the scheduler settings that somebody wrote where the distro does not take them."""
        return []

    def starting_server(self) -> str | None:
        """Return the name of a service that is starting, and is about to rewrite the manifest."""
        return None

    def rewire(self, needs: LaunchRequirements | None, *, config_changed: bool) -> Rewiring:
        """Return the edits that meet `needs`, or that remove schedpatch if it is None."""


def on_host(wiring: Wiring, path: str) -> str:
    """Return the node's path for a scheduler's path. If it is not mounted, assume the same path."""
    return wiring.host_path(path) or path


@dataclass(frozen=True)
class Hints:
    """What the user said, or what was recorded, about a node."""

    version: KubeVersion | None = None
    method: str | None = None
    displaced: Displaced = field(default_factory=Displaced)
    starting: bool = False
    """The server is about to start, so take the version from its binary and not from its old manifest."""
    lenient: bool = False
    """Carry on if the kubelet's settings are unreadable, or the manifest's formatting cannot be kept."""
    recorded_version: KubeVersion | None = None


def version_evidence(version: KubeVersion | None, hints: Hints, source: str) -> list[str]:
    return [f"version {version} from {'--kube-version' if hints.version else source}"] if version else []


@dataclass(frozen=True)
class Detection:
    """Signs of a distro on a node."""

    distro: str
    evidence: tuple[str, ...]
    running: bool
    """Whether its kubelet or server is running, which breaks a tie between distros."""
    wire: Callable[[Hints], Wiring] | Finding
    """A function that opens the node's wiring, or the reason why the node cannot be patched."""
    weak_evidence: bool = False
    """Any node might have these signs, so they count only if no other distro is detected."""
    secondary: bool = False
    """Any other detected distro is preferred, since this may be an extra scheduler beside it."""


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
    """Refuse the requirements that only a pod can meet, for a scheduler that is a host process."""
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
    """The values of --distro that select it."""
    detect: Callable[[Host], Detection | None] = lambda host: None
    target: Callable[[KubeVersion], Target] | None = None
    """Returns a stock node of this distro, for rendering without a real node."""
    formats: Mapping[str, Format] = field(default_factory=dict)
    default_format: str = "config"
    """Another is for a platform that has no place for a plain config."""

"""Wiring for a scheduler that is a systemd service of its own."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from schedpatch.cluster import connect
from schedpatch.config.documents import references
from schedpatch.config.tables import flags
from schedpatch.host import Host
from schedpatch.model import CONFIG_FILES, Finding, LaunchRequirements, Node, Refused
from schedpatch.wiring import protocol
from schedpatch.wiring.protocol import Hints, Observer, Program, Rewiring, Supervisor, Wiring
from schedpatch.wiring.service import arguments, prestart_hook, services
from schedpatch.wiring.service.supervisor import supervisor_of
from schedpatch.wiring.staticpod import kubelet
from schedpatch.wiring.staticpod.pod_edit import PATH_FLAGS
from schedpatch.wiring.staticpod.wiring import repeated_config

METHOD = "unit"
# A flag may come from any environment file, so it is not removed but overridden to turn it off.
_OFF = {"use-legacy-policy-config": "false", "policy-configmap-namespace": "kube-system", "port": "0"}


@dataclass(frozen=True)
class Unit:
    """What was detected about the scheduler's unit."""

    distro: str
    service: services.Service
    config_dir: str
    persistence_note: str
    admin_kubeconfigs: Sequence[str]
    """Where to look for an admin kubeconfig. Only one for the scheduler's own cluster is used."""


def supervisor_for(host: Host, service: services.Service) -> Supervisor:
    return supervisor_of(host, replace(service.supervision, is_scheduler=True))


class SchedulerService(Wiring):
    def __init__(self, host: Host, unit: Unit, hints: Hints) -> None:
        method = protocol.choose_method(hints.method, METHOD, [METHOD])
        self.host, self._service = host, (service := unit.service)
        ours = {f"--{flag}={unit.config_dir}/{name}" for flag in PATH_FLAGS for name in CONFIG_FILES}
        self._unwired = arguments.removed(service, [word for word in service.words if word.value in ours])
        named = service.argv[0]
        binary = host.resolve_program(named)
        version = hints.version or services.reported_version(host, binary)
        self.supervisor = supervisor_for(host, service)
        self.program: Program = _ServiceProgram(host, self.supervisor, binary)
        current_flags = _flags(service)
        self.node = Node(
            name=kubelet.hostname(host).lower(),
            distro=unit.distro,
            evidence=(f"{service.file} runs {named}", *protocol.version_evidence(version, hints, binary)),
            version=version,
            method=method,
            config_dir=unit.config_dir,
            wiring_files=tuple(dict.fromkeys((service.file, *service.files, prestart_hook.path(service)))),
            base_flags=_flags(self._unwired),
            flags=current_flags,
            persistence_note=unit.persistence_note,
            user=_uid(host, service.user),
            service_binary=binary,
            admin_kubeconfigs=_admin_kubeconfigs(host, unit.admin_kubeconfigs, current_flags)
            if host.live
            else (),
        )

    def faults(self) -> list[Finding]:
        args, file = self._service.argv[1:], self._service.file
        problem = "is not a flag, so the scheduler exits"
        stray = (
            Finding("error", "stray-word", f"{word} {problem}", file, "Remove it.")
            for word in flags.invalid_tokens(args)
        )
        return [*stray, *repeated_config(args, self.node, file)]

    def rewire(self, needs: LaunchRequirements | None, *, config_changed: bool) -> Rewiring:
        wanted = (
            self._unwired if needs is None else arguments.added(self._unwired, list(self._new_args(needs)))
        )
        restart = _flags(wanted) != self.node.flags
        edit = arguments.edit(self._service, wanted)
        edits = (edit,) if edit.before != edit.after and (restart or needs is None) else ()
        hook = prestart_hook.rewire(self.host, self._service, wanted=needs is not None)
        return Rewiring(edits + hook.edits, restart, findings=hook.findings)

    def _new_args(self, needs: LaunchRequirements) -> Iterator[str]:
        protocol.require_no_pod(needs, self._service.name)
        for name, value in needs.flags.items():
            if value is None and flags.dead_flags(version := self.node.known_version(), [name]):
                files = (path for path in self._service.files if f"--{name}" in self.host.text(path))
                message = f"Kubernetes {version} has no flag --{name}"
                where = next(files, self._service.file)
                raise protocol.dead_flag(message, where, name, self.node.base_flags.get(name, ""))
            yield f"--{name}={_OFF.get(name, '') if value is None else value}"


@dataclass(frozen=True)
class _ServiceProgram:
    host: Host
    observer: Observer
    path: str

    def binary(self) -> str | None:
        return f"/proc/{instance.pid}/exe" if (instance := self.observer.instance()) else None

    def prepare(self, image: str | None, stop: threading.Event, *, pull: bool) -> list[Finding]:
        with contextlib.suppress(OSError):
            if (running := self.binary()) and not self.host.path(self.path).samefile(running):
                message = "was replaced after the scheduler started, so a restart would also upgrade it"
                remedy = "Finish that upgrade first."
                return [Finding("error", "binary-replaced", message, self.path, remedy, forceable=True)]
        return []


def _flags(service: services.Service) -> dict[str, str]:
    return flags.effective(service.argv[1:])


def _uid(host: Host, user: str) -> int:
    entries = (line.split(":") for line in host.text("/etc/passwd").splitlines())
    uid = next((each[2] for each in entries if each[0] == user and each[2:]), user)
    return int(uid) if uid.isdecimal() else 0


def _admin_kubeconfigs(
    host: Host, candidates: Sequence[str], current_flags: dict[str, str]
) -> tuple[str, ...]:
    with contextlib.suppress(Refused):
        config = host.source(current_flags["config"]) if current_flags.get("config") else None
        if own := (config and references.kubeconfig_in(config)) or current_flags.get("kubeconfig"):
            return connect.of_cluster(host, candidates, own)
    return ()

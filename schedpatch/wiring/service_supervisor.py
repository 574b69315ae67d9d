"""Restarting a server that has the scheduler inside it, under systemd or OpenRC."""

from __future__ import annotations

import abc
import posixpath
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from schedpatch.host import commands, processes
from schedpatch.host.clock import ChangeFailed, Clock
from schedpatch.host.processes import Instance
from schedpatch.host.root import Host
from schedpatch.model import Edit, Finding
from schedpatch.wiring import logs, server_binary, unit_file
from schedpatch.wiring.protocol import Write
from schedpatch.wiring.server_settings import ServerSettings

CLOCK_SLACK_SECONDS = 2
"""A process's start time is known only to about a second."""


class ServiceSupervisor(abc.ABC):
    restarts_api_server = True
    default_timeout = 180.0
    settle_seconds = 5.0
    log_command: str

    def __init__(self, host: Host, settings: ServerSettings) -> None:
        self._host, self._settings, self._name = host, settings, settings.service.name
        self.restarts = f"{self._name}, and with it this node's API server, datastore and kubelet"

    @abc.abstractmethod
    def instance(self) -> Instance | None: ...

    @abc.abstractmethod
    def log(self) -> list[str]: ...

    @abc.abstractmethod
    def restart_command(self) -> Sequence[str]: ...

    @abc.abstractmethod
    def stopped(self) -> bool:
        """Whether it is meant to be down."""

    @abc.abstractmethod
    def exited(self) -> bool:
        """Whether the run that `restart` asked for has come and gone."""

    @abc.abstractmethod
    def _reload(self) -> None:
        """Have the init system take in the edits."""

    @abc.abstractmethod
    def _begin_restart(self) -> None: ...

    def runs_as_written(self, instance: Instance) -> bool:
        return True  # The server hides its command line, so only /configz can tell.

    def binary(self) -> None:
        return None

    def absence(self) -> Finding | None:
        if not self.stopped():
            return None
        remedy = "Start it first, or add --offline to edit the files only."
        return Finding("error", "not-running", f"{self._name} is stopped", remedy=remedy)

    def risks(self) -> list[Finding]:
        binary = server_binary.path(self._host, self._settings)
        instance, on_disk = self.instance(), self._host.stat(binary)
        if not (instance and on_disk and on_disk.st_ctime > instance.started + CLOCK_SLACK_SECONDS):
            return []
        running = server_binary.linked_version(Path(f"/proc/{instance.pid}/exe"), self._settings.program)
        if running and running == server_binary.version(self._host, self._settings):
            return []  # A chmod or a new SELinux label changes ctime too.
        message = f"was replaced after {self._name} started, so a restart would also upgrade this server"
        return [
            Finding("error", "binary-replaced", message, binary, "Finish that upgrade first.", forceable=True)
        ]

    def fetch_image(self, ref: str, stop: threading.Event, *, pull: bool) -> list[Finding]:
        return []

    def touched_by_restart(self) -> tuple[Edit, ...]:
        return ()

    def interim_forms(self, edit: Edit) -> set[bytes]:
        return set()

    def restart(self, edits: Sequence[Edit], write: Write, clock: Clock) -> ServiceLaunch:
        for edit in edits:
            if edit.bridge:  # The server may start by itself between any two writes.
                write(edit, edit.bridge)
        for edit in edits:
            write(edit, edit.after)
        self._reload()
        clock.check()
        # Taken last, since a looping server may have started again meanwhile, with the old settings.
        launch = ServiceLaunch(self, self.instance())
        self._begin_restart()
        return launch

    def _must(self, *argv: str) -> None:
        result = commands.run(self._host, *argv, timeout=120)
        if not result.ok:
            raise ChangeFailed(f"`{' '.join(argv)}` failed: {result.complaint}")


@dataclass
class ServiceLaunch:
    supervisor: ServiceSupervisor
    old: Instance | None
    new: Instance | None = None

    def instance(self) -> Instance | None:
        if self.new is None:
            current = self.supervisor.instance()
            if current and not (self.old and current.identity == self.old.identity):
                self.new = current
        return self.new

    def crash(self) -> str | None:
        if not (not self.new.alive() if self.new else self.supervisor.exited()):
            return None
        time.sleep(0.2)  # Its last words may still be on their way to the log.
        return logs.last_error(self.supervisor.log()) or "it left no log"


class Systemd(ServiceSupervisor):
    def __init__(self, host: Host, settings: ServerSettings) -> None:
        super().__init__(host, settings)
        self.log_command = f"journalctl -u {self._name} -n 50"
        self._restarted_at = 0.0

    def instance(self) -> Instance | None:
        state = self._state()
        pid = int(state.get("MainPID") or 0)
        return Instance.of(pid) if pid and state["ActiveState"] != "deactivating" else None

    def log(self) -> list[str]:
        if not self._host.live:
            return []
        state = self._state()
        # In a crash loop, the run under way has not yet got as far as the error.
        run = state.get("InvocationID") if state.get("NRestarts", "0") == "0" else None
        scope = [f"_SYSTEMD_INVOCATION_ID={run}"] if run else ["-u", self._name]
        return commands.run(
            self._host, "journalctl", "-q", "-o", "cat", "-n", "2000", *scope
        ).output.splitlines()

    def restart_command(self) -> Sequence[str]:
        return ("systemctl", "restart", "--no-block", self._name)

    def stopped(self) -> bool:
        return self._state().get("ActiveState", "inactive") == "inactive"

    def exited(self) -> bool:
        state = self._state()
        began = int(state.get("ExecMainStartTimestampMonotonic") or 0) / 1e6
        return began > self._restarted_at and state["MainPID"] == "0"

    def _reload(self) -> None:
        self._must("systemctl", "daemon-reload")
        commands.run(self._host, "systemctl", "reset-failed", self._name)  # Or a start limit may refuse.

    def _begin_restart(self) -> None:
        self._restarted_at = time.monotonic()
        self._must(*self.restart_command())  # Not blocking: the unit has no start timeout of its own.

    def _state(self) -> dict[str, str]:
        properties = "MainPID,ActiveState,InvocationID,NRestarts,ExecMainStartTimestampMonotonic"
        shown = commands.run(self._host, "systemctl", "show", f"--property={properties}", self._name)
        return dict(line.partition("=")[::2] for line in shown.output.splitlines())


class OpenRC(ServiceSupervisor):
    def __init__(self, host: Host, settings: ServerSettings) -> None:
        super().__init__(host, settings)
        self._log_file = unit_file.assignments(settings.service.text).get(
            "output_log", f"/var/log/{self._name}.log"
        )
        self.log_command = f"tail -n 50 {self._log_file}"
        self._log_start = 0

    def instance(self) -> Instance | None:
        daemons = (each for each in processes.running("supervise-daemon") if self._name in each.argv[1:2])
        children = (child for daemon in daemons for child in daemon.children())
        return next(
            (child for child in children if "supervise-daemon" not in posixpath.basename(child.argv[0])), None
        )

    def log(self) -> list[str]:
        return logs.tail(self._host.path(self._log_file), self._log_start).splitlines()

    def restart_command(self) -> Sequence[str]:
        return ("rc-service", self._name, "restart")

    def absence(self) -> Finding | None:
        if self._host.root == Path("/"):
            return super().absence()
        # Unlike systemd, OpenRC starts a service as a child of whoever asks.
        message = f"OpenRC would start {self._name} inside this container"
        return Finding(
            "error", "not-live", message, remedy="Install schedpatch on the node and run it there."
        )

    def stopped(self) -> bool:
        return "stopped" in commands.run(self._host, "rc-service", self._name, "status").output

    def exited(self) -> bool:
        return bool(self.log()) and self.instance() is None

    def _reload(self) -> None:
        """OpenRC reads the script at every start."""

    def _begin_restart(self) -> None:
        self._must(*self.restart_command())
        self._log_start = 0 if (found := self._host.stat(self._log_file)) is None else found.st_size


def supervisor_for(host: Host, settings: ServerSettings) -> ServiceSupervisor:
    return (Systemd if settings.service.init == "systemd" else OpenRC)(host, settings)

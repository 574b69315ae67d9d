"""Restarting the scheduler's own service, or a server that has it inside, under systemd or OpenRC."""

import abc
import posixpath
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from schedpatch.config.tables import flags
from schedpatch.host import ChangeFailed, Deadline, Host, Instance
from schedpatch.host.system import System
from schedpatch.model import Edit, Finding, Supervision
from schedpatch.wiring import logs, steps
from schedpatch.wiring.protocol import NoStandby, RestartTraits, Standby, Supervisor
from schedpatch.wiring.service import services
from schedpatch.wiring.steps import Action, Step

_OTHER_USER_FORBIDDEN = re.compile(r'User \\*"(?!system:kube-scheduler\\*")[^"]+" cannot ')


class ServiceSupervisor(Supervisor):
    def __init__(self, host: Host, supervision: Supervision, *restart_command: str) -> None:
        file, name = supervision.logs, supervision.target
        log_command = f"tail -n 50 {file}" if file else f"journalctl -u {name} -n 50"
        self._host, self._run, self._name = host, host.system.run, name
        self.supervision = supervision
        self.traits = RestartTraits(
            180, 5, log_command, restarts_api_server=True, restart_command=restart_command
        )
        self.restart_subject = f"{self._name}, and with it this node's API server, datastore and kubelet"
        self._log_start = 0

    @abc.abstractmethod
    def stopped(self) -> bool:
        """Return whether the service was stopped on purpose, as opposed to having crashed."""

    @abc.abstractmethod
    def exited(self) -> bool:
        """Return whether the run that `begin_restart` asked for has started and exited."""

    @abc.abstractmethod
    def reload(self) -> None:
        """Make the init system read the edited files."""

    @abc.abstractmethod
    def begin_restart(self) -> None: ...

    def is_starting(self) -> bool:
        return False

    def log(self, seconds: float | None = None) -> list[str]:
        """Return the log without other components' `forbidden` errors, since they all share one log."""
        return [line for line in self._unfiltered_log(seconds) if not _OTHER_USER_FORBIDDEN.search(line)]

    def _unfiltered_log(self, seconds: float | None) -> list[str]:
        lines = logs.tail(self._host.path(self.supervision.logs), self._log_start).splitlines()
        if not seconds:
            return lines
        # k3s overwrites its environment in /proc when it sets its title, so TZ is read from the service.
        read = services.openrc_script if self.supervision.by == "openrc" else services.unit
        service = read(self._host, self._name)
        zone = logs.time_zone(self._host, service.environment if service else {})
        return logs.recent(lines, seconds, time.time(), zone)

    def _skip_existing_log(self) -> None:
        found = self._host.stat(self.supervision.logs) if self.supervision.logs else None
        self._log_start = found.st_size if found else 0

    def runs_as_written(self, instance: Instance) -> bool:
        return True  # The server hides its command line, so only /configz can tell.

    def why_cannot_restart(self) -> Finding | None:
        if not self.stopped():
            return None
        is_openrc = self.supervision.by == "openrc"
        start = f"rc-service {self._name} start" if is_openrc else f"systemctl start {self._name}"
        remedy = f"Start it with `{start}`, or add --offline to edit the files only."
        return Finding("error", "not-running", f"{self._name} is stopped", remedy=remedy, retry="--offline")

    def with_restart_edits(self, edits: Sequence[Edit]) -> Sequence[Edit]:
        return edits

    def restart(self, edits: Sequence[Edit], on_exit: Callable[[], None] = lambda: None) -> "ServiceRestart":
        return ServiceRestart(self, self._host.system, edits)

    def launch(self) -> None:
        return None

    def standby(self, edits: Sequence[Edit]) -> Standby:
        raise NoStandby(f"the scheduler runs inside {self._name}")

    def leftover_standby(self) -> Standby | None:
        return None

    def _run_or_fail(self, *argv: str) -> None:
        result = self._run(*argv, timeout=120)
        if not result.ok:
            raise ChangeFailed(f"`{' '.join(argv)}` failed: {result.last_error_line}")


class ServiceRestart:
    def __init__(self, supervisor: ServiceSupervisor, system: System, edits: Sequence[Edit]) -> None:
        self.supervisor = supervisor
        self.old: Instance | None = None
        self.new: Instance | None = None
        self.steps: list[Step] = [
            *steps.writes(edits),
            Action("have the init system read the edits", lambda _: supervisor.reload()),
            *steps.running(system, steps.unit_commands(edits)[1:]),
            Action(f"restart {supervisor.supervision.target}", self._begin),
        ]

    def _begin(self, deadline: Deadline) -> None:
        deadline.check()
        # Looked up last, since a crash-looping server may have just started again with the old settings.
        self.old = self.supervisor.instance()
        self.supervisor.begin_restart()

    def instance(self) -> Instance | None:
        if self.new is None:
            current = self.supervisor.instance()
            if current and not (self.old and current.identity == self.old.identity):
                self.new = current
        return self.new

    def crash(self) -> str | None:
        if self.new.alive() if self.new else not self.supervisor.exited():
            return None
        time.sleep(0.2)  # Its last lines may not have reached the log yet.
        return logs.last_error(self.supervisor.log()) or "it left no log"


class Systemd(ServiceSupervisor):
    def __init__(self, host: Host, supervision: Supervision) -> None:
        # Not blocking: the unit has no start timeout of its own.
        super().__init__(host, supervision, "systemctl", "restart", "--no-block", supervision.target)
        self._restarted_at = 0.0

    def instance(self) -> Instance | None:
        state = self._state()
        pid = int(state.get("MainPID") or 0)
        return Instance.of(pid) if pid and state["ActiveState"] != "deactivating" else None

    def is_starting(self) -> bool:
        return self._state().get("ActiveState") == "activating"

    def _unfiltered_log(self, seconds: float | None) -> list[str]:
        if self.supervision.logs:
            return super()._unfiltered_log(seconds)
        state = self._state()
        # In a crash loop, the run under way has not yet got as far as the error.
        run = state.get("InvocationID") if state.get("NRestarts", "0") == "0" else None
        scope = [f"_SYSTEMD_INVOCATION_ID={run}"] if run else ["-u", self._name]
        scope += [f"--since=-{seconds:g}s"] if seconds else []
        scope += ["-n", "20000" if seconds else "2000"]
        return self._run("journalctl", "-q", "-o", "cat", *scope).output.splitlines()

    def stopped(self) -> bool:
        return self._state().get("ActiveState", "inactive") == "inactive"

    def exited(self) -> bool:
        state = self._state()
        began = int(state.get("ExecMainStartTimestampMonotonic") or 0) / 1e6
        return began > self._restarted_at and state["MainPID"] == "0"

    def reload(self) -> None:
        self._run_or_fail(*steps.RELOAD_UNITS)
        self._run("systemctl", "reset-failed", self._name)  # Otherwise the start limit may block it.

    def begin_restart(self) -> None:
        self._restarted_at = time.monotonic()
        self._skip_existing_log()
        self._run_or_fail(*self.traits.restart_command)

    def _state(self) -> dict[str, str]:
        properties = "MainPID,ActiveState,InvocationID,NRestarts,ExecMainStartTimestampMonotonic"
        shown = self._run("systemctl", "show", f"--property={properties}", self._name)
        return dict(line.partition("=")[::2] for line in shown.output.splitlines())


class SchedulerUnit(Systemd):
    def __init__(self, host: Host, supervision: Supervision) -> None:
        super().__init__(host, supervision)
        self.traits = replace(self.traits, timeout=60, settle_seconds=3, restarts_api_server=False)
        self.restart_subject = f"{self._name}.service"

    def instance(self) -> Instance | None:
        """Return the main process once it is the scheduler. systemd reports its pid before the exec."""
        found = super().instance()
        return found if found and services.is_scheduler(found.argv) else None

    def runs_as_written(self, instance: Instance) -> bool:
        service = services.unit(self._host, self._name)
        actual = flags.effective(instance.argv[1:])
        wanted = flags.effective(service.argv[1:] if service else ())
        # systemd fills in more specifiers than are known here.
        return actual.keys() == wanted.keys() and all(actual[n] == v or "%" in v for n, v in wanted.items())

    def standby(self, edits: Sequence[Edit]) -> Standby:
        raise NoStandby("the scheduler is a systemd service")


class OpenRC(ServiceSupervisor):
    def __init__(self, host: Host, supervision: Supervision) -> None:
        super().__init__(host, supervision, "rc-service", supervision.target, "restart")

    def instance(self) -> Instance | None:
        daemons = self._host.system.processes("supervise-daemon")
        children = (child for each in daemons if self._name in each.argv[1:2] for child in each.children())
        servers = (child for child in children if "supervise-daemon" not in posixpath.basename(child.argv[0]))
        return next(servers, None)

    def why_cannot_restart(self) -> Finding | None:
        if self._host.root == Path("/"):
            return super().why_cannot_restart()
        # Unlike systemd, OpenRC starts a service as a child of whoever asks.
        message = f"OpenRC would start {self._name} inside this container"
        remedy = "Install schedpatch on the node and run it there."
        return Finding("error", "not-live", message, remedy=remedy)

    def stopped(self) -> bool:
        result = self._run("rc-service", self._name, "status")
        return result.status is None or "stopped" in result.output

    def exited(self) -> bool:
        return bool(self.log()) and self.instance() is None

    def reload(self) -> None:
        """Do nothing, since OpenRC reads the script at every start."""

    def begin_restart(self) -> None:
        self._run_or_fail(*self.traits.restart_command)
        self._skip_existing_log()


def supervisor_of(host: Host, supervision: Supervision) -> ServiceSupervisor:
    if supervision.by == "openrc":
        return OpenRC(host, supervision)
    return SchedulerUnit(host, supervision) if supervision.is_scheduler else Systemd(host, supervision)

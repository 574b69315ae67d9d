"""A timer that undoes a change if schedpatch dies before confirming it.

An unproven config may stop all scheduling, or on k3s the API server, and with it any means of starting an
agent again. The timer waits on the node's lock, so it starts the moment the lock's holder is gone, and then
only if the revision is still pending. For a static pod the undo script is the last resort, since without a
standby pods wait for the kubelet.
"""

import contextlib
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from schedpatch.host import Host
from schedpatch.model import Finding, Revision
from schedpatch.operations.change.journal import Journal
from schedpatch.operations.change.run import Run
from schedpatch.store import undo_script
from schedpatch.store.revisions import FOLDER, Store

UNIT = "schedpatch-undo"
FINISH_SECONDS = 60
"""How long the user has to run a killed uninstall again, before the timer finishes it."""

REPAIR_SECONDS = 180
AGENT_SECONDS = 30
"""How long the kubelet may take to start a killed agent again."""


@contextlib.contextmanager
def undo_timer(run: Run, journal: Journal) -> Iterator[None]:
    """Arm the timer. It stays armed if the change is neither kept nor undone."""
    host, revision = journal.host, journal.revision
    if not revision.uninstalls:
        script = f"{run.store.folder_of(revision.number)}/{undo_script.NAME}"
        if reason := _arm(host, revision, script):
            message = f"no timer would have undone this change had schedpatch died: {reason}"
            run.add(Finding("warning", "no-timer", message))
    elif _has_systemd(host) and (program := host.find_program("schedpatch")):
        _start_timer(host, revision.number, FINISH_SECONDS, program, "repair")
    try:
        yield
    finally:
        if _has_systemd(host) and not run.store.pending():
            host.system.run(
                "systemctl", "stop", f"{UNIT}-*.timer", f"{UNIT}-{revision.number}-{os.getpid()}.service"
            )


def _arm(host: Host, revision: Revision, script: str) -> str | None:
    """Have the change undone once the lock is free. Return why that cannot be arranged."""
    if not host.find_program("flock"):
        return "it needs flock"
    is_pod = revision.checkpoint and revision.checkpoint.supervision.by == "kubelet"
    command = ["/bin/sh", script, "--timer", FOLDER, str(AGENT_SECONDS if is_pod else 0)]
    if is_pod and (program := host.find_program("schedpatch")):
        command += ["timeout", str(REPAIR_SECONDS), program, "repair"]
    if _has_systemd(host):
        return _start_timer(host, revision.number, 1, *command)
    if host.root != Path("/"):
        return "in a container it needs systemd"
    result = host.system.run("/bin/sh", "-c", f"{shlex.join(command)} >/dev/null 2>&1 &")
    return None if result.ok else result.last_error_line


def _start_timer(host: Host, number: int, seconds: int, *command: str) -> str | None:
    result = host.system.run(
        "systemd-run",
        f"--unit={UNIT}-{number}-{os.getpid()}",
        f"--description=See to schedpatch revision {number} unless it is confirmed",
        f"--on-active={seconds}",
        "--timer-property=AccuracySec=100ms",
        "--timer-property=RemainAfterElapse=no",
        *command,
    )
    return None if result.ok else result.last_error_line


def _has_systemd(host: Host) -> bool:
    return host.is_dir("/run/systemd/system")


def has_fired(host: Host, number: int) -> bool:
    return host.exists(f"{Store(host).folder_of(number)}/{undo_script.DONE_MARK}")

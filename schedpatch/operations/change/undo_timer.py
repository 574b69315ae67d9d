"""A systemd timer that undoes a change if schedpatch dies before confirming it.

Where the scheduler runs inside the server, a bad config takes the API server down, and with it any
means of starting an agent again. The timer waits on the node's lock, so it acts the moment the lock's
holder is gone, and then only if the revision is still pending.
"""

import contextlib
import os
from collections.abc import Iterator

from schedpatch.host import Host
from schedpatch.model import Finding
from schedpatch.operations.change.journal import Journal
from schedpatch.operations.change.run import Run
from schedpatch.store import undo_script
from schedpatch.store.revisions import FOLDER, Store
from schedpatch.wiring.protocol import Supervisor

UNIT = "schedpatch-undo"


@contextlib.contextmanager
def undo_timer(run: Run, journal: Journal, supervisor: Supervisor) -> Iterator[None]:
    """Arm the timer if the restart needs one. It stays armed if the change is neither kept nor undone."""
    host, number = journal.host, journal.revision.number
    if journal.revision.uninstalls or not supervisor.traits.restart_command:
        yield
        return
    if reason := _arm(host, run.store.folder_of(number), number):
        message = f"no timer would have undone this change had schedpatch died: {reason}"
        run.add(Finding("warning", "no-timer", message))
    try:
        yield
    finally:
        if not run.store.pending():
            host.system.run("systemctl", "stop", f"{UNIT}-*.timer", f"{UNIT}-*.service")


def _arm(host: Host, folder: str, number: int) -> str | None:
    flock = host.find_program("flock")
    if not (flock and host.is_dir("/run/systemd/system")):
        return "it needs systemd and flock"
    result = host.system.run(
        "systemd-run",
        f"--unit={UNIT}-{number}-{os.getpid()}",
        f"--description=Undo schedpatch revision {number} unless it is confirmed",
        "--on-active=1",
        "--timer-property=AccuracySec=100ms",
        "--timer-property=RemainAfterElapse=no",
        *(flock, FOLDER, "/bin/sh", f"{folder}/{undo_script.NAME}", "--if-unfinished"),
    )
    return None if result.ok else result.last_error_line


def has_fired(host: Host, number: int) -> bool:
    return host.exists(f"{Store(host).folder_of(number)}/{undo_script.DONE_MARK}")

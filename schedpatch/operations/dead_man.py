"""A systemd timer that undoes a change if schedpatch dies before confirming it.

Where the scheduler runs inside the server, a bad config takes the API server down, and with it any
means of starting an agent again. The timer waits on the node's lock, so it acts the moment the lock's
holder is gone, and then only if the revision is still pending.
"""

from __future__ import annotations

import os

from schedpatch.host import commands
from schedpatch.host.root import Host
from schedpatch.store import undo_script
from schedpatch.store.revisions import FOLDER, folder_of

UNIT = "schedpatch-undo"


def arm(host: Host, number: int) -> str | None:
    """Why it could not be armed, if so."""
    flock = commands.find(host, "flock")
    if not (flock and host.is_dir("/run/systemd/system")):
        return "it needs systemd and flock"
    result = commands.run(
        host,
        "systemd-run",
        f"--unit={UNIT}-{number}-{os.getpid()}",
        f"--description=Undo schedpatch revision {number} unless it is confirmed",
        "--on-active=1",
        "--timer-property=AccuracySec=100ms",
        "--timer-property=RemainAfterElapse=no",
        *(flock, FOLDER, "/bin/sh", f"{folder_of(number)}/{undo_script.NAME}", "--if-unfinished"),
    )
    return None if result.ok else result.complaint


def disarm(host: Host) -> None:
    commands.run(host, "systemctl", "stop", f"{UNIT}-*.timer", f"{UNIT}-*.service")


def has_acted(host: Host, number: int) -> bool:
    return host.exists(f"{folder_of(number)}/{undo_script.DONE_MARK}")

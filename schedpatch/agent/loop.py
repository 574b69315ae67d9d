"""The watch loop: woken by file events, with a slow look of its own in case one is missed."""

from __future__ import annotations

import contextlib
import posixpath
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from schedpatch.agent.inputs import Input
from schedpatch.agent.keeper import LATER, SOON, Keeper
from schedpatch.agent.monitoring import Monitor
from schedpatch.host import secrets
from schedpatch.host.watch import watching
from schedpatch.model import Refused
from schedpatch.operations import checks
from schedpatch.operations.base import Footing
from schedpatch.operations.session import Session
from schedpatch.store.revisions import REVISIONS
from schedpatch.verify.extenders import Extender
from schedpatch.wiring.protocol import Wiring

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger

GLANCE_SECONDS = 120
"""Compare the files' timestamps and probe the extenders."""
RESCAN_SECONDS = 3600
"""Check everything, changed or not."""
QUIET_SECONDS = 0.1
"""A file that is still being written is left until it has been still for this long."""


@dataclass
class View:
    """What the agent keeps an eye on between passes."""

    files: set[Path] = field(default_factory=set)
    folders: set[Path] = field(default_factory=set)
    """Those in which a new file matters too."""
    wiring: Wiring | None = None
    extenders: list[Extender] = field(default_factory=list)

    def refresh(self, session: Session, source: Input) -> None:
        host = session.host
        self.files.update(source.paths())
        self.folders |= {host.path(REVISIONS), *([source.folder.absolute()] if source.folder else [])}
        with contextlib.suppress(
            Refused
        ):  # With a manifest missing, the paths last seen are the ones to watch.
            self.wiring = session.detect(session.store.state())
            node, footing = self.wiring.node, Footing(session, self.wiring)
            self.files.update(map(host.path, (*node.wiring_files, *node.own_files)))
            self.folders.update(host.path(posixpath.dirname(path)) for path in node.wiring_files)
            try:
                footing.base()
            finally:
                self.files.update(map(host.path, footing.paths))
            self.extenders = checks.extenders_in_use(host, self.wiring) if host.live else []

    def watch_points(self) -> set[Path]:
        wanted = {*self.folders, *(file.parent for file in self.files)}
        return {next(each for each in (folder, *folder.parents) if each.is_dir()) for folder in wanted}

    def fingerprint(self) -> dict[Path, object]:
        marks: dict[Path, object] = {}
        for file in {*self.files, *(entry for folder in self.folders for entry in folder.glob("[!.]*"))}:
            with contextlib.suppress(OSError):
                found = file.stat()
                marks[file] = (found.st_ino, found.st_size, found.st_mtime_ns)
        return marks


def run(session: Session, source: Input, listen: str, log: FilteringBoundLogger) -> None:
    """Until `session.stop` is set. Stopping leaves the node as it is."""
    monitor, view, wake = Monitor(), View(), threading.Event()
    if listen:
        monitor.serve(listen)
    session.progress = log.info
    keeper = Keeper(session, source, monitor, log)

    def wake_on_stop() -> None:
        session.stop.wait()
        wake.set()

    threading.Thread(target=wake_on_stop, daemon=True).start()
    log.info("started", root=str(session.host.root), listen=listen)
    while not session.stop.is_set():
        view.refresh(session, source)
        # Taken first, so that an edit made during the pass is seen. Our own cost one more, idle, pass.
        seen = view.fingerprint()
        delay = keeper.tend()
        points = view.watch_points()
        with watching(points, lambda _: wake.set()) as unwatched:
            due = time.monotonic() + (delay or (LATER if unwatched else RESCAN_SECONDS))
            glance = time.monotonic() + (GLANCE_SECONDS if delay == SOON else 0)
            while not session.stop.is_set() and time.monotonic() < due:
                wake.clear()
                monitor.beat = time.monotonic()
                if view.fingerprint() != seen or view.watch_points() != points:
                    _let_settle(view, seen, log)
                    break
                if monitor.beat >= glance:
                    glance = monitor.beat + GLANCE_SECONDS
                    _probe(session, view, monitor)
                if not session.stop.is_set():
                    wake.wait(min(due, glance) - time.monotonic())
    log.info("stopped")


def _let_settle(view: View, seen: dict[Path, object], log: FilteringBoundLogger) -> None:
    now = view.fingerprint()
    if changed := sorted(str(path) for path in {*now, *seen} if now.get(path) != seen.get(path)):
        log.info("change noticed", paths=changed)
    for _ in range(20):
        time.sleep(QUIET_SECONDS)
        if now == (now := view.fingerprint()):
            return


def _probe(session: Session, view: View, monitor: Monitor) -> None:
    if view.wiring is None:
        return
    with contextlib.suppress(Refused):
        down = [
            each
            for each, _ in checks.probe_extenders(
                session, view.wiring, view.extenders, view.wiring.node.cluster_dns
            )
        ]
        monitor.extender_reachable.clear()
        for extender in view.extenders:
            monitor.extender_reachable.labels(secrets.mask(str(extender.get("urlPrefix")))).set(
                extender not in down
            )

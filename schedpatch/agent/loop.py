"""The watch loop: woken by file events, with a slow look of its own in case one is missed."""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass, field

from schedpatch.agent import memory
from schedpatch.agent.inputs import Input
from schedpatch.agent.keeper import Keeper
from schedpatch.agent.logbook import Logbook
from schedpatch.agent.monitoring import Monitor
from schedpatch.agent.view import Fingerprint, View
from schedpatch.host.watch import watching
from schedpatch.operations.session import Session

GLANCE_SECONDS = 120
"""Compare the files' timestamps and probe the extenders."""
UNWATCHED_GLANCE_SECONDS = 5
"""The same, on a node that has no inotify watches left."""
RESCAN_SECONDS = 3600
"""Check everything, changed or not."""
QUIET_SECONDS = 0.1
"""A file that is still being written is left until it has been still for this long."""
SETTLING_ROUNDS = 20


@dataclass
class Loop:
    session: Session
    input: Input
    monitor: Monitor
    log: Logbook
    _wake: threading.Event = field(default_factory=threading.Event)

    def run(self) -> None:
        """Until `session.stop` is set. Stopping leaves the node as it is."""
        view = View(self.session, self.input)
        keeper = Keeper(self.session, self.input, self.monitor, self.log)
        threading.Thread(target=self._wake_on_stop, daemon=True).start()
        while not self.session.stop.is_set():
            view.refresh()
            seen = view.fingerprint()  # Taken first, so that an edit made during the pass is not missed.
            delay = keeper.tend()
            if delay != 0:
                self._rest(view, seen, until=time.monotonic() + (delay or RESCAN_SECONDS))

    def _rest(self, view: View, seen: Fingerprint, until: float) -> None:
        points, next_glance = view.watch_points(), 0.0
        with watching(points, lambda _: self._wake.set()) as unwatched:
            while (now := time.monotonic()) < until:
                self._wake.clear()
                self.monitor.beat = now
                if self.session.stop.is_set():
                    return
                if view.fingerprint() != seen or view.watch_points() != points:
                    self._let_settle(view, seen)
                    return
                if now >= next_glance:
                    next_glance = now + (UNWATCHED_GLANCE_SECONDS if unwatched else GLANCE_SECONDS)
                    self.monitor.show_extenders(view.probe_extenders())
                    memory.give_back()
                self._wake.wait(min(until, next_glance) - time.monotonic())

    def _let_settle(self, view: View, seen: Fingerprint) -> None:
        latest = view.fingerprint()
        if changed := [str(path) for path in {*latest, *seen} if latest.get(path) != seen.get(path)]:
            self.log.info("change noticed", paths=sorted(changed))
        for _ in range(SETTLING_ROUNDS):
            time.sleep(QUIET_SECONDS)
            earlier, latest = latest, view.fingerprint()
            if latest == earlier:
                return

    def _wake_on_stop(self) -> None:
        self.session.stop.wait()
        self._wake.set()

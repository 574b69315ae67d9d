"""The watch loop: woken by file events, with a slow look of its own in case one is missed."""

import threading
import time
from dataclasses import dataclass, field

from schedpatch.agent.inputs import Input
from schedpatch.agent.log import AgentLog
from schedpatch.agent.monitoring import Monitor
from schedpatch.agent.reconciler import Reconciler
from schedpatch.agent.watched import Fingerprint, WatchedFiles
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
    log: AgentLog
    _wake: threading.Event = field(default_factory=threading.Event)

    def run(self) -> None:
        """Until `session.stop` is set. Stopping leaves the node as it is."""
        watched = WatchedFiles(self.session, self.input)
        reconciler = Reconciler(self.session, self.input, self.monitor, self.log)
        threading.Thread(target=self._wake_on_stop, daemon=True).start()
        while not self.session.stop.is_set():
            watched.refresh()
            seen = watched.fingerprint()  # Taken first, so that an edit made during the pass is not missed.
            delay = reconciler.reconcile()
            if delay != 0:
                self._rest(watched, seen, until=time.monotonic() + (delay or RESCAN_SECONDS))

    def _rest(self, watched: WatchedFiles, seen: Fingerprint, until: float) -> None:
        points, next_glance = watched.watch_points(), 0.0
        with watching(points, lambda _: self._wake.set()) as unwatched:
            while (now := time.monotonic()) < until:
                self._wake.clear()
                self.monitor.beat = now
                if self.session.stop.is_set():
                    return
                if watched.fingerprint() != seen or watched.watch_points() != points:
                    self._let_settle(watched, seen)
                    return
                if now >= next_glance:
                    next_glance = now + (UNWATCHED_GLANCE_SECONDS if unwatched else GLANCE_SECONDS)
                    self.monitor.show_extenders(watched.check_extenders())
                self._wake.wait(min(until, next_glance) - time.monotonic())

    def _let_settle(self, watched: WatchedFiles, seen: Fingerprint) -> None:
        latest = watched.fingerprint()
        if changed := [str(path) for path in {*latest, *seen} if latest.get(path) != seen.get(path)]:
            self.log.info("change noticed", paths=sorted(changed))
        for _ in range(SETTLING_ROUNDS):
            time.sleep(QUIET_SECONDS)
            earlier, latest = latest, watched.fingerprint()
            if latest == earlier:
                return

    def _wake_on_stop(self) -> None:
        self.session.stop.wait()
        self._wake.set()

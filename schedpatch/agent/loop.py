"""The watch loop: woken by files and by the cluster, with a slow look of its own in case news is missed."""

import math
import threading
import time

from schedpatch.agent.cluster_watch import ClusterWatch
from schedpatch.agent.inputs import Input
from schedpatch.agent.log import AgentLog
from schedpatch.agent.monitoring import Monitor
from schedpatch.agent.reconciler import Reconciler
from schedpatch.agent.watched import Fingerprint, WatchedFiles
from schedpatch.host.watch import watching
from schedpatch.operations.session import Session

GLANCE_SECONDS = 120
"""Compare the files' timestamps, probe the extenders, and read what SchedulerPatches refer to."""
UNWATCHED_GLANCE_SECONDS = 5
"""The same, on a node that has no inotify watches left."""
RESCAN_SECONDS = 3600
"""Check everything, changed or not."""
QUIET_SECONDS = 0.1
"""A file that is still being written is left until it has been still for this long."""
SETTLING_ROUNDS = 20


class Loop:
    def __init__(self, session: Session, input: Input, monitor: Monitor, log: AgentLog) -> None:
        self.session, self.input, self.monitor, self.log = session, input, monitor, log
        self._wake = threading.Event()
        self._watched = WatchedFiles(session, input)
        self._cluster = ClusterWatch(session, self._wake.set, log)
        self._reconciler = Reconciler(session, input, monitor, log)

    def run(self) -> None:
        """Until `session.stop` is set. Stopping leaves the node as it is."""
        watched = self._watched
        threading.Thread(target=self._wake_on_stop, daemon=True).start()
        while not self.session.stop.is_set():
            watched.refresh()
            if watched.wiring and self.session.has_cluster:
                self._cluster.follow(watched.wiring.node, watched.addresses, resources=self.input.resources)
            # Taken first, so that what happens during the pass is not missed.
            seen, self._cluster.has_news = watched.fingerprint(), False
            self.monitor.beat = time.monotonic()
            delay = self._reconciler.reconcile()
            if delay != 0:
                self._rest(watched, seen, until=time.monotonic() + min(delay or math.inf, RESCAN_SECONDS))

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
                if self._cluster.has_news:
                    return
                if now >= next_glance:
                    next_glance = now + (UNWATCHED_GLANCE_SECONDS if unwatched else GLANCE_SECONDS)
                    if self._glance_finds_news():
                        return
                self._wake.wait(min(until, next_glance) - time.monotonic())

    def _glance_finds_news(self) -> bool:
        wiring, faults = self._watched.wiring, self._watched.check_extenders()
        self.monitor.show_extenders(faults)
        return wiring is not None and self._reconciler.resources.has_news(wiring, faults)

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

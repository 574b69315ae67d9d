"""The agent's main loop. Watches on files and the cluster wake it, and it polls for what they miss."""

import math
import threading
import time

from schedpatch import memory
from schedpatch.agent.cluster_watch import ClusterWatch
from schedpatch.agent.inputs import AgentInput
from schedpatch.agent.log import AgentLog
from schedpatch.agent.monitoring import Monitor
from schedpatch.agent.pacing import Pace
from schedpatch.agent.reconciler import Reconciler
from schedpatch.agent.scheduling import Scheduling, SchedulingWatch
from schedpatch.agent.watched import Fingerprint, WatchedFiles
from schedpatch.host.watch import watching
from schedpatch.operations.session import Session

POLL_SECONDS = 120
"""How often to compare file timestamps, probe extenders, and read what SchedulerPatches refer to."""
UNWATCHED_POLL_SECONDS = 5
"""The same, on a node that has no inotify watches left."""
POD_SECONDS = 1
"""How often to look at the pods, while any are waiting."""
RESCAN_SECONDS = 3600
"""How often to reconcile even if nothing has changed."""
DEBOUNCE_SECONDS = 0.1
"""How long files must stay unchanged before they are read."""
MAX_DEBOUNCE_ROUNDS = 20


class Loop:
    def __init__(
        self, session: Session, input: AgentInput, monitor: Monitor, log: AgentLog, pace: Pace
    ) -> None:
        self.session, self.input, self.monitor, self.log = session, input, monitor, log
        self._wake = threading.Event()
        self.files = WatchedFiles(session, input)
        self.cluster = ClusterWatch(session, self._wake.set, log, (input.configmap or "").partition("/")[0])
        self.cluster.on_agents = monitor.set_agent_metrics
        self._scheduling = SchedulingWatch(session, self.cluster.pods)
        self._reconciler = Reconciler(session, input, monitor, log, self._scheduling, pace)

    def run(self) -> None:
        """Reconcile until `session.stop` is set. Stopping leaves the node as it is."""
        threading.Thread(target=self._wake_on_stop, daemon=True).start()
        while not self.session.stop.is_set():
            self.files.refresh()
            if (wiring := self.files.wiring) and self.session.has_cluster:
                self.cluster.start(wiring, self.files.addresses, resources=self.input.resources)
            # Taken first, so that what happens during the pass is not missed.
            seen, self.cluster.has_changes = self.files.fingerprint(), False
            self.monitor.heartbeat = time.monotonic()
            delay = self._reconciler.reconcile()
            if delay is None:
                memory.release_unused()
            if delay != 0:
                self._wait_for_change(seen, until=time.monotonic() + min(delay or math.inf, RESCAN_SECONDS))

    def _wait_for_change(self, seen: Fingerprint, until: float) -> None:
        folders, next_poll = self.files.folders_to_watch(), 0.0
        with watching(folders, lambda _: self._wake.set()) as unwatched:
            while (now := time.monotonic()) < until:
                self._wake.clear()
                self.monitor.heartbeat = now
                if self.session.stop.is_set():
                    return
                if self.files.fingerprint() != seen or self.files.folders_to_watch() != folders:
                    self._debounce(seen)
                    return
                if self.cluster.has_changes:
                    return
                if now >= next_poll:
                    next_poll = now + (UNWATCHED_POLL_SECONDS if unwatched else POLL_SECONDS)
                    if self._poll_finds_change():
                        return
                elif self._scheduling.is_due() and self._look_at_scheduling():
                    return
                is_busy = self._scheduling.needs_watching()
                self._wake.wait(
                    min(until, next_poll, now + POD_SECONDS if is_busy else math.inf) - time.monotonic()
                )

    def _poll_finds_change(self) -> bool:
        wiring = self.files.wiring
        return self._look_at_scheduling() or (
            wiring is not None and self._reconciler.resources.has_changes(wiring)
        )

    def _look_at_scheduling(self) -> bool:
        has_changed = self.files.wiring is not None and self._scheduling.look(self.files.wiring)
        self.monitor.set_scheduling_metrics(self._scheduling.latest or Scheduling())
        return has_changed

    def _debounce(self, seen: Fingerprint) -> None:
        latest = self.files.fingerprint()
        if changed := [str(path) for path in {*latest, *seen} if latest.get(path) != seen.get(path)]:
            self.log.info("change noticed", paths=sorted(changed))
        for _ in range(MAX_DEBOUNCE_ROUNDS):
            time.sleep(DEBOUNCE_SECONDS)
            earlier, latest = latest, self.files.fingerprint()
            if latest == earlier:
                return

    def _wake_on_stop(self) -> None:
        self.session.stop.wait()
        self._wake.set()

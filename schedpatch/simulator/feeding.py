"""Having a scheduler place many pods in order, with a result that does not depend on timing.

The pods are created only once its caches are full. Each binding is confirmed, or the scheduler would
eventually forget it. A pod that does not fit is deleted, and created again after the rest.
"""

import re
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence

from schedpatch.host import sandbox
from schedpatch.simulator import volumes
from schedpatch.simulator.cluster import Cluster, Object, key_of, unschedulable_reason
from schedpatch.simulator.isolation import SchedulerSetup
from schedpatch.simulator.placement import POLL_SECONDS, Placement, Scheduler, SimulationUnavailable, running

WINDOW = 256
"""How many pods are pending at once: enough to keep the scheduler busy, few enough to confirm promptly."""
DECISION_TIMEOUT_SECONDS = 120
IDLE_SECONDS = 0.03
BYTES_PER_OBJECT = 64 * 1024
_DECODE_ERROR = re.compile(
    r"(?:[Ff]ailed to list \*|unable to decode an event from the watch stream: )(.{1,400})"
)
_PREEMPTION_DETAILS = re.compile(r",? (?:no new claims to deallocate|preemption:).*", re.DOTALL)


class UndecodableObject(SimulationUnavailable):
    """The scheduler cannot decode one of the objects."""


def place_in_order(
    setup: SchedulerSetup,
    objects: Mapping[str, Sequence[Object]],
    pods: Sequence[Object],
    progress: Callable[[int], None],
    stop: threading.Event,
) -> Placement:
    """Place `pods` among `objects`, and tell `progress` how many are done. Raises `SimulationUnavailable`."""
    feed = _Feed(objects, pods)
    memory_bytes = sandbox.MEMORY_BYTES + BYTES_PER_OBJECT * (len(pods) + sum(map(len, objects.values())))
    waiting = [key_of(pod) for pod in pods]
    with running(setup, feed, stop, memory_bytes) as scheduler:

        def is_ready() -> bool:
            has_lists = {"nodes", "pods"} <= feed.watching.keys() and all(list(feed.watching.values()))
            return has_lists and sandbox.is_idle(scheduler.process.pid, IDLE_SECONDS)

        # A pod may fit only once another is placed, so rounds go on for as long as they place any.
        while waiting:
            _wait(scheduler, feed, is_ready, progress)
            feed.offer(waiting)
            _wait(scheduler, feed, feed.is_drained, progress)
            rest = [pod for pod in waiting if pod not in feed.bound]
            waiting = rest if len(rest) < len(waiting) else []
    reasons = {pod: _PREEMPTION_DETAILS.sub("", reason) for pod, reason in feed.reasons.items()}
    return Placement(feed.bound, reasons)


def _wait(
    scheduler: Scheduler, feed: "_Feed", is_done: Callable[[], bool], progress: Callable[[int], None]
) -> None:
    seen, deadline = feed.decisions, time.monotonic() + DECISION_TIMEOUT_SECONDS
    while not is_done():
        time.sleep(POLL_SECONDS)
        scheduler.check()
        progress(len(feed.bound) + len(feed.reasons))
        if feed.decisions != seen:
            seen, deadline = feed.decisions, time.monotonic() + DECISION_TIMEOUT_SECONDS
        elif error := _DECODE_ERROR.search(scheduler.box.output()):
            reason = re.split(r'\\?"(?:\)| logger=| reflector=|$)', error[1])[0]
            raise UndecodableObject(reason.replace("\\", ""))
        elif time.monotonic() > deadline:
            raise SimulationUnavailable(
                f"the scheduler came to no decision within {DECISION_TIMEOUT_SECONDS} s"
            )


class _Feed(Cluster):
    def __init__(self, objects: Mapping[str, Sequence[Object]], pods: Sequence[Object]) -> None:
        super().__init__(objects)
        self.pods |= {key_of(pod): pod for pod in pods}
        self.decisions = 0
        self._claims = {key_of(claim): claim for claim in objects.get(volumes.CLAIMS, ())}
        classes = objects.get("storageclasses", ())
        self._drivers = {each["metadata"]["name"]: each["provisioner"] for each in classes}
        self._queue: deque[str] = deque()
        self._offered: set[str] = set()
        self._lock = threading.Lock()

    def offer(self, pods: Sequence[str]) -> None:
        with self._lock:
            self._queue.extend(pods)
            self._fill_window()

    def is_drained(self) -> bool:
        with self._lock:
            return not self._offered

    def bind(self, pod: str, binding: Object) -> bool:
        with self._lock:
            if pod not in self._offered:
                return False
            super().bind(pod, binding)
            self.reasons.pop(pod, None)
            item = self.pods[pod]
            self._decide(pod, "MODIFIED", item | {"spec": item["spec"] | {"nodeName": self.bound[pod]}})
            return True

    def report(self, pod: str, update: Object) -> None:
        with self._lock:
            if pod in self._offered and (reason := unschedulable_reason(update)):
                self.reasons[pod] = reason
                self._decide(pod, "DELETED", self.pods[pod])

    def update(self, resource: str, item: Object) -> Object | None:
        """Complete the scheduler's choice of a volume for a claim, or of a node to provision one on."""
        if resource == volumes.VOLUMES:
            reference = item["spec"]["claimRef"]
            claim = self._claims[f"{reference['namespace']}/{reference['name']}"]
            stored = self.publish(resource, "MODIFIED", item)
            self.publish(volumes.CLAIMS, "MODIFIED", volumes.bound(claim, item))
            return stored
        if resource == volumes.CLAIMS:
            volume = volumes.provisioned(item, self._drivers.get(item["spec"].get("storageClassName"), ""))
            self.publish(volumes.VOLUMES, "ADDED", volume)
            return self.publish(resource, "MODIFIED", volumes.bound(item, volume))
        return None

    def _decide(self, pod: str, event: str, item: Object) -> None:
        self._offered.remove(pod)
        self.decisions += 1
        self.publish("pods", event, item)
        self._fill_window()

    def _fill_window(self) -> None:
        while self._queue and len(self._offered) < WINDOW:
            self._offered.add(pod := self._queue.popleft())
            self.publish("pods", "ADDED", self.pods[pod])

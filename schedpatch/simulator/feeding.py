"""Having a scheduler place many pods in order, with a result that does not depend on timing.

The pods are created only once its caches are full. Each binding is confirmed, or the scheduler would
eventually forget it. A pod that does not fit is deleted, and created again after the rest.
"""

import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence

from schedpatch.simulator import volumes
from schedpatch.simulator.cluster import Cluster, Object, key_of, unschedulable_reason
from schedpatch.simulator.isolation import SchedulerSetup
from schedpatch.simulator.placement import Placement, Scheduler, memory_for, running, without_preemption

WINDOW = 256
"""How many pods are pending at once: enough to keep the scheduler busy, few enough to confirm promptly."""


def place_in_order(
    setup: SchedulerSetup,
    objects: Mapping[str, Sequence[Object]],
    pods: Sequence[Object],
    progress: Callable[[int], None],
    stop: threading.Event,
    times: int = 1,
) -> list[Placement]:
    """Place `pods` among `objects`, afresh each time. Raises `SimulationUnavailable`.

    `progress` is told how many pods are done, over all the times.
    """
    placements: list[Placement] = []
    while len(placements) < times:
        feed = _Feed(objects, pods)
        with running(setup, feed, stop, memory_for(objects, len(pods))) as scheduler:
            # One process serves them all, unless it has bound a volume, which cannot be taken back.
            while len(placements) < times and not feed.has_bound_volumes:
                feed.clear()
                placements.append(
                    _place_once(
                        scheduler, feed, pods, lambda done: progress(len(placements) * len(pods) + done)
                    )
                )
    return placements


def _place_once(
    scheduler: Scheduler, feed: "_Feed", pods: Sequence[Object], progress: Callable[[int], None]
) -> Placement:
    def report_progress() -> None:
        progress(len(feed.bound) + len(feed.reasons))

    waiting = [key_of(pod) for pod in pods]
    # A pod may fit only once another is placed, so rounds go on for as long as they place any.
    while waiting:
        scheduler.wait_until(lambda: feed.has_sent("pods") and scheduler.is_ready(), report_progress)
        feed.offer(waiting)
        scheduler.wait_until(feed.is_drained, report_progress)
        rest = [pod for pod in waiting if pod not in feed.bound]
        waiting = rest if len(rest) < len(waiting) else []
    return Placement(feed.bound, {pod: without_preemption(reason) for pod, reason in feed.reasons.items()})


class _Feed(Cluster):
    def __init__(self, objects: Mapping[str, Sequence[Object]], pods: Sequence[Object]) -> None:
        super().__init__(objects)
        self.pods |= {key_of(pod): pod for pod in pods}
        self._claims = {key_of(claim): claim for claim in objects.get(volumes.CLAIMS, ())}
        classes = objects.get("storageclasses", ())
        self._drivers = {each["metadata"]["name"]: each["provisioner"] for each in classes}
        self._queue: deque[str] = deque()
        self._offered: set[str] = set()
        self._lock = threading.Lock()
        self.has_bound_volumes = False

    def clear(self) -> None:
        """Delete the pods that were placed."""
        with self._lock:
            for pod, node in self.bound.items():
                self.publish("pods", "DELETED", self._on(pod, node))
            self.bound, self.reasons = {}, {}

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
            self._decide(pod, "MODIFIED", self._on(pod, self.bound[pod]))
            return True

    def report(self, pod: str, update: Object) -> None:
        with self._lock:
            if pod in self._offered and (reason := unschedulable_reason(update)):
                self.reasons[pod] = reason
                self._decide(pod, "DELETED", self.pods[pod])

    def update(self, resource: str, item: Object) -> Object | None:
        """Complete the scheduler's choice of a volume for a claim, or of a node to provision one on."""
        self.has_bound_volumes |= resource in (volumes.VOLUMES, volumes.CLAIMS)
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

    def _on(self, pod: str, node: str) -> Object:
        return self.pods[pod] | {"spec": self.pods[pod]["spec"] | {"nodeName": node}}

    def _decide(self, pod: str, event: str, item: Object) -> None:
        self._offered.remove(pod)
        self.decisions += 1
        self.publish("pods", event, item)
        self._fill_window()

    def _fill_window(self) -> None:
        while self._queue and len(self._offered) < WINDOW:
            self._offered.add(pod := self._queue.popleft())
            self.publish("pods", "ADDED", self.pods[pod])

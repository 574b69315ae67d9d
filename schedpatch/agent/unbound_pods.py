"""The cluster's pods that have no node, as a watch keeps them, and for how long each has been so."""

import math
import threading
from collections.abc import Callable, Collection
from time import monotonic

from schedpatch.cluster import rescue
from schedpatch.cluster.pods import CANARY, STALLED_SECONDS, Pod

FAILING_SECONDS = 3
"""How long a pod must fail. The scheduler tries again after 1 s, so a single slip is not reported."""


class UnboundPods:
    def __init__(self, wake: Callable[[], None] = lambda: None) -> None:
        self._wake, self._lock = wake, threading.Lock()
        self._pods: dict[str, tuple[Pod, float]] = {}
        """The failing and the untried ones by uid, with the time at which they became so."""
        self._earlier: dict[str, tuple[Pod, float]] = {}
        self._progress_at: dict[str, float] = {}
        self.turned_down_at = -math.inf
        """When a pod was last found to fit nowhere."""
        self._placed_at = -math.inf
        self._is_watched = self._has_news = False

    def forget(self) -> None:
        """Start afresh, as a new watch sends every pod again."""
        with self._lock:
            self._earlier, self._pods = self._pods or self._earlier, {}

    def update(self, pod: Pod, is_unbound: bool) -> None:
        if pod.metadata.name == CANARY:
            return
        uid, now = pod.metadata.uid, monotonic()
        is_waiting = is_unbound and not pod.metadata.deletion_timestamp
        with self._lock:
            known = self._pods.pop(uid) if uid in self._pods else self._earlier.pop(uid, None)
            before, since = known or (None, now)
            if is_waiting and (pod.is_failing or not pod.decision):
                is_same = before is not None and before.is_failing == pod.is_failing
                self._pods[uid] = pod, since if is_same else now
            elif is_waiting:
                self.turned_down_at = now
            elif before and not (before.decision or pod.metadata.deletion_timestamp or rescue.is_ours(pod)):
                self._placed_at = now
            if before and not before.decision and (pod.decision or not is_waiting):
                self._progress_at[pod.spec.scheduler_name] = now
            self._has_news, was_watched, self._is_watched = True, self._is_watched, True
        if not was_watched:
            self._wake()

    def need_watching(self, profiles: Collection[str]) -> bool:
        """Return whether to look again soon. While the caller does so, no change wakes it."""
        with self._lock:
            waiting = (pod for pod, _ in self._pods.values() if pod.spec.scheduler_name in profiles)
            self._is_watched, self._has_news = self._has_news or any(waiting), False
            return self._is_watched

    def failing(self, profiles: Collection[str]) -> list[Pod]:
        return [pod for pod in self._older_than(FAILING_SECONDS, profiles) if pod.is_failing]

    def is_placing_beside(self, failing: Collection[Pod]) -> bool:
        """Return whether none of these still fails, or a new pod has been placed since the last began to."""
        with self._lock:
            began = [known[1] for pod in failing if (known := self._pods.get(pod.metadata.uid))]
        return self._placed_at >= max(began, default=-math.inf)

    def stalled(self, profiles: Collection[str]) -> list[Pod]:
        """Return the pods that wait untried while the scheduler decides on none, for any profile."""
        progress = (self._progress_at.get(name, -math.inf) for name in profiles)
        if monotonic() - max(progress, default=0) < STALLED_SECONDS:
            return []
        waiting = self._older_than(STALLED_SECONDS, profiles)
        return [pod for pod in waiting if pod.is_untried]

    def _older_than(self, seconds: float, profiles: Collection[str]) -> list[Pod]:
        with self._lock:
            old = [pod for pod, since in self._pods.values() if monotonic() - since >= seconds]
        return sorted((pod for pod in old if pod.spec.scheduler_name in profiles), key=str)

"""Asking a scheduler which nodes its filters allow for a pod, and how it scores them.

The only extender is our own. It notes the nodes that reach it and passes none, so nothing is bound, pods do
not affect each other, and no tie is ever broken.
"""

import contextlib
import re
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

from schedpatch.config.documents import dig
from schedpatch.host import sandbox
from schedpatch.simulator import config_edits
from schedpatch.simulator.cluster import OWN_EXTENDER, Cluster, Object, key_of, unschedulable_reason
from schedpatch.simulator.isolation import SchedulerSetup
from schedpatch.simulator.placement import Scheduler, memory_for, running, without_preemption

ObjectLists = Mapping[str, Sequence[Object]]
DECISION_SECONDS = 10
SECONDS_PER_OBJECT = 0.001
"""How much longer the scheduler may take to read a larger cluster."""
_EXTENDER = {
    "urlPrefix": OWN_EXTENDER,
    "filterVerb": "filter",
    "prioritizeVerb": "prioritize",
    "weight": 1,
    "nodeCacheCapable": True,
    "httpTimeout": "60s",
}
_SCORE = re.compile(r'"Plugin scored node for pod".* plugin="([^"]+)" node="([^"]+)" score=(-?\d+)')


class ScoringFailed(Exception):
    """A plugin could not score the pod, so the scheduler does not place it."""


@dataclass(frozen=True)
class Fit:
    """The scheduler's answer for one pod."""

    names: Sequence[str]
    mask: bytes
    """A byte for each of `names`, since sets of 5,000 nodes would take forty times the memory."""
    reason: str
    """What it says of the nodes that it turns down."""
    preempts: bool = False

    @property
    def nodes(self) -> set[str]:
        return set(compress(self.names, self.mask))


@dataclass(frozen=True)
class Questions:
    _scheduler: Scheduler
    _cluster: "_Recorder"

    def fits(self, pods: Sequence[Object]) -> dict[str, Fit]:
        """Return the answers by pod. One with a scheduling gate has none if it is held; put those first."""
        cluster = self._cluster
        awaited = {key_of(pod) for pod in pods if not pod["spec"].get("schedulingGates")}
        for pod in pods:
            cluster.offer(pod)
        self._scheduler.wait_until(lambda: awaited <= cluster.reasons.keys(), timeout=DECISION_SECONDS)
        return {key: cluster.fit(key) for key in map(key_of, pods) if key in cluster.reasons}

    def scores(self, pod: Object) -> dict[str, dict[str, int]]:
        """Return each plugin's weighted score for each node that fits. Raises `ScoringFailed`.

        Ask this last, since the pod takes its room.
        """
        cluster = self._cluster
        cluster.to_score = key = key_of(pod)
        cluster.offer(pod)
        self._scheduler.wait_until(
            lambda: cluster.scored.is_set() or key in cluster.reasons, timeout=DECISION_SECONDS
        )
        if not cluster.scored.is_set():
            raise ScoringFailed(cluster.reasons[key])
        scores: dict[str, dict[str, int]] = defaultdict(dict)
        for plugin, node, score in _SCORE.findall(self._scheduler.box.output(sandbox.OUTPUT_BYTES)):
            scores[node][plugin] = int(score)
        return scores


@contextlib.contextmanager
def asking(setup: SchedulerSetup, objects: ObjectLists, stop: threading.Event) -> Iterator[Questions]:
    """Start a scheduler whose setup has no extenders to call. Raises `SimulationUnavailable`."""
    setup = replace(
        setup.edited(config_edits.try_every_node),
        extenders=[*setup.extenders, _EXTENDER],
        logging_flags={"vmodule": "schedule_one=10"},
    )
    cluster, size = _Recorder(objects), sum(map(len, objects.values()))
    with running(setup, cluster, stop, memory_for(objects, 0)) as scheduler:
        scheduler.wait_until(scheduler.is_ready, timeout=DECISION_SECONDS + SECONDS_PER_OBJECT * size)
        yield Questions(scheduler, cluster)


def fits(
    setup: SchedulerSetup, objects: ObjectLists, pods: Sequence[Object], stop: threading.Event
) -> dict[str, Fit]:
    if not pods:
        return {}
    with asking(setup, objects, stop) as questions:
        return questions.fits(pods)


class _Recorder(Cluster):
    def __init__(self, objects: ObjectLists) -> None:
        super().__init__(objects)
        self.to_score, self.scored = "", threading.Event()
        self._names = [node["metadata"]["name"] for node in objects["nodes"]]
        self._masks: dict[str, bytes] = {}
        self._preempting: set[str] = set()

    def offer(self, pod: Object) -> None:
        self.pods[key_of(pod)] = pod
        self.publish("pods", "ADDED", pod)

    def fit(self, pod: str) -> Fit:
        reason = without_preemption(self.reasons[pod])
        return Fit(self._names, self._masks.get(pod, b""), reason, pod in self._preempting)

    def extend(self, verb: str, call: Object) -> object:
        call = {key.lower(): value for key, value in call.items()}  # The spelling varies by version.
        pod, names = key_of(call["pod"]), call["nodenames"]
        if verb == "prioritize":  # The plugins' scores are in the log by now.
            self.scored.set()
            return []
        if pod == self.to_score:  # A lone node is not scored, so it is passed twice.
            return {"NodeNames": names if names[1:] else names * 2}
        self._masks[pod] = bytes(map(set(names).__contains__, self._names))
        return {"NodeNames": []}

    def report(self, pod: str, update: Object) -> None:
        if dig(update, "status", "nominatedNodeName"):
            self._preempting.add(pod)
        if (reason := unschedulable_reason(update)) and pod not in self.reasons:
            self.publish("pods", "DELETED", self.pods[pod])  # Or it would be tried again.
            self.reasons[pod] = reason
            self.decisions += 1

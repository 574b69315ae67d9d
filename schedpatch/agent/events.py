"""Events on the Node, for what the agent finds outside a change. Each is sent when it first appears."""

from collections import deque
from collections.abc import Hashable

from schedpatch.agent.log import Deduplicator
from schedpatch.cluster import rollout
from schedpatch.cluster.connect import Api
from schedpatch.host import secrets
from schedpatch.model import NotYet, Refused, SchedpatchError, errors_in

REFUSED, HALTED, DRIFTED = "SchedulerChangeRefused", "SchedulerRolloutHalted", "SchedulerDrifted"
GAVE_WAY = "SchedulerGaveWay"
MAX_UNSENT = 20


def reason_for_input(error: SchedpatchError) -> str | None:
    """Return the Event reason, or None for a routine wait or a rollback, which has its own Event."""
    if any(each.code in (*rollout.HALTS, "input-failed") for each in errors_in(error.findings)):
        return HALTED
    return REFUSED if is_refusal(error) else None


def is_refusal(error: SchedpatchError) -> bool:
    return isinstance(error, Refused) and not isinstance(error, NotYet)


def codes_of(error: SchedpatchError) -> tuple[str, ...]:
    return tuple(finding.code for finding in errors_in(error.findings) or error.findings)


class EventRecorder(Deduplicator):
    def __init__(self) -> None:
        super().__init__()
        self._unsent: deque[tuple[str, str]] = deque(maxlen=MAX_UNSENT)

    def record(self, reason: str, message: str, key: Hashable) -> None:
        """Queue an Event, unless the last reconcile had one with this reason and key."""
        if self.is_new((reason, key)):
            self._unsent.append((reason, secrets.mask(message)))

    def send(self, api: Api, node: str) -> None:
        """Send the queued Events. On an `ApiError`, the rest stay queued."""
        while self._unsent:
            api.emit(node, *self._unsent[0], warning=True)
            self._unsent.popleft()

"""Events on the Node, for what the agent finds outside a change. Each is sent when it becomes true."""

from collections import deque
from collections.abc import Hashable

from schedpatch.cluster import rollout
from schedpatch.cluster.connect import Api
from schedpatch.host import secrets
from schedpatch.model import NotYet, Refused, SchedpatchError, errors_in

REFUSED, HALTED, DRIFTED = "SchedulerChangeRefused", "SchedulerRolloutHalted", "SchedulerDrifted"
MOST_UNSENT = 20


def reason_for_input(error: SchedpatchError) -> str | None:
    """None for a wait that is routine, and for a rollback, which the change itself announces."""
    if any(each.code in (*rollout.HALTS, "input-failed") for each in errors_in(error.findings)):
        return HALTED
    return REFUSED if is_refusal(error) else None


def is_refusal(error: SchedpatchError) -> bool:
    return isinstance(error, Refused) and not isinstance(error, NotYet)


class Events:
    def __init__(self) -> None:
        self._last_pass: set[Hashable] = set()
        self._this_pass: set[Hashable] = set()
        self._unsent: deque[tuple[str, str]] = deque(maxlen=MOST_UNSENT)

    def next_pass(self) -> None:
        self._last_pass, self._this_pass = self._this_pass, set()

    def note(self, reason: str, message: str, subject: Hashable) -> None:
        """`subject` stays the same for as long as this is no news, even if the message does not."""
        if (reason, subject) not in self._last_pass | self._this_pass:
            self._unsent.append((reason, secrets.mask(message)))
        self._this_pass.add((reason, subject))

    def send(self, api: Api, node: str) -> None:
        """Raises `ApiError`, and then keeps the rest for later."""
        while self._unsent:
            api.emit(node, *self._unsent[0], warning=True)
            self._unsent.popleft()

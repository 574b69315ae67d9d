"""Forms that this node has failed to apply, and when each is tried again."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from time import monotonic

from schedpatch.agent.backoff import retry_delay
from schedpatch.agent.resources.listing import DesiredResource, Listing
from schedpatch.cluster.resources import REFUSED, ROLLED_BACK, WAITING
from schedpatch.config.resource import CA_MISSING
from schedpatch.host import secrets
from schedpatch.model import SchedpatchError, errors_in

ROLLBACK_RETRY_MINUTES = (1, 5, 25)
"""Few, since each try restarts a scheduler, and on k3s the whole server."""
MESSAGE_LENGTH = 1000


@dataclass(frozen=True)
class Verdict:
    state: str
    reason: str = ""
    message: str = ""
    rollbacks: int = 0

    @classmethod
    def of(cls, state: str, error: SchedpatchError) -> "Verdict":
        """In the command line's words."""
        found = errors_in(error.findings) or error.findings
        message = " ".join(f"{str(each).rstrip('.')}. {each.remedy}".strip() for each in found)
        state = WAITING if found[0].code == CA_MISSING else state
        return cls(state, found[0].code, secrets.mask(message)[:MESSAGE_LENGTH])


@dataclass(frozen=True)
class Retry:
    verdict: Verdict
    since: float
    due: float


class RetrySchedule:
    def __init__(self) -> None:
        self._by_form: dict[tuple[str, str], Retry] = {}

    def get(self, asked: DesiredResource) -> Retry | None:
        return self._by_form.get(asked.key)

    def follow(self, listing: Listing, applied: Iterable[DesiredResource]) -> None:
        """Forget what is over, and recall from its status a rollback from before the agent's own restart."""
        both = {one.key for each in listing.asked for one in (each, each.last_good) if one}
        for asked in listing.asked:
            entry = asked.resource.entry(listing.node)
            if (
                entry
                and (entry.state, entry.digest) == (ROLLED_BACK, asked.form.digest)
                and not self.get(asked)
            ):
                self._rest(asked, Verdict(entry.state, entry.reason, entry.message, entry.rollbacks))
        live = both - {each.key for each in applied}
        self._by_form = {key: each for key, each in self._by_form.items() if key in live}

    def refused(self, asked: DesiredResource, error: SchedpatchError) -> None:
        """Any check may pass later, as when an extender has started. Only the binary's word is final."""
        now, earlier = monotonic(), self.get(asked)
        verdict = Verdict.of(WAITING, error)
        if verdict.reason == "scheduler-rejects":
            verdict = replace(verdict, state=REFUSED)
        since = earlier.since if earlier and earlier.verdict.reason == verdict.reason else now
        verdict = replace(verdict, rollbacks=earlier.verdict.rollbacks if earlier else 0)
        self._by_form[asked.key] = Retry(verdict, since, now + retry_delay(now - since))

    def rolled_back(self, asked: DesiredResource, error: SchedpatchError) -> None:
        earlier = self.get(asked)
        count = 1 + (earlier.verdict.rollbacks if earlier else 0)
        outlook = "It is not tried again until it changes."
        if count <= len(ROLLBACK_RETRY_MINUTES):
            outlook = f"It is tried again after {ROLLBACK_RETRY_MINUTES[count - 1]} min."
        failure = SchedpatchError(*(replace(each, remedy="") for each in error.findings))
        verdict = Verdict.of(ROLLED_BACK, failure)
        self._rest(asked, replace(verdict, message=f"{verdict.message} {outlook}", rollbacks=count))

    def _rest(self, asked: DesiredResource, verdict: Verdict) -> None:
        minutes = dict(enumerate(ROLLBACK_RETRY_MINUTES, 1)).get(verdict.rollbacks, math.inf)
        self._by_form[asked.key] = Retry(verdict, monotonic(), monotonic() + 60 * minutes)

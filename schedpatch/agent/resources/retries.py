"""The specs that this node has failed to apply, and when each is retried."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from time import monotonic

from schedpatch.agent.backoff import recheck_delay
from schedpatch.agent.resources.listing import DesiredResource, Listing, ParsedSpec
from schedpatch.cluster.resources import NO_RETRY, REFUSED, ROLLED_BACK, WAITING
from schedpatch.config.resource import CA_MISSING
from schedpatch.host import secrets
from schedpatch.model import ALLOWABLE, Refused, SchedpatchError, errors_in

ROLLBACK_RETRY_MINUTES = (1, 5, 25)
"""The delays after a rollback. They are few, since each try restarts the scheduler."""
MESSAGE_LENGTH = 1000


@dataclass(frozen=True)
class SyncStatus:
    state: str
    reason: str = ""
    message: str = ""
    rollbacks: int = 0

    @classmethod
    def of(cls, state: str, error: SchedpatchError) -> "SyncStatus":
        """Describe the error as the command line would."""
        found = errors_in(error.findings) or error.findings
        message = " ".join(f"{str(each).rstrip('.')}. {each.remedy}".strip() for each in found)
        state = WAITING if found[0].code == CA_MISSING else state
        return cls(state, found[0].code, secrets.mask(message)[:MESSAGE_LENGTH])

    @classmethod
    def of_check(cls, refused: Refused, spec: ParsedSpec) -> "SyncStatus":
        """Describe a check's refusal: Waiting if its reason passes with time, as an extender's may."""
        status = cls.of(WAITING, refused)
        is_lasting = status.reason in ("scheduler-rejects", "tls-unusable", *ALLOWABLE)
        is_lasting |= status.reason in ("unschedulable", "rehearsal-crashed") and not spec.extenders
        return replace(status, state=REFUSED) if is_lasting else status


@dataclass(frozen=True)
class Retry:
    status: SyncStatus
    since: float
    due: float


class RetrySchedule:
    def __init__(self) -> None:
        self._retries: dict[tuple[str, str], Retry] = {}

    def get(self, desired: DesiredResource) -> Retry | None:
        return self._retries.get(desired.key)

    def sync(self, listing: Listing, applied: Iterable[DesiredResource]) -> None:
        """Drop applied and deleted specs. Restore from the status any rollback before the agent started."""
        for desired in listing.desired:
            entry = desired.resource.entry(listing.node)
            is_rolled_back = entry and (entry.state, entry.digest) == (ROLLED_BACK, desired.parsed.digest)
            if entry and is_rolled_back and not self.get(desired):
                self._schedule(desired, SyncStatus(entry.state, entry.reason, entry.message, entry.rollbacks))
        live = {each.key for each in listing.all_specs()} - {each.key for each in applied}
        self._retries = {key: each for key, each in self._retries.items() if key in live}

    def record_refusals(self, batch: Mapping[str, DesiredResource], refusals: Mapping[str, Refused]) -> bool:
        """Schedule a retry for each refused member of the batch, and return whether there was one."""
        for name in (refused := batch.keys() & refusals.keys()):
            now, earlier = monotonic(), self.get(batch[name])
            status = SyncStatus.of_check(refusals[name], batch[name].parsed)
            since = earlier.since if earlier and earlier.status.reason == status.reason else now
            status = replace(status, rollbacks=earlier.status.rollbacks if earlier else 0)
            delay = recheck_delay(refusals[name], now - since)
            self._retries[batch[name].key] = Retry(status, since, now + delay)
        return bool(refused)

    def record_rollback(self, desired: DesiredResource, error: SchedpatchError, *, is_final: bool) -> None:
        """`is_final` is for a failure that stopped pods or a whole server, which no retry may repeat."""
        earlier = self.get(desired)
        count = 1 + (earlier.status.rollbacks if earlier else 0)
        next_try = NO_RETRY
        if count <= len(ROLLBACK_RETRY_MINUTES) and not is_final:
            next_try = f"It is tried again after {ROLLBACK_RETRY_MINUTES[count - 1]} min."
        failure = SchedpatchError(*(replace(each, remedy="") for each in error.findings))
        status = SyncStatus.of(ROLLED_BACK, failure)
        self._schedule(desired, replace(status, message=f"{status.message} {next_try}", rollbacks=count))

    def _schedule(self, desired: DesiredResource, status: SyncStatus) -> None:
        # The message keeps this across restarts: Helm upgrades no CRD, so a new field could be dropped.
        delays = () if status.message.endswith(NO_RETRY) else ROLLBACK_RETRY_MINUTES
        minutes = dict(enumerate(delays, 1)).get(status.rollbacks, math.inf)
        self._retries[desired.key] = Retry(status, monotonic(), monotonic() + 60 * minutes)

"""Slow the agent down when another tool keeps reverting its changes, or a repair keeps failing."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from time import monotonic

from schedpatch.model import ALLOWABLE, NotYet, Plan, Refused, Revision, State, advise, errors_in, refusal
from schedpatch.model.remedies import APPLY
from schedpatch.operations import requests
from schedpatch.operations.change import pipeline
from schedpatch.operations.change.run import Change
from schedpatch.operations.repair import FREE_TRIES, WINDOW_SECONDS
from schedpatch.operations.session import Session

FIRST_DELAY_SECONDS = 60
"""The delay after the free tries. Each further try within the window doubles it."""
MIN_RETRY_SECONDS = 2.0
MAX_RETRY_SECONDS = 60.0
HARM_CHECK_FACTOR = 5


def retry_delay(lasted: float) -> float:
    """Return how long to wait before retrying a problem that has lasted this many seconds."""
    return min(max(lasted / 4, MIN_RETRY_SECONDS), MAX_RETRY_SECONDS)


def recheck_delay(refused: Refused, waited: float) -> float:
    """Return when to check a refused change again: later if that may list every pod."""
    return retry_delay(waited) * (HARM_CHECK_FACTOR if is_for_harm(refused) else 1)


def is_for_harm(refused: Refused) -> bool:
    return any(each.code in ALLOWABLE for each in errors_in(refused.findings))


def backing_off(what: str) -> Refused:
    message = f"something keeps reverting {what}, so the agent is slowing down"
    return refusal("backing-off", message, remedy="Have that tool keep schedpatch's wiring.")


@dataclass
class Backoff:
    session: Session
    _tries: list[float] = field(default_factory=list, init=False)
    _recovering: int | None = field(default=None, init=False)

    def record_try(self) -> None:
        self._tries.append(monotonic())

    @property
    def is_backing_off(self) -> bool:
        now = monotonic()
        self._tries = [when for when in self._tries if now - when < WINDOW_SECONDS]
        excess = len(self._tries) - FREE_TRIES
        return excess >= 0 and now < self._tries[-1] + FIRST_DELAY_SECONDS * 2**excess

    def check_repair(self) -> None:
        """Raise if the next repair has failed before, or has been repeated too often."""
        failures, is_backing_off = self._failed_repairs(), self.is_backing_off
        if not (failures or is_backing_off):
            return
        change = pipeline.preview(self.session, requests.repair())
        plan = change.plan
        for failed in failures:
            if plan.edits and set(plan.edits) <= set(failed.edits):
                message = f"the same repair has already failed: {failed.failure}"
                raise refusal("repair-failed", message, remedy=advise("Fix that, then run `{}`.", APPLY))
        if is_backing_off and _is_repeat(change.state, plan):
            raise backing_off(plan.edits[-1].path if plan.edits else "the scheduler's config")

    @contextlib.contextmanager
    def recovering(self) -> Iterator[None]:
        """Record a recovery, and raise if it keeps failing. Waiting for the rollout Lease is no try."""
        pending = self.session.store.pending()
        number = pending.number if pending else None
        if number == self._recovering and self.is_backing_off:
            raise backing_off("the files while they are being put back")
        self._recovering = number
        self.record_try()
        try:
            yield
        except NotYet:
            self._tries.pop()
            raise

    def record_repair(self, change: Change) -> None:
        if _is_repeat(change.state, change.plan):
            self.record_try()

    def _failed_repairs(self) -> list[Revision]:
        since_kept = takewhile(lambda each: each.outcome != "kept", self.session.store.newest_first())
        return [each for each in since_kept if each.command == "repair" and each.outcome == "rolled-back"]


def _is_repeat(state: State, plan: Plan) -> bool:
    """Return whether the plan redoes the recorded state, rather than follow a new base or version."""
    return bool(plan.edits or plan.restart) and plan.goal.needs == state.needs

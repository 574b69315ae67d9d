"""When the agent leaves drift alone, because repairing it would be a fight."""

from dataclasses import dataclass, field
from itertools import takewhile
from time import monotonic

from schedpatch.model import Finding, Node, NotYet, Plan, Refused, Revision, State, advise, refusal
from schedpatch.model.remedies import APPLY
from schedpatch.operations import requests
from schedpatch.operations.change import pipeline
from schedpatch.operations.change.run import Change
from schedpatch.operations.session import Session

FREE_TRIES = 3
FIRST_REST_SECONDS = 60
"""Doubled by each further try within the window."""
WINDOW_SECONDS = 1800
SOONEST_RETRY_SECONDS = 2.0
LATEST_RETRY_SECONDS = 60.0


def retry_delay(lasted: float) -> float:
    """The longer the same trouble has lasted, the less often it is looked at."""
    return min(max(lasted / 4, SOONEST_RETRY_SECONDS), LATEST_RETRY_SECONDS)


def wait_for_regenerators(session: Session, node: Node | None) -> None:
    if node and node.regenerators:
        for busy in session.host.system.processes(*node.regenerators):
            raise NotYet(Finding("error", "regenerating", f"waiting for {busy.argv[0]} to finish"))


@dataclass
class Backoff:
    _tries: list[float] = field(default_factory=list, init=False)

    def note_try(self) -> None:
        self._tries.append(monotonic())

    @property
    def is_resting(self) -> bool:
        now = monotonic()
        self._tries = [when for when in self._tries if now - when < WINDOW_SECONDS]
        excess = len(self._tries) - FREE_TRIES
        return excess >= 0 and now < self._tries[-1] + FIRST_REST_SECONDS * 2**excess


def backing_off(what: str) -> Refused:
    message = f"something keeps reverting {what}, so the agent is slowing down"
    return refusal("backing-off", message, remedy="Have that tool keep schedpatch's wiring.")


@dataclass
class RepairBackoff(Backoff):
    session: Session
    _recovering: int | None = field(default=None, init=False)

    def check(self) -> None:
        """Raises if the repair that is due should not be made now."""
        failures, resting = self._failed_repairs(), self.is_resting
        if not (failures or resting):
            return
        change = pipeline.preview(self.session, requests.repair())
        plan = change.plan
        for failed in failures:
            if plan.edits and set(plan.edits) <= set(failed.edits):
                message = f"this very repair has failed: {failed.failure}"
                raise refusal("repair-failed", message, remedy=advise("Mend that, then run `{}`.", APPLY))
        if resting and _repeats_itself(change.state, plan):
            raise backing_off(plan.edits[-1].path if plan.edits else "the scheduler's config")

    def note_recovery(self) -> None:
        """Raises if recoveries have been failing. The first try at one is never put off."""
        pending = self.session.store.pending()
        number = pending.number if pending else None
        if number == self._recovering and self.is_resting:
            raise backing_off("the files while they are being put back")
        self._recovering = number
        self.note_try()

    def note_repair(self, change: Change) -> None:
        if _repeats_itself(change.state, change.plan):
            self.note_try()

    def _failed_repairs(self) -> list[Revision]:
        since_kept = takewhile(lambda each: each.outcome != "kept", self.session.store.newest_first())
        return [each for each in since_kept if each.command == "repair" and each.outcome == "rolled-back"]


def _repeats_itself(state: State, plan: Plan) -> bool:
    """Following a new base or a new version is not repeating oneself."""
    return bool(plan.edits or plan.restart) and plan.goal.needs == state.needs

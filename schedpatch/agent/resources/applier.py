"""Apply SchedulerPatches in batches, so that the scheduler restarts as few times as possible."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from time import monotonic
from typing import Protocol

from schedpatch.agent.resources import selection
from schedpatch.agent.resources.listing import DesiredResource
from schedpatch.agent.resources.selection import Validator
from schedpatch.agent.resources.states import ResourceStates
from schedpatch.cluster.resources import PENDING
from schedpatch.cluster.rollout import RolloutGate, Rules
from schedpatch.model import Code, Finding, NotYet, Patch, Refused, SchedpatchError, State, is_resource
from schedpatch.operations import requests
from schedpatch.operations.change import pipeline
from schedpatch.operations.change.rules import REMOVE, ChangeRules
from schedpatch.operations.requests import Request
from schedpatch.operations.session import Session
from schedpatch.verify.extenders import binds_every_pod
from schedpatch.wiring.protocol import Wiring

NOT_CAUSED_BY_RESOURCES: tuple[Code, ...] = ("rollout-halted", "interrupted", "backing-off")


class Apply(Protocol):
    def __call__(self, wiring: Wiring, request: Request, *, is_paced: bool = True) -> None: ...


Batch = dict[str, DesiredResource]
MAX_RETRY_BATCH = 8
"""The most retries in a batch. Finding which of them still fail blocks the agent."""


LEADERS_TURN_SECONDS = 10
"""How long followers leave a removal to the leader, whose scheduler is the one that it may unblock."""


@dataclass
class BatchApplier:
    session: Session
    apply: Apply
    suspects: set[str] = field(default_factory=set)
    """Resources that were rolled back together. They are bisected to find the one at fault."""
    _failure: SchedpatchError | None = None
    _gate: RolloutGate = field(default_factory=RolloutGate)
    _retreating_since: float = math.inf

    def retreat(
        self, wiring: Wiring, states: ResourceStates, rules: ChangeRules, confirm: Callable[[], None]
    ) -> bool:
        """Take off what was deleted or has failed elsewhere, and return whether there was any."""
        if (kept := states.to_keep()) == states.recorded:
            self._retreating_since = math.inf
            return False
        self._retreating_since = min(self._retreating_since, monotonic())
        going, listing = states.recorded.keys() - kept.keys(), states.listing
        for leader in (each for each in listing.members if each.leader and each.name != listing.node):
            has_them = leader.has_agent and leader.report and not going.isdisjoint(leader.report.patches)
            if has_them and monotonic() - self._retreating_since < LEADERS_TURN_SECONDS:
                raise NotYet(
                    Finding("error", "rollout-busy", f"{leader.name} leads, so it removes them first")
                )
        self.apply(
            wiring, replace(requests.resources(list(kept.values()), states.held, rules), confirm=confirm)
        )
        self._retreating_since = math.inf
        return True

    def apply_next(
        self,
        wiring: Wiring,
        state: State,
        states: ResourceStates,
        validate: Validator,
        confirm: Callable[[], None],
    ) -> bool:
        """Try the next batch, and return whether there was one. Raises if all must wait."""

        def choice(offered: Sequence[Patch]) -> selection.Choice:
            in_force = (states.recorded.get(each.name) for each in states.listing.desired)
            return selection.choose(in_force, offered, validate)

        def request_for(chosen: selection.Choice) -> Request:
            kept = list(chosen.patches.values())
            only_removes = all(each in state.patches for each in kept)
            return requests.resources(kept, states.held, REMOVE if only_removes else None)

        if self._blame_all_suspects(states):
            return True
        batch = self._next_batch(states)
        patches = [each.parsed.patch for each in batch.values() if each.parsed.patch]
        chosen = choice(patches)
        if states.retry_schedule.record_refusals(batch, chosen.refusals):
            return True
        if chosen.patches == states.recorded and states.held == set(filter(is_resource, state.held)):
            self._gate = RolloutGate()
            return False
        try:
            self._wait_for_followers(states, batch)
            self.apply(
                wiring,
                replace(request_for(chosen), gate=self._gate, confirm=confirm),
                is_paced=not self.suspects,
            )
        except Refused as refused:
            if refused.has("rollout-halted"):  # A peer failed with this batch, and will bisect it.
                self.suspects, self._gate.blocker, self._failure = set(batch), None, None
            if isinstance(refused, NotYet) or refused.has(*NOT_CAUSED_BY_RESOURCES) or not batch:
                raise
            culprits = dict.fromkeys(batch, refused)
            if len(batch) > 1:
                culprits = self._culprits(batch, refused, lambda some: request_for(choice(some)))
            if not states.retry_schedule.record_refusals(batch, culprits):
                raise
        except SchedpatchError as failure:
            self._record_rollback(wiring, states, batch, failure)
        self._gate = RolloutGate()
        return True

    def _culprits(
        self, batch: Batch, refused: Refused, request_for: Callable[[Sequence[Patch]], Request]
    ) -> dict[str, Refused]:
        """Find which resources of a batch are refused. A preview cannot tell which of them fail a canary."""
        if refused.has("bind-failed"):
            return {
                name: refused
                for name, each in batch.items()
                if any(map(binds_every_pod, each.parsed.extenders))
            }
        if refused.has("unprovable"):
            return {name: refused for name, each in batch.items() if _needs_canary(each)}
        patches = (each.parsed.patch for each in batch.values())
        return selection.choose(
            (), patches, lambda some: pipeline.preview(self.session, request_for(some))
        ).refusals

    def _record_rollback(
        self, wiring: Wiring, states: ResourceStates, batch: Batch, failure: SchedpatchError
    ) -> None:
        if failure.has("interrupted") or not batch:
            raise failure
        self.suspects, self._failure = set(batch) if len(batch) > 1 else set(), failure
        if not self.suspects:
            is_final = failure.has("unschedulable") or wiring.supervisor.traits.restarts_api_server
            states.retry_schedule.record_rollback(next(iter(batch.values())), failure, is_final=is_final)

    def _blame_all_suspects(self, states: ResourceStates) -> bool:
        """Give up bisecting a failure that only the leader can see, if this node leads no more."""
        failure = self._failure
        if not (self.suspects and failure and failure.has("unschedulable")) or states.listing.me.leads:
            return False
        for each in states.untried():
            if each.name in self.suspects:
                states.retry_schedule.record_rollback(each, failure, is_final=True)
        self.suspects = set()
        return True

    def _next_batch(self, states: ResourceStates) -> Batch:
        due = [each for when, each in states.retries() if when <= monotonic()]
        batch = states.untried() or due[:MAX_RETRY_BATCH]
        suspects = [each for each in batch if each.name in self.suspects]
        self.suspects = {each.name for each in suspects}
        half = suspects[: max(1, len(suspects) // 2)]
        batch = half or batch
        # What one resource allows must not excuse another, so only those that allow the same go together.
        return {each.name: each for each in batch if _allowed_by(each) == _allowed_by(batch[0])}

    def _wait_for_followers(self, states: ResourceStates, batch: Batch) -> None:
        """Raise if a follower has yet to try a new spec."""
        listing = states.listing
        new = (each for each in batch.values() if states.status(each).state == PENDING)
        behind = {peer for each in new for peer in listing.peers(each) if peer.progress == "behind"}
        self._gate.check(listing.me, sorted(behind), Rules(leader_last=True))


def _allowed_by(desired: DesiredResource) -> tuple[str, ...]:
    return desired.parsed.patch.allow if desired.parsed.patch else ()


def _needs_canary(desired: DesiredResource) -> bool:
    return "config" in (desired.parsed.spec or ()) or any(map(binds_every_pod, desired.parsed.extenders))

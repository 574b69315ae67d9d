"""Apply SchedulerPatches in batches, so that the scheduler restarts as few times as possible."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from time import monotonic

from schedpatch.agent.backoff import Backoff
from schedpatch.agent.resources import selection
from schedpatch.agent.resources.listing import DesiredResource
from schedpatch.agent.resources.selection import Validator
from schedpatch.agent.resources.states import ResourceStates
from schedpatch.cluster.resources import PENDING
from schedpatch.cluster.rollout import RolloutGate, Rules
from schedpatch.model import Code, NotYet, Patch, Refused, SchedpatchError, State, is_resource
from schedpatch.operations import requests
from schedpatch.operations.change import pipeline
from schedpatch.operations.requests import Request
from schedpatch.operations.session import Session
from schedpatch.wiring.protocol import Wiring

NOT_CAUSED_BY_RESOURCES: tuple[Code, ...] = ("rollout-halted", "interrupted", "backing-off")
Apply = Callable[[Wiring, Request], None]
Batch = dict[str, DesiredResource]
MAX_RETRY_BATCH = 8
"""The most retries in a batch. Finding which of them still fail blocks the agent."""


@dataclass
class BatchApplier:
    session: Session
    backoff: Backoff
    apply: Apply
    suspects: set[str] = field(default_factory=set)
    """Resources that were rolled back together. They are bisected to find the one at fault."""
    _gate: RolloutGate = field(default_factory=RolloutGate)

    def apply_next(self, wiring: Wiring, state: State, states: ResourceStates, validate: Validator) -> bool:
        """Try the next batch, and return whether there was one. Raises if all must wait."""

        def choice(offered: Sequence[Patch]) -> selection.Choice:
            by_name = {patch.name: patch for patch in offered}
            names = (each.name for each in states.listing.desired)
            return selection.choose(([by_name.get(n), states.recorded.get(n)] for n in names), validate)

        def request_for(chosen: selection.Choice) -> Request:
            kept = list(chosen.patches.values())
            return requests.resources(kept, states.held, only_removes=all(p in state.patches for p in kept))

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
            self.apply(wiring, replace(request_for(chosen), gate=self._gate))
        except Refused as refused:
            if refused.has("rollout-halted"):  # A peer failed with this batch, and will bisect it.
                self.suspects, self._gate.blocker = set(batch), None
            if isinstance(refused, NotYet) or refused.has(*NOT_CAUSED_BY_RESOURCES) or not batch:
                raise
            culprits = dict.fromkeys(batch, refused)
            if len(batch) > 1:
                culprits = selection.choose(
                    ([each] for each in patches),
                    lambda some: pipeline.preview(self.session, request_for(choice(some))),
                ).refusals
            if not states.retry_schedule.record_refusals(batch, culprits):
                raise
        except SchedpatchError as failure:
            self._record_rollback(states, batch, failure)
        self._gate = RolloutGate()
        return True

    def _record_rollback(self, states: ResourceStates, batch: Batch, failure: SchedpatchError) -> None:
        if failure.has("interrupted"):
            raise failure
        if not batch:
            self.backoff.record_try()
            raise failure
        self.suspects = set(batch) if len(batch) > 1 else set()
        if not self.suspects:
            states.retry_schedule.record_rollback(next(iter(batch.values())), failure)

    def _next_batch(self, states: ResourceStates) -> Batch:
        due = [each for when, each in states.retries() if when <= monotonic()]
        batch = states.untried() or due[:MAX_RETRY_BATCH]
        suspects = [each for each in batch if each.name in self.suspects]
        self.suspects = {each.name for each in suspects}
        half = suspects[: max(1, len(suspects) // 2)]
        return {each.name: each for each in half or batch}

    def _wait_for_followers(self, states: ResourceStates, batch: Batch) -> None:
        """Raise if a follower has yet to try a new spec. A removal never waits: it may end an outage."""
        listing = states.listing
        new = (each for each in batch.values() if states.status(each).state == PENDING)
        behind = {peer for each in new for peer in listing.peers(each) if peer.progress == "behind"}
        self._gate.check(listing.me, sorted(behind), Rules(leader_last=True))

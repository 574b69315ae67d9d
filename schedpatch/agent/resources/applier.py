"""Bringing the node's patches into line with the resources, in as few restarts as will do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from time import monotonic

from schedpatch.agent.backoff import Backoff
from schedpatch.agent.resources import selection
from schedpatch.agent.resources.listing import DesiredResource
from schedpatch.agent.resources.states import ResourceStates
from schedpatch.cluster.resources import PENDING
from schedpatch.cluster.rollout import RolloutGate, Rules
from schedpatch.model import (
    Code,
    NotYet,
    Patch,
    Refused,
    SchedpatchError,
    State,
    is_resource,
)
from schedpatch.operations import requests
from schedpatch.operations.change import pipeline
from schedpatch.operations.requests import Request
from schedpatch.operations.session import Session
from schedpatch.wiring.protocol import Wiring

NO_RESOURCES_FAULT: tuple[Code, ...] = ("rollout-halted", "interrupted", "backing-off")
RETRIES_AT_ONCE = 8
"""Telling which of them still fail takes checks, during which nothing else is seen to."""


@dataclass
class BatchApplier:
    session: Session
    backoff: Backoff
    run: Callable[[Wiring, Request], None]
    suspects: set[str] = field(default_factory=set)
    """They were rolled back together, so they are tried by halves until one is left to blame."""
    _gate: RolloutGate = field(default_factory=RolloutGate)

    def step(self, wiring: Wiring, state: State, standing: ResourceStates, judge: selection.Judge) -> bool:
        """Returns whether anything was tried. Raises what keeps every resource waiting."""

        def choice(offered: Sequence[Patch]) -> selection.Choice:
            by_name = {patch.name: patch for patch in offered}
            names = (each.name for each in standing.listing.asked)
            return selection.choose(([by_name.get(n), standing.recorded.get(n)] for n in names), judge)

        def request_for(chosen: selection.Choice) -> Request:
            kept = list(chosen.patches.values())
            return requests.resources(kept, standing.held, only_removes=all(p in state.patches for p in kept))

        batch = self._batch(standing)
        patches = [each.form.patch for each in batch.values() if each.form.patch]
        chosen = choice(patches)
        if self._set_back(standing, batch, chosen.refusals):
            return True
        if chosen.patches == standing.recorded and standing.held == set(filter(is_resource, state.held)):
            self._gate = RolloutGate()
            return False
        try:
            self._wait_for_followers(standing, batch)
            self.run(wiring, replace(request_for(chosen), gate=self._gate))
        except Refused as refused:
            if refused.has(
                "rollout-halted"
            ):  # A peer failed with this very batch, and will try it by halves.
                self.suspects, self._gate.blocker = set(batch), None
            if isinstance(refused, NotYet) or refused.has(*NO_RESOURCES_FAULT) or not batch:
                raise
            culprits = dict.fromkeys(batch, refused)
            if len(batch) > 1:
                culprits = selection.choose(
                    ([each] for each in patches),
                    lambda some: pipeline.preview(self.session, request_for(choice(some))),
                ).refusals
            if not self._set_back(standing, batch, culprits):
                raise
        except SchedpatchError as failure:
            self._note_rollback(standing, batch, failure)
        self._gate = RolloutGate()
        return True

    def _batch(self, standing: ResourceStates) -> dict[str, DesiredResource]:
        due = [each for when, each in standing.retries() if when <= monotonic()]
        batch = standing.untried() or due[:RETRIES_AT_ONCE]
        suspects = [each for each in batch if each.name in self.suspects]
        self.suspects = {each.name for each in suspects}
        half = suspects[: max(1, len(suspects) // 2)]
        return {each.name: each for each in half or batch}

    @staticmethod
    def _set_back(
        standing: ResourceStates, batch: dict[str, DesiredResource], refusals: dict[str, Refused]
    ) -> bool:
        for name in batch.keys() & refusals.keys():
            standing.setbacks.refused(batch[name], refusals[name])
        return not batch.keys().isdisjoint(refusals)

    def _note_rollback(
        self, standing: ResourceStates, batch: dict[str, DesiredResource], failure: SchedpatchError
    ) -> None:
        if failure.has("interrupted"):
            raise failure
        if not batch:
            self.backoff.note_try()
            raise failure
        self.suspects = set(batch) if len(batch) > 1 else set()
        if not self.suspects:
            standing.setbacks.rolled_back(next(iter(batch.values())), failure)

    def _wait_for_followers(self, standing: ResourceStates, batch: dict[str, DesiredResource]) -> None:
        """Raise if a follower has yet to try a new spec. A removal never waits: it may end an outage."""
        listing = standing.listing
        new = (each for each in batch.values() if standing.verdict(each).state == PENDING)
        behind = {peer for each in new for peer in listing.peers(each) if peer.progress == "behind"}
        self._gate.check(listing.me, sorted(behind), Rules(leader_last=True))

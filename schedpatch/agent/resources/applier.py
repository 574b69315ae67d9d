"""Bringing the node's patches into line with the resources, in as few restarts as will do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from time import monotonic

from schedpatch.agent.backoff import Backoff, backing_off
from schedpatch.agent.pending_input import LEADER_PATIENCE_SECONDS
from schedpatch.agent.resources import selection
from schedpatch.agent.resources.listing import DesiredResource
from schedpatch.agent.resources.states import ResourceStates
from schedpatch.cluster import rollout
from schedpatch.cluster.resources import PENDING
from schedpatch.model import Finding, NotYet, Patch, Refused, SchedpatchError, State, errors_in, is_resource
from schedpatch.operations import requests
from schedpatch.operations.change import pipeline, turn
from schedpatch.operations.requests import Request
from schedpatch.operations.session import Session
from schedpatch.wiring.protocol import Wiring

RETRIES_AT_ONCE = 8
"""Telling which of them still fail takes checks, during which nothing else is seen to."""


@dataclass
class BatchApplier:
    session: Session
    backoff: Backoff
    run: Callable[[Request], object]
    suspects: set[str] = field(default_factory=set)
    """They were rolled back together, so they are tried by halves until one is left to blame."""
    _objection: Refused | None = None
    _awaited: list[str] = field(default_factory=list)
    _awaited_since: float = 0.0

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
            self._objection = None
            return False
        request = request_for(chosen)
        try:
            self._await_turn(wiring, standing, batch, request)
            self.run(request)
        except Refused as refused:
            if self._is_about_the_turn(refused, batch) or not batch:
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
        self._objection, self._awaited = None, []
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
        if not batch or self.session.stop.is_set():
            self.backoff.note_try()
            raise failure
        self.suspects = set(batch) if len(batch) > 1 else set()
        if not self.suspects:
            standing.setbacks.rolled_back(next(iter(batch.values())), failure)

    def _await_turn(
        self, wiring: Wiring, standing: ResourceStates, batch: dict[str, DesiredResource], request: Request
    ) -> None:
        if self.backoff.is_resting:
            raise backing_off("the files while they are being changed")
        # A removal does not wait: it may be all that stands between the leader and placing pods.
        behind = sorted(
            {
                peer.name
                for each in batch.values()
                if standing.listing.leads and standing.verdict(each).state == PENDING
                for peer in standing.listing.peers(each)
                if peer.state in ("", PENDING)
            }
        )
        if behind != self._awaited:
            self._awaited, self._awaited_since = behind, monotonic()
        if behind and monotonic() - self._awaited_since < LEADER_PATIENCE_SECONDS:
            message = f"this scheduler leads, so it goes after {', '.join(behind)}"
            raise NotYet(Finding("error", "standbys-first", message))
        if self._objection:  # Asking costs far less than the checks that come before a turn.
            turn.ask_again(self.session, wiring, request, self._objection)

    def _is_about_the_turn(self, refused: Refused, batch: dict[str, DesiredResource]) -> bool:
        """Such a refusal is no resource's fault."""
        codes = {each.code for each in errors_in(refused.findings)}
        if "rollout-halted" in codes:
            self.suspects, self._objection = set(batch), None
        elif codes & set(rollout.OBJECTIONS):
            self._objection = refused
        return isinstance(refused, NotYet) or bool(codes & {"rollout-halted", "interrupted", "backing-off"})

"""How each resource stands on this node, and which of them are to be tried."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from schedpatch.agent.resources.listing import DesiredResource, Listing
from schedpatch.agent.resources.retries import Retry, RetrySchedule, Verdict
from schedpatch.cluster import rollout
from schedpatch.cluster.resources import APPLIED, HELD, PENDING, REFUSED, ROLLED_BACK, WAITING
from schedpatch.model import Patch, Refused

_HELD = "was removed or changed by hand on this node, and stays so until the resource is edited or made anew"


@dataclass(frozen=True)
class ResourceStates:
    listing: Listing
    recorded: Mapping[str, Patch]
    held: frozenset[str]
    setbacks: RetrySchedule
    refusals: dict[str, Refused] = field(default_factory=dict)
    """Of the forms that make no config, alone or beside those of older resources."""

    def verdict(self, asked: DesiredResource) -> Verdict:
        if asked.form.problem:
            return Verdict.of(REFUSED, asked.form.problem)
        if asked.name in self.held:
            return Verdict(HELD, "held", _HELD)
        if asked.name in self.refusals:
            return Verdict.of(REFUSED, self.refusals[asked.name])
        if self.recorded.get(asked.name) == asked.form.patch:
            return Verdict(APPLIED)
        own = self.setbacks.get(asked)
        if own and own.verdict.state == ROLLED_BACK:  # The others wait for this node's next try.
            return own.verdict
        return self._from_peers(asked) or (own.verdict if own else Verdict(PENDING))

    def _from_peers(self, asked: DesiredResource) -> Verdict | None:
        """Return the verdict if the spec has failed or is blocked on another node."""
        rules = rollout.Rules(leader_last=True)
        blocker = rollout.decide(self.listing.me, self.listing.peers(asked), rules, stalled=math.inf)
        return Verdict.of(WAITING, blocker) if blocker else None

    def forms(self, asked: DesiredResource) -> Sequence[Patch | None]:
        """What the node would have for it, the best first. A bad edit thus costs no restart."""
        recorded = self.recorded.get(asked.name)
        if asked.name in self.held:
            return [recorded]
        # A form that cannot be had for now must not shut a newer resource out.
        is_stuck = self.setbacks.get(asked) or self._from_peers(asked)
        fallback = recorded or (asked.last_good.form.patch if asked.last_good else None)
        return [fallback] if is_stuck else [asked.form.patch, fallback]

    def untried(self) -> list[DesiredResource]:
        return [offer for offer, setback in self._offers() if setback is None]

    def retries(self) -> list[tuple[float, DesiredResource]]:
        """With the time at which each is due, the earliest first."""
        timed = ((setback.due, offer) for offer, setback in self._offers() if setback)
        return sorted(timed, key=lambda each: each[0])

    def _offers(self) -> list[tuple[DesiredResource, Retry | None]]:
        offers = []
        for asked in self.listing.asked:
            verdict, own, good = self.verdict(asked), self.setbacks.get(asked), asked.last_good
            if verdict.state == PENDING or (own and verdict is own.verdict):
                offers.append((asked, own))
            has_nothing = verdict.state != PENDING and asked.name not in {*self.recorded, *self.held}
            if has_nothing and good and good.form.patch and good.key != asked.key:
                offers.append((good, self.setbacks.get(good)))
        return offers

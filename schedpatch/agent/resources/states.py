"""Work out each resource's status on this node, and which resources to try next."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from schedpatch.agent.resources.listing import DesiredResource, Listing
from schedpatch.agent.resources.retries import Retry, RetrySchedule, SyncStatus
from schedpatch.cluster import rollout
from schedpatch.cluster.resources import APPLIED, HELD, PENDING, PREVIEWED, REFUSED, ROLLED_BACK, WAITING
from schedpatch.model import Patch, Refused

_HELD = "was removed or changed by hand on this node, and stays so until the resource is edited or recreated"


@dataclass(frozen=True)
class ResourceStates:
    listing: Listing
    recorded: Mapping[str, Patch]
    held: frozenset[str]
    retry_schedule: RetrySchedule
    refusals: dict[str, Refused] = field(default_factory=dict)
    """Why a spec does not compose, alone or with those of older resources."""

    def status(self, desired: DesiredResource) -> SyncStatus:
        if desired.parsed.problem:
            return SyncStatus.of(REFUSED, desired.parsed.problem)
        if desired.parsed.previewed:
            return SyncStatus(PREVIEWED)
        if desired.name in self.held:
            return SyncStatus(HELD, "held", _HELD)
        if desired.name in self.refusals:
            return SyncStatus.of(REFUSED, self.refusals[desired.name])
        if self.recorded.get(desired.name) == desired.parsed.patch and not self._must_come_off(desired):
            return SyncStatus(APPLIED)
        retry = self.retry_schedule.get(desired)
        if retry and retry.status.state == ROLLED_BACK:  # The others wait for this node's next try.
            return retry.status
        return self._from_peers(desired) or (retry.status if retry else SyncStatus(PENDING))

    def _from_peers(self, desired: DesiredResource) -> SyncStatus | None:
        """Return a Waiting status if the spec has failed or is blocked on another node."""
        rules = rollout.Rules(leader_last=True)
        blocker = rollout.decide(self.listing.me, self.listing.peers(desired), rules, stalled=math.inf)
        return SyncStatus.of(WAITING, blocker) if blocker else None

    def _must_come_off(self, desired: DesiredResource) -> bool:
        """Return whether its spec has failed on another node, and has never been on all."""
        is_settled = desired.last_good is not None and desired.last_good.key == desired.key
        return not is_settled and any(each.progress == "failed" for each in self.listing.peers(desired))

    def to_keep(self) -> dict[str, Patch]:
        """Return the recorded patches without those that were deleted, or that failed on another node."""
        kept: dict[str, Patch] = {}
        for each in (one for one in self.listing.desired if one.name in self.recorded):
            patch: Patch | None = self.recorded[each.name]
            if patch == each.parsed.patch and each.name not in self.held and self._must_come_off(each):
                patch = each.last_good.parsed.patch if each.last_good else None
            kept |= {each.name: patch} if patch else {}
        return kept

    def in_force(self, desired: DesiredResource) -> Patch | None:
        """Return the patch that stays if its spec cannot be had, so that a bad edit costs no restart."""
        last_good = (
            desired.last_good.parsed.patch if desired.last_good and desired.name not in self.held else None
        )
        return self.recorded.get(desired.name) or last_good

    def wanted(self, desired: DesiredResource) -> Patch | None:
        """Return its spec's patch, unless that cannot be applied yet and so must not win a conflict."""
        is_stuck = desired.name in self.held or self.retry_schedule.get(desired) or self._from_peers(desired)
        return None if is_stuck else desired.parsed.patch

    def untried(self) -> list[DesiredResource]:
        return [desired for desired, retry in self._attempts() if retry is None]

    def retries(self) -> list[tuple[float, DesiredResource]]:
        """Return the retries with the time at which each is due, earliest first."""
        timed = ((retry.due, desired) for desired, retry in self._attempts() if retry)
        return sorted(timed, key=lambda each: each[0])

    def _attempts(self) -> list[tuple[DesiredResource, Retry | None]]:
        attempts = []
        for desired in self.listing.desired:
            status, retry = self.status(desired), self.retry_schedule.get(desired)
            if status.state == PENDING or (retry and status is retry.status):
                attempts.append((desired, retry))
            lacks_patch = status.state != PENDING and desired.name not in {*self.recorded, *self.held}
            if lacks_patch and (good := desired.last_good) and good.parsed.patch and good.key != desired.key:
                attempts.append((good, self.retry_schedule.get(good)))
        return attempts

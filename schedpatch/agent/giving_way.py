"""Deciding when this node's scheduler should give the lead to one that can place pods."""

import contextlib
import math
from dataclasses import dataclass
from time import monotonic

from schedpatch.agent.scheduling import Scheduling
from schedpatch.cluster.errors import ApiError
from schedpatch.operations.session import Session
from schedpatch.verify import election
from schedpatch.wiring.protocol import Wiring

PATIENCE_SECONDS = 10
"""How long a fault may last first. An extender that is being restarted is back by then."""
INTERVAL_SECONDS = 120


@dataclass
class GivingWay:
    session: Session
    _leading_since: float = math.inf
    _gave_way_at: float = -math.inf

    def successor(self, wiring: Wiring, scheduling: Scheduling) -> str | None:
        """Return a node that has shown that it can place the pods which fail here, if it is time."""
        is_leading = scheduling.is_own_fault and election.leading_host(wiring) == election.this_host()
        self._leading_since = min(self._leading_since, monotonic()) if is_leading else math.inf
        if monotonic() < max(self._leading_since + PATIENCE_SECONDS, self._gave_way_at + INTERVAL_SECONDS):
            return None
        with contextlib.suppress(ApiError), self.session.api(wiring.node) as api:
            others = (each for each in api.members() if each.name != self.session.name_of(wiring.node))
            able = (
                each
                for each in others
                if each.ready and each.has_agent and each.report and each.report.can_lead
            )
            return next((each.name for each in able), None)
        return None

    def record(self) -> None:
        self._gave_way_at = monotonic()

"""Bounding the rate at which new input restarts the scheduler. Edits that come meanwhile share a restart."""

from dataclasses import dataclass
from time import monotonic

from schedpatch.model import Finding, NotYet
from schedpatch.wiring.protocol import Wiring

INTERVAL_SECONDS = 60
SERVER_INTERVAL_SECONDS = 180
"""The interval where the API server restarts too."""


@dataclass
class Pace:
    """Allows two restarts at once, so that a slip can be corrected, and then one in each interval."""

    interval: float | None = None
    _paid_off_at: float = 0

    def require_turn(self, wiring: Wiring) -> None:
        if monotonic() < self._paid_off_at - (interval := self._interval(wiring)):
            message = f"the scheduler was restarted just now, and is restarted at most every {interval:g} s"
            raise NotYet(Finding("error", "rate-limited", message))

    def record_restart(self, wiring: Wiring) -> None:
        interval, now = self._interval(wiring), monotonic()
        self._paid_off_at = min(max(self._paid_off_at, now) + interval, now + 2 * interval)

    def _interval(self, wiring: Wiring) -> float:
        if self.interval is not None:
            return self.interval
        return SERVER_INTERVAL_SECONDS if wiring.supervisor.traits.restarts_api_server else INTERVAL_SECONDS

"""Proof that a restart worked: a new process, healthy, reading the API, with the config, and staying up."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from schedpatch.config.access import stock_rules
from schedpatch.host import http
from schedpatch.host.clock import ChangeFailed, Clock
from schedpatch.host.processes import Instance
from schedpatch.host.root import Host
from schedpatch.model import Rendering, Rule
from schedpatch.verify import access, health
from schedpatch.wiring.protocol import Launch, Wiring

T = TypeVar("T")

READYZ_SINCE = 31
CACHE_SYNC_SECONDS = 20
AUTHENTICATION_SECONDS = 3
"""A new scheduler learns which client certificates to trust a moment after it starts serving."""


@dataclass
class Proof:
    """Each step raises `ChangeFailed`, or notes in `gaps` what could not be shown."""

    host: Host
    wiring: Wiring
    launch: Launch
    clock: Clock
    progress: Callable[[str], None]
    guard: Callable[[], None] = lambda: None
    """Raises if the ground has shifted under the change."""
    gaps: list[str] = field(default_factory=list)
    undoing: bool = False
    """Missing access is then noted, and does not fail the change."""
    _healthy_at: float = 0

    def of_health(self) -> Instance:
        self.progress("Waiting for the new scheduler")
        if not self._until(self.launch.instance):
            raise ChangeFailed(f"no new scheduler process started within {self.clock.timeout:g} s")
        self.progress("Waiting for it to be healthy")
        problem: str | None = None

        def healthy() -> Instance | None:
            nonlocal problem
            instance = self.launch.instance()
            problem = health.problem_with(self.wiring.node, instance) if instance else "it is gone"
            return None if problem else instance

        if instance := self._until(healthy):
            self._healthy_at = time.monotonic()
            return instance
        raise ChangeFailed(f"the new scheduler was not healthy within {self.clock.timeout:g} s: {problem}")

    def of_access(self, instance: Instance, api: access.SchedulerAccess, rendering: Rendering | None) -> None:
        self.progress("Checking that it can read the API")
        node = self.wiring.node
        needed = [
            *(stock_rules(node.version) if node.version else ()),
            *(rendering.rules if rendering else ()),
        ]
        try:
            if self._require(api, needed) and node.version and node.version.minor >= READYZ_SINCE:
                ready = self._until(
                    lambda: not health.problem_with(node, instance, "/readyz"), CACHE_SYNC_SECONDS
                )
                if not ready:
                    self.gaps.append("/readyz does not say that its caches are filled")
        except http.Unreachable as error:
            self.gaps.append(f"its API access was not verified: the API server could not be asked ({error})")

    def of_config(self, instance: Instance, rendering: Rendering) -> None:
        self.progress("Checking its /configz")
        result = health.Loaded()

        def readable() -> bool:
            nonlocal result
            result = health.loaded(self.host, self.wiring, instance, rendering)
            return result.read

        self._until(readable, AUTHENTICATION_SECONDS)
        if result.differences:
            raise ChangeFailed(f"the new scheduler runs another config: {'; '.join(result.differences)}")
        self.gaps += filter(None, [result.gap])

    def of_stability(self, instance: Instance) -> None:
        seconds = self.wiring.supervisor.settle_seconds
        self.progress(f"Watching that it stays up for {seconds:g} s")
        # The settling period is owed in full, however little is left of the timeout.
        self.clock = Clock(seconds, self.clock.stop, started=self._healthy_at)
        self._until(lambda: False)
        if problem := health.problem_with(self.wiring.node, instance):
            self._until(lambda: False)  # If it has just crashed, its own error says more.
            raise ChangeFailed(f"the new scheduler did not stay healthy: {problem}")

    def of_nothing_forbidden(self, api: access.SchedulerAccess) -> None:
        """Catches the needs of plugins that schedpatch knows nothing about."""
        if logged := access.forbidden_in(self.wiring.supervisor.log()):
            try:
                self._require(api, logged)
            except http.Unreachable as error:
                self.gaps.append(f"it logs `forbidden`, and the API server could not be asked why ({error})")

    def _require(self, api: access.SchedulerAccess, rules: list[Rule]) -> bool:
        lacking = "; ".join(finding.message for finding in access.as_findings(api.missing(rules)))
        if lacking and not self.undoing:
            raise ChangeFailed(lacking)
        if lacking:
            self.gaps.append(f"its API access is incomplete: {lacking}")
        return not lacking

    def _until(self, condition: Callable[[], T | None], limit: float | None = None) -> T | None:
        def watched() -> T | None:
            self.guard()
            if error := self.launch.crash():
                raise ChangeFailed(f"the scheduler crashed: {error}")
            return condition()

        return self.clock.until(watched, limit)

"""What a check is given."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from schedpatch.cluster.connect import Connect
from schedpatch.model import KubeVersion, Plan, Rendering
from schedpatch.verify.health import Health
from schedpatch.wiring.protocol import Wiring


@dataclass(frozen=True)
class Proposal:
    wiring: Wiring
    plan: Plan
    health: Health | None
    """None when offline."""
    connect: Connect
    given_version: KubeVersion | None
    dry_run: bool
    progress: Callable[[str], None]
    stop: threading.Event

    def restarts(self) -> bool:
        return self.plan.restart and self.health is not None

    def reconfigures(self) -> bool:
        return self.restarts() and self.plan.rendering is not None

    def removes(self) -> bool:
        return self.plan.restart and self.plan.rendering is None

    @property
    def rendering(self) -> Rendering:
        assert self.plan.rendering, "only a check that runs when the plan reconfigures may ask"
        return self.plan.rendering

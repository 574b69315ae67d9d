"""What a phase is given."""

from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from schedpatch.cluster.rollout import RolloutLease
from schedpatch.model import SCHEDULING_PROOFS, Finding, Gap, Node, Plan, Proven, Result, Revision, State
from schedpatch.operations.change.executor import Executor
from schedpatch.operations.change.handover import Handover
from schedpatch.operations.requests import Request
from schedpatch.operations.session import Session
from schedpatch.store.revisions import Store
from schedpatch.verify.health import Health
from schedpatch.wiring.protocol import Restart, Wiring


@dataclass(frozen=True)
class Job:
    session: Session
    request: Request
    store: Store
    dry_run: bool = False
    held: ExitStack = field(default_factory=ExitStack)
    """What a phase holds until the last one has run, such as the rollout Lease."""


@dataclass(frozen=True)
class Change:
    wiring: Wiring
    state: State
    plan: Plan
    health: Health | None
    """From before the change. None when offline."""
    needed: bool = False
    findings: list[Finding] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    """What could not be proven."""
    proofs: list[str] = field(default_factory=list)
    canary_was_bound: bool | None = None
    failure: str = ""
    """What is wrong with the scheduler after an uninstall, which is kept all the same."""
    hold: RolloutLease | None = None
    executor: Executor | None = None
    handover: Handover | None = None
    restart: Restart | None = None
    revision: Revision | None = None

    @property
    def node(self) -> Node:
        return self.wiring.node

    @property
    def restarted(self) -> bool:
        return self.restart is not None

    @property
    def verified(self) -> bool:
        return "health" in self.proofs and not (
            self.gaps or self.failure or SCHEDULING_PROOFS.isdisjoint(self.proofs)
        )

    def noting(self, *results: Result) -> "Change":
        return replace(
            self,
            findings=[*self.findings, *(each for each in results if isinstance(each, Finding))],
            gaps=[*self.gaps, *(each.reason for each in results if isinstance(each, Gap))],
            proofs=[*self.proofs, *(each.name for each in results if isinstance(each, Proven))],
        )

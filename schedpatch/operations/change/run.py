"""One request on its way through the pipeline, and what came of it."""

from dataclasses import dataclass, field, fields

from schedpatch.model import (
    ALLOWABLE,
    SCHEDULING_PROOFS,
    AffectedWorkload,
    Code,
    Finding,
    Gap,
    Node,
    Plan,
    Result,
    Revision,
    State,
)
from schedpatch.operations.requests import Request
from schedpatch.operations.session import Session
from schedpatch.store.revisions import Store
from schedpatch.verify.health import Health
from schedpatch.wiring.protocol import Wiring


@dataclass
class CheckedPlan:
    """A plan that has passed its checks, and the node as it was when the plan was made."""

    wiring: Wiring
    state: State
    plan: Plan
    health: Health | None
    """None when offline."""
    needed: bool = True
    """Whether there is anything to write, restart or record."""

    @property
    def node(self) -> Node:
        return self.wiring.node

    @property
    def is_repair(self) -> bool:
        """Whether it puts back the recorded config, or what that has become in an upgrade."""
        state, goal = self.state, self.plan.goal
        if not (state.needs and goal.needs and state.patches == goal.patches):
            return False
        return state.needs.digest == goal.needs.digest or state.version != goal.version


@dataclass(kw_only=True)
class RunResults:
    """What the checks and proofs have found so far."""

    findings: list[Finding] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    proofs: list[str] = field(default_factory=list)
    workloads: list[AffectedWorkload] = field(default_factory=list)
    restarted: bool = False

    def add(self, *results: Result) -> None:
        for each in results:
            if isinstance(each, Finding):
                self.findings.append(each)
            elif isinstance(each, Gap):
                self.gaps.append(each.reason)
            elif isinstance(each, AffectedWorkload):
                self.workloads.append(each)
            else:
                self.proofs.append(each.name)

    @property
    def verified(self) -> bool:
        return "health" in self.proofs and not self.gaps and not SCHEDULING_PROOFS.isdisjoint(self.proofs)


@dataclass(kw_only=True)
class Change(CheckedPlan, RunResults):
    """A finished run. It has no revision if nothing was changed."""

    revision: Revision | None


@dataclass
class Run(RunResults):
    session: Session
    request: Request
    store: Store
    dry_run: bool = False

    def brings_new_patches(self, checked: CheckedPlan) -> bool:
        """Return whether the change must be proven. A repair or an undo returns to what has worked."""
        return checked.plan.adds_to(checked.state) and not self.request.rules.is_way_out

    def allows(self, code: Code, checked: CheckedPlan) -> bool:
        """Return whether this refusal is accepted. One patch's `allow` never excuses another patch."""
        state, goal = checked.state, checked.plan.goal
        code = "workload-stranded" if code == "workloads-unchecked" else code
        if code in self.request.allow:
            return True
        if goal.patches != state.patches:
            new = [patch for patch in goal.patches if patch not in state.patches]
            return bool(new) and all(code in patch.allow for patch in new)
        return code in ALLOWABLE and (checked.is_repair or any(code in p.allow for p in state.patches))

    @property
    def lacks_rehearsal(self) -> bool:
        """Whether a rehearsal was due before the change, and could not be had."""
        return any(each.code == "not-rehearsed" for each in self.findings)

    def outcome(self, checked: CheckedPlan, revision: Revision | None = None) -> Change:
        results = {each.name: getattr(self, each.name) for each in fields(RunResults)}
        return Change(**vars(checked), **results, revision=revision)

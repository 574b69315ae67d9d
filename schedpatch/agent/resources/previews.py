"""Check and rehearse the SchedulerPatches that have `spec.preview`. Nothing here changes the node."""

import contextlib
import math
from dataclasses import astuple, dataclass, replace
from time import monotonic

from schedpatch.agent.backoff import recheck_delay
from schedpatch.agent.resources.listing import DesiredResource
from schedpatch.agent.resources.retries import MESSAGE_LENGTH, SyncStatus
from schedpatch.agent.resources.selection import Validator
from schedpatch.agent.resources.states import ResourceStates
from schedpatch.cluster.resources import (
    PENDING,
    PREVIEWED,
    REFUSED,
    WAITING,
    Preview,
    PreviewFinding,
    PreviewWorkload,
)
from schedpatch.host import secrets
from schedpatch.model import Finding, Patch, Refused, State
from schedpatch.operations import requests, results
from schedpatch.operations.change import pipeline
from schedpatch.operations.results import PlanResult
from schedpatch.operations.session import Session

MAX_DIFF_LENGTH = 64 * 1024
MAX_ITEMS = 50
"""The most findings, and the most workloads, in a status."""
_UNFINISHED = (
    "this node has an earlier spec that has not reached every node, and a preview changes none of them. "
    "Apply a spec without preview, or delete the resource."
)


@dataclass(frozen=True)
class Outcome:
    status: SyncStatus
    plan: PlanResult | None
    findings: list[Finding]
    basis: object
    """What was in force."""
    since: float
    due: float


class Previews:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._outcomes: dict[tuple[str, str], Outcome] = {}

    def run_next(self, state: State, states: ResourceStates, validate: Validator) -> float | None:
        """Make one preview that is due, so that no change waits long, and return when the next is."""
        wanted = [each for each in states.listing.desired if each.parsed.previewed]
        basis = requests.digest_of(state.patches), state.needs, state.version
        self._outcomes = {
            each.key: outcome
            for each in wanted
            if (outcome := self._outcomes.get(each.key)) and outcome.basis == basis
        }
        if (first := min(wanted, key=self._due, default=None)) and self._due(first) <= monotonic():
            self._outcomes[first.key] = self._run(first, states, validate, basis)
        due = min(map(self._due, wanted), default=math.inf)
        return None if due == math.inf else due

    def status(self, desired: DesiredResource, states: ResourceStates) -> SyncStatus:
        if (outcome := self._outcomes.get(desired.key)) is None:
            return SyncStatus(PENDING)
        settled = desired.last_good.parsed.patch if desired.last_good else None
        if outcome.status.state == PREVIEWED and states.recorded.get(desired.name, settled) != settled:
            return SyncStatus(WAITING, "rollout-unfinished", _UNFINISHED)
        return outcome.status

    def preview(self, desired: DesiredResource, node: str) -> Preview | None:
        outcome = self._outcomes.get(desired.key)
        return _summary(outcome, node, desired.resource.metadata.generation) if outcome else None

    def _due(self, desired: DesiredResource) -> float:
        return self._outcomes[desired.key].due if desired.key in self._outcomes else 0

    def _run(
        self, desired: DesiredResource, states: ResourceStates, validate: Validator, basis: object
    ) -> Outcome:
        assert desired.parsed.previewed
        patches = [*(p for p in states.recorded.values() if p.name != desired.name), desired.parsed.previewed]
        earlier, status, plan = self._outcomes.get(desired.key), SyncStatus(PREVIEWED), None
        since, due = earlier.since if earlier else monotonic(), math.inf
        is_valid = False
        try:
            validate(patches)
            is_valid = True
            plan = self._plan(patches, states)
            findings = plan.findings
        except Refused as refused:
            findings, status = list(refused.findings), SyncStatus.of(REFUSED, refused)
            if is_valid:  # The reason may pass, and the diff is still worth seeing.
                status, due = (
                    SyncStatus.of_check(refused, desired.parsed),
                    monotonic() + recheck_delay(refused, monotonic() - since),
                )
                with contextlib.suppress(Refused):
                    plan = earlier.plan if earlier else self._plan(patches, states, force=True)
        if desired.name in states.recorded:
            findings = [_still_in_force(desired, states), *findings]
        return Outcome(status, plan, findings, basis, since, due)

    def _plan(self, patches: list[Patch], states: ResourceStates, *, force: bool = False) -> PlanResult:
        request = requests.resources(patches, states.held)
        return results.of_plan(pipeline.preview(replace(self._session, force=force), request))


def _still_in_force(desired: DesiredResource, states: ResourceStates) -> Finding:
    which = "this same" if states.recorded[desired.name] == desired.parsed.previewed else "its earlier"
    message = f"{which} spec is in force, and stays so: a preview takes nothing back"
    remedy = "Deleting the resource removes it. To go back, apply another spec without preview."
    return Finding("warning", "preview", message, remedy=remedy)


def _summary(outcome: Outcome, node: str, generation: int) -> Preview:
    plan = outcome.plan
    diff = "\n".join(each.diff for each in plan.edits) if plan else ""
    if len(diff) > MAX_DIFF_LENGTH:
        diff = diff[:MAX_DIFF_LENGTH] + "\n(the rest is cut off)"
    worst_first = sorted(secrets.mask_all(outcome.findings), key=lambda each: each.severity != "error")
    listed = (
        PreviewFinding(
            each.severity, each.code, each.message[:MESSAGE_LENGTH], each.where, each.remedy[:MESSAGE_LENGTH]
        )
        for each in worst_first[:MAX_ITEMS]
    )
    workloads = (
        PreviewWorkload(*astuple(replace(each, misplaced_pods=each.misplaced_pods[:MAX_ITEMS])))
        for each in (plan.workloads[:MAX_ITEMS] if plan else ())
    )
    return Preview(node, generation, diff, tuple(listed), tuple(workloads))

"""One pass of the agent: take up a new input, repair drift, and know when to leave things alone."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING

from schedpatch.agent.inputs import Input
from schedpatch.agent.monitoring import Monitor
from schedpatch.cluster.members import ApiError
from schedpatch.host import processes, secrets
from schedpatch.model import Finding, Node, NotYet, Refused, SchedpatchError, State, Stranded
from schedpatch.operations import coordination, requests, road
from schedpatch.operations.planning import make_plan
from schedpatch.operations.requests import Request, Wish
from schedpatch.operations.session import Session

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger

SOON = 2.0
LATER = 60.0
LEADER_PATIENCE_SECONDS = 180
"""Longer than a kubelet takes to refresh a ConfigMap. A standby with no agent holds the leader this long."""
FIGHT_WINDOW_SECONDS = 1800
FREE_REPAIRS = 3


@dataclass
class Attempt:
    """What is known of the current input."""

    digest: str
    since: float = field(default_factory=time.monotonic)
    after_revision: int = 0
    """Failures up to here belong to an earlier time that this input was given."""
    told_to_wait: bool = False


@dataclass
class Keeper:
    session: Session
    input: Input
    monitor: Monitor
    log: FilteringBoundLogger
    node: Node | None = None
    _attempt: Attempt | None = None
    _repairs: list[float] = field(default_factory=list)
    _problems: list[SchedpatchError] = field(default_factory=list)
    _said: set[Finding] = field(default_factory=set)

    def tend(self) -> float | None:
        """Returns how soon to look again even if nothing changes."""
        said, self._problems = self._said.copy(), []
        for step in (self._wait_for_regenerator, self._take_up_input, self._repair):
            try:
                step()
            except SchedpatchError as error:
                self._problems.append(error)
                self._say(error.findings, routine=isinstance(error, NotYet))
                if step == self._wait_for_regenerator or isinstance(error, Stranded):
                    break
        problem = secrets.mask(str(self._problems[0])) if self._problems else None
        if problem is None:
            if self.monitor.problem:
                self.log.info("in sync")
            self._said -= {finding for finding in said if finding.severity == "error"}
        self.monitor.problem = problem
        reported = self._report()
        if any(isinstance(error, NotYet) for error in self._problems):
            return SOON
        return LATER if self._problems or not reported else None

    def _wait_for_regenerator(self) -> None:
        try:
            self.node = self.session.detect(self.session.store.state()).node
        finally:  # A manifest may be missing just because it is being replaced.
            names = self.node.regenerators if self.node and self.session.host.live else ()
            if busy := next(processes.running(*names), None):
                raise NotYet(Finding("error", "regenerating", f"waiting for {busy.argv[0]} to finish"))

    def _take_up_input(self) -> None:
        given, store = self.input.read(), self.session.store
        request, state = requests.agent_input(given.patches), store.state()
        if self._attempt is None or self._attempt.digest != request.input:
            self._attempt = Attempt(
                request.input, after_revision=store.next_number() - 1 if self._attempt else 0
            )
            self.log.info("input read", input=request.input, patches=[patch.name for patch in given.patches])
            self._say(given.findings)
        attempt = self._attempt
        if request.input == (state.agent_input or requests.digest_of(())):
            return
        for failed in store.failures():
            if failed.input == request.input and failed.number > attempt.after_revision:
                raise Refused(
                    Finding(
                        "error", "input-failed", f"this input failed: {failed.failure}", remedy="Change it."
                    )
                )
        patient = time.monotonic() - attempt.since < LEADER_PATIENCE_SECONDS
        try:
            self._travel(replace(request, after_standbys=patient, needs_cluster=attempt.told_to_wait))
        except Refused as refused:
            attempt.told_to_wait |= any(each.code in coordination.OBJECTIONS for each in refused.findings)
            raise

    def _repair(self) -> None:
        store = self.session.store
        state = store.state()
        if store.pending() is None:
            if state.needs is None:
                return
            self._refuse_to_fight(state)
        if self._travel(requests.repair()):
            self._repairs.append(time.monotonic())
            self.monitor.repairs.inc()

    def _refuse_to_fight(self, state: State) -> None:
        now = time.monotonic()
        self._repairs = [when for when in self._repairs if now - when < FIGHT_WINDOW_SECONDS]
        excess = len(self._repairs) - FREE_REPAIRS
        resting = excess >= 0 and now < self._repairs[-1] + LATER * 2**excess
        failed = next((each for each in self.session.store.failures() if each.command == "repair"), None)
        if not (resting or failed):
            return
        plan = make_plan(self.session, self.session.detect(state), state, Wish.unchanged(state))
        if failed and plan.edits and set(plan.edits) <= set(failed.edits):
            message = f"this very repair has failed: {failed.failure}"
            raise Refused(
                Finding("error", "repair-failed", message, remedy="Mend that, then run `schedpatch apply`.")
            )
        if resting and plan.edits:
            message = f"something keeps reverting {plan.edits[-1].path}, so repairs are slowing down"
            raise Refused(
                Finding("error", "backing-off", message, remedy="Have that tool keep schedpatch's wiring.")
            )

    def _travel(self, request: Request) -> bool:
        """Whether the scheduler's files had to change."""
        try:
            change = road.travel(self.session, request)
        except SchedpatchError as error:
            if not isinstance(error, Refused):
                self.monitor.rollbacks.inc()
            raise
        self._say(change.findings)
        if revision := change.revision:
            names = [patch.name for patch in revision.state.patches]
            self.log.info(
                "change kept",
                revision=revision.number,
                reason=request.command,
                patches=names,
                verified=change.verified,
                unverified=change.gaps,
            )
        return bool(change.plan.edits or change.plan.restart)

    def _say(self, findings: Sequence[Finding], *, routine: bool = False) -> None:
        """Once, not at every retry."""
        for finding in findings:
            if finding not in self._said:
                self._said.add(finding)
                level = "info" if finding.severity == "note" or routine else finding.severity
                getattr(self.log, level)(str(finding), code=finding.code, remedy=finding.remedy)

    def _report(self) -> bool:
        try:
            if kept := next(self.session.store.kept(), None):
                self.monitor.last_change.set(
                    datetime.fromisoformat(kept.time.replace("Z", "+00:00")).timestamp()
                )
            if self.node and self.session.host.live and self.session.uses_cluster:
                self._publish(self.node)
        except (ApiError, Refused) as error:
            self._say([Finding("warning", "unreported", f"cannot report to the cluster: {error}")])
            return False
        return True

    def _publish(self, node: Node) -> None:
        stranded = any(isinstance(error, Stranded) for error in self._problems)
        report = coordination.report(
            self.session, node, "stranded" if stranded else None, self.monitor.problem or ""
        )
        digest = self._attempt.digest if self._attempt else ""
        if report.halted and not any(
            each.code in ("input-failed", "change-failed") for p in self._problems for each in p.findings
        ):
            report = replace(report, failed_input="", halted=False, message=self.monitor.problem or "")
        if not self._problems:
            report = replace(report, agent_input=digest)
        with self.session.api(node) as api:
            api.publish(self.session.name_of(node), report)

"""One pass of the agent: finish what a dead run left, take up a new input, repair drift, and report."""

import contextlib
from collections.abc import Iterator
from time import monotonic

from schedpatch.agent.backoff import RepairBackoff, wait_for_regenerators
from schedpatch.agent.inputs import Input
from schedpatch.agent.log import AgentLog
from schedpatch.agent.monitoring import Monitor
from schedpatch.agent.pending_input import PendingInput
from schedpatch.cluster.members import ApiError
from schedpatch.model import Finding, Node, NotYet, Refused, RolledBack, SchedpatchError, Stranded, refusal
from schedpatch.operations import reports, requests
from schedpatch.operations.change import handover, pipeline
from schedpatch.operations.change.job import Change
from schedpatch.operations.change.policy import REPAIR
from schedpatch.operations.session import Session
from schedpatch.store import lock
from schedpatch.wiring.protocol import Wiring

SOONEST_RETRY_SECONDS = 2.0
LATEST_RETRY_SECONDS = 60.0


class Reconciler:
    def __init__(self, session: Session, source: Input, monitor: Monitor, log: AgentLog) -> None:
        self._session, self._input, self._monitor, self._log = session, source, monitor, log
        self._backoff = RepairBackoff(session)
        self._pending: PendingInput | None = None
        self._node: Node | None = None
        """As last seen."""
        self._troubles: set[str] = set()
        self._troubled_since = 0.0
        # Of the current pass:
        self._problems: list[SchedpatchError] = []
        self._changed = self._drifted = False

    def reconcile(self) -> float | None:
        """Returns how soon to look again even if no file changes; None if there is no call to."""
        self._log.next_pass()
        self._problems, self._changed, self._drifted = [], False, True
        with self._noting_problems():
            wiring = self._detect()
            self._recover()
            with self._noting_problems():  # A bad input is no reason to let the patches in force lapse.
                self._take_up_input(wiring)
            if not (self._changed or self._session.stop.is_set()):
                self._repair(wiring)
            self._drifted = False
            self._require_proof()
        self._show_standing()
        reported = self._report()
        return 0 if self._changed else self._retry_delay(reported)

    def _detect(self) -> Wiring:
        try:
            wiring = self._session.detect(self._session.store.state())
            self._node = wiring.node
            return wiring
        finally:  # A manifest may be missing just because it is being replaced.
            wait_for_regenerators(self._session, self._node)

    def _recover(self) -> None:
        """Ahead of everything else, which would be judged against files that are half changed."""
        session = self._session
        if session.store.spilled():
            with lock.held(session.host):
                session.store.gather()
        if session.store.pending():
            with lock.held(session.host):
                self._backoff.note_recovery()
                self._log.findings(pipeline.recover_in_turn(session, session.store, REPAIR.queueing))
                if unrecorded := session.store.pending():
                    message = f"cannot record that revision {unrecorded.number} was undone"
                    raise refusal("state-unwritable", message, remedy="Free some space for the state folder.")
            self._changed = True

    def _take_up_input(self, wiring: Wiring) -> None:
        given = self._input.read()
        request = requests.agent_input(given.patches)
        if self._pending is None or self._pending.request.input != request.input:
            self._pending = PendingInput(
                self._session, request, given.patches, self._backoff, self._input.configmap
            )
            self._log.info("input read", input=request.input, patches=[each.name for each in given.patches])
            self._log.findings(given.findings)
        if self._pending.is_done(wiring):
            self._pending.withdraw_failures()
            return
        try:
            self._run(self._pending.next_try(wiring))
        except SchedpatchError as error:
            self._pending.note(error)
            raise

    def _repair(self, wiring: Wiring) -> None:
        if self._session.store.state().needs is None:
            if self._node and self._node.wired:
                raise Refused(requests.STATE_LOST)
            if not handover.left_behind(wiring.host, wiring.supervisor.supervision):
                return
        self._backoff.check()
        try:
            change = self._run(requests.repair())
        except (RolledBack, Stranded):
            self._backoff.note_try()
            raise
        self._backoff.note_repair(change)
        if change.plan.edits or change.plan.restart:
            self._monitor.repairs.inc()

    def _require_proof(self) -> None:
        """As a problem it is looked at again, and the other nodes are told when it is over."""
        if doubt := reports.doubt_about(self._session, self._session.store)[1]:
            raise NotYet(Finding("error", "unproven", f"the last change is not proven: {doubt}"))

    def _run(self, request: requests.Request) -> Change:
        try:
            change = pipeline.run(self._session, request)
        except (RolledBack, Stranded):
            self._changed = True
            self._monitor.rollbacks.inc()
            raise
        self._log.findings(change.findings)
        if change.revision:
            self._changed = True
            self._log.info(
                "change kept",
                revision=change.revision.number,
                reason=request.command,
                patches=[patch.name for patch in change.revision.state.patches],
                verified=change.verified,
                proofs=change.proofs,
                unverified=change.gaps,
            )
        return change

    @contextlib.contextmanager
    def _noting_problems(self) -> Iterator[None]:
        try:
            yield
        except SchedpatchError as error:
            self._problems.append(error)
            self._log.findings(error.findings, routine=isinstance(error, NotYet))

    def _show_standing(self) -> None:
        with contextlib.suppress(Refused):
            self._monitor.show_last_change(self._session.store.kept())
        if self._problems:
            self._monitor.problem = str(self._problems[0])
        elif self._changed:  # The next pass, which follows at once, finds out whether that was all.
            self._monitor.problem = "checking a change"
        elif held := self._pending.held() if self._pending else []:
            self._monitor.problem = f"removed or replaced by hand: {', '.join(held)}"
            self._log.findings([Finding("warning", "held", self._monitor.problem)])
        elif self._monitor.problem:
            self._monitor.problem = None
            self._log.info("in sync")

    def _report(self) -> bool:
        """False if it must be tried again."""
        session = self._session
        if not (self._node and session.has_cluster):
            return True
        if lock.is_held(session.host):  # The command that is changing the node speaks for it.
            return False
        asked = self._pending.request.input if self._pending else ""
        message = "; ".join(map(str, self._problems))
        try:
            report = reports.of(session, self._node, message, asked=asked, drifted=self._drifted)
            with session.api(self._node) as api:
                api.publish(session.name_of(self._node), report)
        except (ApiError, Refused) as error:
            self._log.findings([Finding("warning", "unreported", f"cannot report to the cluster: {error}")])
            return False
        return True

    def _retry_delay(self, reported: bool) -> float | None:
        """The longer the same trouble has lasted, the less often it is looked at."""
        troubles = {finding.code for problem in self._problems for finding in problem.findings}
        if not reported:
            troubles.add("unreported")
        if troubles != self._troubles:
            self._troubles, self._troubled_since = troubles, monotonic()
        if not troubles:
            return None
        lasted = monotonic() - self._troubled_since
        return min(max(lasted / 4, SOONEST_RETRY_SECONDS), LATEST_RETRY_SECONDS)

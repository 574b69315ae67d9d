"""One reconcile: recover an interrupted change, apply the inputs, repair drift, and report."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from time import monotonic

from schedpatch.agent import events
from schedpatch.agent.backoff import Backoff, backing_off, retry_delay
from schedpatch.agent.inputs import AgentInput
from schedpatch.agent.log import AgentLog
from schedpatch.agent.monitoring import Monitor
from schedpatch.agent.pending_input import PendingInput
from schedpatch.agent.resources.controller import ResourceController
from schedpatch.cluster.members import ApiError
from schedpatch.model import Finding, NotYet, Refused, RolledBack, SchedpatchError, Stranded, refusal
from schedpatch.operations import reports, requests
from schedpatch.operations.change import coordination, handover, pipeline
from schedpatch.operations.change.rules import REPAIR
from schedpatch.operations.change.run import Change
from schedpatch.operations.session import Session
from schedpatch.store import lock
from schedpatch.wiring.protocol import Wiring


class Reconciler:
    def __init__(self, session: Session, source: AgentInput, monitor: Monitor, log: AgentLog) -> None:
        self._session, self._input, self._monitor, self._log = session, source, monitor, log
        self._backoff = Backoff(session)
        self._pending: PendingInput | None = None
        self._events = events.EventRecorder()
        self.resources = ResourceController(session, log, self._backoff, self._apply_input)
        self._wiring: Wiring | None = None
        self._retry_codes: set[str] = set()
        self._retrying_since = 0.0
        # Reset by each reconcile:
        self._problems: list[SchedpatchError] = []
        self._changed = self._drifted = self._refused = False

    def reconcile(self) -> float | None:
        """Reconcile once. Return the seconds until a requeue, or None to wait for a change."""
        for each in (self._log, self._events, self.resources):
            each.next_pass()
        self._problems, self._changed, self._drifted, self._refused = [], False, True, False
        with self._collecting_errors(self._record_drift_event):
            wiring = self._detect()
            self._recover()
            # A bad input must not keep the patches in force from being repaired.
            with self._collecting_errors(self._record_input_event):
                self._reconcile_input(wiring)
            if self._may_change and self._session.has_cluster:
                self.resources.reconcile(wiring, leaving=self._input.retired or not self._input.resources)
            if self._may_change:
                self._repair(wiring)
            self._drifted = False
            self._require_proof()
        self._update_monitor()
        reported = self._report()
        return 0 if self._changed else self._retry_delay(reported)

    @property
    def _may_change(self) -> bool:
        """Allow one change for each reconcile, since a change outdates the detected wiring."""
        return not (self._changed or self._session.stop.is_set())

    def _detect(self) -> Wiring:
        try:
            self._wiring = self._session.detect(self._session.store.state())
            return self._wiring
        finally:  # A manifest may be missing just because it is being replaced.
            if self._wiring and (regenerators := self._wiring.node.regenerators):
                for busy in self._session.host.system.processes(*regenerators):
                    raise NotYet(Finding("error", "regenerating", f"waiting for {busy.argv[0]} to finish"))

    def _recover(self) -> None:
        """Finish any interrupted change first, so that nothing else reads half-changed files."""
        session = self._session
        if session.store.in_fallback_dir():
            with lock.hold(session.host):
                session.store.move_from_fallback_dir()
        if session.store.pending():
            with lock.hold(session.host):
                self._backoff.record_recovery()
                self._log.findings(pipeline.recover(session, session.store, REPAIR.queueing))
                if unrecorded := session.store.pending():
                    message = f"cannot record that revision {unrecorded.number} was undone"
                    raise refusal("state-unwritable", message, remedy="Free some space for the state folder.")
            self._changed = True

    def _reconcile_input(self, wiring: Wiring) -> None:
        given = self._input.read()
        request = requests.agent_input(given.patches, retiring=self._input.retired)
        if self._pending is None or self._pending.request.input != request.input:
            self._pending = PendingInput(self._session, request, given.patches, self._input.configmap)
            self._log.info("input read", input=request.input, patches=[each.name for each in given.patches])
            self._log.findings(given.findings)
        if self._pending.is_done(wiring):
            reports.withdraw_failures(self._session, request)
            return
        self._pending.require_not_failed()
        self._apply_input(wiring, self._pending.request)

    def _apply_input(self, wiring: Wiring, request: requests.Request) -> None:
        """Carry out a request from the folder or the SchedulerPatches, unless it still has to wait."""
        if self._backoff.is_backing_off:
            raise backing_off("the files while they are being changed")
        coordination.recheck(self._session, wiring, request)
        try:
            self._run(request)
        except (RolledBack, Stranded) as error:
            if error.has("interrupted") or self._session.store.pending():  # It will be tried again.
                self._backoff.record_try()
            raise

    def _repair(self, wiring: Wiring) -> None:
        if self._session.store.state().needs is None:
            if wiring.node.wired:
                raise Refused(requests.STATE_LOST)
            if not handover.left_behind(wiring.host, wiring.supervisor.supervision):
                return
        self._backoff.check_repair()
        try:
            change = self._run(requests.repair())
        except (RolledBack, Stranded):
            self._backoff.record_try()
            raise
        self._backoff.record_repair(change)
        if change.plan.edits or change.plan.restart:
            self._monitor.repairs.inc()
            what = ", ".join(edit.path for edit in change.plan.edits) or "the running scheduler"
            message = f"repaired what was not as the recorded patches need it: {what}"
            self._events.record(events.DRIFTED, message, what)

    def _require_proof(self) -> None:
        """Raise if the last change is unproven, so that it is checked again and the peers are told."""
        if reason := reports.unverified_reason(self._session, self._session.store)[1]:
            raise NotYet(Finding("error", "unproven", f"the last change is not proven: {reason}"))

    def _run(self, request: requests.Request) -> Change:
        try:
            change = pipeline.execute(self._session, request)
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
    def _collecting_errors(self, record_event: Callable[[SchedpatchError], None]) -> Iterator[None]:
        try:
            yield
        except SchedpatchError as error:
            self._problems.append(error)
            self._log.findings(error.findings, routine=isinstance(error, NotYet))
            record_event(error)

    def _record_input_event(self, error: SchedpatchError) -> None:
        if reason := events.reason_for_input(error):
            self._refused = reason == events.REFUSED
            self._events.record(reason, str(error), (self._input_digest, *events.codes_of(error)))

    def _record_drift_event(self, error: SchedpatchError) -> None:
        if events.is_refusal(error):
            message = f"cannot keep the node as recorded: {error}"
            self._events.record(events.DRIFTED, message, events.codes_of(error))

    @property
    def _input_digest(self) -> str:
        return self._pending.request.input if self._pending else ""

    def _update_monitor(self) -> None:
        with contextlib.suppress(Refused):
            self._monitor.set_last_change_metric(self._session.store.kept())
        if self._problems:
            self._monitor.problem = str(self._problems[0])
        elif self._changed:  # The next pass, which follows at once, finds out whether that was all.
            self._monitor.problem = "checking a change"
        elif held := self._pending.patches_not_applied() if self._pending else []:
            self._monitor.problem = f"removed or replaced by hand: {', '.join(held)}"
            self._log.findings([Finding("warning", "held", self._monitor.problem)])
        elif self._monitor.problem:
            self._monitor.problem = None
            self._log.info("in sync")

    def _report(self) -> bool:
        """Publish the node's report and Events. Return False if that must be retried."""
        session, wiring = self._session, self._wiring
        if not (wiring and session.has_cluster):
            return True
        if lock.is_held(session.host):  # The command that is changing the node reports for it.
            return False
        message, name = "; ".join(map(str, self._problems)), session.name_of(wiring.node)
        try:
            report = reports.of(
                session, wiring.node, message, wanted=self._input_digest, drifted=self._drifted
            )
            report = replace(report, refused=self._refused)
            if not self._changed:
                is_unproven = report.unproven_input or (self._drifted and not wiring.node.wired)
                self.resources.report(wiring, self._problems[-1] if is_unproven and self._problems else None)
            with session.api(wiring.node) as api:
                if api.reports().get(name) != report.encode():
                    api.publish(name, report)
                self._events.send(api, name)
        except (ApiError, Refused) as error:
            self._log.findings([Finding("warning", "unreported", f"cannot report to the cluster: {error}")])
            return False
        return True

    def _retry_delay(self, reported: bool) -> float | None:
        retry_codes = self.resources.retry_codes.union(*map(events.codes_of, self._problems))
        if not reported:
            retry_codes.add("unreported")
        now = monotonic()
        if retry_codes != self._retry_codes:
            self._retry_codes, self._retrying_since = retry_codes, now
        delays = [retry_delay(now - self._retrying_since)] if retry_codes else []
        if self.resources.due is not None:
            delays.append(max(0, self.resources.due - now))
        return min(delays, default=None)

"""One reconcile: recover an interrupted change, apply the inputs, repair drift, and report."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from time import monotonic

from schedpatch.agent import events
from schedpatch.agent.backoff import Backoff, backing_off, retry_delay
from schedpatch.agent.giving_way import GivingWay
from schedpatch.agent.halted_input import InputWatch
from schedpatch.agent.inputs import AgentInput
from schedpatch.agent.log import AgentLog
from schedpatch.agent.monitoring import Monitor
from schedpatch.agent.pacing import Pace
from schedpatch.agent.pending_input import PendingInput
from schedpatch.agent.publisher import Publisher
from schedpatch.agent.resources.controller import ResourceController
from schedpatch.agent.scheduling import Scheduling, SchedulingWatch
from schedpatch.cluster.errors import ApiError
from schedpatch.host import secrets
from schedpatch.model import Finding, NotYet, Refused, RolledBack, SchedpatchError, Stranded, refusal
from schedpatch.operations import reports, requests
from schedpatch.operations.change import coordination, handover, pipeline
from schedpatch.operations.change.rules import REMOVE, REPAIR, RETREAT, ChangeRules
from schedpatch.operations.change.run import Change
from schedpatch.operations.prestart import run_prestart
from schedpatch.operations.repair import require_no_regenerator
from schedpatch.operations.session import Session
from schedpatch.store import lock
from schedpatch.verify import election
from schedpatch.wiring.protocol import Wiring


class Reconciler:
    def __init__(
        self,
        session: Session,
        source: AgentInput,
        monitor: Monitor,
        log: AgentLog,
        scheduling: SchedulingWatch,
        pace: Pace,
    ) -> None:
        self._session, self._input, self._monitor, self._log = session, source, monitor, log
        self._scheduling_watch, self._pace = scheduling, pace
        # A way out has its own count, so that no other trouble holds it up.
        self._backoff, self._way_out_backoff = Backoff(session), Backoff(session)
        self._pending: PendingInput | None = None
        self._input_watch, self._giving_way = InputWatch(session), GivingWay(session)
        self._events, self._publisher = events.EventRecorder(), Publisher(session, log)
        self.resources = ResourceController(session, log, monitor, self._apply_input)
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
            self._follow_binary(wiring)
            # A bad input must not keep the patches in force from being repaired.
            with self._collecting_errors(self._record_input_event):
                if self._may_change:
                    self._reconcile_input(wiring)
            if self._may_change and self._session.has_cluster:
                leaving = self._input.retired or not self._input.resources
                self.resources.reconcile(wiring, self._retreat_rules(wiring), leaving=leaving)
            if self._may_change:
                self._repair(wiring)
            self._drifted = False
            self._require_proof()
        with self._collecting_errors(lambda error: None):
            if self._may_change and self._wiring:
                self._give_way(self._wiring)
        self._update_monitor()
        reported = self._report()
        return 0 if self._changed else self._retry_delay(reported)

    @property
    def _may_change(self) -> bool:
        """Allow one change for each reconcile, since a change outdates the detected wiring."""
        return not (self._changed or self._session.stop.is_set())

    @property
    def _scheduling(self) -> Scheduling:
        return self._scheduling_watch.latest or Scheduling()

    def _retreat_rules(self, wiring: Wiring) -> ChangeRules:
        """Return how a patch is taken off. Two k3s servers restart at once only to end an outage."""
        if not wiring.supervisor.traits.restarts_api_server:
            return RETREAT
        is_urgent = self._scheduling.failing_pods and election.leading_host(wiring) == election.this_host()
        return RETREAT if is_urgent else REMOVE

    def _detect(self) -> Wiring:
        try:
            self._wiring = self._session.detect(self._session.store.state())
            return self._wiring
        finally:  # A manifest may be missing just because it is being replaced.
            if self._wiring:
                require_no_regenerator(self._session, self._wiring)

    def _recover(self) -> None:
        """Finish any interrupted change first, so that nothing else reads half-changed files."""
        session = self._session
        if session.store.in_fallback_dir():
            with lock.hold(session.host):
                session.store.move_from_fallback_dir()
        if session.store.pending():
            with lock.hold(session.host):
                if not session.store.pending():  # It was a command's, which has just finished.
                    self._changed = True
                    return
                with self._backoff.recovering():
                    self._log.findings(pipeline.recover(session, session.store, REPAIR.queueing))
                if unrecorded := session.store.pending():
                    message = f"cannot record that revision {unrecorded.number} was undone"
                    raise refusal("state-unwritable", message, remedy="Free some space for the state folder.")
            self._changed = True

    def _follow_binary(self, wiring: Wiring) -> None:
        """Render for an upgraded server before it starts, as the pre-start hook would."""
        node, rendered_for = wiring.node, self._session.store.state().version
        is_upgraded = node.version and rendered_for and node.version.minor != rendered_for.minor
        if self._may_change and self._session.has_live_scheduler and node.service_binary and is_upgraded:
            self._log.findings(findings := run_prestart(self._session))
            self._changed = any(each.code == "rerendered" for each in findings)

    def _reconcile_input(self, wiring: Wiring) -> None:
        given = self._input.read()
        recorded = self._session.store.state().patches
        request = requests.agent_input(given.patches, recorded, retiring=self._input.retired)
        if self._pending is None or self._pending.request.input != request.input:
            self._pending = PendingInput(self._session, request, given.patches, self._input.configmap)
            self._log.info("input read", input=request.input, patches=[each.name for each in given.patches])
            self._log.findings(given.findings)
        if self._pending.is_done(wiring):
            reports.withdraw_failures(self._session, request)
            if retreat := self._input_watch.retreat(wiring, self._retreat_rules(wiring)):
                self._apply_input(wiring, retreat)
            return
        with self._pending.attempt():
            self._apply_input(wiring, self._pending.request)

    def _apply_input(self, wiring: Wiring, request: requests.Request, *, is_paced: bool = True) -> None:
        """Carry out a request from the folder or the SchedulerPatches, unless it still has to wait."""
        is_way_out = request.rules.is_way_out
        backoff = self._way_out_backoff if is_way_out else self._backoff
        if backoff.is_backing_off:
            raise backing_off("the files while they are being changed")
        if is_paced and not (is_way_out or self._scheduling.outage):
            self._pace.require_turn(wiring)
        if not request.rules.queueing.overrides_blockers:
            coordination.recheck(self._session, wiring, request)
        try:
            has_restarted = self._run(request).restarted
        except (RolledBack, Stranded) as error:
            if is_way_out or error.has("interrupted") or self._session.store.pending():  # It is tried again.
                backoff.record_try()
            if not (is_way_out or error.has("interrupted")):
                self._pace.record_restart(wiring)
            raise
        if has_restarted and not is_way_out:
            self._pace.record_restart(wiring)

    def _give_way(self, wiring: Wiring) -> None:
        if self._session.store.state().installed and (
            node := self._giving_way.successor(wiring, self._scheduling)
        ):
            try:
                self._run(requests.give_way())
            finally:
                if self._changed:
                    self._giving_way.record()
            message = f"restarted the scheduler, which placed no pods, since {node} can"
            self._log.findings([Finding("warning", "gave-way", message)])
            self._events.record(events.GAVE_WAY, message, node)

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
        if outage := self._scheduling.outage:
            self._monitor.problem = str(outage)
            self._log.findings([outage])
        elif self._problems:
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
        is_published = True
        try:
            report = reports.of(
                session, wiring.node, message, wanted=self._input_digest, drifted=self._drifted
            )
            failing = secrets.mask(str(self._scheduling.failure or ""))[: reports.MESSAGE_LENGTH]
            report = replace(
                report, refused=self._refused, failing=failing, can_lead=self._scheduling.can_lead
            )
            self._monitor.set_patches_metric(report.patches_digest)
            if not self._changed:
                is_published = self._publisher.publish(wiring)  # First, so that what is Ready can be shown.
                is_unproven = report.unproven_input or (self._drifted and not wiring.node.wired)
                unproven = self._problems[-1] if is_unproven and self._problems else None
                self.resources.report(wiring, unproven, self._scheduling_watch.latest)
            with session.api(wiring.node) as api:
                if api.reports().get(name) != report.encode():
                    api.publish(name, report)
                self._events.send(api, name)
        except (ApiError, Refused) as error:
            self._log.findings([Finding("warning", "unreported", f"cannot report to the cluster: {error}")])
            return False
        return is_published

    def _retry_delay(self, reported: bool) -> float | None:
        retry_codes = self.resources.retry_codes.union(*map(events.codes_of, self._problems))
        if not reported:
            retry_codes.add("unreported")
        if self._scheduling.is_own_fault:
            retry_codes.add("gave-way")
        with contextlib.suppress(Refused):
            if not self._input_watch.is_settled:
                retry_codes.add("node-behind")
        now = monotonic()
        if retry_codes != self._retry_codes:
            self._retry_codes, self._retrying_since = retry_codes, now
        delays = [retry_delay(now - self._retrying_since)] if retry_codes else []
        if self.resources.due is not None:
            delays.append(max(0, self.resources.due - now))
        return min(delays, default=None)

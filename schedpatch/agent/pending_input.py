"""One input on its way in: whether it is still to be applied, and whether it may be tried now."""

from dataclasses import dataclass, field, replace
from time import monotonic

from schedpatch.agent.backoff import Backoff, backing_off
from schedpatch.cluster import rollout
from schedpatch.model import Refused, SchedpatchError, refusal
from schedpatch.operations import reports
from schedpatch.operations.change import turn
from schedpatch.operations.change.policy import Queueing
from schedpatch.operations.requests import Request
from schedpatch.operations.session import Session
from schedpatch.store import lock
from schedpatch.wiring.protocol import Wiring

LEADER_PATIENCE_SECONDS = 180
"""Longer than a kubelet takes to refresh a ConfigMap. A follower with no agent holds the leader this long."""


@dataclass
class PendingInput:
    session: Session
    request: Request
    _backoff: Backoff = field(default_factory=Backoff)
    _objection: Refused | None = None
    """The cluster's latest."""
    _heard: set[str] = field(default_factory=set)
    _last_news: float = 0.0

    @property
    def is_done(self) -> bool:
        return self.request.input == (self.session.store.state().agent_input or reports.NO_INPUT)

    def next_try(self, wiring: Wiring) -> Request:
        """Raises if there is no point in one."""
        for failed in reports.failed_inputs(self.session.store):
            if failed.input == self.request.input:
                message = f"this input failed and was rolled back: {failed.failure}"
                raise refusal("input-failed", message, remedy="Change it.")
        if self._backoff.is_resting:
            raise backing_off("the files while they are being changed")
        objected = self._objection is not None
        patient = not objected or monotonic() - self._last_news < LEADER_PATIENCE_SECONDS
        queueing = Queueing(leader_last=patient, needs_cluster=objected)
        request = replace(self.request, policy=replace(self.request.policy, queueing=queueing))
        if self._objection:  # Asking costs far less than the checks that come before a turn.
            turn.ask_again(self.session, wiring, request, self._objection)
        return request

    def note(self, error: SchedpatchError) -> None:
        if not isinstance(error, Refused):
            self._backoff.note_try()
        elif any(finding.code in rollout.OBJECTIONS for finding in error.findings):
            self._objection = error
            if str(error) not in self._heard:  # The rollout is moving, so the leader keeps waiting.
                self._heard.add(str(error))
                self._last_news = monotonic()

    def withdraw_failures(self) -> None:
        """Going back to the input in force changes no file, but must be on record to end a halt."""
        store = self.session.store
        if not any(failed.command == "agent" for failed in reports.failed_inputs(store)):
            return
        with lock.held(self.session.host):
            if store.pending():
                return
            revision = store.new("agent", self.request.input, store.state())
            try:
                store.begin(replace(revision, outcome="kept"), {})
            except OSError as error:
                raise refusal("state-unwritable", f"cannot record the input: {error.strerror}") from error

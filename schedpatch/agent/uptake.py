"""One input on its way in: whether it is still to be applied, and whether it may be tried now."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from time import monotonic

from schedpatch.agent.restraint import Backoff, backing_off
from schedpatch.cluster import rollout
from schedpatch.model import Refused, Revision, SchedpatchError, refusal
from schedpatch.operations import coordination
from schedpatch.operations.requests import Request
from schedpatch.operations.session import Session
from schedpatch.store import lock
from schedpatch.wiring.protocol import Wiring

LEADER_PATIENCE_SECONDS = 180
"""Longer than a kubelet takes to refresh a ConfigMap. A standby with no agent holds the leader this long."""


@dataclass
class Uptake:
    session: Session
    request: Request
    _backoff: Backoff = field(default_factory=Backoff)
    _objection: Refused | None = None
    """The cluster's latest."""
    _heard: set[str] = field(default_factory=set)
    _last_news: float = 0.0

    @property
    def is_done(self) -> bool:
        return self.request.input == (self.session.store.state().agent_input or coordination.NO_INPUT)

    def next_try(self, wiring: Wiring) -> Request:
        """Raises if there is no point in one."""
        for failed in coordination.failed_inputs(self.session.store):
            if failed.input == self.request.input:
                message = f"this input failed and was rolled back: {failed.failure}"
                raise refusal("input-failed", message, remedy="Change it.")
        if self._backoff.is_resting:
            raise backing_off("the files while they are being changed")
        if self._objection is None:
            return replace(self.request, after_standbys=True)
        patient = monotonic() - self._last_news < LEADER_PATIENCE_SECONDS
        request = replace(self.request, after_standbys=patient, needs_cluster=True)
        # Asking costs far less than the checks that come before a turn.
        coordination.ask_again(self.session, wiring, request, self._objection)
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
        if not any(failed.command == "agent" for failed in coordination.failed_inputs(store)):
            return
        with lock.held(self.session.host):
            if store.pending():
                return
            now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
            revision = Revision(
                store.next_number(), now, "agent", "kept", store.state(), (), False, self.request.input
            )
            try:
                store.begin(revision, {})
            except OSError as error:
                raise refusal("state-unwritable", f"cannot record the input: {error.strerror}") from error

"""One input on its way in: whether it is still to be applied, and whether it may be tried now."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from time import monotonic

from schedpatch.agent.backoff import Backoff, backing_off
from schedpatch.cluster import rollout
from schedpatch.cluster.members import ApiError
from schedpatch.model import Patch, Refused, SchedpatchError, is_resource, refusal
from schedpatch.operations import reports
from schedpatch.operations.change import turn
from schedpatch.operations.change.rules import Queueing
from schedpatch.operations.requests import Request, digest_of
from schedpatch.operations.session import Session
from schedpatch.wiring.protocol import Wiring

LEADER_PATIENCE_SECONDS = 180
"""Longer than a kubelet takes to refresh a ConfigMap. A follower with no agent holds the leader this long."""


@dataclass
class PendingInput:
    session: Session
    request: Request
    patches: Sequence[Patch]
    backoff: Backoff
    """Shared with repairs and recoveries, since each costs a restart."""
    configmap: str | None = None
    _objection: Refused | None = None
    """The cluster's latest."""
    _heard: set[str] = field(default_factory=set)
    _last_news: float = 0.0

    def is_done(self, wiring: Wiring) -> bool:
        state = self.session.store.state()
        is_recorded = self.request.input == (state.agent_input or reports.NO_INPUT)
        has_held = not all(map(is_resource, state.held))
        return is_recorded and not (has_held and self._is_newly_installed(wiring))

    def held(self) -> list[str]:
        """The patches that are asked for, and that the node has not got as asked."""
        recorded = {digest_of([each]) for each in self.session.store.state().patches}
        return [each.name for each in self.patches if digest_of([each]) not in recorded]

    def _is_newly_installed(self, wiring: Wiring) -> bool:
        """What was removed by hand stays out through the agent's restarts, but not through a new install."""
        unasked = ("repair", "prestart", "resources", "restart")
        asked_for = (each for each in self.session.store.kept() if each.command not in unasked)
        last = next(asked_for, None)
        if not (self.configmap and last):
            return False
        namespace, _, name = self.configmap.partition("/")
        with contextlib.suppress(ApiError), self.session.api(wiring.node) as api:
            return (created := api.created(name, namespace)) is not None and created > last.moment
        return False

    def next_try(self, wiring: Wiring) -> Request:
        """Raises if there is no point in one."""
        for failed in reports.failed_inputs(self.session.store):
            if failed.input == self.request.input:
                message = f"this input failed and was rolled back: {failed.failure}"
                raise refusal("input-failed", message, remedy="Change it.")
        if self.backoff.is_resting:
            raise backing_off("the files while they are being changed")
        objected = self._objection is not None
        patient = not objected or monotonic() - self._last_news < LEADER_PATIENCE_SECONDS
        queueing = Queueing(leader_last=patient, needs_cluster=objected)
        request = replace(self.request, rules=replace(self.request.rules, queueing=queueing))
        if self._objection:  # Asking costs far less than the checks that come before a turn.
            turn.ask_again(self.session, wiring, request, self._objection)
        return request

    def note(self, error: SchedpatchError) -> None:
        if not isinstance(error, Refused):
            if self.request.input not in {each.input for each in reports.failed_inputs(self.session.store)}:
                self.backoff.note_try()  # It was interrupted, and will be tried again.
        elif any(finding.code in rollout.OBJECTIONS for finding in error.findings):
            self._objection = error
            if str(error) not in self._heard:  # The rollout is moving, so the leader keeps waiting.
                self._heard.add(str(error))
                self._last_news = monotonic()

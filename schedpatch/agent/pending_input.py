"""One input on its way in: whether it is still to be applied, and whether it may be tried now."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from schedpatch.cluster.members import ApiError
from schedpatch.model import Patch, is_resource, refusal
from schedpatch.operations import reports
from schedpatch.operations.requests import Request, digest_of
from schedpatch.operations.session import Session
from schedpatch.wiring.protocol import Wiring


@dataclass
class PendingInput:
    session: Session
    request: Request
    patches: Sequence[Patch]
    configmap: str | None = None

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
            return (created := api.created(name, namespace)) is not None and created > last.created_at
        return False

    def require_not_failed(self) -> None:
        for failed in reports.failed_inputs(self.session.store):
            if failed.input == self.request.input:
                message = f"this input failed and was rolled back: {failed.failure}"
                raise refusal("input-failed", message, remedy="Change it.")

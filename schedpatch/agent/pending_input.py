"""The input last read from the folder: whether it is applied, and whether it has failed before."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from time import monotonic

from schedpatch.agent.backoff import is_for_harm, recheck_delay
from schedpatch.cluster.errors import ApiError
from schedpatch.model import Finding, Patch, Refused, is_resource, refusal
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
    _read_at: float = field(default_factory=lambda: monotonic())
    _harm: tuple[float, tuple[Finding, ...]] = (0, ())
    """Until when the last refusal for harm stands, and what it said."""

    def is_done(self, wiring: Wiring) -> bool:
        state = self.session.store.state()
        is_recorded = self.request.input == (state.agent_input or reports.NO_INPUT)
        has_held = not all(map(is_resource, state.held))
        return is_recorded and not (has_held and self._is_newly_installed(wiring))

    def patches_not_applied(self) -> list[str]:
        """Return the names of the input's patches that the node lacks, or has in another form."""
        recorded = {digest_of([each]) for each in self.session.store.state().patches}
        return [each.name for each in self.patches if digest_of([each]) not in recorded]

    def _is_newly_installed(self, wiring: Wiring) -> bool:
        """Return whether the ConfigMap is newer than the last manual change, which it then overrides."""
        ignored = ("repair", "prestart", "resources", "restart")
        manual = (each for each in self.session.store.kept() if each.command not in ignored)
        last = next(manual, None)
        if not (self.configmap and last):
            return False
        namespace, _, name = self.configmap.partition("/")
        with contextlib.suppress(ApiError), self.session.api(wiring.node) as api:
            return (created := api.creation_time(name, namespace)) is not None and created > last.created_at
        return False

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """Raise if it was rolled back, or if it is too soon to check it for harm again."""
        self._require_not_failed()
        if monotonic() < self._harm[0]:
            raise Refused(*self._harm[1])
        try:
            yield
        except Refused as refused:
            if is_for_harm(refused):
                self._harm = (
                    monotonic() + recheck_delay(refused, monotonic() - self._read_at),
                    refused.findings,
                )
            raise

    def _require_not_failed(self) -> None:
        for failed in reports.failed_inputs(self.session.store):
            if failed.input == self.request.input:
                message = f"this input failed and was rolled back: {failed.failure}"
                raise refusal("input-failed", message, remedy="Change it.")

"""Taking an input off this node once it has failed on another."""

from schedpatch.cluster.errors import ApiError
from schedpatch.operations import reports, requests
from schedpatch.operations.change.rules import ChangeRules
from schedpatch.operations.session import Session
from schedpatch.wiring.protocol import Wiring


class InputWatch:
    """Follows this node's input through the others. Once all have had it, no later failure takes it off."""

    def __init__(self, session: Session) -> None:
        self._session, self._settled = session, reports.NO_INPUT

    @property
    def is_settled(self) -> bool:
        return not self._session.has_cluster or self._applied in (self._settled, reports.NO_INPUT)

    @property
    def _applied(self) -> str:
        return self._session.store.state().agent_input or reports.NO_INPUT

    def retreat(self, wiring: Wiring, rules: ChangeRules) -> requests.Request | None:
        """Return the request to go back to the previous input, if this one has failed elsewhere."""
        if self.is_settled:
            return None
        me, applied = self._session.name_of(wiring.node), self._applied
        try:
            with self._session.api(wiring.node) as api:
                if api.settled_input() == applied:
                    self._settled = applied
                    return None
                others = [each for each in api.members() if each.name != me]
                if all(each.agent_input == applied for each in others if each.ready):
                    api.settle(applied)
                    self._settled = applied
        except ApiError:
            return None
        failed = (each for each in others if each.report and each.report.failed_input == applied)
        if self.is_settled or not any(failed):
            return None
        earlier = (each.state for each in self._session.store.kept() if each.state.agent_input != applied)
        patches = next((state.patches for state in earlier), ())
        return requests.agent_input(
            [p for p in patches if p.owner == "agent" and not p.is_from_cluster], kind=rules
        )

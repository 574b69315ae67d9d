"""The kinds of change, and what may stand in the way of each."""

from dataclasses import dataclass, replace

from schedpatch.cluster.rollout import LEASE_SECONDS
from schedpatch.model import Code


@dataclass(frozen=True)
class Queueing:
    """How a change waits for its turn among the control-plane nodes."""

    patience: float = 0
    """Seconds. The agent has none: it comes back later instead of waiting with the lock held."""
    overrides_objections: bool = False
    leader_last: bool = False
    needs_cluster: bool = False
    """The cluster has already said wait, so losing the API server is no licence to go ahead."""


@dataclass(frozen=True)
class ChangeRules:
    queueing: Queueing
    stopped_by: frozenset[str] | None = None
    """The codes of the errors that stop it; any other is only a warning. None is all of them."""
    replaces_lost_base: bool = False
    """A scheduler that is down for want of its file loses nothing when patches take that file's place."""
    confirms: bool = False
    """With nothing to restart, it still shows that pods get scheduled. The agent looks too often for that."""
    needs_health: bool = False
    """Finding nothing to do is no success while the scheduler is unhealthy."""
    always_restarts: bool = False
    goes_back: bool = False
    """It does without a writable state folder, the kubelet's settings, and the manifest's layout."""
    skips_damaged_state: bool = False

    def is_stopped_by(self, code: Code) -> bool:
        return self.stopped_by is None or code in self.stopped_by


APPLY = ChangeRules(Queueing(patience=60), replaces_lost_base=True, confirms=True, needs_health=True)
RESTART = replace(APPLY, always_restarts=True)
REPAIR = ChangeRules(Queueing())
# It outwaits a dead holder's Lease. Whatever remains after it must still be able to start.
_CANNOT_START = frozenset({"unwritable", "scheduler-rejects", "file-missing", "base-missing"})
UNDO = ChangeRules(
    Queueing(patience=LEASE_SECONDS + 5, overrides_objections=True),
    stopped_by=_CANNOT_START | {"volume-missing", "volume-type", "dead-gate", "unknown-flag"},
    goes_back=True,
)
UNINSTALL = replace(UNDO, stopped_by=_CANNOT_START, skips_damaged_state=True)
"""The last way out. What is wrong with the node's own wiring is only warned of."""
RETIRE = replace(UNDO, queueing=Queueing(), stopped_by=_CANNOT_START)
"""The agent's undo, which keeps to the rollout's rules."""

"""The kinds of change, and what may stop each."""

from dataclasses import dataclass, replace

from schedpatch.cluster.rollout_lease import LEASE_SECONDS
from schedpatch.model import Code


@dataclass(frozen=True)
class Queueing:
    """How a change waits for the other control-plane nodes."""

    wait_seconds: float = 0
    """The agent does not wait with the node's lock held. It comes back later."""
    overrides_blockers: bool = False
    leader_last: bool = False
    needs_cluster: bool = False
    """Whether to refuse when the API server cannot be reached, rather than go ahead alone."""


@dataclass(frozen=True)
class ChangeRules:
    queueing: Queueing
    stopped_by: frozenset[Code] | None = None
    """The errors that stop it; any other becomes a warning. None is all of them."""
    replaces_lost_base: bool = False
    """Whether patches may take the place of a missing base that has brought the scheduler down."""
    always_proves: bool = False
    """Whether to show that pods get scheduled even with nothing to restart. The agent runs too often."""
    needs_health: bool = False
    """Whether finding nothing to do is an error while the scheduler is unhealthy."""
    always_restarts: bool = False
    goes_back: bool = False
    """Whether it works without a writable state folder, the kubelet's settings or the manifest's layout."""
    skips_damaged_state: bool = False

    def is_stopped_by(self, code: Code) -> bool:
        return self.stopped_by is None or code in self.stopped_by


APPLY = ChangeRules(Queueing(wait_seconds=60), replaces_lost_base=True, always_proves=True, needs_health=True)
RESTART = replace(APPLY, always_restarts=True)
REPAIR = ChangeRules(Queueing())

_CANNOT_START = frozenset[Code]({"unwritable", "scheduler-rejects", "file-missing", "base-missing"})
_BROKEN_WIRING = frozenset[Code]({"volume-missing", "volume-type", "dead-gate", "unknown-flag"})
UNDO = ChangeRules(
    Queueing(wait_seconds=LEASE_SECONDS + 5, overrides_blockers=True),  # Outlasts a dead holder's Lease.
    stopped_by=_CANNOT_START | _BROKEN_WIRING,
    goes_back=True,
)
UNINSTALL = replace(UNDO, stopped_by=_CANNOT_START, skips_damaged_state=True)
"""The last way out, which only warns of faults in the node's own wiring."""
RETIRE = replace(UNDO, queueing=Queueing(), stopped_by=_CANNOT_START)
"""The agent's undo, which keeps to the rollout's rules."""

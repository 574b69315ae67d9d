"""The kinds of change, and what may stop each."""

from dataclasses import dataclass, replace

from schedpatch.cluster.rollout import LEASE_SECONDS
from schedpatch.model import Code


@dataclass(frozen=True)
class Queueing:
    """How a change waits for the other control-plane nodes."""

    wait_seconds: float = 0
    """How long to wait for each holder of the Lease. With 0, the agent keeps the node's lock free."""
    outlasts_lease: bool = False
    """Whether to wait longer where a dead holder's Lease lasts longer, as on k3s."""
    overrides_blockers: bool = False
    leader_last: bool = False
    needs_cluster: bool = False
    """Whether to refuse when the API server cannot be reached, even if the scheduler is down."""


@dataclass(frozen=True)
class ChangeRules:
    queueing: Queueing
    stopped_by: frozenset[Code] | None = None
    """The errors that stop it; any other becomes a warning. None is all of them."""
    replaces_lost_base: bool = False
    """Whether patches may take the place of a missing base that has brought the scheduler down."""
    always_proves: bool = False
    """Whether to prove scheduling even with nothing to restart. The agent would do so on every pass."""
    needs_health: bool = False
    """Whether finding nothing to do is an error while the scheduler is unhealthy."""
    always_restarts: bool = False
    gives_way: bool = False
    """Whether the new scheduler starts only once another node leads."""
    tolerates_broken_node: bool = False
    """Whether to tolerate an unwritable state folder, bad kubelet settings and an odd manifest layout."""
    skips_damaged_state: bool = False

    @property
    def is_way_out(self) -> bool:
        return self.stopped_by is not None

    def is_stopped_by(self, code: Code) -> bool:
        return self.stopped_by is None or code in self.stopped_by


APPLY = ChangeRules(
    Queueing(wait_seconds=60, outlasts_lease=True),
    replaces_lost_base=True,
    always_proves=True,
    needs_health=True,
)
RESTART = replace(APPLY, always_restarts=True)
REPAIR = ChangeRules(Queueing())

_CANNOT_START = frozenset[Code]({"unwritable", "scheduler-rejects", "file-missing", "base-missing"})
_BROKEN_WIRING = frozenset[Code]({"volume-missing", "volume-type", "dead-gate", "unknown-flag"})
_HARMS_WORKLOADS = frozenset[Code]({"workload-stranded", "profile-in-use", "rule-dropped"})
UNDO = ChangeRules(
    Queueing(wait_seconds=LEASE_SECONDS + 5, overrides_blockers=True),  # Outlasts a dead holder's Lease.
    stopped_by=_CANNOT_START | _BROKEN_WIRING | _HARMS_WORKLOADS,
    tolerates_broken_node=True,
)
UNINSTALL = replace(UNDO, stopped_by=_CANNOT_START, skips_damaged_state=True)
"""A full uninstall is the last resort, so faults in the node's own wiring are only warnings."""
RETIRE = replace(UNDO, queueing=Queueing(), stopped_by=_CANNOT_START)
"""The agent's removal of its patches, which waits for the rollout like its other changes."""
REMOVE = replace(RETIRE, queueing=Queueing(needs_cluster=True))
"""The same, on the word of the API server."""
RETREAT = replace(RETIRE, queueing=UNDO.queueing)
"""The agent's removal of a patch that may be what blocks pods. No other node holds it up for long."""
GIVE_WAY = replace(REMOVE, always_restarts=True, gives_way=True)

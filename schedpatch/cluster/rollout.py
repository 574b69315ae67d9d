"""Who may restart next: followers before the leader, and nobody once the patches have failed somewhere.

Commands, the agent's folder and SchedulerPatches all ask `decide`. They differ only in where the
peers' progress is read from: the nodes' reports, or a SchedulerPatch's status.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from time import monotonic
from typing import Literal, NamedTuple

from schedpatch.cluster import resources
from schedpatch.cluster.members import Member
from schedpatch.model import Code, Finding, NotYet, Refused

LEASE_SECONDS = 30
FOLLOWER_WAIT_SECONDS = 180
"""How long the leader waits for followers that make no progress. A ConfigMap refresh takes less."""
HALTS: tuple[Code, ...] = ("rollout-halted", "peer-down", "peer-unproven")
BLOCKERS: tuple[Code, ...] = (*HALTS, "standbys-first", "rollout-busy", "rate-limited")
"""In the released code `standbys-first`, the standbys are the followers."""

Progress = Literal["behind", "blocked", "done", "down", "unproven", "unknown", "failed"]
"""`blocked` is behind because a check fails there. `unknown` is a report that this version cannot read."""


class Peer(NamedTuple):
    """A control-plane node, and its progress with the patches being rolled out."""

    name: str
    progress: Progress = "behind"
    message: str = ""
    ready: bool = True
    """Whether it can be expected to take its turn."""
    leads: bool = False


@dataclass(frozen=True)
class Rules:
    force: bool = False
    leader_last: bool = False


def decide(me: Peer, others: Sequence[Peer], rules: Rules, stalled: float = 0) -> Refused | None:
    """Return why this node may not restart now, or None. `stalled` is seconds since any progress."""
    if not rules.force and (blocker := _unhealthy_peer(me, others)):
        return blocker
    if not (rules.leader_last and me.leads):
        return None
    if blocked := next((each for each in others if each.ready and each.progress == "blocked"), None):
        message = f"the leader waits for {blocked.name}: {blocked.message}"
        return NotYet(Finding("error", "standbys-first", message))
    behind = [each.name for each in others if each.ready and each.progress == "behind"]
    if behind and stalled < FOLLOWER_WAIT_SECONDS:
        message = f"this scheduler leads, so it goes after {', '.join(behind)}"
        return NotYet(Finding("error", "standbys-first", message))
    return None


def _unhealthy_peer(me: Peer, others: Sequence[Peer]) -> Refused | None:
    def error(code: Code, message: str, remedy: str) -> Finding:
        return Finding("error", code, message, remedy=remedy, forceable=True)

    if failed := next((each for each in others if each.progress == "failed"), None):
        detail = f": {failed.message}" if failed.message else ", so they are not tried here"
        message = f"these patches failed on {failed.name} and were rolled back{detail}"
        return Refused(error("rollout-halted", message, "Correct them."))
    if me.progress == "down":  # A restart cannot hurt it, and two down nodes must not wait for each other.
        return None
    if down := sorted({each.name for each in others if each.progress == "down"}):
        message = f"the control plane is down or still changing on {', '.join(down)}"
        return NotYet(error("peer-down", message, "Bring that node back first."))
    for peer in others:
        if peer.progress == "unknown":
            message = f"this version cannot read the report of {peer.name}, which may not be healthy"
            return NotYet(error("peer-unproven", message, "Run the same version of schedpatch everywhere."))
        if peer.progress == "unproven":
            message = f"these patches are not yet proven on {peer.name}: {peer.message}"
            remedy = "Fix that. Its agent then checks again, as does the apply command there."
            return NotYet(error("peer-unproven", message, remedy))
    return None


@dataclass
class RolloutGate:
    """Calls `decide` for one change, and times how long its peers have made no progress."""

    blocker: Refused | None = None
    """The last reason that this change had to wait."""
    _progress: dict[str, Progress] | None = field(default=None, init=False)
    _progress_at: float = field(default=0, init=False)

    def check(self, me: Peer, others: Sequence[Peer], rules: Rules) -> None:
        """Raise what `decide` returns. Any change in a peer's progress restarts the leader's wait."""
        progress = {each.name: each.progress for each in others}
        if rules.leader_last and progress != self._progress:
            self._progress, self._progress_at = progress, monotonic()
        if blocker := decide(me, others, rules, monotonic() - self._progress_at):
            raise blocker


def peer_from_report(member: Member, wanted: str, *, restarts_api_server: bool) -> Peer:
    """Read a node's progress with the input whose digest is `wanted`, which is empty for no patches."""
    report = member.report
    # A node that died in mid-change never reports again, so its pod's readiness decides.
    is_changing = report and report.condition in ("changing", "stranded")
    scheduler_is_down = is_changing and member.ready and not member.pod_ready
    is_down = not member.ready if restarts_api_server else scheduler_is_down  # For etcd's quorum.
    progress: Progress = "done" if member.agent_input == wanted else "behind"
    if report and wanted and report.failed_input == wanted:
        progress = "failed"
    elif is_down:
        progress = "down"
    elif report and report.condition == "unknown":
        progress = "unknown"
    elif report and wanted and report.unproven_input == wanted:
        progress = "unproven"
    return Peer(member.name, progress, report.message if report else "", member.is_active, member.leader)


def peer_from_status(member: Member, entry: resources.Entry | None, digest: str) -> Peer:
    """Read a node's progress with the SchedulerPatch spec that has this digest."""
    peer = Peer(member.name, ready=member.is_active)
    if entry is None or entry.digest != digest or entry.state == resources.PENDING:
        return peer
    if entry.state == resources.ROLLED_BACK:
        return peer._replace(progress="failed")  # Its message is in the same status already.
    is_blocked = entry.state == resources.WAITING and entry.reason not in BLOCKERS
    return peer._replace(progress="blocked" if is_blocked else "done", message=entry.message)

"""Taking turns: one node restarts at a time, standbys before the leader, and a failure stops the rest."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from schedpatch.cluster.members import ApiError, Member
from schedpatch.model import Finding, NotYet, Refused

if TYPE_CHECKING:
    from schedpatch.cluster.api import Api

LEASE_SECONDS = 30
RENEW_SECONDS = 5


@dataclass(frozen=True)
class Turn:
    node: str
    input: str
    after_standbys: bool
    restarts_api_server: bool
    outage_seconds: float
    """How long this node's API server may be away."""
    force: bool


def objection(members: Sequence[Member], turn: Turn) -> Refused | None:
    """Why this node should not restart its scheduler now."""
    others = [member for member in members if member.name != turn.node]
    failed = [m for m in others if turn.input and m.report and m.report.failed_input == turn.input]
    if failed and failed[0].report and not turn.force:
        message = f"these patches failed on {failed[0].name} and were rolled back: {failed[0].report.message}"
        return Refused(Finding("error", "rollout-halted", message, remedy="Correct them.", forceable=True))
    if (down := [m.name for m in others if _is_down(m, turn)]) and not turn.force:
        message = f"the control plane is down or still changing on {', '.join(down)}"
        return NotYet(
            Finding("error", "peer-down", message, remedy="Bring that node back first.", forceable=True)
        )
    leads = any(member.leader for member in members if member.name == turn.node)
    behind = [m.name for m in others if m.ready and not (m.report and m.report.agent_input == turn.input)]
    if turn.after_standbys and leads and behind:
        return NotYet(
            Finding("error", "standbys-first", f"this scheduler leads, so it goes after {', '.join(behind)}")
        )
    return None


def _is_down(member: Member, turn: Turn) -> bool:
    if turn.restarts_api_server and not member.ready:
        return True  # A second server going down could cost etcd its quorum.
    # A node that died in mid-change never reports again, so its pod speaks for it.
    unsettled = member.report is not None and member.report.condition in ("changing", "stranded")
    return unsettled and member.ready and member.pod_ready is False


@contextlib.contextmanager
def take(api: Api, turn: Turn) -> Iterator[None]:
    """Hold the rollout Lease, or raise why not."""
    if problem := objection(api.members(), turn):
        raise problem
    # The Lease cannot be renewed through an API server that is restarting, so it must outlast that.
    seconds = LEASE_SECONDS + int(turn.outage_seconds) * turn.restarts_api_server
    if (holder := api.claim_rollout(turn.node, seconds)) != turn.node:
        raise NotYet(
            Finding(
                "error", "rollout-busy", f"{holder} is restarting its scheduler", remedy="Try again shortly."
            )
        )

    done = threading.Event()

    def renew() -> None:
        while not done.wait(RENEW_SECONDS):
            with contextlib.suppress(ApiError):
                api.claim_rollout(turn.node, seconds)

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        if problem := objection(api.members(), turn):  # The last holder may have failed meanwhile.
            raise problem
        yield
    finally:
        done.set()
        renewer.join()
        with contextlib.suppress(ApiError):
            api.release_rollout(turn.node)

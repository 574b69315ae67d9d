"""Taking turns: one node restarts at a time, followers before the leader, and a failure stops the rest."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from schedpatch.cluster.connect import Api
from schedpatch.cluster.members import ApiError, Member
from schedpatch.model import Code, Finding, NotYet, Refused

LEASE_SECONDS = 30
RENEW_SECONDS = 5

OBJECTIONS: tuple[Code, ...] = (
    "rollout-halted",
    "peer-down",
    "peer-unproven",
    "standbys-first",
    "rollout-busy",
)
"""The codes with which the cluster says no."""


@dataclass(frozen=True)
class RolloutRequest:
    node: str
    input: str
    """Empty for a change that brings no patches."""
    leader_last: bool = False
    restarts_api_server: bool = False
    outage_seconds: float = 0
    """How long this node's API server may be away."""
    already_down: bool = False
    force: bool = False
    leading_host: str | None = None


@dataclass(frozen=True)
class RolloutLease:
    """The rollout Lease, while this node has it."""

    api: Api
    node: str
    seconds: int

    def renew(self) -> bool:
        with contextlib.suppress(ApiError):
            return self.api.claim_rollout(self.node, self.seconds) == self.node
        return False


def objection(
    members: Sequence[Member], turn: RolloutRequest, etcd_down: Sequence[str] = ()
) -> Refused | None:
    """Why this node should not restart its scheduler now."""
    own = next((member for member in members if member.name == turn.node), None)
    others = [member for member in members if member is not own]
    if not turn.force and (
        refused := _failure_elsewhere(others, turn)
        or _peer_down(others, turn, etcd_down)
        or _doubt(others, turn)
    ):
        return refused
    behind = [member.name for member in others if member.ready and member.agent_input != turn.input]
    if turn.leader_last and own and own.leader and behind:
        message = f"this scheduler leads, so it goes after {', '.join(behind)}"
        return NotYet(Finding("error", "standbys-first", message))
    return None


def _failure_elsewhere(others: Sequence[Member], turn: RolloutRequest) -> Refused | None:
    for member in others:
        if turn.input and member.report and member.report.failed_input == turn.input:
            message = f"these patches failed on {member.name} and were rolled back: {member.report.message}"
            return Refused(
                Finding("error", "rollout-halted", message, remedy="Correct them.", forceable=True)
            )
    return None


def _peer_down(others: Sequence[Member], turn: RolloutRequest, etcd_down: Sequence[str]) -> NotYet | None:
    down = sorted({*(member.name for member in others if _is_down(member, turn)), *etcd_down} - {turn.node})
    # A node that is down itself has nothing left to take away, and two such must not wait for each other.
    if not down or turn.already_down:
        return None
    message = f"the control plane is down or still changing on {', '.join(down)}"
    return NotYet(
        Finding("error", "peer-down", message, remedy="Bring that node back first.", forceable=True)
    )


def _doubt(others: Sequence[Member], turn: RolloutRequest) -> NotYet | None:
    for name, report in (
        (each.name, each.report) for each in others if each.report and not turn.already_down
    ):
        if report.condition == "unknown":
            message = f"the report of {name} cannot be read by this version, so it is not known to be healthy"
            remedy = "Run the same version of schedpatch on every node."
        elif turn.input and report.unproven_input == turn.input:
            message = f"these patches are not yet proven on {name}: {report.message}"
            remedy = "Mend that. Its agent then looks again, as does `schedpatch apply` there."
        else:
            continue
        return NotYet(Finding("error", "peer-unproven", message, remedy=remedy, forceable=True))
    return None


def _is_down(member: Member, turn: RolloutRequest) -> bool:
    if turn.restarts_api_server:
        return not member.ready  # A second server going down could cost etcd its quorum.
    # A node that died in mid-change never reports again, so its pod speaks for it.
    unsettled = member.report is not None and member.report.condition in ("changing", "stranded")
    return unsettled and member.ready and not member.pod_ready


def _busy(holder: str) -> NotYet:
    message = f"{holder} is restarting its scheduler"
    return NotYet(Finding("error", "rollout-busy", message, remedy="Try again shortly."))


def _ask(api: Api, turn: RolloutRequest) -> None:
    # The Lease comes first: a peer that is down while it is held is only taking its turn.
    if (holder := api.rollout_holder()) and holder != turn.node:
        raise _busy(holder)
    _require_no_objection(api, turn)


def _require_no_objection(api: Api, turn: RolloutRequest) -> None:
    etcd_down = api.etcd_nodes_down() if turn.restarts_api_server else ()
    if refused := objection(api.members(turn.leading_host), turn, etcd_down):
        raise refused


def ask_again(api: Api, turn: RolloutRequest, earlier: Refused) -> None:
    """Raise if there is still an objection. Takes nothing."""
    # A halt outlasts the report behind it, since the node that failed may get a newer input first.
    halted = any(finding.code == "rollout-halted" for finding in earlier.findings)
    if halted and not any(member.agent_input == turn.input for member in api.members()):
        raise Refused(*earlier.findings)
    _ask(api, turn)


@contextlib.contextmanager
def take(api: Api, turn: RolloutRequest) -> Iterator[RolloutLease]:
    """Hold the rollout Lease, or raise why not."""
    _ask(api, turn)  # So that a node which may not go keeps the Lease from nobody.
    with lease(api, turn) as hold:
        _require_no_objection(api, turn)  # The last holder may have failed meanwhile.
        yield hold


@contextlib.contextmanager
def lease(api: Api, turn: RolloutRequest) -> Iterator[RolloutLease]:
    # The Lease cannot be renewed through an API server that is restarting, so it must outlast that.
    seconds = LEASE_SECONDS + (int(turn.outage_seconds) if turn.restarts_api_server else 0)
    if (holder := api.claim_rollout(turn.node, seconds)) != turn.node:
        raise _busy(holder)
    hold, done = RolloutLease(api, turn.node, seconds), threading.Event()

    def renew() -> None:
        while not done.wait(RENEW_SECONDS):
            hold.renew()

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield hold
    finally:
        done.set()
        renewer.join()
        with contextlib.suppress(ApiError):
            api.release_rollout(turn.node)

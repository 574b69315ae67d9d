"""The Lease that lets one control-plane node restart at a time."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field

from schedpatch.cluster.connect import Api
from schedpatch.cluster.errors import ApiError
from schedpatch.cluster.rollout import LEASE_SECONDS, Peer, RolloutGate, Rules, peer_from_report
from schedpatch.model import Finding, NotYet, Refused

RENEW_SECONDS = 5


@dataclass(frozen=True)
class RolloutRequest:
    node: str
    input: str
    """The digest of the patches that the change brings. Empty if it brings none."""
    rules: Rules = field(default_factory=Rules)
    gate: RolloutGate = field(default_factory=RolloutGate)
    restarts_api_server: bool = False
    outage_seconds: float = 0
    """How long this node's API server may be down during the restart."""
    already_down: bool = False
    leading_host: str | None = None

    @property
    def lease_seconds(self) -> int:
        # The Lease cannot be renewed through an API server that is restarting, so it must outlast that.
        return LEASE_SECONDS + (int(self.outage_seconds) if self.restarts_api_server else 0)


@dataclass(frozen=True)
class RolloutLease:
    api: Api
    node: str
    seconds: int

    def renew(self) -> bool:
        with contextlib.suppress(ApiError):
            return self.api.claim_rollout(self.node, self.seconds) == self.node
        return False


@contextlib.contextmanager
def take(api: Api, request: RolloutRequest) -> Iterator[RolloutLease]:
    """Hold the Lease if the rollout's rules let this node go, or raise why not."""
    _check_lease_and_peers(api, request)  # First, so that a node which must wait does not take the Lease.
    with hold(api, request.node, request.lease_seconds) as lease:
        _check_peers(api, request)  # The last holder may have failed meanwhile.
        yield lease


def recheck(api: Api, request: RolloutRequest) -> None:
    """Raise if a request that was blocked still is, without taking the Lease."""
    # A halt outlasts the report behind it, since the node that failed may get a newer input first.
    earlier = request.gate.blocker
    is_halted = earlier and earlier.has("rollout-halted")
    if earlier and is_halted and all(each.agent_input != request.input for each in api.members()):
        raise Refused(*earlier.findings)
    _check_lease_and_peers(api, request)


@contextlib.contextmanager
def hold(api: Api, node: str, seconds: int = LEASE_SECONDS) -> Iterator[RolloutLease]:
    """Hold the Lease, whatever the peers report, and keep renewing it. Raises `NotYet` if it is taken."""
    if (holder := api.claim_rollout(node, seconds)) != node:
        raise _busy(holder)
    lease, done = RolloutLease(api, node, seconds), threading.Event()

    def renew() -> None:
        while not done.wait(RENEW_SECONDS):
            lease.renew()

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield lease
    finally:
        done.set()
        renewer.join()
        with contextlib.suppress(ApiError):
            api.release_rollout(node)


def _check_lease_and_peers(api: Api, request: RolloutRequest) -> None:
    # The Lease comes first: a peer that is down while it holds the Lease is only restarting.
    if (holder := api.rollout_holder()) and holder != request.node:
        raise _busy(holder)
    _check_peers(api, request)


def _check_peers(api: Api, request: RolloutRequest) -> None:
    restarts_api_server = request.restarts_api_server
    peers = [Peer(name, "down", ready=False) for name in api.etcd_nodes_down()] if restarts_api_server else []
    for member in api.members(request.leading_host):
        peers.append(peer_from_report(member, request.input, restarts_api_server=restarts_api_server))
    leads = any(each.leads and each.name == request.node for each in peers)
    me = Peer(request.node, "down" if request.already_down else "behind", leads=leads)
    request.gate.check(me, [each for each in peers if each.name != me.name], request.rules)


def _busy(holder: str) -> NotYet:
    message = f"{holder} is restarting its scheduler"
    return NotYet(Finding("error", "rollout-busy", message, remedy="Try again shortly."))

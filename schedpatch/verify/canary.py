"""Check that this node's scheduler binds a real pod."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from schedpatch.cluster import canary
from schedpatch.cluster.canary import Decision
from schedpatch.cluster.connect import Connect
from schedpatch.cluster.members import ApiError
from schedpatch.config.documents import dig, mappings_in, references
from schedpatch.config.tables.schema import DEFAULT_PROFILE
from schedpatch.model import Finding, Proven
from schedpatch.verify import election, in_force
from schedpatch.wiring.protocol import Wiring

SETTLED_SECONDS = 5
"""How long to wait for a scheduler that has not just restarted."""
RETRY_SECONDS = 0.5
NO_DECISION = Decision(None, "the scheduler came to no decision in time")

Wait = Callable[[canary.Poll, float], Decision | None]


@dataclass(frozen=True)
class Sender:
    """How this run sends canaries, and what became of the one before the change."""

    connect: Connect
    has_lease: bool = True
    """All nodes' canaries share one name, so only the rollout Lease's holder may delete a leftover."""
    skipped: str = ""
    """Why this change sends no canary. Empty if it sends one."""
    was_bound: bool = False


def is_bound(wiring: Wiring, sender: Sender, wait: Wait) -> bool:
    """Return whether any scheduler binds a canary pod."""
    try:
        return bool(_send(wiring, sender, wait, SETTLED_SECONDS).node)
    except ApiError:
        return False


def attempt(wiring: Wiring, sender: Sender, wait: Wait, timeout: float, tries: int) -> Proven | Finding | str:
    """Send a canary. Return the proof, a note on why there is none, or why the pod was not bound."""
    try:
        if election.leader(wiring) not in (None, election.this_host()):
            timeout = SETTLED_SECONDS
        decision = _send(wiring, sender, wait, timeout)
        # An unschedulable pod is retried only when the cluster changes, so each try needs a new pod.
        for _ in range(tries - 1):
            if not decision.node and decision is not NO_DECISION:
                wait(lambda: None, RETRY_SECONDS)
                decision = _send(wiring, sender, wait, timeout)
        leader = election.leader(wiring)
    except ApiError as error:
        return unproven(str(error))
    if leader == election.this_host() or not (leader or decision.node):
        return Proven("canary") if decision.node else decision.reason
    if decision.node or decision is NO_DECISION:  # The leader may not serve this profile yet.
        return unproven(f"{leader or 'another node'} leads, so this scheduler places no pods yet")
    # The restart may have handed the lead to a node that took the same change unproven.
    return f"{leader}, which leads, says: {decision.reason}"


def unproven(reason: str) -> Finding:
    return Finding("note", "canary-unproven", f"this scheduler is unproven by a canary pod: {reason}")


def _send(wiring: Wiring, sender: Sender, wait: Wait, timeout: float) -> Decision:
    profiles = references.profiles_in(config) if (config := in_force.config(wiring)) else {}
    name = DEFAULT_PROFILE if DEFAULT_PROFILE in profiles else next(iter(profiles), DEFAULT_PROFILE)
    spread = _hard_constraints(profiles.get(name, {}))
    with sender.connect() as api, canary.created(api, name, spread, has_lease=sender.has_lease) as poll:
        return wait(poll, timeout) or NO_DECISION


def _hard_constraints(profile: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the profile's DoNotSchedule default constraints, which a Job's pod would not be given."""
    return [
        {key: constraint.get(key) for key in ("maxSkew", "topologyKey", "whenUnsatisfiable")}
        for entry in mappings_in(profile.get("pluginConfig"))
        if entry.get("name") == "PodTopologySpread"
        for constraint in mappings_in(dig(entry, "args", "defaultConstraints"))
        if constraint.get("whenUnsatisfiable") == "DoNotSchedule"
    ]

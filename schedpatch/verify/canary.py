"""Asking this node's scheduler to bind a real pod."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from schedpatch.cluster import canary
from schedpatch.cluster.canary import Verdict
from schedpatch.cluster.connect import Connect
from schedpatch.cluster.members import ApiError
from schedpatch.config.documents import dig, mappings_in, references
from schedpatch.config.tables.schema import DEFAULT_PROFILE
from schedpatch.model import Finding, Proven
from schedpatch.verify import election, in_force
from schedpatch.wiring.protocol import Wiring

SETTLED_SECONDS = 5
"""Patience with a scheduler that has been running."""
RETRY_SECONDS = 0.5
SILENCE = Verdict(None, "the scheduler came to no decision in time")

Wait = Callable[[Callable[[], Verdict | None], float], Verdict | None]


@dataclass(frozen=True)
class Baseline:
    """What became of the canary that was sent before the change."""

    was_bound: bool = False
    skipped: str = ""
    """Why this change sends no canary, if so."""


def is_bound(wiring: Wiring, connect: Connect, wait: Wait) -> bool:
    """Return whether any scheduler binds a canary pod."""
    try:
        return bool(_send(wiring, connect, wait, SETTLED_SECONDS).node)
    except ApiError:
        return False


def attempt(
    wiring: Wiring, connect: Connect, wait: Wait, patience: float, tries: int
) -> Proven | Finding | str:
    """The proof; or a note on why there can be none; or this scheduler's reason for not binding the pod."""
    try:
        if election.leader(wiring) not in (None, election.this_host()):
            patience = SETTLED_SECONDS
        verdict = _send(wiring, connect, wait, patience)
        # A pod that is turned down waits for the cluster to change, so a passing fault needs a fresh one.
        for _ in range(tries - 1):
            if not verdict.node and verdict is not SILENCE:
                wait(lambda: None, RETRY_SECONDS)
                verdict = _send(wiring, connect, wait, patience)
        leader = election.leader(wiring)
    except ApiError as error:
        return unproven(str(error))
    if leader == election.this_host() or not (leader or verdict.node):
        return Proven("canary") if verdict.node else verdict.reason
    if verdict.node or verdict is SILENCE:  # The leader may not serve this profile yet.
        return unproven(f"{leader or 'another node'} leads, so this scheduler places no pods yet")
    # The restart may have handed the lead to a node that took the same change unproven.
    return f"{leader}, which leads, says: {verdict.reason}"


def unproven(reason: str) -> Finding:
    return Finding("note", "canary-unproven", f"this scheduler is unproven by a canary pod: {reason}")


def _send(wiring: Wiring, connect: Connect, wait: Wait, patience: float) -> Verdict:
    profiles = references.profiles_in(config) if (config := in_force.config(wiring)) else {}
    profile = DEFAULT_PROFILE if DEFAULT_PROFILE in profiles else next(iter(profiles), DEFAULT_PROFILE)
    with connect() as api, canary.created(api, profile, _hard_spread(profiles.get(profile, {}))) as pod:
        return wait(pod.verdict, patience) or SILENCE


def _hard_spread(profile: dict[str, Any]) -> list[dict[str, Any]]:
    """The scheduler gives these to a Deployment's pod but not to a Job's, so the canary asks for them."""
    return [
        {key: constraint.get(key) for key in ("maxSkew", "topologyKey", "whenUnsatisfiable")}
        for entry in mappings_in(profile.get("pluginConfig"))
        if entry.get("name") == "PodTopologySpread"
        for constraint in mappings_in(dig(entry, "args", "defaultConstraints"))
        if constraint.get("whenUnsatisfiable") == "DoNotSchedule"
    ]

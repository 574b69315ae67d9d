"""Check that this node's scheduler binds a real pod."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from schedpatch.cluster import canary
from schedpatch.cluster.canary import Decision
from schedpatch.cluster.connect import Connect
from schedpatch.cluster.errors import ApiError
from schedpatch.config import filtering
from schedpatch.config.documents import references
from schedpatch.config.tables.schema import DEFAULT_PROFILE
from schedpatch.host import Deadline
from schedpatch.model import Finding, Proven, Source
from schedpatch.verify import election, in_force
from schedpatch.wiring.protocol import Wiring

SETTLED_SECONDS = 5
"""How long to wait for a scheduler that has not just restarted."""
RETRY_SECONDS = 0.5
NO_DECISION = Decision(None, "the scheduler came to no decision in time")

Wait = Callable[[Callable[[], Decision | None], float], Decision | None]


@dataclass(frozen=True)
class Sender:
    """How this run sends canaries, and what became of the one before the change."""

    connect: Connect
    has_lease: bool = True
    """All nodes' canaries share one name, so only the rollout Lease's holder may delete a leftover."""
    skipped: str = ""
    """Why this change sends no canary. Empty if it sends one."""
    before: Literal["bound", "failed", "unknown"] = "unknown"
    """Only a failure that was seen excuses another one after the change."""
    unavailable: str = ""
    """Why the one before the change could not be created or followed."""
    leader: str | None = None
    """The host that led before the change."""


def with_baseline(wiring: Wiring, sender: Sender) -> Sender:
    """Send a canary to whichever scheduler leads, and return the sender with the outcome."""
    sender = replace(sender, leader=election.leading_host(wiring))
    try:
        decision = _send(wiring, sender, Deadline(SETTLED_SECONDS).until, SETTLED_SECONDS)
    except ApiError as error:
        return replace(sender, unavailable=str(error))
    return (
        sender if decision is NO_DECISION else replace(sender, before="bound" if decision.node else "failed")
    )


def attempt(wiring: Wiring, sender: Sender, wait: Wait, timeout: float, tries: int) -> Proven | Finding | str:
    """Return a canary's proof, a note on why there is none, or why it was not bound. Raises `ApiError`."""
    if (leader := election.leader(wiring)) not in (None, election.this_host()):
        if leader == sender.leader:  # This change has not touched that scheduler.
            return _led_elsewhere(leader)
        timeout = SETTLED_SECONDS
    decision = _send(wiring, sender, wait, timeout)
    # An unschedulable pod is retried only when the cluster changes, so each try needs a new pod.
    for _ in range(tries - 1):
        if not decision.node and decision is not NO_DECISION:
            wait(lambda: None, RETRY_SECONDS)
            decision = _send(wiring, sender, wait, timeout)
    leader = election.leader(wiring)
    if leader == election.this_host() or not (leader or decision.node):
        return Proven("canary") if decision.node else decision.reason
    if decision.node or decision is NO_DECISION:  # The leader may not serve this profile yet.
        return _led_elsewhere(leader)
    # The restart may have handed the lead to a node that took the same change.
    return f"{leader}, which leads, says: {decision.reason}"


def unproven(reason: str) -> Finding:
    return Finding("note", "canary-unproven", f"this scheduler is unproven by a canary pod: {reason}")


def profile_for(config: Source | None) -> tuple[str, dict[str, object]]:
    """Return the name and settings of the profile that a canary asks for."""
    profiles = references.profiles_in(config or Source("", ""))
    name = DEFAULT_PROFILE if DEFAULT_PROFILE in profiles else next(iter(profiles))
    return name, profiles[name]


def _led_elsewhere(leader: str | None) -> Finding:
    return unproven(f"{leader or 'another node'} leads, so this scheduler places no pods yet")


def _send(wiring: Wiring, sender: Sender, wait: Wait, timeout: float) -> Decision:
    name, profile = profile_for(in_force.config(wiring))
    spread = filtering.hard_constraints(profile)  # A Job's pod would not be given these.
    with sender.connect() as api, canary.created(api, name, spread, has_lease=sender.has_lease) as sent:
        return wait(sent.decision, timeout) or NO_DECISION

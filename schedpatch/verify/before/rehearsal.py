"""The rehearsal: the node's own scheduler binary places synthetic pods on a snapshot of the cluster."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from threading import Event

from schedpatch.cluster.errors import ApiError
from schedpatch.config import filtering
from schedpatch.config.documents import references
from schedpatch.model import CONFIG_FILE, Code, Finding, Proven, Rendering, Result, Source
from schedpatch.simulator import config_edits, placement, synthetic
from schedpatch.simulator.binary import NoBinary
from schedpatch.simulator.cluster import Cluster, Object
from schedpatch.simulator.isolation import SchedulerSetup
from schedpatch.simulator.placement import Placement, SchedulerCrashed, SimulationUnavailable
from schedpatch.simulator.synthetic import SyntheticPod
from schedpatch.verify import access, extender_calls, extenders, in_force
from schedpatch.verify.before.proposal import Proposal
from schedpatch.verify.extender_calls import FIRST_NODES, ExtenderFailed

DECISION_SECONDS = 10
OPTIONAL_TIMEOUT = "1s"
"""The httpTimeout of an extender that is not required, so that a hanging one delays little."""


def places_pods(proposal: Proposal) -> list[Result]:
    proposal.progress("Rehearsing")
    try:
        return _compare(proposal)
    except SimulationUnavailable as reason:
        remedy = reason.remedy if isinstance(reason, NoBinary) else ""
        skipped = Finding("note", "not-rehearsed", f"the config was not rehearsed: {reason}", remedy=remedy)
        return [skipped, *_ask_filters(proposal)]


def after_restart(proposal: Proposal) -> list[Result]:
    """Rehearse the config that the scheduler has just started with. Placing no pod is an error."""
    try:
        profiles = _profiles(proposal.rendering)
        pods = list(synthetic.for_profiles(list(profiles)))
        after = _place_anywhere(proposal, proposal.rendering, pods)[1]
    except SimulationUnavailable:  # The check before the change has said so.
        return []
    if after.nodes:
        return [Proven("rehearsal")]
    message = f"in a rehearsal, the new scheduler placed no pod: {after.reasons[pods[-1].key]}"
    return [_finding("unschedulable", message, list(profiles.values()))]


def _ask_filters(proposal: Proposal) -> list[Finding]:
    """Make the calls to the new filter extenders that a rehearsal would have made."""
    wanted = proposal.plan.rendering.extenders if proposal.plan.rendering else ()
    in_use = in_force.extenders(proposal.wiring)
    if all(each in in_use for each in extender_calls.filters(wanted)):
        return []
    try:
        extender_calls.passing_nodes(proposal.client, wanted, partial(_nodes, proposal), excused=in_use)
    except ExtenderFailed as failure:
        return [_finding("unschedulable", f"no pod would be placed: {failure}", [])]
    except SimulationUnavailable:
        pass
    return []


def _compare(proposal: Proposal) -> list[Result]:
    _ = proposal.binary  # Raises if there is none, before the API server is called.
    candidate = proposal.candidate
    profiles = _profiles(candidate)
    pods = list(synthetic.for_profiles(list(profiles)))
    try:
        nodes, after = _place_anywhere(proposal, candidate, pods)
    except SchedulerCrashed as crash:
        # If the config in force crashes too, this raises: the change is not at fault.
        _placed_by_current(proposal, _nodes(proposal, FIRST_NODES), pods)
        message = f"in a rehearsal, the config in force works, but with this change {crash}"
        return [_finding("rehearsal-crashed", message, list(profiles.values()))]
    unplaced = [pod for pod in pods if pod.key in after.reasons]
    if lost := _placed_by_current(proposal, nodes, unplaced):
        return list(_report_lost(lost, after, profiles))
    if not after.nodes:
        if lost_too := _lost_without_extenders(proposal, candidate, nodes, pods):
            return list(_report_lost(*lost_too, profiles))
        reason = after.reasons[pods[-1].key]
        message = f"a rehearsal placed no pod, nor does the config in force: {reason}"
        return [Finding("note", "nothing-placed", message)]
    # A taint explains any other pod that neither config places.
    if pod := next((each for each in unplaced if each.tolerant), None):
        message = f"in a rehearsal, {pod} is not placed, today or with this change: {after.reasons[pod.key]}"
        return [Proven("rehearsal"), Finding("warning", "partly-placed", message)]
    return [Proven("rehearsal")]


def _place_anywhere(
    proposal: Proposal, candidate: Rendering, pods: list[SyntheticPod]
) -> tuple[list[Object], Placement]:
    """Place the pods on the first nodes, or if one fits on none of those, on all. Return the nodes too."""
    setup, nodes = proposal.setup(candidate, proposal.wiring.node.base_flags), _nodes(proposal, FIRST_NODES)
    placed = _place(setup, nodes, pods, proposal.stop)
    if placed.reasons and len(nodes) == FIRST_NODES:
        nodes = _nodes(proposal, None)
        placed = _place(setup, nodes, pods, proposal.stop)
    return nodes, placed


def _lost_without_extenders(
    proposal: Proposal, candidate: Rendering, nodes: list[Object], pods: list[SyntheticPod]
) -> tuple[list[SyntheticPod], Placement] | None:
    """Compare again without the extenders in force, so that one which is down hides no new fault."""
    in_use = in_force.extenders(proposal.wiring)
    if not (proposal.plan.adds_to(proposal.state) and any(map(extenders.blocks_every_pod, in_use))):
        return None
    others = replace(candidate, extenders=tuple(each for each in candidate.extenders if each not in in_use))
    after = _place(proposal.setup(others, proposal.wiring.node.base_flags), nodes, pods, proposal.stop)
    unplaced = [pod for pod in pods if pod.key in after.reasons]
    lost = _placed_by_current(proposal, nodes, unplaced, with_extenders=False)
    return (lost, after) if lost else None


def _profiles(rendering: Rendering) -> dict[str, Object]:
    """Return the profiles by name, keeping only the first of those that differ in name alone."""
    if CONFIG_FILE not in rendering.files:
        raise SimulationUnavailable("this version takes only a Policy")
    profiles = references.profiles_in(Source(CONFIG_FILE, rendering.files[CONFIG_FILE]))
    distinct = {
        json.dumps(profile | {"schedulerName": ""}): name for name, profile in reversed(profiles.items())
    }
    return {name: profile for name, profile in profiles.items() if name in distinct.values()}


def _nodes(proposal: Proposal, limit: int | None) -> list[Object]:
    try:
        with access.as_scheduler(proposal.wiring) as api:
            nodes = api.nodes(limit)
    except ApiError as error:
        raise SimulationUnavailable(f"the API server could not be asked for the nodes ({error})") from error
    if not nodes:
        raise SimulationUnavailable("the cluster has no nodes")
    return nodes


def _placed_by_current(
    proposal: Proposal, nodes: list[Object], pods: list[SyntheticPod], *, with_extenders: bool = True
) -> list[SyntheticPod]:
    """Return those of `pods` that the config in force places, given the rules that the change restores."""
    current = proposal.current if pods else None
    if current is None or CONFIG_FILE not in current.files:
        return []
    current = current if with_extenders else replace(current, extenders=())
    served = references.profiles_in(Source(CONFIG_FILE, current.files[CONFIG_FILE]))
    pods = [pod for pod in pods if pod.profile in served]
    compared = proposal.comparison
    restore = config_edits.restoring_rules(compared.before.profiles, compared.after.profiles)
    setup = proposal.setup(current, proposal.wiring.node.flags).edited(restore)
    before = _place(setup, nodes, pods, proposal.stop).nodes if pods else {}
    return [pod for pod in pods if pod.key in before]


def _place(setup: SchedulerSetup, nodes: list[Object], pods: list[SyntheticPod], stop: Event) -> Placement:
    setup = replace(setup, extenders=[_without_side_effects(extender) for extender in setup.extenders])
    # An optional extender may time out twice: once to filter, and once to prioritize.
    timeout = DECISION_SECONDS + 2 * sum(not extenders.blocks_every_pod(each) for each in setup.extenders)
    objects = {
        "nodes": nodes,
        "namespaces": [{"metadata": {"name": synthetic.NAMESPACE}}],
        "pods": [pod.pod() for pod in pods],
        "replicasets": [pod.replica_set() for pod in pods if pod.replicated],
    }
    return placement.place(setup, Cluster(objects), [pod.key for pod in pods], timeout, stop)


def _without_side_effects(extender: extenders.Extender) -> extenders.Extender:
    kept = {key: value for key, value in extender.items() if key not in ("bindVerb", "preemptVerb")}
    return kept if extenders.is_required(kept) else kept | {"httpTimeout": OPTIONAL_TIMEOUT}


def _report_lost(
    lost: list[SyntheticPod], after: Placement, profiles: dict[str, Object]
) -> Iterator[Finding]:
    """Yield a finding for the first lost pod of each profile."""
    for name, pod in {pod.profile: pod for pod in reversed(lost)}.items():
        whose = f" of the profile {name}" if len(profiles) > 1 else ""
        message = f"in a rehearsal, {pod}{whose} is placed today but not with this change"
        yield _finding("unschedulable", f"{message}: {after.reasons[pod.key]}", [profiles[name]])


def _finding(code: Code, message: str, profiles: list[Object]) -> Finding:
    """Return an error, or a warning if the profiles have a plugin that a rehearsal may not satisfy."""
    if custom := {name for profile in profiles for name in filtering.foreign_plugins(profile)}:
        message += f". {min(custom)} may need more of the cluster than a rehearsal holds"
        return Finding("warning", code, message)
    remedy = "Correct the patch, or any extender that the reason names."
    return Finding("error", code, message, remedy=remedy, forceable=True)

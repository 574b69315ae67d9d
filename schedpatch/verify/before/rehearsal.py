"""The rehearsal: the node's own scheduler binary places synthetic pods on a snapshot of the cluster."""

import json
from collections.abc import Iterator
from dataclasses import replace

from schedpatch.cluster.members import ApiError
from schedpatch.config.documents import references
from schedpatch.config.tables.plugins import IN_TREE, listed
from schedpatch.model import CONFIG_FILE, Code, Finding, Proven, Refused, Rendering, Result, Source
from schedpatch.simulator import placement, synthetic
from schedpatch.simulator.cluster import Cluster, Object
from schedpatch.simulator.placement import Placement, SchedulerCrashed, SimulationUnavailable
from schedpatch.simulator.synthetic import Synthetic
from schedpatch.verify import access, extenders, in_force
from schedpatch.verify.before.proposal import Proposal

FIRST_NODES = 100
"""A pod that fits on one of these fits in the cluster, so the rest are fetched only if one does not."""
PATIENCE_SECONDS = 10
OPTIONAL_TIMEOUT = "1s"
"""For an extender that the scheduler can do without, so that a silent one does not hold the rehearsal up."""


def places_pods(proposal: Proposal) -> list[Result]:
    proposal.progress("Rehearsing")
    try:
        return _compare(proposal)
    except SimulationUnavailable as reason:
        return [Finding("note", "not-rehearsed", f"the config was not rehearsed: {reason}")]


def _compare(proposal: Proposal) -> list[Result]:
    wiring, node = proposal.wiring, proposal.wiring.node
    _ = proposal.binary  # Without one, the cluster need not be asked.
    try:
        candidate = proposal.plan.rendering or in_force.rendering(wiring, node.base_flags, node.base_image)
    except Refused as refused:
        raise SimulationUnavailable(f"the base cannot be read ({refused})") from refused
    profiles = _profiles(candidate)
    pods = list(synthetic.for_profiles(list(profiles)))
    nodes = _nodes(proposal, FIRST_NODES)
    try:
        after = _place(proposal, candidate, node.base_flags, nodes, pods)
        if after.reasons and len(nodes) == FIRST_NODES:
            nodes = _nodes(proposal, None)
            after = _place(proposal, candidate, node.base_flags, nodes, pods)
    except SchedulerCrashed as crash:
        # If the config in force crashes too, this raises: the change is not at fault.
        _placed_today(proposal, nodes, pods)
        message = f"in a rehearsal, the config in force works, but with this change {crash}"
        return [_objection("rehearsal-crashed", message, list(profiles.values()))]
    unplaced = [pod for pod in pods if pod.key in after.reasons]
    if lost := _placed_today(proposal, nodes, unplaced):
        return list(_refusals(lost, after, profiles))
    if not after.nodes:
        reason = after.reasons[pods[-1].key]
        return [
            Finding(
                "note", "nothing-placed", f"a rehearsal placed no pod, nor does the config in force: {reason}"
            )
        ]
    # A taint explains any other pod that neither config places.
    stuck = [
        f"{pod} is not placed, today or with this change: {after.reasons[pod.key]}"
        for pod in unplaced
        if pod.tolerant
    ]
    return [
        Proven("rehearsal"),
        *(Finding("warning", "partly-placed", f"in a rehearsal, {each}") for each in stuck[:1]),
    ]


def _profiles(rendering: Rendering) -> dict[str, Object]:
    """By name. Of those that differ in nothing else, one speaks for all."""
    if CONFIG_FILE not in rendering.files:
        raise SimulationUnavailable("this version takes only a Policy")
    profiles = references.profiles_in(Source(CONFIG_FILE, rendering.files[CONFIG_FILE]))
    distinct = {
        json.dumps(profile | {"schedulerName": ""}): name for name, profile in reversed(profiles.items())
    }
    return {name: profile for name, profile in profiles.items() if name in distinct.values()}


def _nodes(proposal: Proposal, most: int | None) -> list[Object]:
    try:
        with access.as_scheduler(proposal.wiring) as api:
            nodes = api.nodes(most)
    except ApiError as error:
        raise SimulationUnavailable(f"the API server could not be asked for the nodes ({error})") from error
    if not nodes:
        raise SimulationUnavailable("the cluster has no nodes")
    return nodes


def _placed_today(proposal: Proposal, nodes: list[Object], pods: list[Synthetic]) -> list[Synthetic]:
    """Those of `pods` that the config in force places."""
    node = proposal.wiring.node
    try:
        current = in_force.rendering(proposal.wiring, node.flags, node.image) if pods else None
    except Refused:
        return []
    if current is None or CONFIG_FILE not in current.files:
        return []
    served = references.profiles_in(Source(CONFIG_FILE, current.files[CONFIG_FILE]))
    pods = [pod for pod in pods if pod.profile in served]
    before = _place(proposal, current, node.flags, nodes, pods).nodes if pods else {}
    return [pod for pod in pods if pod.key in before]


def _place(
    proposal: Proposal,
    rendering: Rendering,
    flags: dict[str, str],
    nodes: list[Object],
    pods: list[Synthetic],
) -> Placement:
    setup = proposal.setup(rendering, flags)
    harmless = [_without_effects(extender) for extender in setup.extenders]
    # Each is called to filter and to prioritize.
    optional = 2 * sum(not extenders.blocks_every_pod(each) for each in harmless)
    objects = {
        "nodes": nodes,
        "namespaces": [{"metadata": {"name": synthetic.NAMESPACE}}],
        "pods": [pod.pod() for pod in pods],
        "replicasets": [pod.replica_set() for pod in pods if pod.replicated],
    }
    keys, patience = [pod.key for pod in pods], PATIENCE_SECONDS + optional
    return placement.place(
        replace(setup, extenders=harmless), Cluster(objects), keys, patience, proposal.stop
    )


def _without_effects(extender: extenders.Extender) -> extenders.Extender:
    kept = {key: value for key, value in extender.items() if key not in ("bindVerb", "preemptVerb")}
    return (
        kept
        if kept.get("filterVerb") and not kept.get("ignorable")
        else kept | {"httpTimeout": OPTIONAL_TIMEOUT}
    )


def _refusals(lost: list[Synthetic], after: Placement, profiles: dict[str, Object]) -> Iterator[Finding]:
    """One for each profile."""
    for name, pod in {pod.profile: pod for pod in reversed(lost)}.items():
        whose = f" of the profile {name}" if len(profiles) > 1 else ""
        message = f"in a rehearsal, {pod}{whose} is placed today but not with this change"
        yield _objection("unschedulable", f"{message}: {after.reasons[pod.key]}", [profiles[name]])


def _objection(code: Code, message: str, profiles: list[Object]) -> Finding:
    """Return an error, or a warning if the profiles have a plugin that a rehearsal may not satisfy."""
    sets = [profile.get("plugins", {}) for profile in profiles]
    enabled = {
        plugin for plugins in sets for point in plugins for plugin in listed(plugins, point, "enabled")
    }
    if custom := enabled - IN_TREE.keys():
        return Finding(
            "warning", code, f"{message}. {min(custom)} may need more of the cluster than a rehearsal holds"
        )
    remedy = "Correct the patch, or any extender that the reason names."
    return Finding("error", code, message, remedy=remedy, forceable=True)

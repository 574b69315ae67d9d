"""Why a config that is meant to pack does not."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from schedpatch.config.convert import edits
from schedpatch.config.documents import Map, dig
from schedpatch.config.merging.spreading import OVER_HOSTS, PLUGIN
from schedpatch.config.profiles import Profile
from schedpatch.config.tables.plugins import FIT, RATIO, SCORERS
from schedpatch.model import CONFIG_FILE, Finding
from schedpatch.model.wording import count
from schedpatch.operations.simulate.comparison import Comparison
from schedpatch.operations.simulate.results import Outcome
from schedpatch.simulator import resources
from schedpatch.simulator.cluster import Object, key_of
from schedpatch.simulator.isolation import SchedulerSetup
from schedpatch.simulator.owners import controller_of
from schedpatch.simulator.scenario import Scenario

ALWAYS_SCORED = 100
"""The scheduler goes on filtering until at least this many nodes fit."""
_SPREAD_BY_DEFAULT = ("ReplicaSet", "StatefulSet", "ReplicationController")
_BALANCE = "NodeResourcesBalancedAllocation"


def findings(
    scene: Scenario, setup: SchedulerSetup, after: Outcome, compared: Comparison
) -> Iterator[Finding]:
    for profile in setup.profiles.values():
        pods = [pod for pod in scene.pods if pod["spec"]["schedulerName"] == profile.name]
        if not pods or (strategy := _packing_strategy(profile)) is None:
            continue
        yield from _uncounted_resources(pods, strategy, profile, compared)
        if _could_be_tighter(scene, after, _ceiling(strategy)):
            yield from _outweighing(pods, profile, compared)
            yield from _too_small(pods, strategy, after, compared)
            yield from _sampling(scene, setup, profile)


def _packing_strategy(profile: Profile) -> Map | None:
    """Return the profile's resources and shape, in any format, if it prefers fuller nodes."""
    scorers, strategy = profile.at("score"), edits.arguments(profile.settings, FIT).child("scoringStrategy")
    if plugin := next((each for each in (SCORERS["MostAllocated"], RATIO) if each in scorers), None):
        strategy = edits.arguments(profile.settings, plugin)
    elif FIT not in scorers or strategy.get("type") not in ("MostAllocated", RATIO):
        return None
    return strategy if _ceiling(strategy) and (plugin != RATIO or "shape" in strategy) else None


def _ceiling(strategy: Map) -> float:
    """Return the share of a node that the strategy likes best."""
    shape = (
        strategy.get("shape") or strategy.dig("requestedToCapacityRatio", "shape") or [{"utilization": 100}]
    )
    return float(max((each.get("score", 0), each.get("utilization", 0)) for each in shape)[1] / 100)


def _uncounted_resources(
    pods: Sequence[Object], strategy: Map, profile: Profile, compared: Comparison
) -> Iterator[Finding]:
    counted = {*(each.name for each in strategy.get("resources", ())), *profile.managed_by_extenders}
    wanted = Counter(
        name for pod in pods for name in compared.requests[key_of(pod)] if resources.is_extended(name)
    )
    for name in sorted(wanted.keys() - counted):
        message = (
            f"packing does not count {name}, so the {count(wanted[name], 'pod')} with it may be scattered"
        )
        yield Finding("warning", "packing", message, remedy=f"Give --scoring pack --weight {name}=10.")


def _could_be_tighter(scene: Scenario, after: Outcome, ceiling: float) -> bool:
    """Return whether the other nodes in use have the room for the requests of the emptiest."""
    used = [
        load
        for name, load in after.nodes.items()
        if load.pods and (not scene.pool or name in scene.pool.names)
    ]
    rest = sorted(used, key=lambda load: load.cpu_requested)[1:]
    has_cpu = sum(each.cpu_requested for each in used) <= ceiling * sum(each.cpu_allocatable for each in rest)
    has_memory = sum(each.memory_requested for each in used) <= ceiling * sum(
        each.memory_allocatable for each in rest
    )
    return bool(rest) and has_cpu and has_memory


def _outweighing(pods: Sequence[Object], profile: Profile, compared: Comparison) -> Iterator[Finding]:
    scorers, spread = profile.at("score"), edits.arguments(profile.settings, PLUGIN)
    own = [
        pod
        for pod in pods
        if pod["spec"].get("topologySpreadConstraints") or dig(pod["spec"], "affinity", "podAntiAffinity")
    ]
    by_default = (
        pod
        for pod in pods
        if controller_of(pod).get("kind") in _SPREAD_BY_DEFAULT
        and not pod["spec"].get("topologySpreadConstraints")
    )
    replicas = sum(
        n for n in Counter(compared.workloads[key_of(pod)] for pod in by_default).values() if n > 1
    )
    keys = [each["topologyKey"] for each in spread.get("defaultConstraints", ())]
    is_built_in = any("Spread" in each for each in scorers if each != PLUGIN) or (
        PLUGIN in scorers and spread.get("defaultingType") != "List" and not keys
    )
    remedy = "--scoring pack turns it off."
    if replicas and (is_built_in or (keys and PLUGIN in scorers)):
        what = "default spreading" if is_built_in else f"the spreading over {' and '.join(keys)}"
        message = f"{what} outweighs the packing for {count(replicas, 'replica')}"
        is_meant = not is_built_in and OVER_HOSTS["topologyKey"] not in keys
        yield Finding(
            "note" if is_meant else "warning", "packing", message, remedy=remedy if is_built_in else ""
        )
    elif _BALANCE in scorers:
        message = f"{_BALANCE} may outweigh the packing, since it prefers an even use of CPU and memory"
        yield Finding("note", "packing", message, remedy=remedy)
    if own:
        message = (
            f"their own spread constraints or anti-affinity outweigh the packing for {count(len(own), 'pod')}"
        )
        yield Finding("note", "packing", message)
    if preferring := sum(
        bool(dig(pod["spec"], "affinity", "nodeAffinity") or pod["spec"].get("nodeSelector")) for pod in pods
    ):
        yield Finding(
            "note",
            "packing",
            f"a node selector or affinity limits the packing for {count(preferring, 'pod')}",
        )


def _too_small(
    pods: Sequence[Object], strategy: Map, after: Outcome, compared: Comparison
) -> Iterator[Finding]:
    """Report the pods that do not raise an average node's score, which is a whole number up to 100."""
    shape, loads = (
        strategy.get("shape") or strategy.dig("requestedToCapacityRatio", "shape") or [],
        after.nodes.values(),
    )
    scores = [each.get("score", 0) for each in shape] or [0, 10]
    rise: float = 10 * (max(scores) - scores[0]) / _ceiling(strategy)
    room = {
        "cpu": fmean(each.cpu_allocatable for each in loads),
        "memory": fmean(each.memory_allocatable for each in loads),
    }
    weights = {each.name: int(each.get("weight") or 1) for each in strategy.get("resources", ())}
    weights = weights or dict.fromkeys(room, 1)

    def gain(requests: Mapping[str, int]) -> float:
        shares = {name: requests.get(name, 0) / max(1, room[name]) for name in room if name in weights}
        if weights.keys() & requests.keys() - room.keys() or not shares:
            return rise
        return sum(int(rise * share) * weights[name] for name, share in shares.items()) / sum(
            map(weights.__getitem__, shares)
        )

    if small := sum(gain(compared.requests[key_of(pod)]) < 1 for pod in pods):
        message = f"{count(small, 'pod')} cannot raise a node's score, being too small, so empty nodes tie"
        remedy = (
            "They pack once the nodes' loads differ."
            + " --fill-to and unequal weights make that take longer." * bool(shape)
        )
        yield Finding("warning", "packing", message, remedy=remedy)


def _sampling(scene: Scenario, setup: SchedulerSetup, profile: Profile) -> Iterator[Finding]:
    key, nodes = "percentageOfNodesToScore", len(scene.pool.names if scene.pool else scene.objects["nodes"])
    if (
        nodes > ALWAYS_SCORED
        and profile.settings.get(key, setup.rendering.trees[CONFIG_FILE].get(key)) != 100
    ):
        message = f"the scheduler scores only a sample of the {nodes:,} nodes, which loosens the packing"
        yield Finding("note", "sampled", message, remedy=f"{key}: 100 has it score them all.")

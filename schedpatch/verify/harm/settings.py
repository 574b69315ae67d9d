"""Settings that a scheduler accepts, but that name what no node has or keep pods waiting."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from schedpatch.cluster.errors import ApiError
from schedpatch.config.documents import Map, Place, closest, did_you_mean, dig, mappings_in
from schedpatch.config.merging.spreading import OVER_HOSTS
from schedpatch.config.profiles import Profiles
from schedpatch.model import CONFIG_FILE, Code, Finding
from schedpatch.simulator.cluster import Object
from schedpatch.simulator.snapshot import shapes
from schedpatch.verify import access
from schedpatch.verify.harm.comparison import Comparison, ConfigPair, in_words

MAX_BACKOFF_SECONDS = {"podInitialBackoffSeconds": 60, "podMaxBackoffSeconds": 600}


class _Kind(NamedTuple):
    noun: str
    code: Code
    path: tuple[str, str]
    """Where a node lists them."""
    effect: str


_LABEL = _Kind(
    "label", "unknown-label", ("metadata", "labels"), "so replicas are not spread, even over hosts"
)
_RESOURCE = _Kind("resource", "unknown-resource", ("status", "allocatable"), "so it counts for nothing")
_ON_EVERY_NODE = ((_LABEL, OVER_HOSTS["topologyKey"]), (_RESOURCE, "cpu"), (_RESOURCE, "memory"))


def check_backoff(compared: ConfigPair) -> list[Finding]:
    before, after = (each.rendering.trees.get(CONFIG_FILE) for each in (compared.before, compared.after))
    for key, most in MAX_BACKOFF_SECONDS.items():
        if after and (seconds := after.get(key, 0)) > max(most, dig(before, key) or 0):
            message = f"a pod that fits nowhere at first waits up to {seconds:,} s to be tried again"
            remedy = f"Give it at most {most}."
            return [Finding("error", "backoff-long", message, str(after.at(key)), remedy, forceable=True)]
    return []


def check_names(compared: Comparison) -> list[Finding]:
    def nodes() -> Iterator[Object]:
        with access.as_scheduler(compared.wiring) as api:
            yield from (
                shapes.decoded(each, shapes.BareNode) for each in api.items(shapes.CLUSTER_KINDS["Node"].path)
            )

    with contextlib.suppress(ApiError):  # Other checks report an API server that does not answer.
        before, after = compared.before.profiles, compared.after.profiles
        return [*unknown_names(before, after, nodes()), *_ignored_resources(compared, nodes())]
    return []


def _ignored_resources(compared: Comparison, nodes: Iterable[Object]) -> Iterator[Finding]:
    """Report the resources that nodes have, and for which a profile stops checking requests."""
    before = compared.before.profiles
    suspects = [
        each for each in compared.after.profiles.values() if each.exemptions - each.managed_by_extenders
    ]
    offered = {name for node in (nodes if suspects else ()) for name in dig(node, *_RESOURCE.path) or ()}
    for profile in suspects:
        earlier = before.get(profile.name)
        if lost := [
            each for each in offered if profile.ignores(each) and not (earlier and earlier.ignores(each))
        ]:
            message = f"the profile {profile.name} does not enforce requests for {in_words(sorted(lost))}"
            remedy = "Ignore a resource only if an extender lists it under managedResources."
            yield Finding("error", "rule-dropped", compared.preface + message, remedy=remedy, forceable=True)


def unknown_names(before: Profiles, after: Profiles, nodes: Iterable[Object]) -> list[Finding]:
    """Report each new spread key or scored resource that no node has. Nodes are read only as needed."""
    in_use = {*_names_in(before), *_ON_EVERY_NODE}
    missing = {name: place for name, place in _names_in(after).items() if name not in in_use}
    known: dict[_Kind, set[str]] = {_LABEL: set(), _RESOURCE: set()}
    for node in nodes if missing else ():
        for kind, names in known.items():
            names.update(dig(node, *kind.path) or ())
        missing = {(kind, name): place for (kind, name), place in missing.items() if name not in known[kind]}
        if not missing:
            break
    return [_unknown(kind, name, place, known[kind]) for (kind, name), place in missing.items()]


def _names_in(profiles: Profiles) -> dict[tuple[_Kind, str], Place]:
    names: dict[tuple[_Kind, str], Place] = {}
    for entry in (each for profile in profiles.values() for each in profile.settings.get("pluginConfig", ())):
        args: Map = entry.child("args")
        if entry.name == "PodTopologySpread":
            names |= {
                (_LABEL, each["topologyKey"]): each.place for each in args.get("defaultConstraints", ())
            }
        elif entry.name.startswith(("NodeResources", "RequestedToCapacityRatio")):
            scored = mappings_in(dig(args, "scoringStrategy", "resources") or dig(args, "resources"))
            names |= {(_RESOURCE, each.name): each.place for each in scored}
    return names


def _unknown(kind: _Kind, name: str, place: Place, known: set[str]) -> Finding:
    same_ending = sorted((each for each in known if each.rpartition("/")[2] == name.lower()), key=len)
    meant = next(iter(same_ending), None) or closest(name, sorted(known))
    remedy = did_you_mean(name, meant) if meant else f"`kubectl describe nodes` lists their {kind.noun}s."
    where = place.source if place.source.startswith("--") else str(place)
    message = f"no node has the {kind.noun} {name}, {kind.effect}"
    return Finding("error", kind.code, message, where, remedy, forceable=True)

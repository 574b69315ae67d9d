"""The part of a config that decides where pods may go, as opposed to where they are preferred."""

from typing import Any

from schedpatch.config.documents import dig, mappings_in, references
from schedpatch.config.tables.plugins import IN_TREE, listed
from schedpatch.model import Source

_SCORING_ARGS = ("apiVersion", "kind", "scoringStrategy", "defaultingType", "defaultConstraints")
_SCORING_PLUGINS = ("NodeResourcesBalancedAllocation", "RequestedToCapacityRatio")


def differs(one: Source | None, other: Source | None) -> bool:
    """Return whether the profiles differ in more than their scores. None is the stock config."""
    first, second = (references.profiles_in(each or Source("", "")) for each in (one, other))
    return first.keys() != second.keys() or any(_filters(first[n]) != _filters(second[n]) for n in first)


def hard_constraints(profile: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the profile's default spread constraints that are DoNotSchedule."""
    return [
        {key: constraint.get(key) for key in ("maxSkew", "topologyKey", "whenUnsatisfiable")}
        for entry in mappings_in(profile.get("pluginConfig"))
        if entry.get("name") == "PodTopologySpread"
        for constraint in mappings_in(dig(entry, "args", "defaultConstraints"))
        if constraint.get("whenUnsatisfiable") == "DoNotSchedule"
    ]


def foreign_plugins(profile: dict[str, Any]) -> set[str]:
    """Return the plugins that the profile enables and the stock scheduler lacks."""
    plugins = profile.get("plugins", {})
    return {name for point in plugins for name in listed(plugins, point, "enabled")} - IN_TREE.keys()


def _filters(profile: dict[str, Any]) -> object:
    plugins = {point: each for point, each in (profile.get("plugins") or {}).items() if point != "score"}
    arguments = {
        (entry.get("name"), key): value
        for entry in mappings_in(profile.get("pluginConfig"))
        if entry.get("name") not in _SCORING_PLUGINS and isinstance(entry.get("args"), dict)
        for key, value in entry["args"].items()
        if key not in _SCORING_ARGS
    }
    return plugins, arguments, hard_constraints(profile)

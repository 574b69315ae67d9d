"""Helpers that read and edit a profile's plugin lists and plugin arguments."""

from typing import Any

from schedpatch.config.documents import Map, Place, named
from schedpatch.config.tables.plugins import IN_TREE


def entries(profile: Map, point: str, key: str) -> list[Map]:
    """Return an extension point's `enabled` or `disabled` list."""
    return profile.dig("plugins", point, key) or []


def add(profile: Map, point: str, key: str, name: str, place: Place) -> Map:
    entry = named(entries(profile, point, key), name)
    if entry is None:
        entry = Map(place, name=name)
        plugins = profile.setdefault("plugins", Map(place))
        plugins.setdefault(point, Map(place)).setdefault(key, []).append(entry)
    return entry


def remove(profile: Map, point: str, key: str, *names: str) -> list[Map]:
    return take(entries(profile, point, key), *names)


def take(source: list[Map], *names: str) -> list[Map]:
    """Remove the entries that have these names from the list, and return them."""
    taken = [entry for entry in source if entry.get("name") in names]
    source[:] = [entry for entry in source if entry.get("name") not in names]
    return taken


def arguments(profile: Map, plugin: str) -> Map:
    """Return the plugin's arguments, or a detached empty mapping."""
    entry = named(profile.get("pluginConfig"), plugin)
    return entry.child("args") if entry else Map(profile.place)


def set_argument(profile: Map, plugin: str, key: str, value: Any, place: Place) -> None:
    entry = named(profile.get("pluginConfig"), plugin)
    if entry is None:
        entry = Map(place, name=plugin)
        profile.setdefault("pluginConfig", []).append(entry)
    entry.setdefault("args", Map(place)).put(key, value, place)


def tidy(profile: Map) -> None:
    """Drop the empty blocks that conversion leaves behind."""
    plugins = profile.child("plugins")
    configs = profile.get("pluginConfig", ())
    profile["pluginConfig"] = [entry for entry in configs if entry.get("args") or entry.name not in IN_TREE]
    for block in (*plugins.values(), plugins, profile):
        block.discard(*(key for key, value in block.items() if value in ([], {})))

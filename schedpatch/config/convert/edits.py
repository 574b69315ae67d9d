"""Small edits to a profile."""

from typing import Any

from schedpatch.config.documents import Map, Place, named
from schedpatch.config.tables.plugins import IN_TREE


def entries(profile: Map, point: str, key: str) -> list[Map]:
    """A point's `enabled` or `disabled` list."""
    return profile.dig("plugins", point, key) or []


def add(profile: Map, point: str, key: str, name: str, place: Place) -> Map:
    entry = named(entries(profile, point, key), name)
    if entry is None:
        entry = Map(place, name=name)
        plugins = profile.setdefault("plugins", Map(place))
        plugins.setdefault(point, Map(place)).setdefault(key, []).append(entry)
    return entry


def remove(profile: Map, point: str, key: str, *names: str) -> list[Map]:
    return _take(entries(profile, point, key), names)


def take_config(profile: Map, *names: str) -> list[Map]:
    return _take(profile.get("pluginConfig", []), names)


def _take(source: list[Map], names: tuple[str, ...]) -> list[Map]:
    taken = [entry for entry in source if entry.get("name") in names]
    source[:] = [entry for entry in source if entry.get("name") not in names]
    return taken


def arguments(profile: Map, plugin: str) -> Map:
    """The plugin's arguments, or an empty mapping that is not part of the profile."""
    entry = named(profile.get("pluginConfig"), plugin)
    return entry.child("args") if entry else Map(profile.place)


def set_argument(profile: Map, plugin: str, key: str, value: Any, place: Place) -> None:
    entry = named(profile.get("pluginConfig"), plugin)
    if entry is None:
        entry = Map(place, name=plugin)
        profile.setdefault("pluginConfig", []).append(entry)
    entry.setdefault("args", Map(place)).put(key, value, place)


def tidy(profile: Map) -> None:
    """Drop the empty blocks that conversion leaves behind. They mean nothing."""
    plugins = profile.child("plugins")
    profile["pluginConfig"] = [entry for entry in profile.get("pluginConfig", ()) if not _is_blank(entry)]
    for block in (*plugins.values(), plugins, profile):
        block.discard(*(key for key, value in block.items() if value in ([], {})))


def _is_blank(entry: Map) -> bool:
    return not entry.get("args") and entry.get("name") in IN_TREE

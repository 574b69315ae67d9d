"""Mappings that remember where each entry was written, through conversion and merging."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from schedpatch.model import is_resource


class Place(NamedTuple):
    source: str
    line: int = 0
    """0 for generated text, such as that of a command-line option."""
    path: str = ""
    patch: str = ""
    """The name of the patch that wrote it, or empty for the node's own settings."""

    def key(self, key: str, line: int = 0) -> Place:
        path = f"{self.path}.{key}" if self.path else key
        return Place(self.source, self.line and (line or self.line), path, self.patch)

    def item(self, index: int, line: int = 0) -> Place:
        return Place(self.source, self.line and (line or self.line), f"{self.path}[{index}]", self.patch)

    @property
    def part(self) -> str:
        """Return the SchedulerPatch field that this is in. Fields can conflict, just as patches can."""
        return self.path.removeprefix("spec.").partition(".")[0] if is_resource(self.patch) else ""

    @property
    def owner(self) -> str:
        if self.part:
            return f"{self.position} ({self.part})"
        return f"patch {self.patch} ({self.position})" if self.patch else self.position

    @property
    def position(self) -> str:
        return f"{self.source}:{self.line}" if self.line else self.source

    def __str__(self) -> str:
        return f"{self.position}: {self.path}" if self.path else self.position


class Map(dict[str, Any]):
    def __init__(self, place: Place, /, **entries: Any) -> None:
        super().__init__(entries)
        self.place = place
        self.places: dict[str, Place] = {}

    @property
    def name(self) -> str:
        """Return a list entry's `name`. A missing one is empty, as in Go."""
        return str(self.get("name", ""))

    def at(self, key: str) -> Place:
        return self.places.get(key, self.place)

    def put(self, key: str, value: Any, place: Place) -> None:
        self[key] = value
        self.places[key] = place

    def move(self, key: str, destination: Map, new_key: str | None = None) -> None:
        if key in self:
            destination.put(new_key or key, self.pop(key), self.at(key))

    def discard(self, *keys: str) -> None:
        for key in keys:
            self.pop(key, None)

    def child(self, key: str) -> Map:
        """Return the mapping at this key, or a detached empty one."""
        child: Map = self.get(key, Map(self.place))
        return child

    def section(self, *keys: str) -> Map:
        """Return the mapping at this path, creating it if needed."""
        section = self
        for key in keys:
            section = section.setdefault(key, Map(section.place))
        return section

    def dig(self, *keys: str) -> Any:
        return dig(self, *keys)


def dig(value: Any, *keys: str) -> Any:
    """Return the value at this path, or None if the path is missing or leads through a non-mapping."""
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def mappings_in(value: Any) -> list[Any]:
    """Return the mappings in a list, or nothing if `value` is not a list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def named(entries: Iterable[Map] | None, name: str) -> Map | None:
    return next((entry for entry in entries or () if entry.get("name") == name), None)


def clone(value: Any) -> Any:
    if isinstance(value, Map):
        copy = Map(value.place, **{key: clone(item) for key, item in value.items()})
        copy.places = dict(value.places)
        return copy
    return [clone(item) for item in value] if isinstance(value, list) else value


def plain(value: Any, map_key: Callable[[str], str] = str) -> Any:
    """Return a copy made of plain dicts and lists, with `map_key` applied to each key."""
    if isinstance(value, dict):
        return {map_key(key): plain(item, map_key) for key, item in value.items()}
    return [plain(item, map_key) for item in value] if isinstance(value, list) else value


def without_nulls(value: Any) -> Any:
    """Return plain data without the fields that are null, which to Kubernetes are left out."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value

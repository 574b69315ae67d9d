"""Mappings that remember where each entry was written, through conversion and merging."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from schedpatch.model import is_resource


class Place(NamedTuple):
    source: str
    line: int = 0
    """0 for text that no user wrote, such as an option's."""
    path: str = ""
    patch: str = ""
    """The patch's name. Empty for whatever the node had already."""

    def key(self, key: str, line: int = 0) -> Place:
        path = f"{self.path}.{key}" if self.path else key
        return Place(self.source, self.line and (line or self.line), path, self.patch)

    def item(self, index: int, line: int = 0) -> Place:
        return Place(self.source, self.line and (line or self.line), f"{self.path}[{index}]", self.patch)

    @property
    def part(self) -> str:
        """Which field of a SchedulerPatch it is in. Two of those can disagree, as two patches can."""
        return self.path.partition(".")[0] if is_resource(self.patch) else ""

    @property
    def owner(self) -> str:
        if self.part:
            return f"{self.source} ({self.part})"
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
        """A list entry's `name`, once it fits its schema. Go reads a missing one as empty."""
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
        """The mapping at this key, or an empty one that is not part of this."""
        child: Map = self.get(key, Map(self.place))
        return child

    def section(self, *keys: str) -> Map:
        """The mapping at this path, created if absent."""
        section = self
        for key in keys:
            section = section.setdefault(key, Map(section.place))
        return section

    def dig(self, *keys: str) -> Any:
        return dig(self, *keys)


def dig(value: Any, *keys: str) -> Any:
    """The value at this path, or None, whatever shape the data has."""
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def mappings_in(value: Any) -> list[Any]:
    """The mappings in what should be a list of them."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def named(entries: Iterable[Map] | None, name: str) -> Map | None:
    return next((entry for entry in entries or () if entry.get("name") == name), None)


def clone(value: Any) -> Any:
    if isinstance(value, Map):
        copy = Map(value.place, **{key: clone(item) for key, item in value.items()})
        copy.places = dict(value.places)
        return copy
    return [clone(item) for item in value] if isinstance(value, list) else value


def plain(value: Any, spell: Callable[[str], str] = str) -> Any:
    """A copy without places, and with each key as `spell` gives it."""
    if isinstance(value, dict):
        return {spell(key): plain(item, spell) for key, item in value.items()}
    return [plain(item, spell) for item in value] if isinstance(value, list) else value

"""Reading a SchedulerPatch's patch back, with each entry's place in the spec that it was made from."""

import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any

from schedpatch.config.documents import Map, Place, clone
from schedpatch.config.documents.parser import parse
from schedpatch.model import Patch, Source

LINES = "lines"
"""The key under which a patch from a file keeps the line of each path of its spec."""


def parts_of(patch: Patch) -> list[Map]:
    """Return a partial config for each field of the spec."""
    return list(map(clone, _parts(Source(patch.origin, patch.text), patch.name)))


@functools.lru_cache(maxsize=1024)  # The agent composes every resource at each pass.
def _parts(source: Source, name: str) -> list[Map]:
    parts = next(parse(source, Place(source.name, patch=name))).value
    _relocate(parts, parts.pop(LINES, {}))
    if extender := parts.get("extender"):
        parts["extender"] = Map(extender.place, extenders=[extender])
    return list(parts.values())


def lines_in(value: Any) -> Iterator[tuple[str, int]]:
    if isinstance(value, Map):
        for key, item in value.items():
            yield value.at(key).path, value.at(key).line
            yield from lines_in(item)
    elif isinstance(value, list):
        for item in (each for each in value if isinstance(each, Map)):
            yield item.place.path, item.place.line
            yield from lines_in(item)


def nearest(path: str, lines: Mapping[str, int]) -> tuple[str, int]:
    """Return the longest part of the path that is in the file, and its line."""
    while path and path not in lines:
        path = re.sub(r"[.\[]?[^.\[]*$", "", path, count=1)
    return path, lines.get(path, 0)


def _relocate(value: Any, lines: Mapping[str, int]) -> None:
    if isinstance(value, Map):
        value.place = _in_spec(value.place, lines)
        value.places = {key: _in_spec(place, lines) for key, place in value.places.items()}
    for item in value.values() if isinstance(value, Map) else value if isinstance(value, list) else ():
        _relocate(item, lines)


def _in_spec(place: Place, lines: Mapping[str, int]) -> Place:
    part, _, rest = place.path.partition(".")
    path = f"spec.{part}"
    if rest and (part == "config" or (part == "extender" and rest != "urlPrefix")):
        path += f".{rest}" if part == "config" else f".settings.{rest}"
    return place._replace(path=path, line=nearest(path, lines)[1])

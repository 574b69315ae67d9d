"""Converting YAML to JSON item by item, since loading a large list whole takes some fifty times its size."""

import functools
from collections.abc import Iterator
from typing import Any

import msgspec
import yaml

from schedpatch.config.documents import resolve

MAX_DEPTH = 100
MAX_ALIASED_BYTES = 64 * 2**20
_resolve = functools.lru_cache(maxsize=4096)(resolve)


def documents(text: bytes) -> Iterator[bytes]:
    """Yield each YAML document as JSON. Raises `yaml.YAMLError`."""
    reader = _Reader(text)
    for event in reader.events:
        if isinstance(event, yaml.NodeEvent) and (document := reader.value(event, 0)) is not None:
            yield msgspec.json.encode(document)


class _Reader:
    def __init__(self, text: bytes) -> None:
        self.events: Iterator[Any] = iter(yaml.CBaseLoader(text).get_event, None)
        self._anchors: dict[str, bytes] = {}
        self._aliased = 0

    def value(self, event: Any, depth: int, *, is_items: bool = False) -> Any:
        kind = type(event)
        if depth > MAX_DEPTH:
            raise _error("it is nested too deeply", event)
        if kind is yaml.ScalarEvent:
            value = _resolve(event.value) if event.implicit[0] else event.value
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(depth)
        elif kind is yaml.SequenceStartEvent:
            value = []
            while type(start := next(self.events)) is not yaml.SequenceEndEvent:
                item = self.value(start, depth + 1)
                value.append(msgspec.Raw(msgspec.json.encode(item)) if is_items else item)
        else:
            return self._alias(event)
        if event.anchor:
            self._anchors[event.anchor] = msgspec.json.encode(value)
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        while type(event := next(self.events)) is not yaml.MappingEndEvent:
            if type(event) is not yaml.ScalarEvent:
                raise _error("a key is not text", event)
            if (key := event.value) in mapping:
                raise _error(f"{key[:40]} is given twice; put a line of --- between documents", event)
            mapping[key] = self.value(next(self.events), depth + 1, is_items=not depth and key == "items")
        merged = mapping.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise _error("<< must name a mapping", event)
            mapping = other | mapping
        return mapping

    def _alias(self, event: yaml.AliasEvent) -> Any:
        if event.anchor not in self._anchors:
            raise _error(f"the anchor {event.anchor} is not defined", event)
        self._aliased += len(content := self._anchors[event.anchor])
        if self._aliased > MAX_ALIASED_BYTES:
            raise _error("its aliases expand too far", event)
        return msgspec.json.decode(content)


def _error(problem: str, event: Any) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)

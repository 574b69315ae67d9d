"""Change a YAML or JSON file's data while leaving every other byte of it alone.

A load and dump, even a round-trip one, normalises indentation, line ends and wrapping. So ruamel.yaml
only says where each value is, and the differences are spliced into the text.
"""

import difflib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ruamel.yaml import events
from ruamel.yaml.error import YAMLError

from schedpatch.config import documents
from schedpatch.config.documents.parser import events_in
from schedpatch.memory import cached_until_idle
from schedpatch.model import Refused, refusal


@dataclass
class _Span:
    """A value's position in the text. A mapping's children alternate between key and value."""

    start: int
    end: int
    kind: str
    text: str = ""
    flow: bool = False
    quote: str = ""
    children: "list[_Span]" = field(default_factory=list)


class _Entry(NamedTuple):
    """A mapping's `key: value` or a list's `- item`."""

    start: int
    end: int


class _Splice(NamedTuple):
    start: int
    end: int
    text: str


def read(content: bytes, path: str) -> Any:
    return documents.load(documents.decode(content, path))


def rewrite(content: bytes, path: str, data: Any) -> bytes:
    """Return `content`, changed as little as possible so that it parses to `data`."""
    old = read(content, path)
    if old == data:
        return content
    try:
        edited = documents.encode_like(content, _editor(documents.decode(content, path).text).edit(old, data))
        if read(edited, path) == data:
            return edited
    except (Refused, UnicodeError, YAMLError):
        pass
    raise refusal(
        "uneditable",
        "cannot be edited without changing something else in it",
        where=path,
        remedy="Write out any YAML anchors, aliases and merge keys in full, "
        "and save it as UTF-8 with LF or CRLF line ends.",
    )


@cached_until_idle
def _editor(text: str) -> "_Editor":
    return _Editor(text)


class _Editor:
    def __init__(self, text: str) -> None:
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._unterminated = not text.endswith("\n")
        self._text = text + self._newline * self._unterminated
        stream = events_in(self._text)
        first = next(event for event in stream if isinstance(event, events.NodeEvent))
        self._root = self._span(first, stream)

    def edit(self, old: Any, new: Any) -> str:
        pieces, position = [], 0
        # The sort is stable, so an addition to an inner collection stays ahead of one to its parent.
        for splice in sorted(self._changes(self._root, old, new), key=lambda each: each[:2]):
            pieces += [self._text[position : splice.start], splice.text]
            position = max(position, splice.end)
        text = "".join(pieces) + self._text[position:]
        return text.removesuffix(self._newline) if self._unterminated else text

    def _span(self, event: Any, stream: Iterator[Any]) -> _Span:
        start, end = event.start_mark.index, event.end_mark.index
        if not isinstance(event, events.CollectionStartEvent):
            end = start + len(self._text[start:end].rstrip())
            quote = style if (style := getattr(event, "style", None)) in ("'", '"') else ""
            return _Span(start, end, "scalar", text=getattr(event, "value", ""), quote=quote)
        kind = "dict" if isinstance(event, events.MappingStartEvent) else "list"
        span = _Span(start, end, kind, flow=bool(event.flow_style))
        while not isinstance(inner := next(stream), events.CollectionEndEvent):
            child = self._span(inner, stream)
            if child.start == child.end and span.children and kind == "dict":
                child.start = child.end = self._text.find(":", span.children[-1].end) + 1
            span.children.append(child)
        span.end = inner.end_mark.index if span.flow else span.children[-1].end
        return span

    def _changes(self, span: _Span, old: Any, new: Any) -> Iterator[_Splice]:
        if old == new:
            return
        if span.kind != type(new).__name__ or not span.children or not new:
            yield self._replacement(span, new)
        elif isinstance(new, dict):
            yield from self._mapping_changes(span, old, new)
        else:
            yield from self._list_changes(span, old, new)

    def _replacement(self, span: _Span, new: Any) -> _Splice:
        if span.kind != "scalar" and not span.flow:
            opener = max(self._find_before(span.start, indicator) for indicator in ":-")
            return _Splice(opener + 1, span.end, " " + json.dumps(new))
        text = json.dumps(new)
        if isinstance(new, str) and new.isprintable():
            if span.quote == "'":
                text = "'" + new.replace("'", "''") + "'"
            # The kubelet reads a file that opens with a brace as strict JSON, where `null` is unquoted too.
            elif not (span.quote or self._root.flow or set(new) & set(",[]{}")):
                text = documents.dump([new])[2:-1]
        return _Splice(span.start, span.end, " " * (span.start == span.end) + text)

    def _mapping_changes(self, span: _Span, old: dict[str, Any], new: dict[str, Any]) -> Iterator[_Splice]:
        pairs = list(zip(span.children[::2], span.children[1::2], strict=True))
        values = {key.text: value for key, value in pairs}
        for name in values.keys() & new.keys():
            yield from self._changes(values[name], old.get(name), new[name])
        added = [{key: new[key]} for key in new if key not in values and old.get(key, ...) != new[key]]
        last_stays_last = list(values)[-1:] == list(new)[-1:]
        removed = {index for index, (key, _) in enumerate(pairs) if key.text in old and key.text not in new}
        entries = [_Entry(key.start, value.end) for key, value in pairs]
        yield from self._resize(span, entries, removed, {len(pairs) - last_stays_last: added})

    def _list_changes(self, span: _Span, old: list[Any], new: list[Any]) -> Iterator[_Splice]:
        removed: set[int] = set()
        added: dict[int, list[Any]] = {}
        matcher = difflib.SequenceMatcher(None, [*map(repr, old)], [*map(repr, new)], autojunk=False)
        for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
            shared = min(old_end - old_start, new_end - new_start)
            for offset in range(shared):
                index = old_start + offset
                yield from self._changes(span.children[index], old[index], new[new_start + offset])
            removed.update(range(old_start + shared, old_end))
            added.setdefault(old_end, []).extend([item] for item in new[new_start + shared : new_end])
        entries = [
            _Entry(item.start if span.flow else self._find_before(item.start, "-"), item.end)
            for item in span.children
        ]
        yield from self._resize(span, entries, removed, added)

    def _resize(
        self, span: _Span, entries: list[_Entry], removed: set[int], added: dict[int, list[Any]]
    ) -> Iterator[_Splice]:
        """Remove the entries at the indexes `removed`, and insert the items of `added` before each index."""
        if span.flow:
            yield from self._resize_flow(entries, removed, added)
            return
        prefix = self._text[self._line_start(entries[0].start) : entries[0].start]
        indent = " " * len(prefix)

        def lines_for(items: list[Any]) -> str:
            lines = "".join(map(documents.dump, items)).splitlines()
            return "".join(indent + line + self._newline for line in lines)

        first_kept = -1
        if prefix.strip():  # A parent's dash shares the first line, and passes to whatever now comes first.
            first_kept = min(set(range(len(entries))) - removed, default=len(entries))
            head = "".join(lines_for(items) for index, items in sorted(added.items()) if index <= first_kept)
            if first_kept < len(entries):
                yield _Splice(entries[0].start, entries[first_kept].start, (head + indent)[len(indent) :])
            else:
                yield _Splice(entries[0].start, self._line_end(entries[-1].end), head[len(indent) :])
        for index in (each for each in added if each > first_kept):
            position = self._line_end(entries[index - 1].end) if index else self._line_start(entries[0].start)
            yield _Splice(position, position, lines_for(added[index]))
        for start, end in (entries[each] for each in removed if each > first_kept):
            yield _Splice(self._line_start(start), self._line_end(end), "")

    def _resize_flow(
        self, entries: list[_Entry], removed: set[int], added: dict[int, list[Any]]
    ) -> Iterator[_Splice]:
        prefix = self._text[self._line_start(entries[0].start) : entries[0].start]
        separator = ", " if prefix.strip() else "," + self._newline + prefix
        first_kept = min(set(range(len(entries))) - removed, default=len(entries))
        for index, items in added.items():
            texts = [json.dumps(item)[1:-1] for item in items]
            if first_kept == len(entries):
                yield _Splice(entries[0].start, entries[0].start, separator.join(texts))
            elif index > first_kept:
                end = entries[index - 1].end
                yield _Splice(end, end, "".join(separator + text for text in texts))
            else:
                start = entries[index].start
                yield _Splice(start, start, "".join(text + separator for text in texts))
        for index in removed:
            if index > first_kept:
                yield _Splice(entries[index - 1].end, entries[index].end, "")
            else:
                end = entries[index + 1].start if index + 1 < len(entries) else entries[index].end
                yield _Splice(entries[index].start, end, "")

    def _find_before(self, position: int, indicator: str) -> int:
        """Return the index of the last `indicator` before `position` that is not in a comment."""
        while position > 0:
            start = self._line_start(position)
            found = self._text[start:position].partition("#")[0].rfind(indicator)
            if found >= 0:
                return start + found
            position = start - 1
        return 0

    def _line_start(self, position: int) -> int:
        return self._text.rfind("\n", 0, position) + 1

    def _line_end(self, position: int) -> int:
        return self._text.index("\n", position) + 1

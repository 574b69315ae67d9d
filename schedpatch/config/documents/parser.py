"""Parse YAML into trees that remember each entry's file, line and path.

It reads parser events, so that size and depth limits apply before a hostile file can use up memory.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scanner import Scanner

from schedpatch.config.documents.scalars import resolve
from schedpatch.config.documents.tree import Map, Place
from schedpatch.model import Code, Refused, Source, refusal

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 64
_BYTES_PER_VALUE = 16
_TYPED_TAGS = tuple(f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null"))

_PLAIN_SPACES = "Replace the non-breaking spaces with plain ones."
_ODD_SPACE = "[\u00a0\u2000-\u200b\u202f\u205f\u3000]"
# What the offending line looks like, and what that usually means.
_SLIPS = (
    (r"^ *\t", "Indent with spaces, not tabs."),
    (r"^\s*```", "Remove the Markdown fence."),
    (r"^\s*(//|/\*)", "JSON has no comments. Remove this one."),
    (r"\{\{", "This looks like a template. Render it first."),
    (r"^(<{7}|={7}|>{7})", "Resolve the merge conflict."),
    (_ODD_SPACE, _PLAIN_SPACES),
    ("^ *[\u2010-\u2015\u2022\u2212]", "Replace the typographic dash with a plain one."),
    (r"[:-] +\*\s*$", 'Put the asterisk in quotes: "*".'),
    (r"^ *-[A-Za-z{]", "Put a space after the dash."),
    (r"^ *(- +)?[A-Za-z]\w*:(?!//)\S", "Put a space after the colon."),
)


def slip_in(text: object) -> str | None:
    """Return the remedy for a slip of typing or pasting in a line, or in what it was misread as."""
    return next(
        (remedy for pattern, remedy in _SLIPS if isinstance(text, str) and re.search(pattern, text)), None
    )


@dataclass
class Document:
    value: Any
    place: Place
    duplicates: list[Place] = field(default_factory=list)
    overrides: list[Place] = field(default_factory=list)
    """Keys that replace one brought in by `<<`. Go's strict reader calls these duplicates too."""


def too_large(name: str) -> Refused:
    message = f"is larger than the limit of {MAX_BYTES // 1024} KiB"
    return refusal("too-large", message, where=name, remedy="Check that this is the right file.")


def parse(source: Source, start: Place | None = None) -> Iterator[Document]:
    """Yield each document. `start` is the place of the text's first line."""
    start = start or Place(source.name, 1)
    if len(source.text) > MAX_BYTES:
        raise too_large(source.name)
    stream = events_in(source.text)
    try:
        for event in stream:
            if isinstance(event, events.DocumentStartEvent):
                yield _Composer(stream, start).document()
    # The library asserts on a %YAML directive it does not know, and overflows on a huge \U escape.
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:
        raise _syntax_error(error, source, start) from None


def events_in(text: str) -> Iterator[Any]:
    yaml = YAML(typ="safe", pure=True)
    yaml.Scanner = _GoScanner
    yield from yaml.parse(text)


class _GoScanner(Scanner):
    def scan_to_next_token(self) -> None:
        """Skip tabs between tokens, as Go does. A tab is still not allowed as indentation."""
        super().scan_to_next_token()
        while self.reader.peek() == "\t" and not self.allow_simple_key:
            self.reader.forward()
            super().scan_to_next_token()

    def fetch_flow_collection_start(self, TokenClass: Any, to_push: str) -> None:
        """Stop looking ahead past the depth limit: a long run of brackets takes quadratic time."""
        if self.flow_level > MAX_DEPTH:
            self.possible_simple_keys.clear()
        super().fetch_flow_collection_start(TokenClass, to_push)


def _syntax_error(error: Exception, source: Source, start: Place) -> Refused:
    """Return a refusal with the line and likely cause. The parser's own text might quote a secret."""
    index = 0
    if isinstance(error, MarkedYAMLError) and error.problem_mark:
        unfinished = error.context_mark and re.search("simple key|quoted scalar", error.context or "")
        index = (error.context_mark if unfinished else error.problem_mark).line
    elif isinstance(error, ReaderError):
        index = source.text.count("\n", 0, error.position)
    # The parser often notices only a line or two after the cause.
    lines = source.text.split("\n")
    causes = (
        (at, slip)
        for at in (index, index - 1, index - 2)
        if 0 <= at < len(lines) and (slip := slip_in(lines[at]))
    )
    fallback = "Check the indentation, quotes and brackets on this line and the one before."
    index, remedy = next(causes, (index, fallback))
    if isinstance(error, ReaderError):
        remedy = "Remove the control character."
    place = start._replace(line=start.line and start.line + index)
    return refusal("syntax", "is not valid YAML or JSON", where=str(place), remedy=remedy)


@dataclass
class _Node:
    """A parsed value, with the size and height that it will have once its aliases are expanded."""

    event: Any
    line: int
    children: "list[_Node]"
    size: int
    height: int


class _Composer:
    def __init__(self, stream: Iterator[Any], start: Place) -> None:
        self._stream = stream
        self._start = start
        self._anchors: dict[str, _Node] = {}
        self._aliased_bytes = 0

    def document(self) -> Document:
        root = self._compose(next(self._stream), depth=1)
        document = Document(None, self._place(root.line))
        document.value = self._expand(root, document.place, document)
        return document

    def _place(self, line: int) -> Place:
        return self._start._replace(line=self._start.line and line)

    def _refusal(self, code: Code, message: str, line: int, remedy: str) -> Refused:
        return refusal(code, message, where=str(self._place(line)), remedy=remedy)

    def _compose(self, event: Any, depth: int) -> _Node:
        line = self._start.line + event.start_mark.line
        if isinstance(event, events.AliasEvent):
            node = self._resolve_alias(event.anchor, line)
            self._check_depth(depth + node.height, line)
            return node
        self._check_depth(depth, line)
        node = _Node(event, line, [], _BYTES_PER_VALUE + len(getattr(event, "value", "")), 0)
        if isinstance(event, events.CollectionStartEvent):
            while not isinstance(inner := next(self._stream), events.CollectionEndEvent):
                child = self._compose(inner, depth + 1)
                node.children.append(child)
                node.size += child.size
                node.height = max(node.height, child.height + 1)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _check_depth(self, depth: int, line: int) -> None:
        if depth > MAX_DEPTH:
            message = f"is nested deeper than the limit of {MAX_DEPTH} levels"
            raise self._refusal("too-deep", message, line, "Check that this is the right file.")

    def _resolve_alias(self, anchor: str, line: int) -> _Node:
        if anchor not in self._anchors:
            remedy = "Define the anchor above it, or quote a value that starts with *."
            raise self._refusal("syntax", "has an alias with no finished anchor before it", line, remedy)
        self._aliased_bytes += self._anchors[anchor].size
        if self._aliased_bytes > MAX_BYTES:
            message = f"has aliases that expand past the limit of {MAX_BYTES // 1024} KiB"
            raise self._refusal("too-many-aliases", message, line, "Write the values out.")
        return self._anchors[anchor]

    def _expand(self, node: _Node, place: Place, document: Document) -> Any:
        if isinstance(node.event, events.MappingStartEvent):
            return self._expand_mapping(node, place, document)
        if isinstance(node.event, events.SequenceStartEvent):
            return [
                self._expand(child, place.item(index, child.line), document)
                for index, child in enumerate(node.children)
            ]
        if not node.event.style and re.match(rf"[\w-]+:{_ODD_SPACE}", node.event.value):
            raise self._refusal("syntax", "has a key that is read as text", node.line, _PLAIN_SPACES)
        typed = node.event.tag in _TYPED_TAGS if node.event.tag else not node.event.style
        return resolve(node.event.value) if typed else _text(node)

    def _expand_mapping(self, node: _Node, place: Place, document: Document) -> Map:
        mapping = Map(place)
        inherited: list[Map] = []
        for key_node, value_node in zip(node.children[::2], node.children[1::2], strict=True):
            if not isinstance(key_node.event, events.ScalarEvent):
                remedy = "If this is a template, render it first."
                raise self._refusal("syntax", "has a key that is not text", key_node.line, remedy)
            key = _text(key_node)
            if key == "<<" and not key_node.event.style:
                inherited += self._merge_key_mappings(value_node, place, document)
                continue
            key_place = place.key(key, key_node.line)
            if key in mapping:
                document.duplicates.append(key_place)
            mapping.put(key, self._expand(value_node, key_place, document), key_place)
        for parent in inherited:
            document.overrides += [mapping.at(key) for key in parent if key in mapping]
            for key in [key for key in parent if key not in mapping]:
                parent.move(key, mapping)
        return mapping

    def _merge_key_mappings(self, node: _Node, place: Place, document: Document) -> list[Map]:
        nodes = node.children if isinstance(node.event, events.SequenceStartEvent) else [node]
        if not all(isinstance(parent.event, events.MappingStartEvent) for parent in nodes):
            remedy = "Give << a mapping, or a list of mappings."
            raise self._refusal("syntax", "merges something that is not a mapping", node.line, remedy)
        return [self._expand_mapping(parent, place, document) for parent in nodes]


def _text(node: _Node) -> str:
    """Return a scalar's text, joining the surrogate pairs that JSON escapes produce."""
    text: str = node.event.value
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

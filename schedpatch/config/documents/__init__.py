"""Read and write YAML and JSON as Kubernetes does, remembering where each entry was written."""

import io
import json
import math
import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.tag import Tag

from schedpatch.config.documents.parser import MAX_BYTES, parse, too_large
from schedpatch.config.documents.report import Report, choose_from, closest, did_you_mean, quote
from schedpatch.config.documents.scalars import (
    format_duration,
    nanoseconds_in,
    parse_bool,
    parse_duration,
    resolve,
)
from schedpatch.config.documents.tree import Map, Place, clone, dig, mappings_in, named, plain
from schedpatch.memory import cached_until_idle
from schedpatch.model import Source, refusal

__all__ = ["MAX_BYTES", "Map", "Place", "Report", "clone", "dig", "named", "plain", "resolve"]
__all__ += ["ENDINGS", "choose_from", "closest", "did_you_mean", "quote"]
__all__ += ["format_duration", "mappings_in", "nanoseconds_in", "parse_bool", "parse_duration"]

ENDINGS = (".yaml", ".yml", ".json")
# Dates, base-60 numbers and two reserved keys: text to Go, but not to every YAML 1.1 reader.
_AMBIGUOUS = re.compile(r"[0-9]{4}-[0-9]{1,2}-[0-9].*|[-+]?[0-9][0-9_]*(:[0-9]+)+(\.[0-9_]*)?|=|<<|\?.*")


def encoding_of(data: bytes) -> str:
    """Return the encoding that the byte order mark names. Without a mark, Kubernetes reads only UTF-8."""
    encoding = json.detect_encoding(data)
    return encoding if encoding in ("utf-16", "utf-32") else "utf-8-sig"


def decode_leniently(data: bytes) -> str:
    """Decode a file in order to search or show it, replacing any bytes that are not text."""
    return data.decode(json.detect_encoding(data), "replace")


def encode_like(original: bytes, text: str) -> bytes:
    """Encode `text` with the encoding, byte order mark and byte order of `original`."""
    encoding = json.detect_encoding(original)
    if encoding in ("utf-16", "utf-32"):
        return f"\ufeff{text}".encode(f"{encoding}-{'le' if original[0] == 0xFF else 'be'}")
    return text.encode(encoding)


def decode(data: bytes, name: str) -> Source:
    if len(data) > MAX_BYTES:
        raise too_large(name)
    encoding = encoding_of(data)
    remedy = "Save it as UTF-8."
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        message, byte = f"is not {encoding.removesuffix('-sig').upper()} text", error.object[error.start]
        if encoding == "utf-8-sig":
            message += f": byte 0x{byte:02X} is from another encoding, such as Windows-1252"
        raise refusal("encoding", message, where=f"{name}:{line}", remedy=remedy) from None
    if "\0" in text:
        message = "holds NUL bytes: it is binary, or UTF-16 without a byte order mark"
        raise refusal("encoding", message, where=name, remedy=remedy)
    return Source(name, text)


def load(source: Source) -> Any:
    """Return the first document as plain dicts, lists and scalars, or None if it is empty."""
    return plain(_first_value(source))


# A change reads the same manifests and kubeconfigs dozens of times, and parsing would be half its work.
@cached_until_idle
def _first_value(source: Source) -> Any:
    document = next(parse(source), None)
    return plain(document.value) if document else None


def dump(data: Any) -> str:
    """Return block YAML that Go reads back as `data`, with no aliases and no folded lines."""
    yaml = YAML(typ="safe", pure=True)
    yaml.width = 2**30
    opening = (events.StreamStartEvent(), events.DocumentStartEvent())
    closing = (events.DocumentEndEvent(), events.StreamEndEvent())
    output = io.StringIO()
    yaml.emit((*opening, *_events(data), *closing), output)
    return output.getvalue()


def _events(value: Any) -> Iterator[events.Event]:
    if isinstance(value, dict):
        yield events.MappingStartEvent(None, None, True, flow_style=False)
        for key, item in value.items():
            yield from _events(key)
            yield from _events(item)
        yield events.MappingEndEvent()
    elif isinstance(value, list | tuple):
        yield events.SequenceStartEvent(None, None, True, flow_style=False)
        for item in value:
            yield from _events(item)
        yield events.SequenceEndEvent()
    elif isinstance(value, str):
        tag = Tag(suffix="tag:yaml.org,2002:str")
        yield events.ScalarEvent(None, tag, (True, True, True), value, style=_style(value))
    else:
        yield events.ScalarEvent(None, None, (True, True, True), _format_scalar(value))


def _style(text: str) -> str | None:
    if "\n" in text:
        # Leading blanks need an indentation hint, and trailing blank lines an end-of-document marker.
        fits_block = not text[0].isspace() and not text.endswith("\n\n")
        return "|" if fits_block and text.replace("\n", "").replace("\t", "").isprintable() else '"'
    is_text = isinstance(resolve(text), str) and not _AMBIGUOUS.fullmatch(text)
    return None if is_text and text.isprintable() else '"'


def _format_scalar(value: bool | int | float | None) -> str:
    if value is None:
        return "null"
    if not isinstance(value, int | float):
        raise TypeError(f"cannot write a {type(value).__name__} as YAML")
    if isinstance(value, float) and not math.isfinite(value):
        return repr(value).replace("inf", ".inf").replace("nan", ".nan")
    return repr(value).lower()

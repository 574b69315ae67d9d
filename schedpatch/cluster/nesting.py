"""Parsing a list from the API server, in which one object may be nested too deeply for any parser."""

import re
from typing import Any

import msgspec

MAX_DEPTH = 100
"""More than any valid spec has, so one that is cut here is still refused as too deep."""
_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*"|[\[{]|[\]}]')


def decode(body: bytes) -> Any:
    try:
        return msgspec.json.decode(body)
    except RecursionError:
        return msgspec.json.decode(_pruned(body))


def _pruned(body: bytes) -> bytes:
    """Replace whatever is nested deeper than `MAX_DEPTH` with null."""
    kept, start, depth = [], 0, 0
    for token in _TOKEN.finditer(body):
        if token[0] in (b"[", b"{"):
            depth += 1
            if depth == MAX_DEPTH + 1:
                kept += [body[start : token.start()], b"null"]
        elif token[0] in (b"]", b"}"):
            depth -= 1
            if depth == MAX_DEPTH:
                start = token.end()
    return b"".join([*kept, body[start:]])

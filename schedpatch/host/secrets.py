"""Masking tokens and keys in anything that is shown."""

from __future__ import annotations

import re
from typing import Any

MASK = "********"

_WORDS = "token|secret|password|passwd|(?:access|secret|api)[-_]?key|key-?data|datastore[-_]endpoint"
_NAME = rf"[\w.-]{{0,60}}(?:{_WORDS})"
_VALUE = r"""(?:"(?:[^"\\\n]|\\.)+"|'(?:[^'\n]|'\\'')+'|[^\s"'\\]\S*)"""
# What parts a flag from its value: spaces, a unit's continued line, or the next item of a YAML list.
_GAP = r"""["']?(?:[ \t]*\r?\n[ \t]*-[ \t]+|(?:\s|\\\r?\n)+)"""
_SECRETS = [
    re.compile(pattern, re.IGNORECASE | re.MULTILINE)
    for pattern in (
        r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)([^-]+)",
        r"(://[^/\s:@]*:)([^/\s]+)(?=@)",
        rf"((['\"])(?:{_NAME}|-t)=)((?:'\\''|(?!\2).)+)",
        rf"((?<![\w.'\"-])(?:{_NAME}|-t)=)({_VALUE})",
        rf"((?<![\w.-])(?:--{_NAME}|-t){_GAP})(?!-)({_VALUE})",
        rf"(^([ \t-]*){_NAME}\+?:[ \t]*(?:[|>][+-]?)?(?=\r?\n))((?:\r?\n\2[ \t]+\S.*)+)",
        rf"(^[ \t-]*{_NAME}\+?:[ \t]+)(?![|>])(\S[^\r\n]*)",
        rf"((?:\"{_NAME}\"|[{{,][ \t]*{_NAME})[ \t]*:[ \t]*)({_VALUE})",
        rf"(name\"?:[ \t]*\"?{_NAME}\w*\"?,?\s+\"?value\"?:[ \t]*)({_VALUE})",
    )
]


def mask(text: str) -> str:
    for pattern in _SECRETS:
        text = pattern.sub(lambda match: match[1] + MASK, text)
    return text


def mask_all(data: Any) -> Any:
    """JSON-like data with every string masked, and every value whose key names a secret."""
    if isinstance(data, dict):
        return {
            key: MASK if value and re.fullmatch(_NAME, str(key), re.IGNORECASE) else mask_all(value)
            for key, value in data.items()
        }
    if isinstance(data, (list, tuple)):
        return [mask_all(item) for item in data]
    return mask(data) if isinstance(data, str) else data

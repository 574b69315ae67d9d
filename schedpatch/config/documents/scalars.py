"""Scalars as Go reads them: YAML 1.1 words and numbers, booleans in flags, and durations."""

import re
from decimal import Decimal

_WORDS: dict[str, bool | float | None] = {
    spelling: value
    for value, words in (
        (True, ("y", "yes", "true", "on")),
        (False, ("n", "no", "false", "off")),
        (None, ("", "~", "null")),
    )
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|[1-9][0-9]*)")
_OCTAL = re.compile(r"[-+]?0[0-7]*")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_MAX_NUMBER_LENGTH = 70

SECOND = 10**9
_NANOSECONDS = {
    "h": 3600 * SECOND,
    "m": 60 * SECOND,
    "s": SECOND,
    "ms": 10**6,
    "us": 10**3,
    "\N{MICRO SIGN}s": 10**3,
    "\N{GREEK SMALL LETTER MU}s": 10**3,
    "ns": 1,
}
_DURATION_PART = rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(sorted(_NANOSECONDS, key=len, reverse=True))})"


def resolve(text: str) -> bool | int | float | str | None:
    """Return the value of an unquoted YAML scalar."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789" or len(text) > _MAX_NUMBER_LENGTH:
        return text
    if _NOT_FINITE.fullmatch(text):
        return float(text.replace(".", ""))
    digits = text.replace("_", "")
    if _OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    return float(digits) if _FLOAT.fullmatch(digits) else text


def parse_bool(text: str) -> bool | None:
    if text in ("1", "t", "T", "true", "True", "TRUE"):
        return True
    return False if text in ("0", "f", "F", "false", "False", "FALSE") else None


def parse_duration(text: str) -> int | None:
    """Return the nanoseconds in a duration such as `1m30s`, or None if it is invalid."""
    if len(text) > _MAX_NUMBER_LENGTH or not re.fullmatch(rf"[-+]?(0|({_DURATION_PART})+)", text):
        return None
    total = int(sum(Decimal(count) * _NANOSECONDS[unit] for count, unit in re.findall(_DURATION_PART, text)))
    if total >= 2**63:
        return None
    return -total if text.startswith("-") else total


def nanoseconds_in(value: str | int) -> int | None:
    """Return the nanoseconds in a duration, which older formats give as a bare number."""
    return parse_duration(value) if isinstance(value, str) else value


def format_duration(nanoseconds: int) -> str:
    unit = next(unit for unit in ("s", "ms", "us", "ns") if nanoseconds % _NANOSECONDS[unit] == 0)
    return f"{nanoseconds // _NANOSECONDS[unit]}{unit}"

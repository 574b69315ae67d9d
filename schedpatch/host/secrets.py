"""Masking tokens and keys in anything that is shown."""

import re
from collections.abc import Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Any

MASK = "********"

# A name must end in one of these, so `--token-file` and `--tls-private-key-file` are left readable.
_SECRET_WORDS = (
    "token|secret|pass(?:word|wd|phrase)|(?:access|secret|api|private|join|auth)[-_]?key|key-?data"
    "|datastore[-_]endpoint|vpn[-_]auth"
)
_NAME = rf"[\w.-]{{0,60}}(?:{_SECRET_WORDS})"
# k3s's short form of --token, but not the -t of the helpers that units run.
_SHORT_FLAG = r"(?<!mount )(?<!tables )(?<!ctl )(?<!logger )(?-i:-t)"
_BOOL_OR_NULL = r"(?:true|false|null)(?![^\s,}\]])"
# The mask counts as quoted, so that masking twice hides no more than masking once.
_QUOTED = r"""\*{8}(?![^\s,}\]])|"(?:[^"\\\n]|\\.)+"|'(?:'\\''|''|[^'\n])+'|\\"[^"\n]+\""""
_VALUE = rf"""(?!{_BOOL_OR_NULL})(?:{_QUOTED}|["']?(?:[^\s"'\\]|\\\S)\S*)"""
_FLOW_VALUE = rf"""(?!{_BOOL_OR_NULL})(?:{_QUOTED}|[^\s"'\\,{{}}\]][^\s,}}\]]*)"""
# What separates a flag from its value: the next item of a list, spaces, or a unit's continued line.
_SEPARATOR = r"""\\?["']?(?:[ \t]*\r?\n[ \t]*-[ \t]+|,\s*|(?:\n[ \t]*[#;].*(?=\n)|\s|\\(?=\r?\n)){1,200})"""
_SECRETS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)(?s:.+?)(?=-----END|\Z)",
        # A user's name may hold an @, and a password anything; a port and a path are neither.
        r"(://[^/\s:\[]*:)(?!\d+/)[^\s\"']+(?=@)",
        r"(://[^/\s:\[]*:)[^/\s]+(?=@)",
        r"(https?://)[^/\s:@]+(?=@)",
        r"(\bAuthorization[\"']?[:=] ?[\"']?(?:Bearer|Basic) )[\w.~+/=-]+",
        # Go quotes the first words of a service that does not speak HTTP.
        r"(\bmalformed (?:HTTP (?:response|status code|version)|MIME header[\w ]*:) )[^\n]+",
        r"(\bK10)[0-9a-f]{64}::[^\s\"']+",
        rf"((['\"])(?:{_NAME}|-t)=)(?:'\\''|\\.|(?!\2).)+",
        rf"((?<![\w.'\"-])(?:{_NAME}(?:=| = )|{_SHORT_FLAG}=)){_VALUE}",
        rf"((?<![\w.-])(?:--?{_NAME}|{_SHORT_FLAG}){_SEPARATOR})(?!['\"]?--|[#;]){_VALUE}",
        rf"((?:[\"']{_NAME}\\?[\"']|[{{,][ \t]*{_NAME})[ \t]*:[ \t]*){_FLOW_VALUE}",
        rf"(\bname[\"']?:[ \t]*[\"']?{_NAME}[\"']?,?\s+[\"']?value[\"']?:[ \t]*)(?:{_QUOTED}|\S[^\r\n]*)",
    )
]
_YAML_KEY = re.compile(rf"((?:[ \t]|-[ \t])*)([\"']?){_NAME}\+?\2:(?=\s|$)[ \t]*", re.IGNORECASE)
_NO_SECRET = re.compile(rf"{_BOOL_OR_NULL}|\"\"|''(?!')|#|$")
_NESTED_KEY = re.compile(r"\s*[\w-]+:(?:\s|$)")
_MAY_HAVE_SECRET = re.compile(
    rf"{_SECRET_WORDS}|-t|://|PRIVATE KEY|Authorization|K10|malformed", re.IGNORECASE
)


def mask(text: str) -> str:
    if not _MAY_HAVE_SECRET.search(text):
        return text
    for pattern in _SECRETS:
        text = pattern.sub(lambda match: match[1] + MASK, text)
    return "\n".join(_mask_yaml_values(text.split("\n")))


def contains_secret(content: bytes) -> bool:
    text = content.decode(errors="replace")
    return mask(text) != text


def mask_all(data: Any) -> Any:
    """Mask the secrets in JSON-like data or a dataclass: inside strings, and under keys that name one."""
    if isinstance(data, dict):
        return {key: MASK if _is_secret(key, value) else mask_all(value) for key, value in data.items()}
    if is_dataclass(data) and not isinstance(data, type):
        shown = (each.name for each in fields(data) if each.metadata.get("masked", True))
        return replace(data, **{name: mask_all(getattr(data, name)) for name in shown})
    if isinstance(data, (list, tuple)):
        return (list if isinstance(data, list) else tuple)(map(mask_all, data))
    return mask(data) if isinstance(data, str) else data


def _is_secret(key: object, value: object) -> bool:
    return bool(value and value is not True and re.fullmatch(_NAME, str(key), re.IGNORECASE))


def _mask_yaml_values(lines: list[str]) -> Iterator[str]:
    """Mask the values of secret keys. A value continues while lines are indented deeper than its key."""
    depth, in_secret = None, False
    for line in lines:
        body = line.rstrip()
        indent = len(body) - len(body.lstrip())
        if depth is not None and not body:
            yield line
        elif depth is not None and indent > depth and (in_secret or not _NESTED_KEY.match(body)):
            in_secret = True
            yield line[:indent] + MASK + line[len(body) :]
        elif key := _YAML_KEY.match(body):
            depth, in_secret = len(key[1]), not _NO_SECRET.match(body, key.end())
            yield key[0] + MASK + line[len(body) :] if in_secret else line
        else:
            depth = None
            yield line

"""Parsing and editing systemd's syntax: directives, command lines and environment files."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from schedpatch.model import refusal

_BLANK = " \t\r\n"
_ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "s": " "}
_ESCAPE = r"\\(?:x[0-9a-fA-F]{2}|[^\r\n])"
_WORD = re.compile(rf"""(?:{_ESCAPE}|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^ \t\r\n\\])+""")
_ESCAPE_OR_QUOTED = re.compile(rf"""{_ESCAPE}|"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'""")
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?(\w+)=(?:"((?:\\.|[^"\\])*)"|'([^']*)'|((?:\\.|[^\n\\])*))""",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Word:
    value: str
    start: int
    end: int


@dataclass(frozen=True)
class Directive:
    key: str
    line_start: int
    value_start: int
    value: str
    """The value, with continuations and comments turned into spaces so that offsets match the file."""

    @cached_property
    def words(self) -> tuple[Word, ...]:
        return tuple(
            Word(_unquote(match[0]), self.value_start + match.start(), self.value_start + match.end())
            for match in _WORD.finditer(self.value)
        )

    @property
    def is_well_formed(self) -> bool:
        """Whether it has no open quote or stray backslash, which would swallow words added after it."""
        outside_quotes = _ESCAPE_OR_QUOTED.sub("", self.value.rstrip(_BLANK))
        return not set(outside_quotes) & set("\"'\\")


def directives(text: str) -> Iterator[Directive]:
    section = ""
    for start, line in _logical_lines(text):
        stripped = line.strip(_BLANK + "\ufeff")
        if stripped.startswith("["):
            section = stripped.strip("[]")
        elif section == "Service" and "=" in line:
            key, _, value = line.partition("=")
            yield Directive(key.strip(_BLANK), start, start + len(key) + 1, value)


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    start = 0
    pieces: list[str] = []
    for match in re.finditer(r"[^\n]*\n|[^\n]+", text):
        line = match[0]
        if not pieces:
            start = match.start()
        if line.lstrip(_BLANK).startswith(("#", ";")):
            if pieces:
                pieces.append(" " * len(line))
        elif _continues(line):
            pieces.append(line.rstrip("\r\n")[:-1].ljust(len(line)))
        else:
            yield start, "".join(pieces) + line
            pieces = []
    if pieces:
        yield start, "".join(pieces)


def _continues(line: str) -> bool:
    body = line.rstrip("\r\n")
    return (len(body) - len(body.rstrip("\\"))) % 2 == 1


def _unquote(word: str) -> str:
    def unescape(match: re.Match[str]) -> str:
        code = match[0][1:]
        return chr(int(code[1:], 16)) if len(code) == 3 else _ESCAPES.get(code, code)

    def piece(match: re.Match[str]) -> str:
        return re.sub(_ESCAPE, unescape, match[match.lastindex or 0])

    return _ESCAPE_OR_QUOTED.sub(piece, word)


def literal(value: str) -> str:
    """Escape `value` so that systemd expands it to itself."""
    return value.replace("%", "%%").replace("$", "$$")


def quote(word: str) -> str:
    return "'" + re.sub(r"[\\'\x00-\x1f\x7f]", lambda match: f"\\x{ord(match[0]):02x}", word) + "'"


def with_specifiers(word: str, unit: str) -> str:
    known = {"%": "%", "n": f"{unit}.service", "N": unit, "p": unit}
    return re.sub("%(.)", lambda match: known.get(match[1], match[0]), word)


def expand(word: str, environment: Mapping[str, str]) -> list[str]:
    """Substitute variables in a word. A lone `$NAME` is split into several words."""
    if re.fullmatch(r"\$\w+", word):
        return [each.value for each in Directive("", 0, 0, environment.get(word[1:], "")).words]
    return [re.sub(r"\$\$|\$\{(\w+)\}", lambda m: environment.get(m[1], "") if m[1] else "$", word)]


def assignments(text: str) -> dict[str, str]:
    """Return the variables that an environment file or a simple shell script sets."""
    variables = {}
    for match in _ASSIGNMENT.finditer(text.replace("\r\n", "\n")):
        name, double, single, bare = match.groups()
        value = (bare or "").strip() if double is None else double
        unescaped = re.sub(r'\\([\n"\\`$])', lambda m: m[1].strip("\n"), value)
        variables[name] = unescaped if single is None else single
    return variables


def append_words(text: str, directive: Directive, words: Sequence[str]) -> str:
    """Add words to a command: one a line if its lines end in a backslash, as installers write them."""
    if not directive.is_well_formed:
        message = f"the unit's {directive.key} has an open quote, or a backslash that does not end its line"
        remedy = "Repair that (look for a space after a backslash), or on k3s, use --method drop-in."
        raise refusal("uneditable", message, remedy=remedy)
    last = directive.words[-1]
    line_end = text.find("\n", last.end) + 1
    if line_end and _continues(text[last.end : line_end]):
        newline = "\r\n" if text.endswith("\r\n", 0, line_end) else "\n"
        return text[:line_end] + "".join(f"\t{quote(word)} \\{newline}" for word in words) + text[line_end:]
    return text[: last.end] + "".join(f" {quote(word)}" for word in words) + text[last.end :]


def remove_words(text: str, words: Collection[Word]) -> str:
    for word in sorted(words, key=lambda each: each.start, reverse=True):
        line_start = text.rfind("\n", 0, word.start) + 1
        line_end = text.find("\n", word.end) + 1 or len(text)
        before, after = text[line_start : word.start], text[word.end : line_end]
        if before.strip(_BLANK):
            text = text[: line_start + len(before.rstrip(_BLANK))] + text[word.end :]
        elif after.strip(_BLANK) == "\\" and _continues(after):
            text = text[:line_start] + text[line_end:]
        else:
            text = text[: word.start] + text[word.end :]
    return text

"""Completing the commands in a remedy with the user's own arguments, so that they can be pasted."""

import contextvars
import difflib
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import typer

from schedpatch.model import Finding

ON_A_NODE = (
    "adopt|apply|detect|diff|doctor|history|plan|render --from-node|restart|rollback|show|status|uninstall"
)
# It follows a backtick or a colon, and ends with the next backtick, a pipe or the line.
_COMMAND = re.compile(
    rf"(?:^|(?<=`)|(?<=: ))schedpatch ((?:({ON_A_NODE})|render|validate)\b[^`|\n]*?)(?= ?[`|]|$)", re.M
)
_MEANT = re.compile(r"Did you mean (?:the preset )?(\S+)\?")
_PATCH_OPTIONS = (
    "extender",
    "file",
    "scoring",
    "spread",
    "image",
    "binary",
    "mount",
    "scheduler-arg",
    "set",
    "patch-dir",
)
Word = tuple[str, str | None]
"""An option and its value, a switch and None, or nothing and an argument."""


@dataclass(frozen=True)
class Invocation:
    command: str
    words: tuple[Word, ...]
    known: frozenset[str]
    """The command's options."""

    @classmethod
    def of(cls, context: typer.Context) -> "Invocation":
        words: list[Word] = []
        for parameter in context.command.params:
            source = context.get_parameter_source(parameter.name or "")
            if source is None or source.name != "COMMANDLINE":
                continue
            value, name = context.params[parameter.name or ""], max(parameter.opts, key=len)
            if isinstance(value, bool):
                words.append((name if value else parameter.secondary_opts[0], None))
            else:
                values = value if isinstance(value, list | tuple) else [value]
                words += ((name if name.startswith("-") else "", str(each)) for each in values)
        known = frozenset(name for parameter in context.command.params for name in parameter.opts)
        return cls(context.info_name or "", tuple(words), known)

    def __str__(self) -> str:
        return f"{_program()} {self.command} {_spelt(self.words)}".strip()

    def only(self, *names: str) -> str:
        return _spelt(word for word in self.words if word[0].removeprefix("--") in names)

    def changed(self, option: str) -> "Invocation | None":
        """By `Finding.retry`, if this command has such an option."""
        name, equals, value = option.removeprefix("no ").partition("=")
        words = [word for word in self.words if not _gives_way(word, name, value)]
        words += [] if option.startswith("no ") else [(name, value if equals else None)]
        return replace(self, words=tuple(words)) if name in self.known and words != list(self.words) else None

    def corrected(self, meant: str) -> "Invocation | None":
        """With `meant` in place of the word, or the part of one, that is nearest to it."""
        parts = {part for _, value in self.words for part in _parts(value or "")}
        for part in difflib.get_close_matches(meant, parts - {meant}, n=1, cutoff=0.6):
            words = (
                (name, value.replace(part, meant, 1) if value and part in _parts(value) else value)
                for name, value in self.words
            )
            return replace(self, words=tuple(words))
        return None


CURRENT: contextvars.ContextVar[Invocation | None] = contextvars.ContextVar("invocation", default=None)


def completed(finding: Finding, *, offers_force: bool = False) -> Finding:
    force = offers_force and finding.forceable and finding.severity == "error"
    if (given := CURRENT.get()) is None:
        return finding
    remedy = _with_arguments(finding.remedy, given)
    again = given.changed(finding.retry) if finding.retry else None
    if (meant := _MEANT.search(remedy)) and (not finding.where or finding.where.startswith("--")):
        again = given.corrected(meant[1])
    if finding.code == "not-root" or "with sudo" in remedy:
        remedy += f"\nThat is: sudo {given}"
    elif again:
        remedy += f"\nThat is: {again}"
    if force and (forced := given.changed("--force")):
        remedy += f"\nOr go ahead with --force: {forced}"
    return replace(finding, remedy=remedy.strip())


def _with_arguments(remedy: str, given: Invocation) -> str:
    # On a live node, --kube-version speaks of an upgrade that is still to come.
    is_offline = bool(given.only("offline"))
    node = given.only("root", "offline", "distro", *(["kube-version"] if is_offline else []))

    def whole(match: re.Match[str]) -> str:
        return f"{_program()} {match[1]} {node if match[2] and '--context' not in match[1] else ''}".strip()

    remedy = _COMMAND.sub(whole, remedy)
    remedy = remedy.replace("--kube-version V", given.only("kube-version") or "--kube-version V")
    patches = given.only(*_PATCH_OPTIONS)
    return (
        remedy.replace(" PATCHES", f" {patches}".rstrip()) if patches or "--from-node" in remedy else remedy
    )


def _gives_way(word: Word, name: str, value: str) -> bool:
    """Of several files, only the one that `value` gives a name to."""
    given = word[1] or ""
    return word[0] == name and (
        name != "--file" or value.partition("=")[2] in (given, os.path.normpath(Path(given).absolute()))
    )


def _parts(value: str) -> Iterator[str]:
    """The whole, a name before `=`, and that name's patch and field."""
    name = value.partition("=")[0]
    yield from (value, name, *name.split(".", 1), *name.rsplit(".", 1))


def _spelt(words: Iterable[Word]) -> str:
    return shlex.join(part for name, value in words for part in (name or None, value) if part is not None)


def _program() -> str:
    return "sudo schedpatch" if os.environ.get("SUDO_USER") else "schedpatch"

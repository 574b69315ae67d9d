"""Completing the commands in a remedy with the user's own arguments, so that they can be pasted."""

import contextvars
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import typer

from schedpatch.model import ALLOWABLE, Finding
from schedpatch.model.remedies import Command, command

NOT_ON_A_NODE = ("render", "validate")
PATH_OPTIONS = (
    "--file",
    "--patch-dir",
    "--root",
    "--mount",
    "--snapshot",
    "--workload",
    "--scheduler",
    "--kubeconfig",
)
Word = tuple[str, str | None]
"""(option, value), (switch, None), or ("", positional argument)."""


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
        if context.params.get("kubeconfig") == "":  # As kubectl's plugin.
            words.append(("--cluster", None))
        known = frozenset(name for parameter in context.command.params for name in parameter.opts)
        return cls(context.info_name or "", tuple(words), known)

    def __str__(self) -> str:
        return f"{_sudo()}{command(self.command, *_as_arguments(self.words))}"

    def arguments_for(self, *names: str) -> list[str]:
        return _as_arguments(word for word in self.words if word[0].removeprefix("--") in names)

    def with_option(self, option: str) -> "Invocation | None":
        """Return the command with a `Finding.retry` option applied, or None if that does not apply."""
        name, equals, value = option.removeprefix("no ").partition("=")
        words = [word for word in self.words if not _is_replaced_by(word, name, value)]
        words += [] if option.startswith("no ") else [(name, value if equals else None)]
        return replace(self, words=tuple(words)) if name in self.known and words != list(self.words) else None

    def corrected(self, findings: Iterable[Finding]) -> "Invocation | None":
        """Return it with each misspelt word replaced, in the option that the finding is about."""
        words = self.words
        for finding in (
            each for each in findings if each.correction and (not each.where or each.where.startswith("--"))
        ):
            option = finding.where.partition(" ")[0].rstrip(":")
            words = tuple(
                (
                    name,
                    _corrected(value, *finding.correction)
                    if value and finding.correction and _is_about(option, name)
                    else value,
                )
                for name, value in words
            )
        return replace(self, words=words) if words != self.words else None


CURRENT: contextvars.ContextVar[Invocation | None] = contextvars.ContextVar("invocation", default=None)


def with_full_commands(
    finding: Finding, others: Iterable[Finding] = (), *, offers_force: bool = False
) -> Finding:
    """Return the finding with its commands ready to paste, and with the user's own command corrected."""
    if (invocation := CURRENT.get()) is None:
        return finding
    # On a live node, --kube-version is that of a planned upgrade, so it is not passed on.
    version = ["kube-version"] if invocation.arguments_for("offline") else []
    node = invocation.arguments_for("root", "offline", "distro", *version)

    root = dict(invocation.words).get("--root") or "/"

    def for_this_node(advised: Command) -> Command:
        words = tuple(_under(root, word) for word in advised.words)
        if words[0] == "rescue" or "--cluster" in words:
            return Command((*words, *invocation.arguments_for("kubeconfig", "context")))
        if words[0] in ("show", "history"):
            words += tuple(invocation.arguments_for("cluster", "kubeconfig", "context", "node"))
        return Command((*words, *node) if words[0] not in NOT_ON_A_NODE or "--from-node" in words else words)

    remedy = finding.with_commands(for_this_node, _sudo()).remedy
    retry = invocation.with_option(finding.retry) if finding.retry else None
    if finding.correction and (not finding.where or finding.where.startswith("--")):
        errors = (each for each in others if each.severity == "error" and each != finding)
        retry = invocation.corrected([finding, *errors]) if invocation.corrected([finding]) else None
    if finding.needs_root:
        remedy += f"\nThat is: sudo {invocation}"
    elif retry:
        remedy += f"\nThat is: {retry}"
    is_forceable = finding.forceable and finding.severity == "error" and finding.code not in ALLOWABLE
    if offers_force and is_forceable and (forced := invocation.with_option("--force")):
        remedy += f"\nOr go ahead with --force: {forced}"
    return replace(finding, remedy=remedy.strip())


def _is_about(refused: str, option: str) -> bool:
    """Return whether a correction applies to this option. --set names an extender too."""
    return (
        option in (refused, "--set" if refused == "--extender" else refused)
        if refused
        else option not in PATH_OPTIONS
    )


def _corrected(value: str, typed: str, meant: str) -> str:
    wrong = (part for part in _name_parts(value.lstrip("-")) if part.lower() == typed.lstrip("-").lower())
    return next((value.replace(part, meant.lstrip("-"), 1) for part in wrong), value)


def _under(root: str, word: str) -> str:
    """Return a word that names one of the node's files as this machine sees it."""
    name, slash, path = word.partition("/")
    is_file = slash and name[-1:] in ("", "=") and os.path.isfile(Path(root, path))  # noqa: PTH113
    return f"{name}{Path(root, path).absolute()}" if is_file else word


def _is_replaced_by(word: Word, name: str, value: str) -> bool:
    """Return whether the new option replaces this word. A --file replaces only the file that it names."""
    path = word[1] or ""
    is_same_file = value.partition("=")[2] in (path, os.path.normpath(Path(path).absolute()))
    return word[0] == name and name not in ("--allow", "--mount") and (name != "--file" or is_same_file)


def _name_parts(value: str) -> Iterator[str]:
    """Yield the parts of a value that may be misspelt: all of it, the name before `=`, a patch, a field."""
    name = value.partition("=")[0]
    yield from (value, name, name.partition(":")[0], *name.split(".", 1), *name.rsplit(".", 1))


def _as_arguments(words: Iterable[Word]) -> list[str]:
    return [part for name, value in words for part in (name or None, value) if part is not None]


def _sudo() -> str:
    return "sudo " if os.environ.get("SUDO_USER") else ""

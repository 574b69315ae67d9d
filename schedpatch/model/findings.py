"""Findings, and the other results of checks and proofs."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from schedpatch.model.codes import Code
from schedpatch.model.remedies import EXAMPLE_VERSION, VERSION, Command, Remedy

Severity = Literal["note", "warning", "error"]


@dataclass(frozen=True)
class Finding:
    """Something a user should know: what, where, and what to do about it."""

    severity: Severity
    code: Code
    message: str
    where: str = ""
    remedy: str = ""
    forceable: bool = False
    retry: str = field(default="", repr=False, compare=False)
    """An option, as `--NAME=VALUE`, `--NAME` or `no --NAME`, with which the command would pass."""
    commands: tuple[Command, ...] = field(default=(), repr=False, compare=False)
    """The schedpatch commands in the remedy. Like the next two fields, it is filled in from `advise`."""
    correction: tuple[str, str] | None = field(default=None, repr=False, compare=False)
    """A misspelt word, and the word that was probably meant."""
    needs_root: bool = field(default=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if isinstance(remedy := self.remedy, Remedy):
            vars(self).update(
                remedy=str(remedy),
                commands=(*self.commands, *remedy.commands),
                correction=remedy.correction or self.correction,
                needs_root=remedy.needs_root or self.needs_root,
            )

    def __str__(self) -> str:
        return f"{self.where}: {self.message}" if self.where else self.message

    def as_warning(self) -> "Finding":
        return replace(self, severity="warning") if self.severity == "error" else self

    def with_commands(self, change: Callable[[Command], Command], prefix: str = "") -> "Finding":
        """Return a copy in which each command in the remedy is passed through `change` and prefixed."""
        if not (changed := {str(each): change(each) for each in self.commands}):
            return self
        longest_first = "|".join(map(re.escape, sorted(changed, key=len, reverse=True)))
        remedy = re.sub(longest_first, lambda match: f"{prefix}{changed[match[0]]}", self.remedy)
        return replace(self, remedy=remedy, commands=tuple(changed.values()))

    def filled(self, patches: Sequence[str], version: str | None = None) -> "Finding":
        filled = self.with_commands(lambda each: each.filled(patches, version))
        if version or not any(VERSION in each.words for each in self.commands):
            return filled
        return replace(
            filled, remedy=f"{filled.remedy}\nIf the cluster is not on {EXAMPLE_VERSION}, give its version."
        )


@dataclass(frozen=True)
class Proven:
    """Something that a check or a proof step showed."""

    name: Literal[
        "rehearsal", "workloads", "binding", "standby", "health", "access", "configz", "canary", "stability"
    ]


@dataclass(frozen=True)
class Gap:
    """Something that a verified change needs, and that could not be shown."""

    reason: str


@dataclass(frozen=True)
class AffectedWorkload:
    """A workload that a change leaves with fewer nodes. The counts are those of its worst-off pods."""

    workload: str
    nodes_before: int
    nodes_after: int
    lost_nodes: list[str]
    """The first few nodes that it loses."""
    misplaced_pods: list[str]
    """Its pods that run where they could not be placed again."""


Result = Finding | Proven | Gap | AffectedWorkload
SCHEDULING_PROOFS = frozenset({"rehearsal", "canary"})


def errors_in(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]

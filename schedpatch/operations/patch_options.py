"""The PATCHES options, as the command line and the agent's input both give them."""

import os
import re
import shlex
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from schedpatch.config import documents, patches
from schedpatch.host import trace
from schedpatch.host.root import unreadable
from schedpatch.model import Finding, Patch, Refused, Source, refusal

STDIN = "-"


@dataclass
class Given:
    patches: list[Patch] = field(default_factory=list)
    by_stem: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


@dataclass
class PatchOptions:
    extender: list[str] = field(default_factory=list)
    file: list[str] = field(default_factory=list)
    scoring: list[str] = field(default_factory=list)
    spread: list[str] = field(default_factory=list)
    image: list[str] = field(default_factory=list)
    scheduler_arg: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return ((option, value) for option, values in vars(self).items() for value in values)

    def __str__(self) -> str:
        return shlex.join(word for option, value in self for word in (f"--{option.replace('_', '-')}", value))

    def read(self, *also: Patch) -> Given:
        """Every mistake is reported, not just the first."""
        given = Given(list(also))
        errors: list[Finding] = []
        for option, value in self:
            try:
                given.patches.append(_patch(option, value, given))
            except Refused as refused:
                errors += refused.findings
        given.patches = [p for index, p in enumerate(given.patches) if p not in given.patches[:index]]
        remedy = "Give one, or name files with -f NAME=FILE."
        for name, count in Counter(patch.name for patch in given.patches).items():
            if count > 1:
                message = f"{count} different patches are called {name}"
                errors.append(Finding("error", "name-taken", message, remedy=remedy))
        if errors:
            raise Refused(*errors)
        return given


def _patch(option: str, value: str, given: Given) -> Patch:
    if option == "extender":
        patch, findings = patches.from_extender(value)
        given.findings += findings
        return patch
    if option == "file":
        name, equals, path = value.partition("=")
        if not equals or "/" in name or os.path.lexists(value):
            name, path = "stdin" if value == STDIN else _stem(value), value
            given.by_stem.append(name)
        return patches.from_file(name, read_source(path))
    if option == "scoring":
        patch = patches.from_scoring(value)
        given.findings += patches.scoring_notes(patch)
        return patch
    builders = {
        "spread": patches.from_spread,
        "image": patches.from_image,
        "scheduler_arg": patches.from_scheduler_arg,
    }
    return builders[option](value)


def _stem(path: str) -> str:
    """A usable name for any file: `My Config (1).yaml` is `My-Config-1`."""
    words = re.findall(r"[A-Za-z0-9._-]+", Path(path).stem)
    return "-".join(words).strip("._-") or "file"


def read_source(path: str) -> Source:
    """A file of the user's own, which is here and not under --root."""
    if path == STDIN:
        if sys.stdin is None or sys.stdin.isatty():
            remedy = "Pipe a file in, or name it."
            raise refusal("unreadable", "nothing is piped in", where="standard input", remedy=remedy)
        return documents.decode(sys.stdin.buffer.read(documents.MAX_BYTES + 1), "standard input")
    try:
        with trace.timed("read", path=path), Path(path).open("rb") as file:
            content = file.read(documents.MAX_BYTES + 1)
    except OSError as error:
        raise unreadable(path, error) from error
    return documents.decode(content, os.path.normpath(Path(path).absolute()))

"""The PATCHES options, as the command line and the agent's input both give them."""

import os
import re
import shlex
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from schedpatch.config import documents, extender_settings, patches
from schedpatch.config.documents import closest, did_you_mean
from schedpatch.config.extender_settings import Setting
from schedpatch.host import trace
from schedpatch.host.root import unreadable
from schedpatch.model import Finding, Patch, Refused, Source, advise, refusal
from schedpatch.operations.own_presets import OwnPresets

STDIN = "-"


class Line(str):
    """An option's value that was read from a file."""

    position = ""


@dataclass
class PatchInput:
    patches: list[Patch] = field(default_factory=list)
    by_stem: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    settings: list[Setting] = field(default_factory=list)
    """For patches that are not among these, and may be recorded."""
    prune: bool = False

    def alone(self) -> list[Patch]:
        """For a caller that has no recorded patches."""
        return with_settings(self.patches, self.settings)


def patches_named(known: Sequence[Patch], names: Iterable[str], where: str = "") -> list[Patch]:
    by_name = {patch.name: patch for patch in known}
    chosen = [name if name in by_name else name.lower() for name in names]
    if unknown := [name for name in chosen if name not in by_name]:
        meant = closest(unknown[0], by_name)
        listed = f"The recorded patches are: {', '.join(by_name)}." if by_name else "None is recorded here."
        remedy = advise("{} {}", did_you_mean(unknown[0], meant), listed) if meant else listed
        raise refusal(
            "no-such-patch", f"there is no patch called {', '.join(unknown)}", where=where, remedy=remedy
        )
    return [by_name[name] for name in chosen]


def with_settings(known: Sequence[Patch], settings: Iterable[Setting]) -> list[Patch]:
    by_name = {patch.name: patch for patch in known}
    for setting in settings:
        [patch] = patches_named(list(by_name.values()), [setting.patch], extender_settings.OPTION)
        by_name[patch.name] = replace(patch, settings=patch.settings | {setting.field: setting.value})
    return list(by_name.values())


@dataclass
class PatchOptions:
    extender: list[str] = field(default_factory=list)
    file: list[str] = field(default_factory=list)
    scoring: list[str] = field(default_factory=list)
    spread: list[str] = field(default_factory=list)
    image: list[str] = field(default_factory=list)
    scheduler_arg: list[str] = field(default_factory=list)
    binary: list[str] = field(default_factory=list)
    mount: list[str] = field(default_factory=list)
    set: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return ((option, value) for option, values in vars(self).items() for value in values)

    def __str__(self) -> str:
        return shlex.join(word for option, value in self for word in (f"--{option.replace('_', '-')}", value))

    def read(self, *also: Patch, own: OwnPresets | None = None) -> PatchInput:
        """Every mistake is reported, not just the first."""
        given = PatchInput(list(also))
        errors: list[Finding] = []
        for option, value in self:
            try:
                _take(option, str(value), given, own or OwnPresets())
            except Refused as refused:
                prefix = f"{value.position}: " if isinstance(value, Line) else ""
                errors += (
                    replace(each, where=(prefix + each.where).removesuffix(": ")) for each in refused.findings
                )
        given.patches = [p for index, p in enumerate(given.patches) if p not in given.patches[:index]]
        remedy = "Give one, or name files with -f NAME=FILE."
        for name, count in Counter(patch.name for patch in given.patches).items():
            if count > 1:
                message = f"{count} different patches are called {name}"
                errors.append(Finding("error", "name-taken", message, remedy=remedy))
        if errors:
            raise Refused(*errors)
        names = {patch.name for patch in given.patches}
        here = [each for each in given.settings if not names.isdisjoint((each.patch, each.patch.lower()))]
        given.patches = with_settings(given.patches, here)
        given.settings = [each for each in given.settings if each not in here]
        return given


def _take(option: str, value: str, given: PatchInput, own: OwnPresets) -> None:
    if option == "set":
        given.settings.append(extender_settings.parse_setting(value))
    elif option != "binary":
        given.patches.append(_patch(option, value, given, own))
    elif any(each.image and not each.binary for each in given.patches):
        given.patches = [patches.with_binary(each, value) if each.image else each for each in given.patches]
    else:
        remedy = "Give it once, together with --image."
        raise refusal("bad-option", "names the scheduler in another image", where="--binary", remedy=remedy)


def _patch(option: str, value: str, given: PatchInput, own: OwnPresets) -> Patch:
    if option == "extender":
        if broken := own.broken.get(value.partition("=")[0].strip().lower()):
            raise broken
        patch, findings = patches.from_extender(value, own.usable.values())
        given.findings += own.warnings + findings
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
        "mount": patches.from_mount,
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

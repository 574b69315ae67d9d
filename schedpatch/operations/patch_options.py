"""The patch options. The command line, the Python API and patches.conf all take them from `Patches`."""

import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_type_hints

from schedpatch.config import documents, extender_settings, patches, resource_files, scoring
from schedpatch.config.merging.spreading import OVER_HOSTS
from schedpatch.config.scoring import Scoring
from schedpatch.host import trace
from schedpatch.host.root import unreadable
from schedpatch.model import Finding, Patch, Refused, Source, refusal
from schedpatch.operations.arguments import checked
from schedpatch.operations.own_presets import OwnPresets
from schedpatch.operations.patch_input import PatchInput, with_settings

STDIN = "-"
_GOES_WITH = {"weight": ("scoring",), "fill_to": ("scoring",), "profile": ("scoring", "spread")}
File = str | os.PathLike[str]
OneOrMore = str | Iterable[str] | None
Files = File | Iterable[File] | None
AddValue = Callable[[str, PatchInput, OwnPresets], None]
"""Adds one value of an option to the input, or raises `Refused`."""


class Option(NamedTuple):
    metavar: str
    help: str
    parse: AddValue


class OptionValue(NamedTuple):
    option: str
    value: str
    position: str = ""
    """The file and line, if it was read from one."""


def _patch_of(make: Callable[[str], Patch]) -> AddValue:
    return lambda value, given, own_presets: given.patches.append(make(value))


def _parse_extender(value: str, given: PatchInput, own_presets: OwnPresets) -> None:
    if broken := own_presets.broken.get(value.partition("=")[0].strip().lower()):
        raise broken
    patch, findings = patches.from_extender(value, own_presets.usable.values())
    given.patches.append(patch)
    given.findings += own_presets.warnings + findings


def _add_file(value: str, given: PatchInput, own_presets: OwnPresets) -> None:
    name, equals, path = value.partition("=")
    is_named = equals and "/" not in name and not os.path.lexists(value)
    if not is_named:
        name, path = "stdin" if value == STDIN else _patch_name_for(value), value
    found, findings = patches_in(name, read_source(path))
    given.patches += found
    given.findings += findings
    given.named_after_file += [] if is_named else [each.name for each in found if each.name == name]


def patches_in(name: str, source: Source) -> tuple[list[Patch], list[Finding]]:
    """Return a file's SchedulerPatches, which have their own names, or else the file as the patch `name`."""
    found, findings = resource_files.read(source)
    return found or [patches.from_file(name, source)], findings


def _parse_profile(value: str, given: PatchInput, own_presets: OwnPresets) -> None:
    if given.profile not in (None, name := scoring.profile_name(value)):
        remedy = "Apply each profile with a command or a SchedulerPatch of its own."
        raise refusal("bad-option", "is given twice", where="--profile", remedy=remedy)
    given.profile = name


def _parse_scoring(value: str, given: PatchInput, own_presets: OwnPresets) -> None:
    given.scorings.append(Scoring.named(value))


def _parse_spread(value: str, given: PatchInput, own_presets: OwnPresets) -> None:
    given.patches.append(scoring.spread_patch(value, given.profile or ""))


def _modifier(modify: Callable[[Scoring, str], Scoring]) -> AddValue:
    def parse(value: str, given: PatchInput, own_presets: OwnPresets) -> None:
        given.scorings = [modify(each, value) for each in given.scorings]

    return parse


def _parse_binary(value: str, given: PatchInput, own_presets: OwnPresets) -> None:
    if not any(each.image and not each.binary for each in given.patches):
        remedy = "Give it once, together with --image."
        raise refusal("bad-option", "names the scheduler in another image", where="--binary", remedy=remedy)
    given.patches = [patches.with_binary(each, value) if each.image else each for each in given.patches]


def _parse_set(value: str, given: PatchInput, own_presets: OwnPresets) -> None:
    given.settings.append(extender_settings.parse_setting(value))


def _parse_allow(value: str, given: PatchInput, own_presets: OwnPresets) -> None:
    given.allow = allowed_codes([*given.allow, value])


# fmt: off
@dataclass(frozen=True, kw_only=True)
class Patches:
    """Each field takes what the command line's option of that name takes: one value, or several."""

    # Options are parsed in field order, so one that depends on another must follow it.
    extender: Annotated[OneOrMore, Option(
        "NAME[=URL]", "Add a preset extender, or your own at URL.", _parse_extender)] = ()
    file: Annotated[Files, Option(
        "[NAME=]FILE", "A whole or partial config, Policy or SchedulerPatch; - is stdin.", _add_file)] = ()
    profile: Annotated[OneOrMore, Option(
        "NAME", "Score and spread in this profile, for the pods that name it.", _parse_profile)] = ()
    scoring: Annotated[OneOrMore, Option(
        "STRATEGY", "pack, most-allocated or least-allocated.", _parse_scoring)] = ()
    weight: Annotated[OneOrMore, Option(
        "RESOURCE=N", "Count it in scoring: nvidia.com/gpu=10.", _modifier(Scoring.with_weight))] = ()
    fill_to: Annotated[int | OneOrMore, Option(
        "PERCENT", "With pack: fill nodes up to this first.", _modifier(Scoring.with_ceiling))] = ()
    spread: Annotated[OneOrMore, Option(
        "KEY[:MAXSKEW]", "Spread pods over this node label by default.", _parse_spread)] = ()
    image: Annotated[OneOrMore, Option(
        "REF", "Run another scheduler build.", _patch_of(patches.from_image))] = ()
    scheduler_arg: Annotated[OneOrMore, Option(
        "FLAG=VALUE", "Give the scheduler an extra flag.", _patch_of(patches.from_scheduler_arg))] = ()
    binary: Annotated[OneOrMore, Option(
        "PATH", "Where that image keeps its scheduler.", _parse_binary)] = ()
    mount: Annotated[Files, Option(
        "PATH[:IN_POD]", "Let the scheduler read this path on the node.", _patch_of(patches.from_mount))] = ()
    set: Annotated[OneOrMore, Option(
        "NAME.FIELD=VALUE", "Change one setting of an extender: csi.httpTimeout=5s.", _parse_set)] = ()
    allow: Annotated[OneOrMore, Option(
        "CODE", "Accept this refusal on purpose, such as workload-stranded.", _parse_allow)] = ()
    config: Mapping[str, str | dict[str, Any]] = field(default_factory=dict)
    """Configs given as text or data instead of in files, by patch name."""
    patch_dir: File | None = None
    prune: bool = False
# fmt: on


Patches.__init__ = checked(Patches.__init__)  # type: ignore[method-assign]
OPTIONS: dict[str, Option] = {
    name: hint.__metadata__[0]
    for name, hint in get_type_hints(Patches, include_extras=True).items()
    if hasattr(hint, "__metadata__")
}


def flag_of(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def values_of(options: Patches) -> Iterator[OptionValue]:
    for option in OPTIONS:
        for value in each_of(getattr(options, option)):
            yield OptionValue(option, value)


def each_of(one_or_several: Files | int) -> list[str]:
    if isinstance(one_or_several, int):
        return [str(one_or_several)]
    several = [one_or_several] if isinstance(one_or_several, str | os.PathLike) else one_or_several or ()
    return [os.fspath(each) for each in several]


def allowed_codes(values: OneOrMore) -> tuple[str, ...]:
    return tuple(sorted({patches.allowed_code(code) for each in each_of(values) for code in each.split(",")}))


def as_arguments(options: Patches) -> list[str]:
    """Return the same patches as they would be given on the command line."""
    words = [word for each in values_of(options) for word in (flag_of(each.option), each.value)]
    return [*words, "--patch-dir", os.fspath(options.patch_dir)] if options.patch_dir else words


def parse(
    values: Iterable[OptionValue], own_presets: OwnPresets, configs: PatchInput | None = None
) -> PatchInput:
    """Turn the values into patches. Every mistake is reported, not just the first."""
    given = configs or PatchInput()
    ordered = sorted(values, key=lambda each: list(OPTIONS).index(each.option))
    errors = list(_lone_modifiers({each.option for each in ordered}))
    for option, value, position in ordered:
        try:
            OPTIONS[option].parse(value, given, own_presets)
        except Refused as refused:
            for error in refused.findings:
                errors.append(replace(error, where=": ".join(filter(None, (position, error.where)))))
    profile = given.profile or ""
    over_hosts = any(
        each.origin.startswith(f"--spread {OVER_HOSTS['topologyKey']}:") for each in given.patches
    )
    for each in given.scorings:
        given.patches.append(each.patch(profile))
        given.findings += each.notes(spreads_over_hosts=over_hosts)
    given.patches = [
        replace(each, allow=allowed_codes([*each.allow, *given.allow])) for each in given.patches
    ]
    given.patches = [p for index, p in enumerate(given.patches) if p not in given.patches[:index]]
    for name, count in Counter(patch.name for patch in given.patches).items():
        if count > 1:
            message, remedy = (
                f"{count} different patches are called {name}",
                "Give only one of them, or if they are files, rename one.",
            )
            errors.append(Finding("error", "name-taken", message, remedy=remedy))
    if errors:
        raise Refused(*errors)
    names = {patch.name for patch in given.patches}
    applicable = [each for each in given.settings if not names.isdisjoint((each.patch, each.patch.lower()))]
    given.patches = with_settings(given.patches, applicable)
    given.settings = [each for each in given.settings if each not in applicable]
    return given


def _lone_modifiers(given: set[str]) -> Iterator[Finding]:
    for option, partners in _GOES_WITH.items():
        if option in given and given.isdisjoint(partners):
            message = f"goes with {' or '.join(map(flag_of, partners))}"
            remedy = "Give them together, since they make one patch."
            yield Finding("error", "bad-option", message, flag_of(option), remedy, retry="--scoring=pack")


def config_patches(options: Patches) -> PatchInput:
    given = PatchInput()
    for name, config in options.config.items():
        try:
            text = config if isinstance(config, str) else documents.dump(config)
        except (TypeError, RecursionError) as error:
            remedy = "Use only dictionaries, lists, text, numbers and booleans."
            raise refusal("bad-value", str(error), where=f"config {name}", remedy=remedy) from None
        found, findings = patches_in(name, Source(f"config {name}", text))
        given.patches += found
        given.findings += findings
    return given


def _patch_name_for(path: str) -> str:
    """Make a patch name from a file's name: `My Config (1).yaml` gives `My-Config-1`."""
    words = re.findall(r"[A-Za-z0-9._-]+", Path(path).stem)
    return "-".join(words).strip("._-") or "file"


def read_source(path: str) -> Source:
    """Read standard input or a file that the user named. The path is not under --root."""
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

"""The folder of patches that `--patch-dir` names."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from schedpatch.config.documents import ENDINGS, choose_from, closest
from schedpatch.host.root import unreadable
from schedpatch.model import Finding, Refused, errors_in, refusal
from schedpatch.operations import own_presets, patch_options
from schedpatch.operations.patch_input import PatchInput
from schedpatch.operations.patch_options import OPTIONS, OptionValue, Patches, flag_of, read_source

OPTIONS_FILE = "patches.conf"
RETIRE_FILE = "retire"
VOLUME_LINK = "..data"


def read(options: Patches, root: Path, *, calls_extenders: bool = True) -> PatchInput:
    """Read the patches from the options and the folder. Own presets come from the node at `root`.

    Unless the command `calls_extenders`, it can do without a CA that is only in the cluster.
    """
    folder, values = folder_of(options), list(patch_options.values_of(options))
    if options.prune and not (folder or options.config or any(each.option != "allow" for each in values)):
        message = "would remove every patch, since none is given"
        raise refusal("bad-option", message, where="--prune", remedy="Add --patch-dir, or use uninstall.")
    paths = entries(folder)
    if is_retired(paths):
        message = f"has a file called {RETIRE_FILE}, so no patch is given"
        return PatchInput(findings=[Finding("note", "retired", message, str(folder))], prune=options.prune)
    configs = patch_options.config_patches(options)
    given = patch_options.parse([*values, *values_in(paths)], own_presets.read(root, folder), configs)
    if calls_extenders and (errors := errors_in(given.findings)):
        raise Refused(*errors)
    given.findings = [each.as_warning() for each in given.findings]
    given.findings += _ignored_entries(paths, is_empty=not given.patches, prune=options.prune)
    given.prune = options.prune
    # A file in the folder replaces the recorded patch of its name, even one from another checkout.
    in_folder = {each.name for each in given.patches if Path(each.origin) in paths}
    given.named_after_file = [name for name in given.named_after_file if name not in in_folder]
    return given


def folder_of(options: Patches) -> Path | None:
    return None if options.patch_dir is None else Path(options.patch_dir)


def _ignored_entries(paths: list[Path], *, is_empty: bool, prune: bool) -> list[Finding]:
    """Warn of entries that look meant to be read. Refuse with --prune, which would remove their patches."""
    has_options_file, unread = any(entry.name == OPTIONS_FILE for entry in paths), []
    for entry in paths:
        ignored = Finding("error", "not-read", "is not read", str(entry))
        is_similar = entry.suffix == ".conf" or closest(entry.name, [OPTIONS_FILE])
        if is_similar and not has_options_file and entry.suffix.lower() not in ENDINGS:
            unread.append(replace(ignored, remedy=f"Did you mean to call it {OPTIONS_FILE}?"))
        elif is_empty and entry.is_dir() and entry.name != own_presets.SUBFOLDER:
            remedy = "Give --patch-dir the folder that holds the patches themselves."
            unread.append(replace(ignored, remedy=remedy))
    if unread and prune:
        raise Refused(*unread)
    return [each.as_warning() for each in unread]


def entries(folder: Path | None) -> list[Path]:
    """List the folder's visible entries. Refuse if it cannot be read, so that it never counts as empty."""
    if folder is None:
        return []
    # The kubelet adds and removes a volume's visible links only after it has swapped the content.
    listed = volume_version(folder) or folder
    try:
        names = sorted(entry.name for entry in listed.iterdir())
    except OSError as error:
        raise unreadable(str(folder), error) from error
    return [Path(os.path.normpath(folder.absolute() / name)) for name in names if not name.startswith(".")]


def volume_version(folder: Path | None) -> Path | None:
    """Return the folder with a mounted ConfigMap's current content, or None for an ordinary folder."""
    try:
        return folder / (folder / VOLUME_LINK).readlink() if folder else None
    except OSError:
        return None


def is_retired(paths: list[Path]) -> bool:
    return any(entry.name == RETIRE_FILE for entry in paths)


def values_in(paths: list[Path]) -> Iterator[OptionValue]:
    for entry in paths:
        if entry.name == OPTIONS_FILE:
            yield from _read_options_file(entry)
        elif entry.suffix.lower() in ENDINGS:
            yield OptionValue("file", str(entry))


def _read_options_file(file: Path) -> Iterator[OptionValue]:
    """Read one option a line, as on the command line but never quoted: `--extender csi`."""
    known = {flag_of(option): option for option in OPTIONS if option != "file"}
    for number, commented in enumerate(read_source(str(file)).text.splitlines(), 1):
        line = re.split(r"(?:^|\s)#", commented)[0]  # As in a shell, a comment starts at a word.
        if not line.strip():
            continue
        match = re.fullmatch(r"\s*(--[a-z-]+)[=\s]\s*(.*?)\s*", line)
        if not match or match[1] not in known:
            remedy = f"Write an option and its value. {choose_from(match[1] if match else '', known)}"
            raise refusal("bad-input", "is not a patch option", where=f"{file}:{number}", remedy=remedy)
        if re.search(r"#\s|\s(//|;)", match[2]):
            remedy = "Start a comment with a space and #."
            raise refusal("bad-input", "seems to end in a comment", where=f"{file}:{number}", remedy=remedy)
        if match[2].startswith(("'", '"')):
            remedy = "Leave them out: the rest of the line is the value."
            raise refusal("bad-input", "has a shell's quotes", where=f"{file}:{number}", remedy=remedy)
        yield OptionValue(known[match[1]], match[2], f"{file}:{number}")

"""What the agent is asked for: its options, and a folder that may change while it runs."""

from __future__ import annotations

import copy
import re
from dataclasses import dataclass
from pathlib import Path

from schedpatch.host.root import unreadable
from schedpatch.model import refusal
from schedpatch.operations.patch_options import STDIN, Given, PatchOptions, read_source

OPTIONS_FILE = "patches.conf"
RETIRE_FILE = "retire"
PATCH_ENDINGS = (".yaml", ".yml", ".json")


@dataclass
class Input:
    options: PatchOptions
    folder: Path | None
    retired: bool = False

    def __post_init__(self) -> None:
        if any(spec.rpartition("=")[2] == STDIN for spec in self.options.file):
            raise refusal(
                "bad-input",
                "the agent reads its input more than once, so -f cannot be -",
                remedy="Name a file.",
            )
        self.options.read()  # A mistake on the command line will not mend itself, so it ends the agent.
        self._entries()

    def paths(self) -> list[Path]:
        """Whatever the input is read from."""
        named = [
            Path(spec if Path(spec).exists() else spec.partition("=")[2]).absolute()
            for spec in self.options.file
        ]
        if self.folder is None:
            return named
        return [*named, self.folder.absolute() / OPTIONS_FILE, *self.folder.absolute().glob("[!.]*")]

    def read(self) -> Given:
        entries = self._entries()
        # For good: the marker is deleted just before the agent is, and the patches must not return between.
        self.retired |= any(entry.name == RETIRE_FILE for entry in entries)
        if self.retired:
            return Given()
        options = copy.deepcopy(self.options)
        for entry in entries:
            if entry.name == OPTIONS_FILE:
                _add_lines(options, entry)
            elif entry.suffix.lower() in PATCH_ENDINGS:
                options.file.append(str(entry))
        return options.read()

    def _entries(self) -> list[Path]:
        """A folder that cannot be read is an error, never an empty input."""
        try:
            entries = self.folder.absolute().iterdir() if self.folder else ()
            return sorted(entry for entry in entries if not entry.name.startswith("."))
        except OSError as error:
            raise unreadable(str(self.folder), error) from error


def _add_lines(options: PatchOptions, file: Path) -> None:
    """One option a line, as on the command line but never quoted: `--extender csi`."""
    for number, line in enumerate(read_source(str(file)).text.splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        match = re.fullmatch(r"\s*--([a-z-]+)[=\s]\s*(.*?)\s*", line)
        name = match[1].replace("-", "_") if match else ""
        if not match or name == "file" or name not in vars(options):
            remedy = (
                "Write one of --extender, --scoring, --spread, --image or --scheduler-arg, and its value."
            )
            raise refusal("bad-input", "is not a patch option", where=f"{file}:{number}", remedy=remedy)
        vars(options)[name].append(match[2])

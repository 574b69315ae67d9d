"""What the agent is asked for: its options, and a folder that may change while it runs."""

import copy
import re
from dataclasses import dataclass, replace
from pathlib import Path

from schedpatch.host.root import unreadable
from schedpatch.model import refusal
from schedpatch.operations.patch_options import STDIN, Given, PatchOptions, read_source

OPTIONS_FILE = "patches.conf"
RETIRE_FILE = "retire"
VOLUME_LINK = "..data"
PATCH_ENDINGS = (".yaml", ".yml", ".json")


@dataclass
class Input:
    options: PatchOptions
    folder: Path | None
    retired: bool = False
    configmap: str | None = None
    """As NAMESPACE/NAME, the one that is mounted at the folder."""
    resources: bool = True
    """Whether SchedulerPatches count too."""

    def __post_init__(self) -> None:
        if any(spec.rpartition("=")[2] == STDIN for spec in self.options.file):
            message = "the agent reads its input more than once, so -f cannot be -"
            raise refusal("bad-input", message, remedy="Name a file.")
        # A mistake in an option will not mend itself, so it ends the agent. One in a file may.
        replace(self.options, file=[]).read()
        self._entries()

    def files(self) -> list[Path]:
        specs = self.options.file
        return [Path(each if Path(each).exists() else each.split("=", 1)[-1]).absolute() for each in specs]

    def folders(self) -> list[Path]:
        return [self.folder.absolute()] if self.folder else []

    def read(self) -> Given:
        while True:  # Never half of one version of a ConfigMap and half of the next.
            version = self._volume_version()
            given = self._read_once()
            if version == self._volume_version():
                return given

    def _read_once(self) -> Given:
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
        if self.folder is None:
            return []
        # The kubelet adds and removes a volume's visible links only after it has swapped the content.
        listed = self._volume_version() or self.folder
        try:
            names = sorted(entry.name for entry in listed.iterdir())
        except OSError as error:
            raise unreadable(str(self.folder), error) from error
        return [self.folder.absolute() / name for name in names if not name.startswith(".")]

    def _volume_version(self) -> Path | None:
        """The folder that holds a mounted ConfigMap's present content."""
        try:
            return self.folder / (self.folder / VOLUME_LINK).readlink() if self.folder else None
        except OSError:
            return None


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

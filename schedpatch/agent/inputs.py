"""What the agent is asked for: its options, and a folder that may change while it runs."""

from dataclasses import dataclass, replace
from pathlib import Path

from schedpatch.model import refusal
from schedpatch.operations import own_presets, patch_folder
from schedpatch.operations.patch_input import PatchInput
from schedpatch.operations.patch_options import STDIN, Patches, each_of, parse, values_of


@dataclass
class Input:
    options: Patches
    retired: bool = False
    configmap: str | None = None
    """As NAMESPACE/NAME, the one that is mounted at the folder."""
    resources: bool = True
    """Whether SchedulerPatches count too."""
    root: Path = Path("/")
    """Of the node, whose own presets count."""

    def __post_init__(self) -> None:
        if any(spec.rpartition("=")[2] == STDIN for spec in each_of(self.options.file)):
            message = "the agent reads its input more than once, so -f cannot be -"
            raise refusal("bad-input", message, remedy="Name a file.")
        # A mistake in an option will not mend itself, so it ends the agent. One in a file may.
        parse(values_of(replace(self.options, file=())), own_presets.read(self.root, self.folder))
        patch_folder.entries(self.folder)

    @property
    def folder(self) -> Path | None:
        return patch_folder.folder_of(self.options)

    def files(self) -> list[Path]:
        specs = each_of(self.options.file)
        return [Path(each if Path(each).exists() else each.split("=", 1)[-1]).absolute() for each in specs]

    def folders(self) -> list[Path]:
        return [
            *([self.folder.absolute()] if self.folder else []),
            *own_presets.folders(self.root, self.folder),
        ]

    def read(self) -> PatchInput:
        while True:  # Never half of one version of a ConfigMap and half of the next.
            version = patch_folder.volume_version(self.folder)
            given = self._read_once()
            if version == patch_folder.volume_version(self.folder):
                return given

    def _read_once(self) -> PatchInput:
        entries = patch_folder.entries(self.folder)
        # For good: the marker is deleted just before the agent is, and the patches must not return between.
        self.retired |= patch_folder.is_retired(entries)
        if self.retired:
            return PatchInput()
        values = [*values_of(self.options), *patch_folder.values_in(entries)]
        given = parse(values, own_presets.read(self.root, self.folder))
        return replace(given, patches=given.standalone())

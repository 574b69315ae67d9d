"""The agent's input: its options, and a folder that may change while it runs."""

from dataclasses import dataclass, replace
from pathlib import Path

from schedpatch.model import refusal
from schedpatch.operations import own_presets, patch_folder
from schedpatch.operations.patch_input import PatchInput
from schedpatch.operations.patch_options import STDIN, Patches, each_of, parse, values_of


@dataclass
class AgentInput:
    options: Patches
    retired: bool = False
    configmap: str | None = None
    """The ConfigMap that is mounted at the folder, as NAMESPACE/NAME."""
    resources: bool = True
    """Whether to apply SchedulerPatches too."""
    root: Path = Path("/")
    """The node's root, under which its own presets are found."""

    def __post_init__(self) -> None:
        if any(spec.rpartition("=")[2] == STDIN for spec in each_of(self.options.file)):
            message = "the agent reads its input more than once, so -f cannot be -"
            raise refusal("bad-input", message, remedy="Name a file.")
        # A bad option ends the agent now. A bad file does not, since it can be corrected later.
        parse(values_of(replace(self.options, file=())), own_presets.read(self.root, self.folder))
        patch_folder.entries(self.folder)

    @property
    def folder(self) -> Path | None:
        return patch_folder.folder_of(self.options)

    def files(self) -> list[Path]:
        specs = each_of(self.options.file)
        return [Path(each if Path(each).exists() else each.split("=", 1)[-1]).absolute() for each in specs]

    def folders(self) -> list[Path]:
        presets = own_presets.folders(self.root, self.folder)
        return [self.folder.absolute(), *presets] if self.folder else list(presets)

    def read(self) -> PatchInput:
        while True:  # Read again if the kubelet updated the ConfigMap meanwhile.
            version, given = patch_folder.volume_version(self.folder), PatchInput()
            entries = patch_folder.entries(self.folder)
            # Never reset: the marker is deleted just before the agent, and the patches must not return.
            self.retired |= patch_folder.is_retired(entries)
            if not self.retired:
                values = [*values_of(self.options), *patch_folder.values_in(entries)]
                given = parse(values, own_presets.read(self.root, self.folder))
            if version == patch_folder.volume_version(self.folder):
                return replace(given.without_previews(), patches=given.standalone())

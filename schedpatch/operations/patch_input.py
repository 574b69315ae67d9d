"""The patches that a command or the agent was given, once they have been read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from schedpatch.config import extender_settings
from schedpatch.config.documents import closest, did_you_mean
from schedpatch.config.extender_settings import Setting
from schedpatch.config.scoring import Scoring
from schedpatch.model import Finding, Patch, Refused, advise, refusal


@dataclass
class PatchInput:
    patches: list[Patch] = field(default_factory=list)
    named_after_file: list[str] = field(default_factory=list)
    """The patches that are named after their file, and so may clash with a recorded one by accident."""
    findings: list[Finding] = field(default_factory=list)
    settings: list[Setting] = field(default_factory=list)
    """The --set values for patches that are not among these, and may be recorded on the node."""
    prune: bool = False
    allow: tuple[str, ...] = ()
    """The refusals to accept. Each of the patches has them too."""
    profile: str | None = None
    scorings: list[Scoring] = field(default_factory=list)
    """These two are gathered from several options, before they become patches."""

    def without_previews(self) -> "PatchInput":
        """Return it for a change to the node, which no SchedulerPatch with `spec.preview` may make."""
        if previews := [each for each in self.findings if each.code == "preview"]:
            remedy = "Remove that line to apply it. The plan command previews it on a node."
            raise Refused(*(replace(each, severity="error", remedy=remedy) for each in previews))
        return self

    def standalone(self) -> list[Patch]:
        """Return the patches with every --set applied, where there are no recorded patches to change."""
        return with_settings(self.patches, self.settings)


def patches_named(known: Sequence[Patch], names: Iterable[str], where: str = "") -> list[Patch]:
    by_name = {patch.name: patch for patch in known}
    chosen = [name if name in by_name else name.lower() for name in names]
    if unknown := [name for name in chosen if name not in by_name]:
        meant = closest(unknown[0], by_name)
        listed = f"The recorded patches are: {', '.join(by_name)}." if by_name else "None is recorded here."
        remedy = advise("{} {}", did_you_mean(unknown[0], meant), listed) if meant else listed
        message = f"there is no patch called {', '.join(unknown)}"
        raise refusal("no-such-patch", message, where=where, remedy=remedy)
    return [by_name[name] for name in chosen]


def with_settings(known: Sequence[Patch], settings: Iterable[Setting]) -> list[Patch]:
    by_name = {patch.name: patch for patch in known}
    for setting in settings:
        [patch] = patches_named(list(by_name.values()), [setting.patch], extender_settings.OPTION)
        by_name[patch.name] = replace(patch, settings=patch.settings | {setting.field: setting.value})
    return list(by_name.values())

"""What a remedy advises, as data, so that it can be completed with the user's own arguments."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

PATCHES, VERSION = "PATCHES", "V"
"""Words of a command that stand for the user's patch options and Kubernetes version."""
EXAMPLE_VERSION = "1.34"


@dataclass(frozen=True)
class Command:
    """A schedpatch command, as the words after the program's name."""

    words: tuple[str, ...]

    def __str__(self) -> str:
        return shlex.join(("schedpatch", *self.words))

    def filled(self, patches: Sequence[str], version: str | None) -> "Command":
        """Return a copy with `PATCHES` and `VERSION` replaced by the user's values."""
        known = {PATCHES: patches, VERSION: [version or EXAMPLE_VERSION]}
        return Command(tuple(word for each in self.words for word in known.get(each, [each])))


def command(*words: str) -> Command:
    return Command(words)


APPLY, DOCTOR, HISTORY = command("apply"), command("doctor"), command("history")
RESCUE = command("rescue")
ROLLBACK, STATUS, UNINSTALL = command("rollback"), command("status"), command("uninstall")


class Remedy(str):
    """A remedy's text together with its data, which `Finding` copies. Make one with `advise`."""

    commands: tuple[Command, ...] = ()
    correction: tuple[str, str] | None = None
    needs_root: bool = False


def advise(
    template: str, *parts: object, correction: tuple[str, str] | None = None, needs_root: bool = False
) -> str:
    """Put a part in place of each `{}`, and keep the data of those that are commands or remedies."""
    remedy, inner = Remedy(template.format(*parts).strip()), [p for p in parts if isinstance(p, Remedy)]
    own = (part for part in parts if isinstance(part, Command))
    remedy.commands = (*own, *(each for part in inner for each in part.commands))
    remedy.correction = correction or next((part.correction for part in inner if part.correction), None)
    remedy.needs_root = needs_root or any(part.needs_root for part in inner)
    return remedy


USE_SUDO = advise("Run schedpatch with sudo.", needs_root=True)

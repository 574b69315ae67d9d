"""The steps of a change, and the order that leaves a scheduler able to start after each one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from schedpatch.host import Deadline
from schedpatch.host.system import System
from schedpatch.model import Edit

RELOAD_UNITS = ("systemctl", "daemon-reload")


@dataclass(frozen=True)
class Write:
    """Give the edit's file this content. None removes it."""

    edit: Edit
    content: bytes | None

    @property
    def name(self) -> str:
        form = "" if self.content == self.edit.after else " in an interim form"
        return f"{'remove' if self.content is None else 'write'} {self.edit.path}{form}"


@dataclass(frozen=True)
class Action:
    """Anything that is not a write. It needs no undoing: the restart that follows an undo supersedes it."""

    name: str
    run: Callable[[Deadline], object]


Step = Write | Action


def in_order(edits: Sequence[Edit]) -> list[Edit]:
    """A config goes in ahead of what names it. One that is to go is left until nothing does."""
    return sorted((edit for edit in edits if not edit.retires_config), key=lambda edit: not edit.is_config)


def writes(edits: Sequence[Edit]) -> list[Step]:
    """The scheduler may start between any two of these, so bridges come first."""
    bridges = [Write(edit, edit.bridge) for edit in edits if edit.bridge]
    return [*bridges, *(Write(edit, edit.after) for edit in in_order(edits))]


def reverse(edits: Sequence[Edit]) -> list[Edit]:
    """Last first, so that wiring which moved between two files is never in neither."""
    return [replace(edit, before=edit.after, after=edit.before) for edit in reversed(edits)]


def edits_units(edits: Sequence[Edit]) -> bool:
    return any(edit.kind == "unit" for edit in edits)


def without_restart(system: System, edits: Sequence[Edit]) -> list[Step]:
    reload = Action("reload systemd", lambda _: system.run(*RELOAD_UNITS))
    return [*writes(edits), reload] if edits_units(edits) else writes(edits)

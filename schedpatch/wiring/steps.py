"""The steps of a change, and the order that leaves a scheduler able to start after each one."""

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from schedpatch.host import Deadline
from schedpatch.host.system import System
from schedpatch.model import Edit

RELOAD_UNITS = ("systemctl", "daemon-reload")


@dataclass(frozen=True)
class Write:
    """A step that writes `content` to the edit's file, or removes the file if it is None."""

    edit: Edit
    content: bytes | None

    @property
    def name(self) -> str:
        suffix = "" if self.content == self.edit.after else " in an interim form"
        return f"{'remove' if self.content is None else 'write'} {self.edit.path}{suffix}"


@dataclass(frozen=True)
class Action:
    """A step that writes no file. It needs no undo, since an undo ends with a restart of its own."""

    name: str
    run: Callable[[Deadline], object]


Step = Write | Action


def in_write_order(edits: Sequence[Edit]) -> list[Edit]:
    """Order edits so that a config is written before what names it. Removals of a config are left out."""
    return sorted((edit for edit in edits if not edit.deletes_config), key=lambda edit: not edit.is_config)


def writes(edits: Sequence[Edit]) -> list[Step]:
    """Return the writes for `edits`. Bridges come first, since the scheduler may start between any two."""
    bridges = [Write(edit, edit.bridge) for edit in edits if edit.bridge]
    return [*bridges, *(Write(edit, edit.after) for edit in in_write_order(edits))]


def reverse(edits: Sequence[Edit]) -> list[Edit]:
    """Return the undo of `edits`, last first, so that a flag that moved between files is never missing."""
    return [replace(edit, before=edit.after, after=edit.before) for edit in reversed(edits)]


def unit_commands(edits: Sequence[Edit]) -> list[tuple[str, ...]]:
    """Return what makes systemd follow the edits: a reload, and then each path unit's start or stop."""
    units = [edit for edit in edits if edit.kind == "unit"]
    watches = [
        ("systemctl", "restart" if edit.after else "stop", posixpath.basename(edit.path))
        for edit in units
        if edit.path.endswith(".path")
    ]
    return [RELOAD_UNITS, *watches] if units else []


def running(system: System, commands: Sequence[Sequence[str]]) -> list[Step]:
    def step(command: Sequence[str]) -> Action:
        return Action(" ".join(command), lambda _: system.run(*command))

    return list(map(step, commands))


def without_restart(system: System, edits: Sequence[Edit]) -> list[Step]:
    return [*writes(edits), *running(system, unit_commands(edits))]

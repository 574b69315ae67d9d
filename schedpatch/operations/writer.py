"""Putting edits on disk, and only over what they were planned against."""

from __future__ import annotations

import contextlib
import os
import posixpath
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from schedpatch.host import atomic, commands, secrets
from schedpatch.host.clock import ChangeFailed, Interrupted
from schedpatch.host.root import Host
from schedpatch.model import Edit, Node


class Writer:
    def __init__(self, host: Host, node: Node) -> None:
        self._host, self._node = host, node
        self._written: dict[str, bytes | None] = {}

    def write(self, edit: Edit, content: bytes | None) -> None:
        current = self._written.get(edit.path, edit.before)
        self._expect(edit.path, current)
        path = self._host.path(edit.path)
        try:
            if content is None:
                atomic.remove(path)
            elif content != current:
                atomic.make_folders(path.parent, 0o755)
                self._replace(edit, path, content, partial(self._expect, edit.path, current))
        except OSError as error:
            raise ChangeFailed(f"cannot write {edit.path}: {error.strerror}") from error
        self._written[edit.path] = content

    def write_all(self, edits: Sequence[Edit]) -> None:
        """With no restart: a config goes in ahead of its wiring, but behind a bridge."""
        for edit in edits:
            if edit.bridge:
                self.write(edit, edit.bridge)
        for edit in sorted(edits, key=lambda each: each.kind != "config"):
            self.write(edit, edit.after)

    def guard(self) -> None:
        for path, content in self._written.items():
            self._expect(path, content)

    def _expect(self, path: str, content: bytes | None) -> None:
        if self._host.read(path) != content:
            raise Interrupted(f"something else changed {path} in the meantime")

    def _replace(self, edit: Edit, path: Path, content: bytes, check: Callable[[], None]) -> None:
        if edit.kind == "config":
            # The scheduler's user is unknown if its image sets it, so only secrets narrow the mode.
            mode, owner = (0o600, self._node.user) if secrets.found_in(content) else (0o644, None)
            atomic.write(path, content, mode=mode, owner=owner, last_check=check)
            return
        is_new_unit = edit.kind == "unit" and not path.exists()
        atomic.write(path, content, mode=0o644 if is_new_unit else None, last_check=check)
        link = self._host.path(posixpath.dirname(edit.path)) / posixpath.basename(edit.path)
        if link != path:
            os.utime(link, follow_symlinks=False)  # The kubelet watches the link, not its target.


def reload_units(host: Host, edits: Iterable[Edit]) -> None:
    if host.live and any(edit.kind == "unit" for edit in edits):
        commands.run(host, "systemctl", "daemon-reload")


def sweep(host: Host, edits: Iterable[Edit], folders: Iterable[str]) -> None:
    """Remove what a crashed write left, and those of our folders that are now empty."""
    for edit in edits:
        with contextlib.suppress(OSError):
            atomic.staging_path(host.path(edit.path)).unlink()
    for folder in sorted(folders, reverse=True):
        with contextlib.suppress(OSError):
            host.path(folder).rmdir()

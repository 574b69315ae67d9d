"""Putting edits on disk, and only over what they were planned against."""

from __future__ import annotations

import contextlib
import os
import posixpath
from collections.abc import Iterable, Sequence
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
        current = self._host.read(edit.path)
        if current != self._written.get(edit.path, edit.before):
            raise _overtaken(edit.path)
        path = self._host.path(edit.path)
        try:
            if content is None:
                atomic.remove(path)
            elif content != current:
                atomic.make_folders(path.parent, 0o755)
                self._replace(edit, path, content)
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
            if self._host.read(path) != content:
                raise _overtaken(path)

    def _replace(self, edit: Edit, path: Path, content: bytes) -> None:
        if edit.kind == "config":
            # The scheduler's user is unknown if its image sets it, so only secrets narrow the mode.
            text = content.decode(errors="replace")
            private = secrets.mask(text) != text
            atomic.write(
                path, content, mode=0o600 if private else 0o644, owner=self._node.user if private else None
            )
            return
        atomic.write(path, content, mode=0o644 if edit.kind == "unit" and not path.exists() else None)
        link = self._host.path(posixpath.dirname(edit.path)) / posixpath.basename(edit.path)
        if link != path:
            os.utime(link, follow_symlinks=False)  # The kubelet watches the link, not its target.


def _overtaken(path: str) -> Interrupted:
    return Interrupted(f"something else changed {path} in the meantime")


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

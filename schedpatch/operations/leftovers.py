"""Clearing up after a change. A config that something still points at is never deleted."""

from __future__ import annotations

import contextlib
import posixpath
from collections.abc import Iterable, Sequence

from schedpatch.cluster.members import ApiError
from schedpatch.host import atomic
from schedpatch.model import Edit, Finding, Node, Refused
from schedpatch.operations import writer
from schedpatch.operations.session import Session


def clear(session: Session, node: Node, edits: Sequence[Edit], folders: Iterable[str]) -> list[Finding]:
    findings = []
    for edit in edits:
        if not edit.retires_config:
            continue
        try:
            if pointer := pointer_to(session, node, edit.path):
                findings.append(still_named(edit.path, pointer))
            else:
                atomic.remove(session.host.path(edit.path))
        except Refused as error:
            message = f"is kept, since it may still be in use ({error})"
            remedy = "Mend that, then run the command again."
            findings.append(Finding("warning", "config-kept", message, edit.path, remedy))
        except OSError as error:
            message = f"is no longer used, but cannot be removed: {error.strerror}"
            findings.append(Finding("warning", "config-kept", message, edit.path, "Remove it by hand."))
    writer.sweep(session.host, edits, {*folders, node.config_dir})
    return findings


def still_named(path: str, pointer: str) -> Finding:
    remedy = "Take it out there, then run `schedpatch uninstall` again."
    return Finding("warning", "config-kept", f"is kept, because {pointer} still names it", path, remedy)


def mentions(content: bytes | None, path: str) -> bool:
    return any(path.encode(encoding) in (content or b"") for encoding in ("utf-8", "utf-16-le", "utf-16-be"))


def pointer_to(session: Session, node: Node, path: str) -> str | None:
    """Raises `Refused` if the wiring itself cannot be read."""
    host = session.host
    folders = {posixpath.dirname(file) for file in node.wiring_files}
    neighbours = (file for folder in sorted(folders) for file in host.entries(folder))
    for file in (*neighbours, *node.settings_files, *(own for own in node.own_files if own != path)):
        try:
            if not posixpath.basename(file).startswith(".") and mentions(host.read(file), path):
                return file
        except Refused:
            if file in node.wiring_files:
                raise
    if host.live and node.settings_configmap:
        with contextlib.suppress(ApiError), session.api(node) as api:
            if any(
                node.config_dir in text for text in (api.configmap(node.settings_configmap) or {}).values()
            ):
                return f"ConfigMap kube-system/{node.settings_configmap}"
    return None

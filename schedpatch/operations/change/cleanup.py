"""Clearing up after a change. A config that something still names is never deleted."""

import contextlib
import posixpath
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from schedpatch.cluster.errors import ApiError
from schedpatch.config.documents import decode_leniently
from schedpatch.host import Host, atomic
from schedpatch.model import Edit, Finding, Node, Plan, Refused, advise
from schedpatch.model.remedies import UNINSTALL
from schedpatch.operations.session import Session

Referrer = Callable[[str], str | None]
"""Returns what still refers to a path, if anything. Raises `Refused` if it cannot find out."""


def remove_unused(
    host: Host, edits: Sequence[Edit], folders: Iterable[str], referrer: Referrer
) -> list[Finding]:
    """Remove unused configs, temporary files of a crashed write, and those `folders` that are empty."""
    # A config may name a Policy, and so goes first.
    retired = sorted(edit.path for edit in edits if edit.deletes_config)
    findings = [kept for path in retired if (kept := _remove_config(host, path, referrer))]
    discard_half_written(host, (edit.path for edit in edits))
    for folder in sorted(set(folders), reverse=True):
        with contextlib.suppress(OSError):
            host.path(folder).rmdir()
    return findings


def discard_half_written(host: Host, paths: Iterable[str]) -> None:
    for path in paths:
        with contextlib.suppress(OSError):
            atomic.staging_path(host.path(path)).unlink()


def _remove_config(host: Host, path: str, referrer: Referrer) -> Finding | None:
    try:
        if name := referrer(path):
            return _in_use_warning(path, name)
        atomic.remove(host.path(path))
    except Refused as error:
        message = f"is kept, since it may still be in use ({error})"
        return Finding("warning", "config-kept", message, path, "Fix that, then run the command again.")
    except OSError as error:
        message = f"is no longer used, but cannot be removed: {error.strerror}"
        return Finding("warning", "config-kept", message, path, "Remove it by hand.")
    return None


def keep_configs_in_use(session: Session, node: Node, plan: Plan) -> Plan:
    """Drop deletions of configs that are still referred to, from a plan that does nothing else."""
    if plan.restart or not all(edit.deletes_config for edit in plan.edits):
        return plan
    names = {edit: find_referrer(session, node, edit.path) for edit in plan.edits}
    kept = [_in_use_warning(edit.path, name) for edit, name in names.items() if name]
    return replace(plan, edits=tuple(e for e in plan.edits if not names[e]), findings=(*plan.findings, *kept))


def _in_use_warning(path: str, referrer: str) -> Finding:
    remedy = advise("Take it out there, then run `{}` again.", UNINSTALL)
    return Finding("warning", "config-kept", f"is kept, because {referrer} still names it", path, remedy)


def mentions(content: bytes | None, path: str) -> bool:
    return path in decode_leniently(content or b"")


def find_referring_file(host: Host, wiring: Sequence[str], others: Sequence[str], path: str) -> str | None:
    """Return a file that mentions `path`. Files beside the wiring count, as the kubelet loads them all."""
    folders = sorted({posixpath.dirname(file) for file in wiring})
    for file in (*(entry for folder in folders for entry in host.entries(folder)), *others):
        is_skipped = file == path or posixpath.basename(file).startswith(".")
        try:
            if not is_skipped and mentions(host.read(file), path):
                return file
        except Refused:
            if file in wiring:
                raise
    return None


def find_referrer(session: Session, node: Node, path: str) -> str | None:
    others = (*node.settings_files, *node.config_files)
    file = find_referring_file(session.host, node.wiring_files, others, path)
    if file or not node.settings_configmap:
        return file
    with contextlib.suppress(ApiError), session.api(node) as api:
        if any(node.config_dir in text for text in (api.configmap(node.settings_configmap) or {}).values()):
            return f"ConfigMap kube-system/{node.settings_configmap}"
    return None

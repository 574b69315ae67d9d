"""Checks that need only the node's files."""

import os
import posixpath

from schedpatch.host.root import Host, writable_remedy
from schedpatch.model import Edit, Finding, advise
from schedpatch.model.remedies import ROLLBACK
from schedpatch.verify import faults
from schedpatch.verify.before.proposal import Proposal


def can_be_written(proposal: Proposal) -> list[Finding]:
    """Report files that cannot be written, along with the plan's findings so that one run shows both."""
    obstacles = (_why_unwritable(proposal.wiring.host, edit) for edit in proposal.plan.edits)
    return [*proposal.plan.findings, *(Finding("error", "unwritable", *each) for each in obstacles if each)]


def _why_unwritable(host: Host, edit: Edit) -> tuple[str, str, str] | None:
    folder = posixpath.dirname(edit.path)
    while not host.exists(folder):
        folder = posixpath.dirname(folder)
    if host.is_dir(edit.path):
        return "is a directory", edit.path, "Remove it."
    if not host.is_dir(folder):
        return "is not a directory", folder, "Move it away."
    if not os.access(host.path(folder), os.W_OK):
        return "is read-only", folder, writable_remedy(folder)
    if os.geteuid() == 0 and edit.before is not None and not os.access(host.path(edit.path), os.W_OK):
        return "is immutable", edit.path, writable_remedy(edit.path)
    return None


def base_would_start(proposal: Proposal) -> list[Finding]:
    if not (found := faults.in_base(proposal.wiring)):
        return []
    message = f"without schedpatch the scheduler will not start: {found[0]}"
    remedy = advise("`{}` brings schedpatch's config back.", ROLLBACK)
    return [Finding("warning", "base-broken", message, remedy=remedy)]

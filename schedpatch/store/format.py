"""A revision as JSON."""

from __future__ import annotations

import json
from dataclasses import asdict

import dacite

from schedpatch.model import Finding, Refused, Revision, digest, refusal

FORMAT_VERSION = 1
_DECODING = dacite.Config(
    cast=[tuple], type_hooks={bytes: lambda text: text.encode("utf-8", "surrogateescape")}
)


class Damaged(Refused):
    """A revision file cannot be read."""


def encode(revision: Revision) -> bytes:
    data = {"format_version": FORMAT_VERSION, "checksum": _checksum(revision), **asdict(revision)}
    return (
        json.dumps(data, indent=1, default=lambda raw: raw.decode("utf-8", "surrogateescape")).encode()
        + b"\n"
    )


def decode(content: bytes, where: str) -> Revision:
    try:
        data = json.loads(content)
        if data["format_version"] > FORMAT_VERSION:
            raise refusal(
                "state-newer",
                f"is in state format {data['format_version']}, and this schedpatch reads up to "
                f"{FORMAT_VERSION}",
                where=where,
                remedy="Use the newer schedpatch that wrote it.",
            )
        revision = dacite.from_dict(Revision, data, _DECODING)
        if data["checksum"] == _checksum(revision):
            return revision
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, dacite.DaciteError):
        pass
    raise damaged(where)


def damaged(where: str, problem: str = "is damaged") -> Damaged:
    remedy = "Restore it, or run `schedpatch uninstall`, which does without it, and apply your patches again."
    return Damaged(Finding("error", "state-damaged", problem, where, remedy))


def _checksum(revision: Revision) -> str:
    """Of the file contents that an undo writes back unchecked."""
    contents = [form for edit in revision.edits for form in (edit.before, edit.after, edit.bridge)]
    contents += [original.content for _, original in sorted(revision.state.originals.items())]
    return digest("".join(digest(content) for content in contents if content is not None).encode())

"""Encoding a revision as JSON. Model and record fields are matched by name, so map any that differ here."""

import json
from typing import Any

import msgspec

from schedpatch.model import Finding, Refused, Revision, advise, digest, refusal
from schedpatch.model.remedies import UNINSTALL
from schedpatch.store import records

FORMAT_VERSION = 1


class Damaged(Refused):
    """A revision file cannot be read."""


def encode(revision: Revision) -> bytes:
    record = msgspec.convert(revision, records.Revision, from_attributes=True, dec_hook=_decode_content)
    fields = msgspec.to_builtins(record, enc_hook=lambda content: content.decode("utf-8", "surrogateescape"))
    data = {"format_version": FORMAT_VERSION, "checksum": _checksum(revision), **fields}
    return json.dumps(data, indent=1).encode() + b"\n"


def decode(content: bytes, where: str) -> Revision:
    try:
        data = json.loads(content)
        if (version := data["format_version"]) > FORMAT_VERSION:
            message = f"is in state format {version}, and this schedpatch reads up to {FORMAT_VERSION}"
            remedy = "Use the newer schedpatch that wrote it."
            raise refusal("state-newer", message, where=where, remedy=remedy)
        record = msgspec.convert(data, records.Revision, dec_hook=_decode_content)
        revision = msgspec.convert(record, Revision, from_attributes=True)
        if data["checksum"] == _checksum(revision):
            return revision
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    raise damaged(where)


def damaged(where: str, problem: str = "is damaged") -> Damaged:
    remedy = advise("Restore it, or run `{}`, which can skip it, and apply your patches again.", UNINSTALL)
    return Damaged(Finding("error", "state-damaged", problem, where, remedy))


def _decode_content(kind: type[records.Content], value: Any) -> records.Content:
    return kind(value if isinstance(value, bytes) else value.encode("utf-8", "surrogateescape"))


def _checksum(revision: Revision) -> str:
    """Return a checksum of the file contents, which an undo writes back without any other check."""
    contents = [content for edit in revision.edits for content in (edit.before, edit.after, edit.bridge)]
    contents += [original.content for _, original in sorted(revision.state.originals.items())]
    return digest("".join(digest(content) for content in contents if content is not None).encode())

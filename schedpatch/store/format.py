"""A revision as JSON."""

from __future__ import annotations

import json
from dataclasses import asdict

import dacite

from schedpatch.model import Finding, Refused, Revision, refusal

FORMAT_VERSION = 1
_DECODING = dacite.Config(
    cast=[tuple], type_hooks={bytes: lambda text: text.encode("utf-8", "surrogateescape")}
)


class Damaged(Refused):
    """A revision file cannot be read."""


def encode(revision: Revision) -> bytes:
    data = {"format_version": FORMAT_VERSION, **asdict(revision)}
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
        return dacite.from_dict(Revision, data, _DECODING)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, dacite.DaciteError):
        remedy = (
            "Restore it, or run `schedpatch uninstall`, which does without it, and apply your patches again."
        )
        raise Damaged(Finding("error", "state-damaged", "is damaged", where, remedy)) from None

"""An edit as a unified diff."""

from __future__ import annotations

import codecs
import difflib

from schedpatch.cli import output
from schedpatch.host import secrets
from schedpatch.model import Edit

COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def of(edit: Edit) -> str:
    old, new = (edit.path if content is not None else "/dev/null" for content in (edit.before, edit.after))
    lines = difflib.unified_diff(_lines(edit.before), _lines(edit.after), old, new, lineterm="")
    return "\n".join(lines) or f"--- {edit.path}\n+++ {edit.path}\n(only masked values or line ends change)"


def show(edit: Edit) -> None:
    for line in of(edit).split("\n"):
        output.say(line, colour=COLOURS.get(line[:1]))
    output.say()


def _lines(content: bytes | None) -> list[str]:
    content = content or b""
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # Masked whole, since a secret's name may be on a line that the diff leaves out.
    return secrets.mask(content.decode("utf-16" if wide else "utf-8-sig", "replace")).splitlines()

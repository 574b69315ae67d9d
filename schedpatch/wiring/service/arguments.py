"""Adding arguments to a unit's command, and removing them again. No file is touched.

A comment in the unit lists them, so that they can be removed without the state folder.
"""

import json
import os
import re
from collections.abc import Collection, Sequence

from schedpatch.model import Edit
from schedpatch.wiring.service import unit_file
from schedpatch.wiring.service.services import Service
from schedpatch.wiring.service.unit_file import Word

MARKER = "# schedpatch added to ExecStart: "
_MARKER_LINE = re.compile(rf"^{MARKER}(\[.*\])\r?\n", re.MULTILINE)


def added(service: Service, arguments: Sequence[str]) -> Service:
    """Return the service with `arguments` last, where they take precedence over the user's."""
    command = service.command
    assert command is not None
    words = [service.literal(each) for each in arguments]
    text = unit_file.append_words(service.text, command, words)
    marker = MARKER + json.dumps(words) + ("\r\n" if "\r\n" in text else "\n")
    return service.with_text(text[: command.line_start] + marker + text[command.line_start :])


def removed(service: Service, also: Collection[Word] = ()) -> Service:
    last_with_value = {word.value: word for word in service.words}
    ours = {last_with_value[value] for value in added_by_us(service) if value in last_with_value}
    return service.with_text(_MARKER_LINE.sub("", unit_file.remove_words(service.text, {*ours, *also})))


def added_by_us(service: Service) -> list[str]:
    try:
        return [str(word) for line in _MARKER_LINE.findall(service.text) for word in json.loads(line)]
    except (ValueError, RecursionError):
        return []


def added_text(service: Service) -> list[str]:
    """Return each piece of text that `added` put into the unit."""
    quoted = map(unit_file.quote, added_by_us(service))
    forms = ((f"\t{word} \\\n", f"\t{word} \\\r\n", f" {word}") for word in quoted)
    words = (next((form for form in each if form in service.text), None) for each in forms)
    return [*(marker[0] for marker in _MARKER_LINE.finditer(service.text)), *filter(None, words)]


def edit(old: Service, new: Service) -> Edit:
    return Edit(old.file, "unit", os.fsencode(old.text), os.fsencode(new.text))

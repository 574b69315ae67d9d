"""Printing results and errors. Secrets are masked here, on the way out."""

import contextlib
import json
import os
import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

import typer

from schedpatch.cli.remedies import completed
from schedpatch.host import secrets
from schedpatch.model import Finding, RolledBack, SchedpatchError, Stranded, advise, errors_in
from schedpatch.model.remedies import STATUS
from schedpatch.operations.results import recovered

SCHEMA_VERSION = 1
FINDING_FIELDS = ("severity", "code", "message", "where", "remedy", "forceable", "retry")
COLOURS = {"note": "cyan", "warning": "yellow", "error": "red"}
DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def write(text: str, *, error: bool = False) -> None:
    """A terminal or pipe that has gone must not fail a change."""
    stream = sys.stderr if error else sys.stdout
    try:
        typer.echo(text, err=error)
    except UnicodeEncodeError:
        write(text.encode("ascii", "backslashreplace").decode(), error=error)
    except OSError:
        with contextlib.suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def say(text: str = "", *, colour: str | None = None) -> None:
    text = printable(secrets.mask(text))
    write(typer.style(text, fg=colour) if colour else text)


def table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> None:
    lines = [[str(cell) for cell in row] for row in (header, *rows) if row]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def diff(text: str) -> None:
    for line in text.split("\n"):
        say(line, colour=DIFF_COLOURS.get(line[:1]))
    say()


def findings(found: Iterable[Finding], *, as_result: bool = False) -> None:
    for finding in dict.fromkeys(found):
        label = typer.style(f"{finding.severity}:", fg=COLOURS[finding.severity], bold=True)
        text = "\n".join(filter(None, [str(finding), completed(finding, offers_force=not as_result).remedy]))
        write(f"{label} " + printable(secrets.mask(text)).replace("\n", "\n  "), error=not as_result)


def document(found: Iterable[Finding] = (), **fields: Any) -> None:
    _document(found, secrets.mask_all(fields))


def _document(found: Iterable[Finding], masked: dict[str, Any]) -> None:
    data = {"schemaVersion": SCHEMA_VERSION, **masked}
    shown = (secrets.mask_all(completed(each)) for each in dict.fromkeys(found))
    data["findings"] = [{name: getattr(each, name) for name in FINDING_FIELDS} for each in shown]
    write(json.dumps(data, indent=2))


def result(value: Any) -> None:
    """One of the operations' results, as JSON."""

    def camel(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        return {re.sub("_(.)", lambda match: match[1].upper(), key): item for key, item in pairs}

    _document(value.findings, asdict(secrets.mask_all(replace(value, findings=[])), dict_factory=camel))


def exit_on(found: Iterable[Finding]) -> None:
    if errors_in(found):
        raise typer.Exit(1)


@contextlib.contextmanager
def reporting(as_json: bool = False, *, changes: bool = False, patches: str = "") -> Iterator[None]:
    """Turn an error into a message and an exit status. `patches` fills in a remedy's PATCHES."""
    try:
        yield
        return
    except typer.Exit:
        raise
    except SchedpatchError as error:
        failure = error
    except KeyboardInterrupt:
        write("interrupted; nothing was changed", error=True)
        raise typer.Exit(2) from None
    except Exception as bug:
        write(secrets.mask(traceback.format_exc()), error=True)
        remedy = advise("Please report it, with the lines above. `{}` shows the node's state.", STATUS)
        failure = SchedpatchError(Finding("error", "bug", f"a bug in schedpatch: {bug!r}", remedy=remedy))

    found = [
        replace(each, remedy=each.remedy.replace("PATCHES", patches or "PATCHES"))
        for each in failure.findings
    ]
    if as_json:
        outcome = {
            "changed": isinstance(failure, Stranded) or recovered(found),
            "verified": False,
            "rolledBack": isinstance(failure, RolledBack),
        }
        document(found, error=str(failure), exitCode=failure.exit_code, **(outcome if changes else {}))
    else:
        findings(found)
    raise typer.Exit(failure.exit_code)

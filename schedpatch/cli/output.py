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

from schedpatch.cli.remedies import with_full_commands
from schedpatch.host import secrets
from schedpatch.model import (
    AffectedWorkload,
    Finding,
    RolledBack,
    SchedpatchError,
    Stranded,
    advise,
    errors_in,
)
from schedpatch.model.remedies import STATUS
from schedpatch.model.wording import count, some

SCHEMA_VERSION = 1
MAX_WORKLOADS = 20
FINDING_FIELDS = ("severity", "code", "message", "where", "remedy", "forceable", "retry")
COLOURS = {"note": "cyan", "warning": "yellow", "error": "red"}
DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_printed: set[Finding] = set()
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def write(text: str, *, error: bool = False) -> None:
    """Print a line. Errors are ignored, since a closed terminal or pipe must not fail a change."""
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
    """Print the findings that this command has not printed yet: on stdout if `as_result`, else stderr."""
    found = list(found)
    for finding in (each for each in found if each not in _printed):
        _printed.add(finding)
        label = typer.style(f"{finding.severity}:", fg=COLOURS[finding.severity], bold=True)
        remedy = with_full_commands(finding, found, offers_force=not as_result).remedy
        text = f"{finding}\n{remedy}" if remedy else str(finding)
        write(f"{label} " + printable(secrets.mask(text)).replace("\n", "\n  "), error=not as_result)


def workloads(affected: Sequence[AffectedWorkload], verb: str, *, is_checked: bool = False) -> None:
    if not affected:
        if is_checked:
            say(f"No workload {verb} a node.", colour="green")
        return
    shown = affected[:MAX_WORKLOADS]
    width = max(len(each.workload) for each in shown)
    say(f"{count(len(affected), 'workload')} {verb} nodes:")
    for each in shown:
        sign, colour = ("~", "yellow") if each.nodes_after else ("-", "red")
        lost = some(each.lost_nodes, each.nodes_before - each.nodes_after)
        counts = f"{each.nodes_before:,} -> {count(each.nodes_after, 'node')}"
        say(f"  {sign} {each.workload:{width}}  {counts}, without {lost}", colour=colour)
        if each.misplaced_pods:
            say(f"      running there now: {some(each.misplaced_pods)}")
    if more := len(affected) - len(shown):
        say(f"  and {more:,} more, which --json lists")
    say()


def no_patches_label(installed: bool | None, adopted: bool | None) -> str:
    return "none; the base is converted" if installed and not adopted else "none"


def print_json(value: Any) -> None:
    """Print one of the API's results as JSON."""

    def camel(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        return {re.sub("_(.)", lambda match: match[1].upper(), key): item for key, item in pairs}

    _write_json(asdict(replace(value, findings=[]), dict_factory=camel), value.findings)


def _write_json(fields: dict[str, Any], found: Iterable[Finding]) -> None:
    found = list(dict.fromkeys(found))
    masked = (secrets.mask_all(with_full_commands(each, found)) for each in found)
    listed = [{name: getattr(each, name) for name in FINDING_FIELDS} for each in masked]
    write(json.dumps({"schemaVersion": SCHEMA_VERSION, **fields, "findings": listed}, indent=2))


def exit_if_errors(found: Iterable[Finding]) -> None:
    if errors_in(found):
        raise typer.Exit(1)


@contextlib.contextmanager
def handle_errors(as_json: bool, *, changes: bool) -> Iterator[None]:
    """Run a command, and turn an error into a message and an exit status."""
    _printed.clear()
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

    if as_json:
        fields: dict[str, Any] = {"error": secrets.mask(str(failure)), "exitCode": failure.exit_code}
        if changes:
            changed = isinstance(failure, Stranded) or failure.has("recovered")
            fields |= {"changed": changed, "verified": False, "rolledBack": isinstance(failure, RolledBack)}
        _write_json(fields, failure.findings)
    else:
        findings(failure.findings)
    raise typer.Exit(failure.exit_code)

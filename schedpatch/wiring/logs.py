"""Reading a scheduler's log, and finding in it why it died."""

import io
import json
import os
import posixpath
import re
import struct
from collections.abc import Mapping, Sequence
from datetime import datetime, timezone, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo

from schedpatch.host import Host
from schedpatch.model import Refused

TAIL_BYTES = 256 * 1024
MAX_ERROR_LENGTH = 1000

_CRI_RECORD = re.compile(r"\S+ (?:stdout|stderr) ([FP])\S*(?: (.*))?")
_TIMESTAMP = re.compile(r'(?:^|"time":")(\d{4}-\d\d-\d\dT[\d:]{8})(?:\.\d+)?(Z|[-+]\d\d:\d\d)')
_FATAL = re.compile(r'"command failed"|\bError: |^F\d{4} |^panic: |scheduler exited|level=fatal')
_EXITED = re.compile(r'scheduler exited: (?!exit status|<nil>)(.+?)(?:\\")?"?$')
_CLEAN_STOP = re.compile(r"finished without leader elect|leaderelection lost|lost lease")
_UNSERVED = re.compile(
    r"[Ff]ailed to list \*?(\S+(?: Resource=\w+)?): the server could not find the requested resource"
)
_LOG_RUNNER = re.compile(r"\d{4}/\d\d/\d\d [\d:]+ (running command|Got signal)")
_ORDINARY = re.compile(r"[IWEF]\d{4} |\s|[{>]|Trace\[|time=|\d{4}[-/]|Flag --|\[\w+-?\w*\]|---")
_KLOG_PREFIX = re.compile(r"^[IWEF]\d{4} [\d:.]+ +\d+ \S+\] ")


def tail(path: Path, start: int = 0) -> str:
    """Return the end of a file, from no earlier than the offset `start`."""
    try:
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(start if start <= size else 0, size - TAIL_BYTES))
            return file.read(TAIL_BYTES).decode(errors="replace")
    except OSError:
        return ""


def container_lines(text: str, since: float = 0) -> list[str]:
    """Return the lines that a container printed, from a CRI or Docker log file."""
    printed = []
    for record in text.split("\n"):
        if since and _time_of(record) < since:
            continue
        if match := _CRI_RECORD.fullmatch(record):
            printed.append((match[2] or "") + ("\n" if match[1] == "F" else ""))
        elif record.startswith("{"):
            try:
                printed.append(str(json.loads(record)["log"]))
            except (ValueError, KeyError, RecursionError):
                continue
    return "".join(printed).splitlines()


def time_zone(host: Host, environment: Mapping[str, str]) -> tzinfo:
    """Return the local time zone of a Go program on the node. An agent in a pod has a different one."""
    name = environment.get("TZ", "/etc/localtime").removeprefix(":")
    try:
        content = host.read(posixpath.join("/usr/share/zoneinfo", name)) or b""
        return ZoneInfo.from_file(io.BytesIO(content + b"\n"))  # It hangs if the last newline is missing.
    except (Refused, ValueError, AssertionError, struct.error):  # Go falls back to UTC too.
        return timezone.utc


def recent(lines: Sequence[str], seconds: float, now: float, zone: tzinfo) -> list[str]:
    """Return the klog lines of the last `seconds`. Their timestamps have neither a year nor a zone."""
    # Listing every second is right even across New Year or a change to daylight saving time.
    stamps = {f"{datetime.fromtimestamp(now - ago, zone):%m%d %H:%M:%S}" for ago in range(int(seconds) + 1)}
    return [line for line in lines if line[1:14] in stamps and _KLOG_PREFIX.match(line)]


def _time_of(record: str) -> float:
    stamp = _TIMESTAMP.search(record)
    try:
        return datetime.strptime(stamp[1] + stamp[2], "%Y-%m-%dT%H:%M:%S%z").timestamp() if stamp else 0
    except ValueError:
        return 0


def ends_fatally(lines: Sequence[str]) -> bool:
    """Return whether a log has a fatal error. A lost lease is none: old schedulers log it at every stop."""
    own = [line for line in lines if line.strip() and not _LOG_RUNNER.match(line)]
    # Older schedulers print why they exit as a bare last line.
    bare = [line for line in own[-1:] if not _ORDINARY.match(line)]
    return any(not _CLEAN_STOP.search(line) for line in (*filter(_FATAL.search, lines), *bare))


def unserved_kinds(lines: Sequence[str]) -> list[str]:
    """Return the kinds that the scheduler is waiting for, because the API server does not have them."""
    # It asks for its lease only once every list has come.
    start = max((index for index, line in enumerate(lines) if "to acquire leader lease" in line), default=0)
    return list(dict.fromkeys(match[1] for line in lines[start:] if (match := _UNSERVED.search(line))))


def last_error(lines: Sequence[str]) -> str | None:
    """Return the last fatal message, or else the last line."""
    lines = [line.strip() for line in lines if line.strip() and not _LOG_RUNNER.match(line)]
    if not lines:
        return None
    # A server's log holds other components' errors too, so prefer its "scheduler exited" line.
    if reasons := [match[1] for line in lines if (match := _EXITED.search(line))]:
        return re.sub(r"\\+(.)", r"\1", reasons[-1])[:MAX_ERROR_LENGTH]
    fatal = [index for index, line in enumerate(lines) if _FATAL.search(line)]
    # A wrapper's "scheduler exited" often follows the line that says why.
    index = max(fatal, key=lambda each: ("scheduler exited" not in lines[each], each), default=len(lines) - 1)
    message = _KLOG_PREFIX.sub("", lines[index])
    if message.endswith("err=<"):
        message = " ".join(lines[index + 1 :]).partition(" >")[0]
    elif quoted := re.search(r'"command failed" err="(.*)"', message):
        message = re.sub(r"\\(.)", r"\1", quoted[1])
    # A log may be cut off just where the reason begins.
    return (message.strip() or lines[index])[:MAX_ERROR_LENGTH]

"""Keeping only the recent part of a log."""

import json
from datetime import datetime, timedelta, timezone
from types import SimpleNamespace

import pytest

from schedpatch.wiring import logs

NOON = datetime(2025, 3, 1, 12, tzinfo=timezone.utc).timestamp()


def cri(stamp, text):
    return f"{stamp} stderr F {text}\n"


def docker(stamp, text):
    return json.dumps({"log": f"{text}\n", "stream": "stderr", "time": stamp}, separators=(",", ":")) + "\n"


@pytest.mark.parametrize("record", [cri, docker])
def test_a_containers_records_go_by_the_runtimes_time(record):
    stamps = {
        "before": "2025-03-01T11:59:59.999999999Z",
        "before, in the east": "2025-03-01T13:59:00.1+02:00",
        "no such day": "2025-13-01T12:00:00Z",
        "at": "2025-03-01T12:00:00Z",
        "after, in the west": "2025-03-01T07:00:01.5-05:00",
    }
    text = "".join(record(stamp, name) for name, stamp in stamps.items())

    assert logs.container_lines(text, NOON) == ["at", "after, in the west"]
    assert logs.container_lines(text) == list(stamps)


def test_plain_lines_go_by_klogs_time(monkeypatch):
    now = datetime(2025, 3, 1, 0, 0, 10)
    monkeypatch.setattr(logs, "datetime", SimpleNamespace(now=lambda: now))

    def klog(**ago):
        return f"E{now - timedelta(**ago):%m%d %H:%M:%S}.000000     812 run.go:72] failed"

    lines = [klog(days=360), klog(seconds=31), klog(seconds=30), "a line with no time", klog(seconds=0)]

    assert logs.recent(lines, 30) == [klog(seconds=30), klog(seconds=0)]


def test_recent_lines_are_found_across_new_year(monkeypatch):
    monkeypatch.setattr(logs, "datetime", SimpleNamespace(now=lambda: datetime(2026, 1, 1, 0, 0, 10)))
    lines = [
        f"E{stamp}.000000 1 x.go:1] failed" for stamp in ("1231 23:00:00", "1231 23:59:59", "0101 00:00:05")
    ]
    assert logs.recent(lines, 30) == lines[1:]


@pytest.mark.parametrize(
    "line",
    [
        'level=fatal msg="scheduler exited: open /nope: no such file"',
        r'level=error msg="Shutdown request received: \"scheduler exited: open /nope: no such file\""',
    ],
)
def test_a_servers_word_on_its_scheduler_outranks_other_components_errors(line):
    assert (
        logs.last_error(["Error: a helm chart", line, "Error: context canceled"])
        == "open /nope: no such file"
    )

"""Keeping only the recent part of a log."""

import io
import json
import struct
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from schedpatch.host import Host
from schedpatch.model import Supervision
from schedpatch.wiring import logs
from schedpatch.wiring.service.supervisor import supervisor_of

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


def test_plain_lines_go_by_klogs_time():
    now = datetime(2025, 3, 1, 0, 0, 10, tzinfo=timezone.utc)

    def klog(**ago):
        return f"E{now - timedelta(**ago):%m%d %H:%M:%S}.000000     812 run.go:72] failed"

    lines = [klog(days=360), klog(seconds=31), klog(seconds=30), "a line with no time", klog(seconds=0)]

    assert logs.recent(lines, 30, now.timestamp(), timezone.utc) == [klog(seconds=30), klog(seconds=0)]


def test_recent_lines_are_found_across_new_year():
    now = datetime(2026, 1, 1, 0, 0, 10, tzinfo=timezone.utc)
    lines = [
        f"E{stamp}.000000 1 x.go:1] failed" for stamp in ("1231 23:00:00", "1231 23:59:59", "0101 00:00:05")
    ]
    assert logs.recent(lines, 30, now.timestamp(), timezone.utc) == lines[1:]


def test_recent_lines_are_found_when_the_clocks_go_back():
    zone = ZoneInfo.from_file(io.BytesIO(zone_file("CET-1CEST,M3.5.0,M10.5.0/3")))
    now = datetime(2025, 10, 26, 1, 0, 10, tzinfo=timezone.utc)
    lines = [f"E1026 {stamp}.000000 1 x.go:1] failed" for stamp in ("01:59:59", "02:59:59", "02:00:05")]
    assert logs.recent(lines, 30, now.timestamp(), zone) == lines[1:]


def zone_file(rule):
    """Return a TZif file with no transitions, so that its POSIX rule decides every offset."""
    block = struct.pack(">5s15x6l", b"TZif2", 0, 0, 0, 0, 1, 4) + struct.pack(">lbb4s", 0, 0, 0, b"UTC")
    return block * 2 + f"\n{rule}\n".encode()


@pytest.mark.parametrize(
    ("init", "path", "text"),
    [
        ("systemd", "etc/systemd/system/k3s.service", "[Service]\nExecStart=k3s server\nEnvironment={}\n"),
        ("openrc", "etc/init.d/k3s", "#!/sbin/openrc-run\n. /etc/environment\n"),
    ],
)
@pytest.mark.parametrize(
    ("variable", "localtime", "hours"),
    [
        ("", "/usr/share/zoneinfo/East", 5.5),
        ("", "/missing", 0),
        ("", "/etc/environment", 0),
        ("TZ=East", "/missing", 5.5),
        ("TZ=:/usr/share/zoneinfo/East", "/missing", 5.5),
        ("TZ=", "/usr/share/zoneinfo/East", 0),
        ("TZ=Unknown", "/usr/share/zoneinfo/East", 0),
    ],
)
def test_a_log_file_is_read_in_the_servers_time_zone(tmp_path, init, path, text, variable, localtime, hours):
    now = datetime.now(timezone.utc)
    lines = {each: f"E{now + timedelta(hours=each):%m%d %H:%M:%S}.000000 1 x.go:1] no" for each in (0, 5.5)}
    for name, content in {
        path: text.format(variable).encode(),
        "etc/environment": variable.encode(),
        "usr/share/zoneinfo/East": zone_file("IST-5:30"),
        "k3s.log": "\n".join(lines.values()).encode(),
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    (tmp_path / "etc/localtime").symlink_to(localtime)

    supervisor = supervisor_of(Host(tmp_path, live=False), Supervision(init, "k3s", "/k3s.log"))

    assert supervisor.log(300) == [lines[hours]]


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

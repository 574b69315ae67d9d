"""Ask the real schedulers which flags and feature gates they take, and write schedpatch's table of them.

Run it as `python -m tests.schedulers.measure_flags` after adding a version to the lab. It takes some minutes.
"""

import re
import socket
import ssl
import subprocess
import tempfile
import urllib.request
from contextlib import suppress
from importlib import resources
from pathlib import Path

from schedpatch.config.tables import launch_options
from schedpatch.config.tables.launch_options import ABSENT, ANY, ONLY
from schedpatch.model import KubeVersion
from tests.lab import wait_until
from tests.lab.binaries import SCHEDULER_VERSIONS, scheduler_binary

HEADER = f"""\
# Written by tests/schedulers/measure_flags.py. One column for each version on the first line below.
# {ANY} takes it, {ABSENT} does not know it, {ONLY[True]} only as true, \
{ONLY[False]} only as false.
"""
# Taken by some version, and in no version's --help.
HIDDEN_FLAGS = {"azure-container-registry-config", "log-flush-frequency", "tls-ca-file", "h"}
LISTS_EVERY_GATE = KubeVersion(26)


def program(version):
    return version if isinstance(version, Path) else scheduler_binary(version)


def output(version, *arguments):
    result = subprocess.run([program(version), *arguments], capture_output=True, text=True)
    return result.stdout + result.stderr


def documented(version):
    """Flags, and gates. A gate that is generally available is left out of the help."""
    text = output(version, "--help")
    flags = re.findall(r"^ +(?:-\w, )?--([\w-]+)", text, re.MULTILINE)
    return {flag.replace("_", "-") for flag in flags}, set(re.findall(r"(\w+)=true\|false", text))


def gates_in_metrics(version):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serving = [f"--secure-port={port}", "--bind-address=127.0.0.1", "--authorization-always-allow-paths=/*"]

    def metrics():
        with suppress(OSError):
            url, tls = f"https://127.0.0.1:{port}/metrics", ssl._create_unverified_context()
            return urllib.request.urlopen(url, context=tls).read().decode()

    with tempfile.TemporaryFile() as log, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        master = f"--master=http://127.0.0.1:{closed.getsockname()[1]}"
        with subprocess.Popen([program(version), master, *serving], stderr=log) as scheduler:
            try:
                found = re.findall(
                    r'feature_enabled\{name="(\w+)",stage="(\w*)"\} (\d)', wait_until(metrics, "its metrics")
                )
                return {name: (stage, is_on == "1") for name, stage, is_on in found}
            finally:
                scheduler.kill()


def takes_flag(version, name):
    said = output(version, f"--{name}=1" if len(name) > 1 else f"-{name}", "--version")
    return not re.search("unknown (shorthand )?flag", said)


def refused_gates(version, gates, value, complaint):
    """An old scheduler names only the first that it refuses."""
    refused = set()
    while rest := gates - refused:
        said = output(version, "--feature-gates=" + ",".join(f"{gate}={value}" for gate in rest), "--version")
        if not (named := set(re.findall(complaint, said)) & rest):
            break
        refused |= named
    return refused


def gate_marks(version, gates):
    hidden, locked = gates - documented(version)[1], r"cannot set feature gate (\w+) to"
    # Set to true, a gate may be unknown or locked to false.
    not_true = refused_gates(
        version, hidden, "true", r"(?:unrecognized feature gate:|set feature gate) (\w+)"
    )
    absent = refused_gates(version, not_true, "false", r"unrecognized feature gate: (\w+)")
    return {
        **dict.fromkeys(gates, ANY),
        **dict.fromkeys(refused_gates(version, hidden - not_true, "false", locked), ONLY[True]),
        **dict.fromkeys(not_true, ONLY[False]),
        **dict.fromkeys(absent, ABSENT),
    }


def flag_rows():
    helped = {version: documented(version)[0] for version in SCHEDULER_VERSIONS}
    return {
        f"--{flag}": "".join(
            ANY if flag in helped[version] or takes_flag(version, flag) else ABSENT
            for version in SCHEDULER_VERSIONS
        )
        for flag in sorted(HIDDEN_FLAGS.union(*helped.values()))
    }


def gate_rows():
    listing = (each for each in SCHEDULER_VERSIONS if KubeVersion.parse(each) >= LISTS_EVERY_GATE)
    gates = set().union(
        *(documented(each)[1] for each in SCHEDULER_VERSIONS), *map(gates_in_metrics, listing)
    )
    columns = [gate_marks(version, gates) for version in SCHEDULER_VERSIONS]
    return {gate: "".join(column[gate] for column in columns) for gate in sorted(gates)}


def table(rows):
    lines = (f"{marks} {name}\n" for name, marks in rows.items() if marks.strip(ABSENT))
    return HEADER + " ".join(SCHEDULER_VERSIONS) + "\n" + "".join(lines)


if __name__ == "__main__":
    resources.files(launch_options.__package__).joinpath(launch_options.MEASURED).write_text(
        table(flag_rows() | gate_rows())
    )

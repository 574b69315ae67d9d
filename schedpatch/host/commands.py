"""Running the node's own programs."""

from __future__ import annotations

import contextlib
import subprocess
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from schedpatch.host.root import Host

SEARCH_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin", "/opt/bin")


@dataclass(frozen=True)
class Result:
    status: int | None
    """None if the program could not be started or did not finish."""
    output: str
    errors: str

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def complaint(self) -> str:
        lines = (self.errors or self.output).strip().splitlines()
        return lines[-1] if lines else f"exit status {self.status}"


def find(host: Host, program: str, *extra_folders: str) -> str | None:
    paths = (f"{folder}/{program}" for folder in (*extra_folders, *SEARCH_PATH))
    return next(filter(host.is_file, paths), None)


def run(host: Host, *argv: str, timeout: float = 30, stop: threading.Event | None = None) -> Result:
    """Run one of the node's programs, among the node's files."""
    assert host.live, "an offline node's programs are never run"
    return execute(argv if host.root == Path("/") else ("chroot", str(host.root), *argv), timeout, stop)


def execute(argv: Sequence[str], timeout: float, stop: threading.Event | None = None) -> Result:
    try:
        process = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            env={"PATH": ":".join(SEARCH_PATH), "HOME": "/root", "LC_ALL": "C"},
            start_new_session=True,  # Ctrl-C must reach us, not the command that a rollback depends on.
        )
    except OSError as error:
        return Result(None, "", f"cannot run {argv[0]}: {error.strerror}")
    deadline = time.monotonic() + timeout
    with process:
        try:
            while time.monotonic() < deadline:
                if stop and stop.is_set():
                    return Result(None, "", "interrupted")
                with contextlib.suppress(subprocess.TimeoutExpired):
                    output, errors = process.communicate(timeout=0.2)
                    return Result(process.returncode, output, errors)
        finally:
            process.kill()
    return Result(None, "", f"{argv[0]} did not finish in {timeout:g} s")

"""Running a command and capturing its output, with a timeout."""

import contextlib
import shlex
import subprocess
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

from schedpatch.host import trace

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
    def last_error_line(self) -> str:
        lines = (self.errors or self.output).strip().splitlines()
        return lines[-1] if lines else f"exit status {self.status}"


def execute(argv: Sequence[str], timeout: float, stop: threading.Event | None = None) -> Result:
    with trace.timed("command", argv=shlex.join(argv)) as outcome:
        result = _execute(argv, timeout, stop)
        outcome["status"] = result.status
    return result


def _execute(argv: Sequence[str], timeout: float, stop: threading.Event | None) -> Result:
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

"""Running the node's own programs."""

from __future__ import annotations

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from schedpatch.host.root import Host

SEARCH_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin", "/opt/bin")


@dataclass(frozen=True)
class Result:
    status: int | None
    """None if the program could not be started or ran out of time."""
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


def run(host: Host, *argv: str, timeout: float = 30) -> Result:
    """Run one of the node's programs, among the node's files."""
    assert host.live, "an offline node's programs are never run"
    return execute(argv if host.root == Path("/") else ("chroot", str(host.root), *argv), timeout)


def execute(argv: Sequence[str], timeout: float) -> Result:
    try:
        done = subprocess.run(
            argv,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            env={"PATH": ":".join(SEARCH_PATH), "HOME": "/root", "LC_ALL": "C"},
            start_new_session=True,  # Ctrl-C must reach us, not the command that a rollback depends on.
        )
    except subprocess.TimeoutExpired:
        return Result(None, "", f"{argv[0]} did not finish in {timeout:g} s")
    except OSError as error:
        return Result(None, "", f"cannot run {argv[0]}: {error.strerror}")
    return Result(done.returncode, done.stdout, done.stderr)

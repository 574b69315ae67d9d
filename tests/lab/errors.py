"""The lab's one exception, and the two helpers that raise it with enough detail to act on."""

import shlex
import subprocess
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class LabError(RuntimeError):
    """The lab could not do what a test asked. Never a reason to skip."""


def require_success(result: subprocess.CompletedProcess[str]) -> subprocess.CompletedProcess[str]:
    """Like `check_returncode`, but the message carries the command's output."""
    if result.returncode:
        command = shlex.join(map(str, result.args))
        raise LabError(f"exit {result.returncode}: {command}\n{result.stdout}{result.stderr}")
    return result


def wait_until(condition: Callable[[], T | None], what: str, timeout: float = 60, interval: float = 0.2) -> T:
    """Poll until `condition` returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (outcome := condition()):
        if time.monotonic() > deadline:
            raise LabError(f"waited {timeout:g} s for {what}")
        time.sleep(interval)
    return outcome

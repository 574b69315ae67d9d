"""Proof that a restart worked. A step raises `ChangeFailed`, or returns what it could not show."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from schedpatch.host import trace
from schedpatch.verify.after import api_access, configz, process
from schedpatch.verify.after.watch import Proof, Watch

W = TypeVar("W", bound=Watch)

PROOF: tuple[Callable[[Proof], list[str]], ...] = (
    process.has_started,
    process.is_healthy,
    api_access.can_read_the_api,
    configz.shows_the_config,
    process.stays_up,
    api_access.logs_no_refusal,
)
RECOVERY = (process.has_started, process.is_healthy, process.stays_up)
"""After an undo, which knows only the journal."""


def prove(steps: Sequence[Callable[[W], list[str]]], subject: W) -> list[str]:
    gaps = []
    for step in steps:
        with trace.timed("proof", name=step.__name__.replace("_", " ")):
            gaps += step(subject)
    return gaps

"""Proof that a restart worked. A step raises `ChangeFailed`, or returns what it could and could not show."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from schedpatch.host import trace
from schedpatch.model import Result
from schedpatch.verify.after import api_access, configz, process, scheduling
from schedpatch.verify.after.context import ProofContext, RestartMonitor

Context = TypeVar("Context", bound=RestartMonitor)

Proof = tuple[Callable[[ProofContext], Sequence[Result]], ...]

PROOF: Proof = (
    process.has_started,
    process.is_healthy,
    api_access.can_read_the_api,
    configz.shows_the_config,
    scheduling.binds_a_canary,
    process.stays_up,
    api_access.logs_no_refusal,
)
TRIAL_START: Proof = (process.has_started, process.is_healthy, scheduling.binds_a_canary)
STANDBY = (process.is_healthy,)
RECOVERY = (process.has_started, process.is_healthy, process.stays_up)
"""The steps after an undo, which has only the journal and so no config to compare."""


def prove(steps: Sequence[Callable[[Context], Sequence[Result]]], context: Context) -> Sequence[Result]:
    results: list[Result] = []
    for step in steps:
        with trace.timed("proof", name=step.__name__.replace("_", " ")):
            results += step(context)
    return results

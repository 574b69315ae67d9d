"""Proof that there is a new process, that it is healthy, and that it stays so."""

import time

from schedpatch.host import ChangeFailed, Clock
from schedpatch.model import Proven, Result
from schedpatch.verify import health
from schedpatch.verify.after.watch import Watch


def has_started(watch: Watch) -> list[Result]:
    watch.progress("Waiting for the new scheduler")
    watch.wait_for_instance()
    return []


def is_healthy(watch: Watch) -> list[Result]:
    watch.progress("Waiting for it to be healthy")
    if not watch.until(lambda: not _problem(watch)):
        message = f"the new scheduler was not healthy within {watch.clock.timeout:g} s: {_problem(watch)}"
        raise ChangeFailed(message)
    watch.healthy_at = time.monotonic()
    return [Proven("health")]


def stays_up(watch: Watch) -> list[Result]:
    watch.progress(f"Watching that it stays up for {watch.settle_seconds:g} s")
    # The settling period is owed in full, however little is left of the timeout.
    watch.clock = Clock(watch.settle_seconds, watch.clock.stop, started=watch.healthy_at)
    watch.until(lambda: False)
    if problem := _problem(watch):
        watch.until(lambda: False)  # If it has just crashed, its own error says more.
        raise ChangeFailed(f"the new scheduler did not stay healthy: {problem}")
    return [Proven("stability")]


def _problem(watch: Watch) -> str | None:
    instance = watch.restart.instance()
    return health.problem_with(watch.endpoint, instance) if instance else "it is gone"

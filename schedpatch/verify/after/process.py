"""Proof that there is a new process, that it is healthy, and that it stays so."""

import time

from schedpatch.host import ChangeFailed, Deadline
from schedpatch.model import Proven, Result
from schedpatch.verify import health
from schedpatch.verify.after.context import RestartMonitor


def has_started(monitor: RestartMonitor) -> list[Result]:
    monitor.progress("Waiting for the new scheduler")
    monitor.wait_for_instance()
    return []


def is_healthy(monitor: RestartMonitor) -> list[Result]:
    monitor.progress("Waiting for it to be healthy")
    if not monitor.until(lambda: not _problem(monitor)):
        timeout = monitor.deadline.timeout
        raise ChangeFailed(f"the new scheduler was not healthy within {timeout:g} s: {_problem(monitor)}")
    monitor.healthy_at = time.monotonic()
    return [Proven("health")]


def stays_up(monitor: RestartMonitor) -> list[Result]:
    monitor.progress(f"Watching that it stays up for {monitor.settle_seconds:g} s")
    # Watch for the whole settling period, however little is left of the timeout.
    monitor.deadline = Deadline(monitor.settle_seconds, monitor.deadline.stop, started=monitor.healthy_at)
    monitor.watch_for_crash()
    if problem := _problem(monitor):
        monitor.watch_for_crash()  # If it has just crashed, its own error says more.
        raise ChangeFailed(f"the new scheduler did not stay healthy: {problem}")
    return [Proven("stability")]


def _problem(monitor: RestartMonitor) -> str | None:
    instance = monitor.restart.instance()
    return health.problem_with(monitor.endpoint, instance) if instance else "it is gone"

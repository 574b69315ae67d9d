"""Polling with a deadline, and deferring Ctrl-C until a step has finished."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from schedpatch.host import trace

T = TypeVar("T")

POLL_SECONDS = 0.05
EAGER_POLL_SECONDS = 0.005


class ChangeFailed(Exception):
    """A change that has begun cannot be kept."""


class Interrupted(ChangeFailed):
    """A change was stopped from outside, so the change itself is not at fault."""


@dataclass
class Deadline:
    timeout: float
    stop: threading.Event = field(default_factory=threading.Event)
    wake: threading.Event = field(default_factory=threading.Event)
    """Set by a file event, to end a pause early."""
    started: float = field(default_factory=lambda: time.monotonic())

    def check(self) -> None:
        if self.stop.is_set():
            raise Interrupted("interrupted by a signal")

    def until(
        self, condition: Callable[[], T | None], limit: float | None = None, *, eager: bool = False
    ) -> T | None:
        """Poll `condition` and return its first true result, or None after `limit` seconds or the deadline.

        `eager` polls ten times as often, for short waits that prolong a scheduling outage.
        """
        deadline = self.started + self.timeout
        if limit is not None:
            deadline = min(deadline, time.monotonic() + limit)
        with trace.polling():
            while True:
                self.check()
                self.wake.clear()
                began = time.monotonic()
                if result := condition():
                    return result
                now = time.monotonic()
                if now >= deadline:
                    return None
                # A slow condition is polled less often: the scheduler needs the CPU more than we do.
                interval = EAGER_POLL_SECONDS if eager else min(max(POLL_SECONDS, 3 * (now - began)), 0.5)
                self.pause(min(interval, deadline - now))

    def pause(self, seconds: float) -> None:
        self.wake.wait(seconds)


@contextlib.contextmanager
def deferred_signals() -> Iterator[threading.Event]:
    """Yield an event that SIGINT and SIGTERM set, and ignore SIGHUP so that a lost terminal is harmless."""
    stop = threading.Event()

    def on_signal(*_: object) -> None:
        # From a thread, because the interrupted code may hold the event's own lock.
        threading.Thread(target=stop.set).start()

    previous = {number: signal.signal(number, on_signal) for number in (signal.SIGINT, signal.SIGTERM)}
    previous[signal.SIGHUP] = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)

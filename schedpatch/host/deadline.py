"""Waiting: with a deadline, and open to Ctrl-C only between steps."""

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
    """It was stopped from outside, which says nothing about the change itself."""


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
        """The condition's first true result, or None once `limit` seconds or the deadline have passed.

        `eager` is for a short wait during which no pod is placed, or after which every moment counts.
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
                # A costly condition is asked less often: the scheduler needs the CPU more than we do.
                rest = EAGER_POLL_SECONDS if eager else min(max(POLL_SECONDS, 3 * (now - began)), 0.5)
                self.pause(min(rest, deadline - now))

    def pause(self, seconds: float) -> None:
        self.wake.wait(seconds)


@contextlib.contextmanager
def deferred_signals() -> Iterator[threading.Event]:
    """Turn SIGINT and SIGTERM into an event, and outlive a dropped terminal."""
    stop = threading.Event()

    def note(*_: object) -> None:
        # From a thread, because the interrupted code may hold the event's own lock.
        threading.Thread(target=stop.set).start()

    previous = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    previous[signal.SIGHUP] = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)

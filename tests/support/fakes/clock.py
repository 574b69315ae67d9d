"""Time that passes only when somebody waits."""

import sys
import threading
import time

from schedpatch.host.deadline import Deadline

STEP_SECONDS = 0.5


class FakeClock:
    """Stands in for the `time` module. The wall clock stays real, since it is compared with files' times."""

    time = staticmethod(time.time)

    def __init__(self):
        self.now, self._tickers, self._alarms = 1000.0, [], []
        self.is_ticking = False
        """Whether it is the node's turn, and not schedpatch's."""

    def install(self, monkeypatch):
        """In schedpatch's modules only, so that threads and sockets keep their real timeouts."""
        for name, module in list(sys.modules.items()):
            if name.startswith("schedpatch."):
                for attribute, real, fake in (
                    ("time", time, self),
                    ("monotonic", time.monotonic, self.monotonic),
                ):
                    if vars(module).get(attribute) is real:
                        monkeypatch.setattr(module, attribute, fake)
        # A poll takes a whole step, which keeps a long timeout cheap.
        monkeypatch.setattr(Deadline, "pause", lambda _, seconds: self.sleep(STEP_SECONDS))

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        end, self.is_ticking = self.now + seconds, True
        while self.now < end:
            self.now = min(end, self.now + STEP_SECONDS)
            for alarm in [each for each in self._alarms if each[0] <= self.now]:
                self._alarms.remove(alarm)
                alarm[1]()
            for tick in self._tickers:
                tick()
        self.is_ticking = False

    def on_tick(self, action):
        self._tickers.append(action)

    def after(self, seconds, action):
        self._alarms.append((self.now + seconds, action))


class Stop(threading.Event):
    """A session's `stop`. Setting it is what a signal does."""

    def __init__(self, clock):
        super().__init__()
        self._clock = clock

    def wait(self, timeout=None):
        if not self.is_set():
            self._clock.sleep(timeout)
        return self.is_set()

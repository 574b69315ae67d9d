"""A node's programs and processes."""

import contextlib
import itertools
import posixpath
import time

from schedpatch.host.commands import Result

_PIDS = itertools.count(2**22 + 1)  # Above Linux's limit, so that /proc has none of them.


def output(text=""):
    return Result(0, text, "")


def failure(text):
    return Result(1, "", text)


class Process:
    """Stands in for an `Instance`."""

    def __init__(self, *argv):
        self.argv, self.pid, self.started = argv, next(_PIDS), time.time()
        self.identity = f"{self.pid}@{self.started:.2f}"
        self.ended, self.offspring, self.pod = False, [], []
        self.variables, self.files = {}, {}
        """Its environment, and the file on this machine that it sees at each path."""

    def end(self):
        self.ended = True

    def alive(self):
        return not self.ended

    def environment(self):
        return self.variables

    def read(self, path):
        return self.files[path].read_bytes() if path in self.files else None

    def inode(self, path):
        with contextlib.suppress(OSError):
            return self.files[path].stat() if path in self.files else None
        return None

    def children(self):
        return [each for each in self.offspring if each.alive()]

    def pod_processes(self):
        return [each for each in self.pod if each.alive()]

    def listens_on(self, port):
        return False


class FakeSystem:
    def __init__(self, events):
        self.programs = {}
        """By base name, a function from the arguments to a `Result`."""
        self._events, self._processes = events, []

    def run(self, *argv, timeout=30, stop=None):
        self._events.note(f"run {' '.join(argv)}")
        program = self.programs.get(posixpath.basename(argv[0]))
        return program(*argv[1:]) if program else Result(None, "", f"cannot run {argv[0]}: not found")

    def processes_mentioning(self, paths):
        named = (each for each in self._processes if any(path in " ".join(each.argv) for path in paths))
        return (each for each in named if each.alive())

    def processes(self, *names):
        return (
            each for each in self._processes if each.alive() and posixpath.basename(each.argv[0]) in names
        )

    def running(self, kind):
        return [each for each in self._processes if isinstance(each, kind) and each.alive()]

    def process(self, pid):
        return next((each for each in self._processes if each.pid == pid and each.alive()), None)

    def spawn(self, process):
        self._processes.append(process)
        return process

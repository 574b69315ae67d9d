"""A node's programs and processes. An offline node has neither."""

import threading
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from schedpatch.host import commands
from schedpatch.host.processes import Instance, mentioning, running


class System(Protocol):
    def run(self, *argv: str, timeout: float = 30, stop: threading.Event | None = None) -> commands.Result:
        """Run one of the node's programs, with the node's root as `/`."""

    def processes(self, *names: str) -> Iterator[Instance]: ...

    def processes_mentioning(self, paths: Collection[str]) -> Iterator[Instance]: ...


@dataclass(frozen=True)
class Live:
    root: Path = Path("/")

    def run(self, *argv: str, timeout: float = 30, stop: threading.Event | None = None) -> commands.Result:
        chroot = () if self.root == Path("/") else ("chroot", str(self.root))
        return commands.execute((*chroot, *argv), timeout, stop)

    def processes(self, *names: str) -> Iterator[Instance]:
        return running(*names)

    def processes_mentioning(self, paths: Collection[str]) -> Iterator[Instance]:
        return mentioning(paths)


class Offline:
    def run(self, *argv: str, timeout: float = 30, stop: threading.Event | None = None) -> commands.Result:
        return commands.Result(None, "", "an offline node's programs are never run")

    def processes(self, *names: str) -> Iterator[Instance]:
        return iter(())

    def processes_mentioning(self, paths: Collection[str]) -> Iterator[Instance]:
        return iter(())

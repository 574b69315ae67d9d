"""Freeing the leader lease for a scheduler that is stopped and does not give it up.

Each scheduler waits out the lease's 15 s from when it first sees it, so every further restart adds to the
outage. The leader is therefore noted on disk before it is stopped, for the undo of a command that dies.
"""

import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass

from schedpatch.cluster.errors import ApiError
from schedpatch.host import Host, Instance
from schedpatch.store.revisions import FOLDER
from schedpatch.verify.lease import SchedulerLease
from schedpatch.wiring.protocol import Launch

NOTE = f"{FOLDER}/leader"
_NOTED = re.compile(r"([1-9][0-9]{0,7}) (\S+)\n")


@dataclass(frozen=True)
class _Leader:
    pid: int
    holder: str
    lease: SchedulerLease


class LeaseReleaser:
    def __init__(self, host: Host, connect: Callable[[Launch], SchedulerLease]) -> None:
        self._note, self._connect = host.path(NOTE), connect
        self._leader: _Leader | None = None

    def watch(self, process: Instance | None, launch: Launch | None) -> None:
        """Note a scheduler that is about to be stopped, if it leads."""
        if not (process and launch) or (self._leader and self._leader.pid == process.pid):
            return
        with contextlib.suppress(ApiError, OSError):
            lease = self._connect(launch)
            if holder := lease.identity_of(process):
                self._leader = _Leader(process.pid, holder, lease)
                self._note.write_text(f"{process.pid} {holder}\n")

    def resume(self, launch: Launch | None) -> None:
        """Take on the leader that an earlier command noted."""
        with contextlib.suppress(ApiError, OSError, UnicodeError):
            if launch and (noted := _NOTED.fullmatch(self._note.read_text())):
                self._leader = _Leader(int(noted[1]), noted[2], self._connect(launch))

    def release(self) -> None:
        """Free the noted leader's lease if it has exited. A failure is ignored, since the lease expires."""
        if (leader := self._leader) and not Instance.of(leader.pid):
            self._leader = None
            with contextlib.suppress(ApiError, OSError):
                leader.lease.free(leader.holder)
                self._note.unlink()

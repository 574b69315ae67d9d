"""What a proof step receives."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from schedpatch.host import ChangeFailed, Deadline, Instance
from schedpatch.model import Code, Rendering, Result
from schedpatch.verify.canary import Sender
from schedpatch.wiring.protocol import Restart, Wiring

T = TypeVar("T")


@dataclass(kw_only=True)
class RestartMonitor:
    """Waits on a restart, and raises as soon as the scheduler crashes or its files are edited."""

    restart: Restart
    endpoint: str
    deadline: Deadline
    settle_seconds: float = 0
    progress: Callable[[str], None] = lambda step: None
    guard: Callable[[], None] = lambda: None
    """Raises if somebody else has changed the files."""
    healthy_at: float = 0

    def wait_for_instance(self) -> Instance:
        if instance := self.until(self.restart.instance):
            return instance
        raise ChangeFailed(f"no new scheduler process started within {self.deadline.timeout:g} s")

    def watch_for_crash(self) -> None:
        self.until(lambda: False)

    def until(self, condition: Callable[[], T | None], seconds: float | None = None) -> T | None:
        """Wait until the restart's deadline, or for `seconds`, however little of the deadline is left."""

        def watched() -> T | None:
            self.guard()
            if error := self.restart.crash():
                raise ChangeFailed(f"the scheduler crashed: {error}")
            return condition()

        return (self.deadline if seconds is None else Deadline(seconds, self.deadline.stop)).until(watched)


@dataclass(kw_only=True)
class ProofContext(RestartMonitor):
    wiring: Wiring
    """The wiring after the change."""
    rendering: Rendering | None
    canary: Sender
    is_stopped_by: Callable[[Code], bool]
    proofs: Collection[str] = ()
    """What was proven before this restart."""
    needs_scheduling_proof: bool = False
    """Whether the change must not be kept unless a scheduler places a pod with it."""
    earlier_extenders: Sequence[dict[str, Any]] = ()
    rehearse: Callable[[], Sequence[Result]] = tuple
    """Rehearses with the scheduler that runs now, where the one before the change could not."""

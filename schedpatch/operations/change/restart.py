"""The one way to restart the scheduler, for a change and for its undo alike."""

import time
from collections.abc import Callable, Sequence
from typing import Literal

from schedpatch.host import ChangeFailed, Interrupted
from schedpatch.model import Edit, Finding, Proven, Refused, Result
from schedpatch.operations.change.handover import Handover
from schedpatch.wiring.protocol import NoStandby, Restart

StandbyMode = Literal["required", "must-not-crash", "optional", "none"]
"""Which failures of the standby fail the change: any, only a crash, or none. "none" starts no standby."""
Prove = Callable[[Restart, float], Sequence[Result]]
"""Proves the new scheduler, given the restart and the seconds for which it must stay up."""


def restart(
    handover: Handover,
    edits: Sequence[Edit],
    prove: Prove,
    standby: StandbyMode,
    *,
    add: Callable[..., None] = lambda *results: None,
    before_stop: Callable[[], None] = lambda: None,
) -> ChangeFailed | Refused | None:
    """Start a standby, write the edits, hand the lease to the new scheduler, and prove that one.

    What fails before every edit is written is raised. What fails later is returned, since an uninstall
    and an undo go on despite it.
    """
    if standby != "none":
        add(_start_standby(handover, edits, standby))
        handover.writer.deadline.started = time.monotonic()  # The real scheduler gets the whole timeout.
    before_stop()
    started = handover.supervisor.restart(edits, handover.before_restart())
    handover.writer.run(started.steps)
    try:
        handover.release(started)
        add(*prove(started, handover.settle_seconds))
    except (ChangeFailed, Refused) as error:
        return error
    return None


def _start_standby(handover: Handover, edits: Sequence[Edit], mode: StandbyMode) -> Result:
    """Start the standby, so that a bad config fails before the real scheduler is touched."""
    try:
        handover.start(edits)
    except NoStandby as reason:
        return Finding("note", "no-standby", f"pods wait during the restart, with no standby: {reason}")
    except ChangeFailed as error:
        if isinstance(error, Interrupted) and mode != "optional":
            raise
        standby = handover.standby
        crashed = standby and standby.crash()
        if mode == "required" or (crashed and mode == "must-not-crash"):
            never_ran = standby and not crashed and not standby.instance()
            hint = " (--no-standby does without one)" if never_ran else ""
            message = f"in a standby, before the real scheduler was touched, {error}{hint}"
            raise ChangeFailed(message) from error
        handover.discard()
        return Finding("warning", "standby-failed", f"going on with no standby, in which {error}")
    return Proven("standby")

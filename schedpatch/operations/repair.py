"""The agent's repair, run once by systemd on a node that has no agent: after an upgrade, and at boot."""

import time
from itertools import takewhile

from schedpatch.model import Finding, NotYet, Refused, advise, refusal
from schedpatch.model.remedies import APPLY
from schedpatch.operations import requests
from schedpatch.operations.change import pipeline, undo_timer
from schedpatch.operations.change.run import Change
from schedpatch.operations.session import Session
from schedpatch.store import lock
from schedpatch.wiring.protocol import Wiring

FIRST_DELAY_SECONDS = 5
"""An installer writes several files, and then restarts the service."""
MAX_DELAY_SECONDS = 60
PATIENCE_SECONDS = 3600
"""How long to go on after a refusal, which may be that of an upgrade or a boot that is still under way."""
FREE_TRIES, WINDOW_SECONDS = 3, 1800


def run_repair(session: Session) -> Change | None:
    """Put the recorded patches back. Return None if that is somebody else's job."""
    began, delay = time.monotonic(), float(FIRST_DELAY_SECONDS)
    while not (session.stop.wait(delay) or _stands_aside(session)):
        try:
            _require_no_fight(session)
            with lock.running(session.host, "repair"):
                require_no_regenerator(session, session.detect(session.store.state()))
                return pipeline.execute(session, requests.repair())
        except Refused as refused:
            if (waited := time.monotonic() - began) > PATIENCE_SECONDS:
                raise
            session.progress(f"Waiting: {refused}")
            delay = min(max(FIRST_DELAY_SECONDS, waited / 4), MAX_DELAY_SECONDS)
    return None


def require_no_regenerator(session: Session, wiring: Wiring) -> None:
    """Raise while a program runs that may rewrite the wiring."""
    names = wiring.node.regenerators
    for busy in session.host.system.processes(*names) if names else ():
        raise NotYet(Finding("error", "regenerating", f"waiting for {busy.argv[0]} to finish"))


def _stands_aside(session: Session) -> bool:
    """Return whether an agent runs, there is nothing to put back, or somebody has run the undo script."""
    if lock.is_running(session.host, "agent"):
        return True
    if session.store.pending():
        return False
    last = next(session.store.kept(), None)
    return not (last and last.state.installed) or undo_timer.has_fired(session.host, last.number)


def _require_no_fight(session: Session) -> None:
    """Raise if the last restarts were all repairs, and recent: something keeps undoing them."""
    restarts = (each for each in session.store.newest_first() if each.restart)
    repairs = takewhile(lambda each: each.command == "repair", restarts)
    if sum(time.time() - each.created_at.timestamp() < WINDOW_SECONDS for each in repairs) >= FREE_TRIES:
        remedy = advise("Have that tool keep schedpatch's wiring, then run `{}`.", APPLY)
        raise refusal("backing-off", "something keeps erasing the patches", remedy=remedy)

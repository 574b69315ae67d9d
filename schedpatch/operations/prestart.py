"""Re-rendering the config for a server that is about to start, perhaps as a new version.

The server must start, so whatever this version cannot take is left out and reported. The patches stay
recorded, and `status` goes on naming the problem.
"""

from __future__ import annotations

from dataclasses import replace

from schedpatch.config.compose import compose
from schedpatch.model import Base, Finding, NotYet, Patch, Refused, Rendering, State, Target, errors_in
from schedpatch.operations import dead_man, road
from schedpatch.operations.base import Footing
from schedpatch.operations.planning import plan_for
from schedpatch.operations.requests import Request, Wish
from schedpatch.operations.session import Session
from schedpatch.operations.transaction import Transaction
from schedpatch.store import lock
from schedpatch.verify import faults
from schedpatch.wiring.protocol import Wiring


def prepare(session: Session) -> list[Finding]:
    """Edits files only. On a live node it may also arm the timer that undoes an unfinished change."""
    offline = replace(session, host=replace(session.host, live=False), starting=True)
    try:
        with lock.held(session.host, patience=0):
            pending = session.store.pending()
            if pending and not (pending.uninstalls or dead_man.has_acted(session.host, pending.number)):
                # systemd has read the unit already, so undoing it takes a reload and another start.
                if session.host.live and not dead_man.arm(session.host, pending.number):
                    return [
                        Finding(
                            "warning",
                            "recovered",
                            f"revision {pending.number} was left unfinished, and is being undone",
                        )
                    ]
            elif pending and pending.uninstalls:
                return [road.unfinished(offline, pending)]
            return road.recover(offline, offline.store) + _rerender(offline)
    except NotYet:
        return []  # This start is a running change's own restart.


def _rerender(session: Session) -> list[Finding]:
    state = session.store.state()
    wiring = session.detect(state)
    if state.needs is None or not wiring.node.wired:
        return []
    rendering, findings = _best_rendering(session, wiring, state)
    if rendering is None:
        return findings
    plan = plan_for(session.host, wiring, state, Wish.unchanged(state), rendering)
    # Units have been read for this start, and the server writes its own manifest.
    edits = tuple(edit for edit in plan.edits if edit.kind in ("config", "settings"))
    if not edits:
        return findings
    plan = replace(plan, edits=edits, restart=False, goal=replace(plan.goal, originals=state.originals))
    request = Request("prestart", lambda state, node: Wish.unchanged(state))
    Transaction(session, session.store, wiring, plan, request, None).run()
    warnings = [finding for finding in rendering.findings if finding.severity == "warning"]
    return [
        *findings,
        *warnings,
        Finding("note", "rerendered", f"rendered the config for Kubernetes {wiring.node.version}"),
    ]


def _best_rendering(session: Session, wiring: Wiring, state: State) -> tuple[Rendering | None, list[Finding]]:
    footing, base = Footing(session, wiring), Base()
    try:
        base = footing.base()
        if not footing.findings:
            return compose(footing.target(base), base, state.patches), []
        problems = footing.findings
    except Refused as refused:
        problems = list(refused.findings)
    if not errors_in(faults.in_files(session.host, wiring)):
        return None, [
            *problems,
            Finding("note", "config-kept", "the config stays as it is, since this version accepts it"),
        ]

    target, left_out = footing.target(base), []
    if not _composes(target, base, []):
        base, left_out = Base(), ["the base"]
    kept: list[Patch] = []
    for patch in state.patches:
        if _composes(target, base, [*kept, patch]):
            kept.append(patch)
        else:
            left_out.append(patch.name)
    message = f"left out so that the server can start: {', '.join(left_out) or 'the base'}"
    return compose(target, base, kept), [
        *problems,
        Finding("warning", "left-out", message, remedy="Run `schedpatch status`."),
    ]


def _composes(target: Target, base: Base, patches: list[Patch]) -> bool:
    try:
        compose(target, base, patches)
    except Refused:
        return False
    return True

"""Re-rendering the config for a server that is about to start, perhaps as a new version.

The server must start, so whatever this version cannot take is left out and reported. The patches stay
recorded, and `status` goes on naming the problem.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from schedpatch.config.tables.schema import TLS_FILES
from schedpatch.model import Base, Finding, NotYet, Patch, Plan, Refused, Rendering, State, advise, errors_in
from schedpatch.model.remedies import STATUS
from schedpatch.operations.change import base, fitting, undo
from schedpatch.operations.change.carry_out import carry_out
from schedpatch.operations.change.planning import plan_for, render
from schedpatch.operations.change.run import CheckedPlan, Run
from schedpatch.operations.requests import DesiredState, repair
from schedpatch.operations.session import Session
from schedpatch.store import lock
from schedpatch.verify import faults
from schedpatch.wiring.protocol import Wiring, on_host

FLAG_CODES = ("dead-gate", "unknown-flag", "gate-unchecked")
PATIENCE_SECONDS = 10
"""For a look by the agent, or a change that is still at its checks, to let go of the lock."""


def prepare(session: Session) -> list[Finding]:
    """Edits files and has systemd read them again. It restarts nothing, and asks no API server."""
    session = replace(session, starting=True, lenient=True)
    try:
        with lock.held(session.host, patience=0 if session.store.pending() else PATIENCE_SECONDS):
            pending = session.store.pending()
            if pending and pending.uninstalls:
                return [undo.unfinished(session, pending)]
            # systemd takes up a reloaded ExecStart even for the start that is under way.
            return undo.recover(session, session.store) + _rerender(session)
    except NotYet:
        return []  # This start is a running change's own restart.


def _rerender(session: Session) -> list[Finding]:
    state = session.store.state()
    if state.needs is None:
        return []
    wiring = session.detect(state)
    if not wiring.node.wired:
        return []  # Somebody may have unwired it to get the server up.
    rendering, found, findings = _best_rendering(session, wiring, state)
    if rendering is None:
        return findings
    findings += errors_in(fitting.base_flags(session, wiring, rendering.needs))  # Not schedpatch's to remove.
    plan = _before_start(plan_for(wiring, state, DesiredState.unchanged(state), rendering, found), state)
    if not plan.edits:
        return findings
    run = Run(session, replace(repair(), command="prestart"), session.store)
    carry_out(run, CheckedPlan(wiring, state, plan, health=None))
    warnings = [finding for finding in rendering.findings if finding.severity == "warning"]
    done = Finding("note", "rerendered", f"rendered the config for Kubernetes {wiring.node.version}")
    return [*findings, *warnings, done]


def _before_start(plan: Plan, state: State) -> Plan:
    """A server that has a manifest is about to write it afresh."""
    manifests = {edit.path for edit in plan.edits if edit.kind == "manifest"}
    originals = {path: each for path, each in plan.goal.originals.items() if path not in manifests}
    originals |= {path: each for path, each in state.originals.items() if path in manifests}
    edits = tuple(edit for edit in plan.edits if edit.path not in manifests)
    return replace(plan, edits=edits, restart=False, goal=replace(plan.goal, originals=originals))


def _best_rendering(
    session: Session, wiring: Wiring, state: State
) -> tuple[Rendering | None, Base, list[Finding]]:
    """Everything; failing that the present config, if it would start; failing that, as much as would."""
    found, startable = Base(), partial(_startable, session, wiring, state)
    try:
        found, problems = base.read(session, wiring, state)
        if not errors_in(problems):
            return startable(found, state.patches), found, problems
    except Refused as refused:
        problems = list(refused.findings)
    if not (errors_in(faults.in_files(wiring)) or any(each.code in FLAG_CODES for each in problems)):
        message = "the config stays as it is, since this version accepts it"
        return None, found, [*problems, Finding("note", "config-kept", message)]

    rendering, left_out = _salvage(startable, found, state.patches)
    message = f"left out so that the server can start: {', '.join(left_out) or 'the base'}"
    return (
        rendering,
        found,
        [*problems, Finding("warning", "left-out", message, remedy=advise("Run `{}`.", STATUS))],
    )


def _startable(
    session: Session, wiring: Wiring, state: State, found: Base, patches: Sequence[Patch]
) -> Rendering:
    """Nothing here could roll a crash back, so a gate that cannot be checked is left out too."""
    rendering = render(session, wiring, state, found, patches)
    ours = {
        *(patch.origin for patch in patches),
        *(value for patch in patches for value in patch.flags.values()),
    }
    faulty = [
        each
        for each in rendering.findings
        if each.code in (*FLAG_CODES, "file-missing") and each.where in ours
    ]
    for extender in rendering.extenders:
        for path in filter(None, map((extender.get("tlsConfig") or {}).get, TLS_FILES)):
            if not wiring.host.is_file(on_host(wiring, path)):
                faulty.append(
                    Finding("error", "file-missing", "is named in an extender's tlsConfig, and is gone", path)
                )
    if faulty:
        raise Refused(*faulty)
    return rendering


def _salvage(
    startable: Callable[[Base, Sequence[Patch]], Rendering], base: Base, patches: Sequence[Patch]
) -> tuple[Rendering, list[str]]:
    kept: list[Patch] = []
    left_out = []
    try:
        rendering = startable(base, kept)
    except Refused:
        base, left_out = Base(), ["the base"]
        rendering = startable(base, kept)
    for patch in patches:
        try:
            rendering = startable(base, [*kept, patch])
            kept.append(patch)
        except Refused:
            left_out.append(patch.name)
    return rendering, left_out

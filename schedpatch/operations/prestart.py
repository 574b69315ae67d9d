"""Re-rendering the config for a server that is about to start, perhaps as a new version.

The server must start, so whatever this version cannot take is left out and reported. The patches stay
recorded, and `status` goes on naming the problem.
"""

from dataclasses import replace

from schedpatch.config.compose import compose
from schedpatch.model import Base, Finding, NotYet, Patch, Plan, Refused, Rendering, State, Target, errors_in
from schedpatch.operations.change import base, pipeline, undo
from schedpatch.operations.change.job import Change, Job
from schedpatch.operations.change.planning import plan_for
from schedpatch.operations.requests import DesiredState, repair
from schedpatch.operations.session import Session
from schedpatch.store import lock
from schedpatch.verify import faults
from schedpatch.wiring.protocol import Wiring

PATIENCE_SECONDS = 10
"""For a look by the agent, or a change that is still at its checks, to let go of the lock."""


def prepare(session: Session) -> list[Finding]:
    """Edits files and has systemd read them again. It restarts nothing, and asks no API server."""
    session = replace(session, starting=True)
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
    rendering, findings = _best_rendering(session, wiring, state)
    if rendering is None:
        return findings
    plan = _before_start(plan_for(wiring, state, DesiredState.unchanged(state), rendering), state)
    if not plan.edits:
        return findings
    job = Job(session, replace(repair(), command="prestart"), session.store)
    pipeline.through(pipeline.CARRY_OUT, job, Change(wiring, state, plan, health=None))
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


def _best_rendering(session: Session, wiring: Wiring, state: State) -> tuple[Rendering | None, list[Finding]]:
    """Everything; failing that the present config, if it would start; failing that, as much as would."""
    found = Base()
    try:
        found, problems = base.read(session, wiring)
        if not problems:
            return compose(base.target(wiring, found), found, state.patches), []
    except Refused as refused:
        problems = list(refused.findings)
    if not errors_in(faults.in_files(wiring)):
        message = "the config stays as it is, since this version accepts it"
        return None, [*problems, Finding("note", "config-kept", message)]

    rendering, left_out = _salvage(base.target(wiring, found), found, state.patches)
    message = f"left out so that the server can start: {', '.join(left_out) or 'the base'}"
    return rendering, [*problems, Finding("warning", "left-out", message, remedy="Run `schedpatch status`.")]


def _salvage(target: Target, base: Base, patches: tuple[Patch, ...]) -> tuple[Rendering, list[str]]:
    kept: list[Patch] = []
    left_out = []
    try:
        rendering = compose(target, base, kept)
    except Refused:
        base, left_out = Base(), ["the base"]
        rendering = compose(target, base, kept)
    for patch in patches:
        try:
            rendering = compose(target, base, [*kept, patch])
            kept.append(patch)
        except Refused:
            left_out.append(patch.name)
    return rendering, left_out

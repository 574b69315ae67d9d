"""Re-rendering the config for a server that is about to start, perhaps as a new version.

The server must start, so whatever this version cannot take is left out and reported. The patches stay
recorded, and `status` goes on naming the problem.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from schedpatch.model import Base, Finding, NotYet, Patch, Plan, Refused, Rendering, State, advise, errors_in
from schedpatch.model.remedies import STATUS
from schedpatch.operations.change import base, node_checks, undo
from schedpatch.operations.change.carry_out import carry_out
from schedpatch.operations.change.planning import plan_for, render
from schedpatch.operations.change.run import CheckedPlan, Run
from schedpatch.operations.requests import DesiredState, repair
from schedpatch.operations.session import Session
from schedpatch.store import lock
from schedpatch.verify import faults
from schedpatch.verify.extenders import tls_files
from schedpatch.wiring.protocol import Wiring, on_host

FLAG_CODES = ("dead-gate", "unknown-flag", "gate-unchecked")
LOCK_WAIT_SECONDS = 10
"""How long to wait for the agent, or a change that has not written yet, to release the node's lock."""


def run_prestart(session: Session) -> list[Finding]:
    """Update the files and have systemd reload them, without restarting anything or using the API server."""
    session = replace(session, starting=True, lenient=True)
    try:
        with lock.hold(session.host, timeout=0 if session.store.pending() else LOCK_WAIT_SECONDS):
            pending = session.store.pending()
            if pending and pending.uninstalls:
                return [undo.unfinished(session, pending)]
            # systemd uses a reloaded ExecStart even for the start that is under way.
            return undo.recover(session, session.store) + _rerender(session)
    except NotYet:
        return []  # A change holds the lock, and this start is its restart.


def _rerender(session: Session) -> list[Finding]:
    state = session.store.state()
    if state.needs is None:
        return []
    wiring = session.detect(state)
    if not wiring.node.wired:
        return []  # Somebody may have unwired it to get the server up.
    rendering, node_base, findings = _best_rendering(session, wiring, state)
    if rendering is None:
        return findings
    findings += errors_in(node_checks.check_base_flags(session, wiring, rendering.needs))
    plan = plan_for(wiring, state, DesiredState.unchanged(state), rendering, node_base)
    plan = _without_manifest_edits(plan, state)
    if not plan.edits:
        return findings
    run = Run(session, replace(repair(), command="prestart"), session.store)
    carry_out(run, CheckedPlan(wiring, state, plan, health=None))
    warnings = [finding for finding in rendering.findings if finding.severity == "warning"]
    done = Finding("note", "rerendered", f"rendered the config for Kubernetes {wiring.node.version}")
    return [*findings, *warnings, done]


def _without_manifest_edits(plan: Plan, state: State) -> Plan:
    """Drop the edits to the manifest, which the starting server is about to overwrite."""
    manifests = {edit.path for edit in plan.edits if edit.kind == "manifest"}
    originals = {path: each for path, each in plan.goal.originals.items() if path not in manifests}
    originals |= {path: each for path, each in state.originals.items() if path in manifests}
    edits = tuple(edit for edit in plan.edits if edit.path not in manifests)
    return replace(plan, edits=edits, restart=False, goal=replace(plan.goal, originals=originals))


def _best_rendering(
    session: Session, wiring: Wiring, state: State
) -> tuple[Rendering | None, Base, list[Finding]]:
    """Render all patches. If that fails, keep a config that still works (None), or render those that do."""
    node_base, try_render = Base(), partial(_render_strictly, session, wiring, state)
    try:
        node_base, problems = base.read(session, wiring, state)
        if not errors_in(problems):
            return try_render(node_base, state.patches), node_base, problems
    except Refused as refused:
        problems = list(refused.findings)
    if not (errors_in(faults.in_files(wiring)) or any(each.code in FLAG_CODES for each in problems)):
        message = "the config stays as it is, since this version accepts it"
        return None, node_base, [*problems, Finding("note", "config-kept", message)]

    rendering, left_out = _render_what_works(try_render, node_base, state.patches)
    message = f"left out so that the server can start: {', '.join(left_out) or 'the base'}"
    warning = Finding("warning", "left-out", message, remedy=advise("Run `{}`.", STATUS))
    return rendering, node_base, [*problems, warning]


def _render_strictly(
    session: Session, wiring: Wiring, state: State, node_base: Base, patches: Sequence[Patch]
) -> Rendering:
    """Render, and refuse any doubtful flag or missing file, since a crash here cannot be rolled back."""
    rendering = render(session, wiring, state, node_base, patches)
    ours = {value for patch in patches for value in (patch.origin, *patch.flags.values())}
    codes = (*FLAG_CODES, "file-missing")
    errors = [each for each in rendering.findings if each.code in codes and each.where in ours]
    message = "is named in an extender's tlsConfig, and is gone"
    for extender in rendering.extenders:
        for path in tls_files(extender).values():
            if not wiring.host.is_file(on_host(wiring, path)):
                errors.append(Finding("error", "file-missing", message, path))
    if errors:
        raise Refused(*errors)
    return rendering


def _render_what_works(
    try_render: Callable[[Base, Sequence[Patch]], Rendering], base: Base, patches: Sequence[Patch]
) -> tuple[Rendering, list[str]]:
    kept: list[Patch] = []
    left_out = []
    try:
        rendering = try_render(base, kept)
    except Refused:
        base, left_out = Base(), ["the base"]
        rendering = try_render(base, kept)
    for patch in patches:
        try:
            rendering = try_render(base, [*kept, patch])
            kept.append(patch)
        except Refused:
            left_out.append(patch.name)
    return rendering, left_out

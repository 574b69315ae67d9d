"""The road that every change takes: detect, compose, check, plan, and carry out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from schedpatch.model import Finding, Node, Plan, Refused, Revision, State, errors_in, refusal
from schedpatch.operations import coordination, leftovers, undo
from schedpatch.operations.checks import Preflight
from schedpatch.operations.planning import make_plan
from schedpatch.operations.requests import Request, Wish
from schedpatch.operations.session import Session
from schedpatch.operations.transaction import Transaction
from schedpatch.store import lock
from schedpatch.store.revisions import Store
from schedpatch.verify import faults, health
from schedpatch.verify.health import Health
from schedpatch.wiring.protocol import Wiring

CANNOT_START = ("scheduler-rejects", "file-missing", "base-missing")
Warn = Callable[[Sequence[Finding]], None]
"""Told what the checks found, before anything is changed."""


@dataclass
class Change:
    """A checked plan and, once it has been carried out, what came of it."""

    wiring: Wiring
    state: State
    plan: Plan
    health: Health | None
    needed: bool
    findings: list[Finding] = field(default_factory=list)
    revision: Revision | None = None
    gaps: list[str] = field(default_factory=list)
    verified: bool = False
    restarted: bool = False

    @property
    def node(self) -> Node:
        return self.wiring.node


def preview(session: Session, request: Request) -> Change:
    """Every check, and no write."""
    if pending := session.store.pending():  # The files are not what a plan would start from.
        raise Refused(replace(unfinished(session, pending), severity="error"))
    return _checked(session, session.store, request, dry_run=True)


def travel(session: Session, request: Request, warn: Warn | None = None) -> Change:
    store = Store(session.host, skip_damaged=request.removes_all)
    with lock.held(session.host):
        recovered = recover(session, store)
        try:
            change = _carry_out(session, store, request, warn)
        except Refused as refused:
            raise type(refused)(*recovered, *refused.findings) from None
    change.findings[:0] = recovered
    if not session.host.live:
        change.gaps.append("nothing was verified: this was an offline run, which uses files only")
    return change


def recover(session: Session, store: Store) -> list[Finding]:
    """Undo, or for a full uninstall finish, a change whose command died. The lock must be held."""
    revision = store.pending()
    if revision is None:
        return []
    died, ending = "its command died before finishing", "undone"
    if revision.uninstalls:
        session.progress("Finishing an earlier uninstall")
        goal = Wish.unchanged(revision.state)
        resumed = Request(revision.command, lambda state, node: goal, undoes=True, resumes=revision)
        _carry_out(session, store, resumed)
        ending = "finished"
    elif problem := undo.undo(session, store, revision, "interrupted", died):
        ending = f"undone, but {problem}"
    message = f"revision {revision.number} ({revision.command}) was left unfinished, and has been {ending}"
    return [Finding("warning", "recovered", message)]


def unfinished(session: Session, pending: Revision) -> Finding:
    what = f"revision {pending.number} ({pending.command})"
    if lock.is_held(session.host):
        return Finding("warning", "in-progress", f"{what} is being carried out right now")
    remedy = f"Run `schedpatch apply`, which first {'finishes' if pending.uninstalls else 'undoes'} it."
    return Finding("error", "unfinished", f"{what} was left unfinished", remedy=remedy)


def _carry_out(session: Session, store: Store, request: Request, warn: Warn | None = None) -> Change:
    change = _checked(session, store, request, dry_run=False)
    if not change.needed:
        return change
    if warn:
        warn(change.findings)
    transaction = Transaction(
        session, store, change.wiring, change.plan, request, change.health, change.findings, change.gaps
    )
    with coordination.turn(session, change.wiring, change.plan, request, change.findings):
        if session.stop.is_set():
            raise refusal("interrupted", "interrupted before anything was changed")
        change.revision = transaction.run()
    change.restarted = transaction.restarts
    change.verified |= change.revision.verified
    return change


def _checked(session: Session, store: Store, request: Request, *, dry_run: bool) -> Change:
    state = store.state()
    wiring = session.detect(state)
    wish = request.wish(state, wiring.node)
    if request.repairs_base and not wish.installed:
        wish = replace(wish, installed=bool(errors_in(faults.in_files(session.host, wiring))))
    elif request.keeps_repair and not wish.installed:
        wish = replace(wish, installed=bool(faults.in_base(session.host, wiring)))
    if wish.installed or not request.repairs_base:
        plan = _without_pinned_config(session, wiring, make_plan(session, wiring, state, wish))
    else:
        plan = Plan((), False, state, None)
    change = Change(wiring, state, plan, health.check(wiring) if session.host.live else None, needed=False)
    if request.resumes:
        change.plan = _resumed(session, wiring, plan, request.resumes)
    elif not plan.restart and not (dry_run and session.version):
        _compare_with_running(session, change)
    plan = change.plan
    change.needed = (
        bool(plan.edits or plan.restart or request.resumes or _worth_recording(state, plan.goal))
        or store.has_damage()
    )

    change.findings += _replacements(state, wish) if request.input else ()
    for found in Preflight(session, wiring, plan, change.health, dry_run).stages():
        change.findings += (_weighed(finding, session, request, change) for finding in found)
        if errors_in(change.findings):
            raise Refused(*change.findings)
    return change


def _replacements(state: State, wish: Wish) -> list[Finding]:
    """A name that came from somewhere else may have been somebody else's patch."""
    origins = {patch.name: patch.origin for patch in state.patches}
    return [
        Finding(
            "warning",
            "replaced",
            f"replaces the patch {patch.name}, from {origins[patch.name]}",
            patch.origin,
        )
        for patch in wish.patches
        if origins.get(patch.name, patch.origin) != patch.origin
    ]


def _compare_with_running(session: Session, change: Change) -> None:
    """The files are right; the process may still be behind them."""
    rendering, instance = change.plan.rendering, change.health.instance if change.health else None
    if change.health is None or rendering is None:
        return
    if instance is None or change.health.problem:
        change.gaps.append(f"the scheduler is unhealthy: {change.health.problem}")
        return
    loaded = health.loaded(session.host, change.wiring, instance, rendering)
    if loaded.differences:
        change.plan = replace(change.plan, restart=True)
        change.findings.append(
            Finding(
                "note", "not-loaded", f"the running scheduler is behind its files: {loaded.differences[0]}"
            )
        )
    else:
        change.gaps += filter(None, [loaded.gap])
        change.verified = not loaded.gap


def _without_pinned_config(session: Session, wiring: Wiring, plan: Plan) -> Plan:
    """If all that is left to do is delete a config that something names, there is nothing to do."""
    if plan.restart or not plan.edits or not all(edit.retires_config for edit in plan.edits):
        return plan
    pointers = {edit: leftovers.pointer_to(session, wiring.node, edit.path) for edit in plan.edits}
    kept = [leftovers.still_named(edit.path, pointer) for edit, pointer in pointers.items() if pointer]
    return replace(
        plan, edits=tuple(e for e in plan.edits if not pointers[e]), findings=(*plan.findings, *kept)
    )


def _resumed(session: Session, wiring: Wiring, plan: Plan, revision: Revision) -> Plan:
    """The dead uninstall knew each file's exact original, and may not have got as far as its restart."""
    edits = {edit.path: edit for edit in plan.edits}
    for edit in revision.edits:
        now = session.host.read(edit.path)
        if now != edit.after and not edit.retires_config and undo.is_as_written(wiring, edit, now):
            edits[edit.path] = replace(edit, before=now)
    running = wiring.supervisor.instance() if session.host.live else None
    behind = revision.restart and (running is None or running.identity == revision.instance)
    return replace(plan, edits=tuple(edits.values()), restart=plan.restart or behind)


def _worth_recording(state: State, goal: State) -> bool:
    if state.needs is None and goal.needs is None:
        return state.agent_input != goal.agent_input
    return not state.asks_the_same(goal) or (state.method, state.agent_input, state.needs) != (
        goal.method,
        goal.agent_input,
        goal.needs,
    )


def _weighed(finding: Finding, session: Session, request: Request, change: Change) -> Finding:
    """An error stops the change, unless it is forced or one of two things waives it."""
    if finding.severity != "error" or finding.code == "unwritable":
        return finding
    # An undo is never blocked, but what remains after a partial one must be able to start.
    undoes = request.undoes and (change.plan.goal.needs is None or finding.code not in CANNOT_START)
    # A scheduler that is down for want of its file loses nothing when patches take that file's place.
    replaces_lost_file = (
        finding.code == "base-missing"
        and finding.where.startswith("/")
        and bool(request.input)
        and not (request.from_agent or change.node.wired)
        and (change.health is None or change.health.problem is not None)
    )
    waived = undoes or replaces_lost_file or (session.force and finding.forceable)
    return replace(finding, severity="warning") if waived else finding

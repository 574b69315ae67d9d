"""The pipeline that every change goes through: prepare, carry out, conclude."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from schedpatch.model import Finding, Refused, SchedpatchError
from schedpatch.operations.change import coordination, undo
from schedpatch.operations.change.carry_out import carry_out
from schedpatch.operations.change.conclude import conclude
from schedpatch.operations.change.prepare import prepare
from schedpatch.operations.change.rules import Queueing
from schedpatch.operations.change.run import Change, Run
from schedpatch.operations.requests import Request
from schedpatch.operations.session import Session
from schedpatch.store import lock
from schedpatch.store.revisions import Store


def preview(session: Session, request: Request) -> Change:
    """Plan the change and run its checks, without writing anything."""
    run = _start(session, request, dry_run=True)
    if pending := run.store.pending():  # The files are not what a plan would start from.
        raise Refused(replace(undo.unfinished(session, pending), severity="error"))
    try:
        return run.outcome(prepare(run))
    except SchedpatchError as error:
        raise error.after(run.findings) from None


def execute(
    session: Session, request: Request, on_findings: Callable[[Sequence[Finding]], object] | None = None
) -> Change:
    """Make the change. `on_findings` is told what the checks found, before anything is written."""
    if request.rules.gives_way:  # A standby would keep the lead here.
        session = replace(session, standby=False, canary=False)
    run = _start(session, request, dry_run=False)
    with lock.hold(session.host, may_use_fallback=request.rules.tolerates_broken_node):
        try:
            run.store.move_from_fallback_dir()
            run.add(*recover(run.session, run.store, request.rules.queueing))
            checked = prepare(run)
            request.confirm()
            if checked.needed and on_findings:
                on_findings(list(run.findings))
            revision = carry_out(run, checked) if checked.needed else None
            conclude(run, checked)
        except SchedpatchError as error:
            raise error.after(run.findings) from None
    run.add(*undo.fallback_dir_warnings(run.store))
    return run.outcome(checked, revision)


def recover(session: Session, store: Store, queueing: Queueing) -> list[Finding]:
    """Undo or finish the change of a command that died, under the Lease since that may need a restart."""
    if not store.pending():
        return []
    with coordination.recovery_lease(session, queueing) as warnings:
        return warnings + undo.recover(session, store)


def _start(session: Session, request: Request, *, dry_run: bool) -> Run:
    rules = request.rules
    store = Store(
        session.host, skip_damaged=rules.skips_damaged_state, may_use_fallback=rules.tolerates_broken_node
    )
    return Run(replace(session, lenient=rules.tolerates_broken_node), request, store, dry_run)

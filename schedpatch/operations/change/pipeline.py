"""The pipeline that every change goes through. A phase takes the change so far and returns it, advanced."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from schedpatch.host import trace
from schedpatch.model import Finding, Refused
from schedpatch.operations.change import carrying_out, concluding, preparing, turn
from schedpatch.operations.change.job import Change, Job
from schedpatch.operations.change.rules import Queueing
from schedpatch.operations.change.undo import recover, spilled, unfinished
from schedpatch.operations.requests import Request
from schedpatch.operations.session import Session
from schedpatch.store import lock
from schedpatch.store.revisions import Store

Phase = Callable[[Job, Change], Change]

PREPARE: tuple[Phase, ...] = (
    preparing.plan_edits,
    preparing.compare_with_running,
    preparing.run_checks,
)
CARRY_OUT: tuple[Phase, ...] = (
    carrying_out.take_turn,
    carrying_out.try_canary,
    carrying_out.open_journal,  # From here on, a failure is undone.
    carrying_out.start_standby,
    carrying_out.keep_turn,
    carrying_out.run_steps,
    carrying_out.release_standby,
    carrying_out.prove,
    carrying_out.clean_up,
    carrying_out.commit,
)
CONCLUDE: tuple[Phase, ...] = (
    concluding.clear_stray_standby,
    concluding.confirm,
    concluding.name_gaps,
    concluding.report_afresh,
)


def preview(session: Session, request: Request) -> Change:
    """Every check, and no write."""
    session = replace(session, lenient=request.rules.goes_back)
    job = Job(
        session, request, Store(session.host, skip_damaged=request.rules.skips_damaged_state), dry_run=True
    )
    if pending := job.store.pending():  # The files are not what a plan would start from.
        raise Refused(replace(unfinished(session, pending), severity="error"))
    return through(PREPARE, job, preparing.detect(job))


def run(
    session: Session, request: Request, warn: Callable[[Sequence[Finding]], None] | None = None
) -> Change:
    """`warn` is told what the checks found, before anything is changed."""
    policy, host = request.rules, session.host
    session = replace(session, lenient=policy.goes_back)
    job = Job(
        session,
        request,
        Store(host, skip_damaged=policy.skips_damaged_state, may_use_fallback=policy.goes_back),
    )
    with lock.held(host, may_use_fallback=policy.goes_back):
        job.store.move_from_fallback_dir()
        recovered = recover_in_turn(session, job.store, policy.queueing)
        try:
            change = through(PREPARE, job, preparing.detect(job))
            if change.needed:
                if warn:
                    warn(change.findings)
                change = through(CARRY_OUT, job, change)
        except Refused as refused:
            raise type(refused)(*recovered, *refused.findings) from None
        change = through(CONCLUDE, job, change)
    return replace(change, findings=recovered + change.findings + spilled(job.store))


def recover_in_turn(session: Session, store: Store, queueing: Queueing) -> list[Finding]:
    """Closing a dead command's journal may restart the scheduler too. The lock must be held."""
    if not store.pending():
        return []
    with turn.for_recovery(session, queueing) as warnings:
        return warnings + recover(session, store)


def through(phases: Sequence[Phase], job: Job, change: Change) -> Change:
    with job.held:
        for phase in phases:
            with trace.timed("phase", name=phase.__name__.replace("_", " ")):
                change = phase(job, change)
    return change

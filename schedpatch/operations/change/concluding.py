"""The phases that end every run, whether or not it changed anything."""

import contextlib
from functools import partial

from schedpatch.cluster.members import ApiError
from schedpatch.host import ChangeFailed, Deadline
from schedpatch.model import SCHEDULING_PROOFS, Finding, Gap
from schedpatch.operations import reports
from schedpatch.operations.change.executor import Writer
from schedpatch.operations.change.handover import Handover, left_behind, standby_removal
from schedpatch.operations.change.job import Change, Job
from schedpatch.verify import canary, health


def clear_stray_standby(job: Job, change: Change) -> Change:
    """One that no journal speaks of, as when it was left running because the real scheduler was down."""
    host, supervisor = job.session.host, change.wiring.supervisor
    if not standby_removal(host, supervisor.supervision):
        return change
    writer = Writer(host, Deadline(0), change.node.user)
    with Handover(job.session, writer, supervisor, change.node.admin_kubeconfigs) as handover:
        if job.session.supervises and handover.adopt() and health.of(change.wiring).problem:
            return change.noting(*(each.as_warning() for each in left_behind(host, supervisor.supervision)))
        try:
            handover.discard()
        except ChangeFailed as error:
            return change.noting(Finding("warning", "standby-left", f"a standby scheduler is left: {error}"))
    return change.noting(
        Finding("warning", "standby-cleared", "a standby scheduler had been left, and was removed")
    )


def confirm(job: Job, change: Change) -> Change:
    """With no restart and no rehearsal, as on k3s, only a canary can show that pods get scheduled."""
    wanted = job.request.rules.confirms and job.session.canary and not change.restarted
    if not (wanted and _lacks_a_pod(change)):
        return change
    connect, deadline = partial(job.session.api, change.node), Deadline(canary.SETTLED_SECONDS)
    outcome = canary.attempt(change.wiring, connect, deadline.until, canary.SETTLED_SECONDS, tries=1)
    return change.noting(
        Gap(f"a canary pod was not bound: {outcome}") if isinstance(outcome, str) else outcome
    )


def name_gaps(job: Job, change: Change) -> Change:
    if change.health is None:
        return change.noting(Gap("nothing was verified: this was an offline run, which uses files only"))
    if _lacks_a_pod(change):
        return change.noting(Gap("no pod was seen to be scheduled, either in a rehearsal or as a canary"))
    return change


def report_afresh(job: Job, change: Change) -> Change:
    """The rollout may be waiting for this node's last change to be proven."""
    last = next(job.store.kept(), None)
    if job.request.rules.confirms and not change.needed and last and not last.verified:
        with contextlib.suppress(ApiError), job.session.api(change.node) as api:
            api.publish(job.session.name_of(change.node), reports.of(job.session, change.node))
    return change


def _lacks_a_pod(change: Change) -> bool:
    return "health" in change.proofs and SCHEDULING_PROOFS.isdisjoint(change.proofs)

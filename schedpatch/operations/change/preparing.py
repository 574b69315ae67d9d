"""The phases that lead to a checked plan. They write nothing."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from schedpatch.host import Deadline, Instance, Interrupted
from schedpatch.model import Finding, Gap, NotYet, Plan, Proven, Refused, Result, State, advise, errors_in
from schedpatch.model.remedies import DOCTOR
from schedpatch.operations.change import cleanup
from schedpatch.operations.change.job import Change, Job
from schedpatch.operations.change.planning import make_plan
from schedpatch.verify import before, extender_health, health
from schedpatch.verify.before import scheduler
from schedpatch.verify.before.proposal import Proposal
from schedpatch.wiring.protocol import Wiring


def detect(job: Job) -> Change:
    state, notes = job.store.state(), list(job.request.notes)
    wiring = job.session.detect(state)
    if job.session.supervises and not job.dry_run and (starting := wiring.regenerator()):
        notes += _wait_for(starting, job, wiring)
        wiring = job.session.detect(state)
    now = health.of(wiring) if job.session.supervises else None
    return Change(wiring, state, Plan((), False, state, None), now, findings=notes)


def _wait_for(starting: str, job: Job, wiring: Wiring) -> list[Finding]:
    """It has read its settings already, so what it is about to write would undo a change."""
    job.session.progress(f"Waiting for {starting} to start")
    policy = job.request.rules
    with contextlib.suppress(Interrupted):
        if Deadline(policy.queueing.patience, job.session.stop).until(lambda: not wiring.regenerator()):
            return []
    message = f"{starting} is starting, and is about to write the scheduler's manifest afresh"
    busy = Finding(
        "error", "regenerating", message, remedy="Run this again once it has started.", forceable=True
    )
    if job.session.force or policy.queueing.overrides_objections:
        return [busy.as_warning()]
    raise NotYet(busy)


def plan_edits(job: Job, change: Change) -> Change:
    desired = job.request.desired_state(change.wiring, change.state)
    if desired is None:
        return change
    plan = make_plan(job.session, change.wiring, change.state, desired)
    plan = replace(plan, restart=plan.restart or job.request.rules.always_restarts)
    plan = cleanup.sparing_named_configs(job.session, change.node, plan)
    needed = _worth_recording(change.state, plan) or job.store.has_damage()
    replaced = _replacements(change.state, plan.goal) if job.request.input else ()
    return replace(change, plan=plan, needed=needed).noting(*desired.findings, *replaced)


def compare_with_running(job: Job, change: Change) -> Change:
    """The files may be right, and the process still behind them."""
    plan, now = change.plan, change.health
    if now and now.problem and not plan.restart and job.request.rules.needs_health and not job.dry_run:
        change = replace(change, health=(now := _once_healthy(job, change)))
    if plan.restart or not (plan.rendering and now) or (job.dry_run and job.session.version):
        return change
    if now.instance is None or now.problem:
        return change.noting(Gap(f"the scheduler is unhealthy: {now.problem}"))
    loaded = health.loaded(change.wiring, now.instance, plan.rendering)
    behind = [*loaded.differences, *map(str, _stale_tls(job, change, now.instance))]
    if not behind:
        return change.noting(Proven("health"), Gap(loaded.gap) if loaded.gap else Proven("configz"))
    message = f"the running scheduler is behind its files: {behind[0]}"
    change = change.noting(Finding("note", "not-loaded", message))
    return replace(change, plan=replace(plan, restart=True), needed=True)


def _stale_tls(job: Job, change: Change, instance: Instance) -> list[Finding]:
    """The first release let these be, and an agent that is merely newer must restart nothing."""
    is_news = job.request.rules.confirms or change.state.base is not None
    return extender_health.stale_tls(change.wiring, instance, since=0 if is_news else job.session.began)


def _once_healthy(job: Job, change: Change) -> health.Health:
    wiring = change.wiring
    with contextlib.suppress(Interrupted):
        Deadline(scheduler.seconds_to_start(wiring), job.session.stop).until(
            lambda: not health.of(wiring).problem
        )
    if problem := (now := health.of(wiring)).problem:
        message = f"the scheduler is unhealthy, and there is nothing here that would mend it: {problem}"
        raise Refused(
            *errors_in(change.plan.findings),
            Finding("error", "unhealthy", message, remedy=advise("Run `{}`.", DOCTOR)),
        )
    return now


def run_checks(job: Job, change: Change) -> Change:
    session = job.session
    proposal = Proposal(
        change.wiring,
        change.state,
        change.plan,
        change.health,
        partial(session.api, change.node),
        session.version,
        job.dry_run,
        job.request.rules.confirms,
        session.progress,
        session.stop,
    )
    for found in before.check(proposal):
        change = change.noting(*(_weighed(each, job, change) for each in found))
        if errors_in(change.findings):
            raise Refused(*change.findings)
    return change


def _weighed(result: Result, job: Job, change: Change) -> Result:
    return result.as_warning() if isinstance(result, Finding) and not _stands(result, job, change) else result


def _stands(finding: Finding, job: Job, change: Change) -> bool:
    policy = job.request.rules
    if finding.code == "base-missing" and finding.where.startswith("/") and policy.replaces_lost_base:
        is_down = change.health is None or change.health.problem
        if job.request.input and is_down and not change.node.wired:
            return False
    return policy.is_stopped_by(finding.code) and not (job.session.force and finding.forceable)


def _replacements(state: State, goal: State) -> Iterator[Finding]:
    """A name that came from somewhere else may have been somebody else's patch."""
    recorded = {patch.name: patch for patch in state.patches}
    for patch in goal.patches:
        earlier = recorded.get(patch.name, patch)
        if earlier.origin != patch.origin:
            message = f"replaces the patch {patch.name}, from {earlier.origin}"
            yield Finding("warning", "replaced", message, patch.origin)
        if earlier.binary and not patch.binary:
            message = f"is given without --binary, so the pod's own command runs in place of {earlier.binary}"
            yield Finding(
                "warning", "binary-dropped", message, patch.origin, retry=f"--binary={earlier.binary}"
            )


def _worth_recording(state: State, plan: Plan) -> bool:
    goal = plan.goal
    if plan.edits or plan.restart or not state.has_same_patches(goal):
        return True
    if (state.agent_input, state.held) != (goal.agent_input, goal.held):
        return True
    recorded = (state.method, state.needs, state.base or goal.base)
    return goal.installed and recorded != (goal.method, goal.needs, goal.base)

"""The phases that lead to a checked plan. They write nothing."""

from dataclasses import replace
from functools import partial

from schedpatch.model import Finding, Gap, Plan, Proven, Refused, Result, State, errors_in
from schedpatch.operations.change import cleanup
from schedpatch.operations.change.job import Change, Job
from schedpatch.operations.change.planning import make_plan
from schedpatch.verify import before, health
from schedpatch.verify.before.proposal import Proposal


def detect(job: Job) -> Change:
    state = job.store.state()
    wiring = job.session.detect(state)
    now = health.of(wiring) if job.session.supervises else None
    return Change(wiring, state, Plan((), False, state, None), now, findings=list(job.request.notes))


def plan_edits(job: Job, change: Change) -> Change:
    desired = job.request.desire(change.wiring, change.state)
    if desired is None:
        return change
    plan = make_plan(job.session, change.wiring, change.state, desired)
    plan = cleanup.sparing_named_configs(job.session, change.node, plan)
    needed = _worth_recording(change.state, plan) or job.store.has_damage()
    replaced = _replacements(change.state, plan.goal) if job.request.input else []
    return replace(change, plan=plan, needed=needed).noting(*replaced)


def compare_with_running(job: Job, change: Change) -> Change:
    """The files may be right, and the process still behind them."""
    plan, now = change.plan, change.health
    if plan.restart or not (plan.rendering and now) or (job.dry_run and job.session.version):
        return change
    if now.instance is None or now.problem:
        return change.noting(Gap(f"the scheduler is unhealthy: {now.problem}"))
    loaded = health.loaded(change.wiring, now.instance, plan.rendering)
    if not loaded.differences:
        return change.noting(Proven("health"), Gap(loaded.gap) if loaded.gap else Proven("configz"))
    message = f"the running scheduler is behind its files: {loaded.differences[0]}"
    change = change.noting(Finding("note", "not-loaded", message))
    return replace(change, plan=replace(plan, restart=True), needed=True)


def run_checks(job: Job, change: Change) -> Change:
    session = job.session
    proposal = Proposal(
        change.wiring,
        change.plan,
        change.health,
        partial(session.api, change.node),
        session.version,
        job.dry_run,
        job.request.policy.confirms,
        session.progress,
        session.stop,
    )
    for found in before.check(proposal):
        change = change.noting(*(_weighed(each, job, change) for each in found))
        if errors_in(change.findings):
            raise Refused(*change.findings)
    return change


def _weighed(result: Result, job: Job, change: Change) -> Result:
    return result.waived() if isinstance(result, Finding) and not _stands(result, job, change) else result


def _stands(finding: Finding, job: Job, change: Change) -> bool:
    policy = job.request.policy
    if finding.code == "base-missing" and finding.where.startswith("/") and policy.replaces_lost_base:
        is_down = change.health is None or change.health.problem
        if job.request.input and is_down and not change.node.wired:
            return False
    return policy.is_stopped_by(finding.code) and not (job.session.force and finding.forceable)


def _replacements(state: State, goal: State) -> list[Finding]:
    """A name that came from somewhere else may have been somebody else's patch."""
    origins = {patch.name: patch.origin for patch in state.patches}
    return [
        Finding("warning", "replaced", f"replaces the patch {patch.name}, from {origin}", patch.origin)
        for patch in goal.patches
        if (origin := origins.get(patch.name, patch.origin)) != patch.origin
    ]


def _worth_recording(state: State, plan: Plan) -> bool:
    goal = plan.goal
    if plan.edits or plan.restart or state.agent_input != goal.agent_input or not state.asks_the_same(goal):
        return True
    return goal.installed and (state.method, state.needs) != (goal.method, goal.needs)

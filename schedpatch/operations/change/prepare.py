"""Turning a request into a checked plan. Nothing here writes."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from schedpatch.host import Deadline, Interrupted, trace
from schedpatch.model import (
    ALLOWABLE,
    Finding,
    Gap,
    NotYet,
    Plan,
    Proven,
    Refused,
    Result,
    State,
    advise,
    errors_in,
)
from schedpatch.model.remedies import DOCTOR
from schedpatch.operations.change import cleanup
from schedpatch.operations.change.planning import make_plan
from schedpatch.operations.change.run import CheckedPlan, Run
from schedpatch.operations.session import Session
from schedpatch.simulator import binary, trial
from schedpatch.verify import before, extender_health, health
from schedpatch.verify.before import scheduler
from schedpatch.verify.before.proposal import Proposal
from schedpatch.wiring.protocol import Wiring


def prepare(run: Run) -> CheckedPlan:
    """Detect the node, plan the edits and run the checks. Raises `Refused` if one of them objects."""
    run.add(*run.request.notes)
    state = run.store.state()
    wiring = _detect(run, state)
    current = health.of(wiring) if run.session.has_live_scheduler else None
    plan, needed = _plan_edits(run, wiring, state)
    if current and not plan.restart:
        if current.problem and run.request.rules.needs_health and not run.dry_run:
            current = _wait_until_healthy(run, wiring, plan)
        if _scheduler_is_out_of_date(run, wiring, state, plan, current):
            plan, needed = replace(plan, restart=True), True
    checked = CheckedPlan(wiring, state, plan, current, needed)
    _run_checks(run, checked)
    return checked


def _detect(run: Run, state: State) -> Wiring:
    """Detect the node, once any server that is starting has rewritten the scheduler's manifest."""
    session, queueing = run.session, run.request.rules.queueing
    wiring = session.detect(state)
    if not (session.has_live_scheduler and not run.dry_run and (server := wiring.starting_server())):
        return wiring
    session.progress(f"Waiting for {server} to start")
    with contextlib.suppress(Interrupted):
        if Deadline(queueing.wait_seconds, session.stop).until(lambda: not wiring.starting_server()):
            return session.detect(state)
    message = f"{server} is starting, and is about to write the scheduler's manifest again"
    remedy = "Run this again once it has started."
    busy = Finding("error", "regenerating", message, remedy=remedy, forceable=True)
    if not (session.force or queueing.overrides_blockers):
        raise NotYet(busy)
    run.add(busy.as_warning())
    return session.detect(state)


@trace.timed("phase", name="plan edits")
def _plan_edits(run: Run, wiring: Wiring, state: State) -> tuple[Plan, bool]:
    """Return the plan, and whether it needs carrying out."""
    desired = run.request.desired_state(wiring, state)
    if desired is None:
        return Plan((), False, state, None), False
    plan = make_plan(run.session, wiring, state, desired)
    plan = replace(plan, restart=plan.restart or run.request.rules.always_restarts)
    plan = _with_given_scheduler(run.session, wiring, plan)
    plan = cleanup.keep_configs_in_use(run.session, wiring.node, plan)
    run.add(*desired.findings, *(_replaced_patches(state, plan.goal) if run.request.input else ()))
    return plan, _changes_anything(state, plan) or run.store.has_damage()


def _with_given_scheduler(session: Session, wiring: Wiring, plan: Plan) -> Plan:
    """Record `--scheduler` where the node has no binary. A path inside a container means nothing later."""
    given, host = session.scheduler, session.host
    is_lasting = plan.goal.installed and not (host.live and host.root != Path("/"))
    if given and is_lasting and binary.has_none(wiring) and given.suits(wiring.node.version):
        return replace(plan, goal=replace(plan.goal, scheduler=given.record))
    return plan


def _wait_until_healthy(run: Run, wiring: Wiring, plan: Plan) -> health.Health:
    """Give a scheduler whose manifest is new time to start. Raises `Refused` if it stays unhealthy."""
    deadline = Deadline(scheduler.seconds_to_start(wiring), run.session.stop)
    with contextlib.suppress(Interrupted):
        deadline.until(lambda: not health.of(wiring).problem)
    if problem := (current := health.of(wiring)).problem:
        message = f"the scheduler is unhealthy, and there is nothing here that would fix it: {problem}"
        unhealthy = Finding("error", "unhealthy", message, remedy=advise("Run `{}`.", DOCTOR))
        raise Refused(*errors_in(plan.findings), unhealthy)
    return current


@trace.timed("phase", name="compare with running")
def _scheduler_is_out_of_date(
    run: Run, wiring: Wiring, state: State, plan: Plan, current: health.Health
) -> bool:
    """Return whether the process needs a restart to load files that are already right."""
    if not plan.rendering or (run.dry_run and run.session.version):
        return False
    if current.instance is None or current.problem:
        run.add(Gap(f"the scheduler is unhealthy: {current.problem}"))
        return False
    loaded = health.compare_config(wiring, current.instance, plan.rendering)
    # 0.1.0 ignored changed TLS files, and upgrading its agent must not restart the scheduler for them.
    is_upgraded_agent = state.base is None and not run.request.rules.always_proves
    stale = extender_health.stale_tls(wiring, current.instance, run.session.began if is_upgraded_agent else 0)
    if differences := [*loaded.differences, *map(str, stale)]:
        run.add(Finding("note", "not-loaded", f"the running scheduler is behind its files: {differences[0]}"))
        return True
    run.add(Proven("health"), Gap(loaded.gap) if loaded.gap else Proven("configz"))
    return False


@trace.timed("phase", name="run checks")
def _run_checks(run: Run, checked: CheckedPlan) -> None:
    proposal = proposal_of(run, checked)
    for results in before.check(proposal):
        judge(run, checked, results)
    if proposal.restarts_with_config() and all(each.code != "not-judged" for each in run.findings):
        settled = [each for each in checked.plan.findings if each.code in trial.SETTLED_CODES]
        run.findings[:] = [each for each in run.findings if each not in settled]


def proposal_of(run: Run, checked: CheckedPlan) -> Proposal:
    session = run.session
    return Proposal(
        checked.wiring,
        checked.state,
        checked.plan,
        checked.health,
        partial(session.api, checked.node),
        session.version,
        run.dry_run,
        run.request.rules.always_proves,
        session.progress,
        session.stop,
        session.scheduler,
    )


def judge(run: Run, checked: CheckedPlan, results: Iterable[Result]) -> None:
    """Add a check's results to the run. Raises `Refused` for an error that stops this kind of change."""
    for each in results:
        if isinstance(each, Finding):
            each = _with_way_to_allow(each) if _stops_change(each, run, checked) else each.as_warning()
        run.add(each)
    if errors := errors_in(run.findings):
        raise Refused(*errors)


def _stops_change(finding: Finding, run: Run, checked: CheckedPlan) -> bool:
    rules = run.request.rules
    if finding.code == "base-missing" and finding.where.startswith("/") and rules.replaces_lost_base:
        is_down = checked.health is None or checked.health.problem
        if run.request.input and is_down and not checked.node.wired:
            return False
    is_accepted = (run.session.force and finding.forceable) or run.allows(finding.code, checked)
    return rules.is_stopped_by(finding.code) and not is_accepted


def _with_way_to_allow(finding: Finding) -> Finding:
    if finding.code not in ALLOWABLE or finding.severity != "error":
        return finding
    remedy = f"{finding.remedy} If this is meant, allow {finding.code}, with --allow or in spec.allow."
    return replace(finding, remedy=remedy, retry=f"--allow={finding.code}")


def _replaced_patches(state: State, goal: State) -> Iterator[Finding]:
    """Warn of a patch that replaces one from elsewhere, which may have been somebody else's."""
    recorded = {patch.name: patch for patch in state.patches}
    for patch in goal.patches:
        earlier = recorded.get(patch.name, patch)
        if earlier.origin != patch.origin:
            message = f"replaces the patch {patch.name}, from {earlier.origin}"
            yield Finding("warning", "replaced", message, patch.origin)
        if earlier.binary and not patch.binary:
            message = f"is given without --binary, so the pod's own command runs in place of {earlier.binary}"
            retry = f"--binary={earlier.binary}"
            yield Finding("warning", "binary-dropped", message, patch.origin, retry=retry)


def _changes_anything(state: State, plan: Plan) -> bool:
    goal = plan.goal
    if plan.edits or plan.restart or not state.has_same_patches(goal):
        return True
    if (state.agent_input, state.held, state.scheduler) != (goal.agent_input, goal.held, goal.scheduler):
        return True
    recorded = (state.method, state.needs, state.base or goal.base)
    return goal.installed and recorded != (goal.method, goal.needs, goal.base)

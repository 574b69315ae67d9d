"""The proofs before a restart that create a real pod, and so run under the rollout Lease."""

from dataclasses import replace
from functools import partial

from schedpatch.cluster.errors import ApiError
from schedpatch.config import filtering
from schedpatch.host import trace
from schedpatch.model import Finding, Proven, Result
from schedpatch.operations.change.coordination import Lease, NoLease
from schedpatch.operations.change.prepare import judge, proposal_of
from schedpatch.operations.change.run import CheckedPlan, Run
from schedpatch.verify import canary, extender_calls, extenders, in_force
from schedpatch.verify.extender_calls import ExtenderFailed


@trace.timed("phase", name="canary before")
def before_restart(run: Run, checked: CheckedPlan, lease: Lease) -> canary.Sender:
    """Prove the binder, and see whether a canary is bound today. Raises `Refused`."""
    sender = canary.Sender(partial(run.session.api, checked.node), has_lease=not isinstance(lease, NoLease))
    if not run.session.canary:
        return replace(sender, skipped="--no-canary was given")
    if isinstance(lease, NoLease) and lease.held_elsewhere:
        return replace(sender, skipped=lease.held_elsewhere)
    if not run.request.rules.is_way_out:
        judge(run, checked, _prove_binder(run, checked, sender))
    if not checked.health or checked.health.problem:
        return replace(sender, before="failed")
    sender = canary.with_baseline(checked.wiring, sender)
    if sender.unavailable and needs_scheduling_proof(run, checked):
        judge(
            run, checked, [unprovable("this change to the profiles cannot be rehearsed", sender.unavailable)]
        )
    return sender


def needs_scheduling_proof(run: Run, checked: CheckedPlan) -> bool:
    """Return whether the change could shut every pod out, and no rehearsal has looked."""
    was_rehearsed = "rehearsal" in run.proofs or not run.lacks_rehearsal
    if was_rehearsed or not (checked.plan.rendering and run.brings_new_patches(checked)):
        return False
    return filtering.differs(in_force.config(checked.wiring), proposal_of(run, checked).config)


def unprovable(what: str, why_no_canary: str) -> Finding:
    message = f"{what}, so only a canary pod could prove it, and there can be none: {why_no_canary}"
    remedy = "Let the Job and the pod kube-system/schedpatch-canary be created."
    return Finding("error", "unprovable", message, remedy=remedy, forceable=True)


def _prove_binder(run: Run, checked: CheckedPlan, sender: canary.Sender) -> list[Result]:
    wanted = checked.plan.rendering.extenders if checked.plan.rendering else ()
    if not (binder := next(filter(extenders.binds_every_pod, wanted), None)):
        return []
    run.session.progress("Having the extender bind a canary pod")
    client, in_use = proposal_of(run, checked).client, in_force.extenders(checked.wiring)
    try:
        skipped = extender_calls.bind_canary(
            client, wanted, sender.connect, has_lease=sender.has_lease, excused=in_use
        )
    except ExtenderFailed as failure:
        message, remedy = f"no pod would be bound: {failure}", "Correct the extender, or the patch."
        finding = Finding("error", "bind-failed", message, remedy=remedy, forceable=True)
    except ApiError as error:
        if not run.brings_new_patches(checked):
            return []
        finding = unprovable(f"the extender at {binder.get('urlPrefix')} binds every pod", str(error))
    else:
        message = f"pods would be bound without it: {skipped}"
        return [Finding("warning", "extender-skipped", message) if skipped else Proven("binding")]
    return [finding.as_warning() if binder in in_use else finding]

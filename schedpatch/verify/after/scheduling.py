"""Proof that the new scheduler binds a real pod."""

from schedpatch.model import Gap, Proven, Result
from schedpatch.verify import canary, in_force
from schedpatch.verify.after.context import ProofContext

PATIENCE_SECONDS = 45
"""A new scheduler may have a lease to wait out, and every older pending pod to try first."""
TRIES = 3


def binds_a_canary(proof: ProofContext) -> list[Result]:
    results = _send(proof)
    binders = (
        each
        for each in in_force.extenders(proof.wiring)
        if each.get("bindVerb") and not each.get("managedResources")
    )
    if Proven("canary") not in results and (binder := next(binders, None)):
        results.append(
            Gap(f"the extender at {binder.get('urlPrefix')} binds every pod, which only a canary can prove")
        )
    return results


def _send(proof: ProofContext) -> list[Result]:
    if proof.baseline.skipped:
        return [canary.unproven(proof.baseline.skipped)]
    proof.progress("Scheduling a canary pod")
    tries = TRIES if proof.baseline.was_bound else 1
    outcome = canary.attempt(proof.wiring, proof.connect, proof.until, PATIENCE_SECONDS, tries)
    if not isinstance(outcome, str):
        return [outcome]
    if not proof.baseline.was_bound:
        return [canary.unproven(f"it was not bound, and nor was one before the change ({outcome})")]
    return [
        proof.fault("unschedulable", f"a canary pod was bound before the change, but not after it: {outcome}")
    ]

"""Proof that the new scheduler binds a real pod."""

from schedpatch.host import ChangeFailed
from schedpatch.model import Gap, Proven, Result
from schedpatch.verify import canary, in_force
from schedpatch.verify.after.context import ProofContext

TIMEOUT_SECONDS = 45
"""How long to wait. A new scheduler may first wait for the lease, and try every older pending pod."""
TRIES = 3


def binds_a_canary(proof: ProofContext) -> list[Result]:
    result = _send(proof)
    if result != Proven("canary"):
        for extender in in_force.extenders(proof.wiring):
            if extender.get("bindVerb") and not extender.get("managedResources"):
                url = extender.get("urlPrefix")
                return [result, Gap(f"the extender at {url} binds every pod, which only a canary can prove")]
    return [result]


def _send(proof: ProofContext) -> Result:
    if proof.canary.skipped:
        return canary.unproven(proof.canary.skipped)
    proof.progress("Scheduling a canary pod")
    tries = TRIES if proof.canary.was_bound else 1
    outcome = canary.attempt(proof.wiring, proof.canary, proof.until, TIMEOUT_SECONDS, tries)
    if not isinstance(outcome, str):
        return outcome
    if not proof.canary.was_bound:
        return canary.unproven(f"it was not bound, and nor was one before the change ({outcome})")
    message = f"a canary pod was bound before the change, but not after it: {outcome}"
    if proof.is_stopped_by("unschedulable"):
        raise ChangeFailed(message)
    return Gap(message)

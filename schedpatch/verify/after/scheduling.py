"""Proof that the new scheduler places a pod: the canary if it leads, and otherwise a rehearsal."""

from schedpatch.cluster.errors import ApiAbsent, ApiError, NoCredentials
from schedpatch.host import ChangeFailed, Interrupted
from schedpatch.model import Finding, Gap, Proven, Result, errors_in
from schedpatch.verify import canary, extenders, in_force
from schedpatch.verify.after.context import ProofContext

TIMEOUT_SECONDS = 45
"""How long to wait. A new scheduler may first wait for the lease, and try every older pending pod."""
TRIES = 3


class PlacesNoPod(ChangeFailed):
    """The scheduler runs, but with this change it did not place a pod."""


def binds_a_canary(proof: ProofContext) -> list[Result]:
    result = _send(proof)
    if "canary" in proof.proofs:  # By a trial start. This one could only have shown a failure.
        return []
    if result == Proven("canary"):
        return [result]
    rehearsed = [] if "rehearsal" in proof.proofs else _rehearse(proof)
    if proof.needs_scheduling_proof and proof.canary.before == "bound" and not rehearsed:
        raise Interrupted(f"nothing could show that pods are placed with this change: {result}")
    binders = (
        ()
        if "binding" in proof.proofs
        else filter(extenders.binds_every_pod, in_force.extenders(proof.wiring))
    )
    gap = "the extender at {} binds every pod, which only a canary can prove"
    return [result, *rehearsed, *(Gap(gap.format(each.get("urlPrefix"))) for each in binders)]


def _send(proof: ProofContext) -> Result:
    if proof.canary.skipped:
        return canary.unproven(proof.canary.skipped)
    proof.progress("Scheduling a canary pod")
    if not isinstance(outcome := _attempt(proof), str):
        return outcome
    if proof.canary.before == "failed":
        return canary.unproven(f"it was not bound, and nor was one before the change ({outcome})")
    message = f"a canary pod was not bound after the change: {outcome}"
    if proof.canary.before == "bound":
        message = f"a canary pod was bound before the change, but not after it: {outcome}"
    if not proof.is_stopped_by("unschedulable"):
        return Gap(message)
    # An extender that the change did not touch may just have failed, so the change may be tried again.
    untouched = (each for each in in_force.extenders(proof.wiring) if each in proof.earlier_extenders)
    is_blameless = any(f'"{each.get("urlPrefix", "").rstrip("/")}/' in outcome for each in untouched)
    raise (Interrupted if is_blameless else PlacesNoPod)(message)


def _attempt(proof: ProofContext) -> Proven | Finding | str:
    """Send canaries until one tells something. An API server that the restart took down is waited for."""
    sender, problem = proof.canary, ""
    tries = 1 if sender.before == "failed" else TRIES

    def attempt() -> Proven | Finding | str | None:
        nonlocal problem
        try:
            return canary.attempt(proof.wiring, sender, proof.until, TIMEOUT_SECONDS, tries)
        except ApiError as error:
            problem = str(error)
            may_pass = isinstance(error, ApiAbsent) and not isinstance(error, NoCredentials)
            return None if may_pass and sender.before == "bound" else canary.unproven(problem)

    return proof.until(attempt, TIMEOUT_SECONDS) or canary.unproven(problem)


def _rehearse(proof: ProofContext) -> list[Result]:
    results = proof.rehearse()
    failures = errors_in(each for each in results if isinstance(each, Finding))
    if failures and proof.canary.before != "failed" and proof.is_stopped_by("unschedulable"):
        raise PlacesNoPod(failures[0].message)
    return [each.as_warning() if isinstance(each, Finding) else each for each in results]

"""Proof that the new scheduler has loaded what was written."""

from schedpatch.host import ChangeFailed
from schedpatch.model import Gap, Proven, Result
from schedpatch.verify import health
from schedpatch.verify.after.context import ProofContext

AUTHENTICATION_SECONDS = 3
"""How long to retry. A new scheduler loads its client CA a moment after it starts serving."""


def shows_the_config(proof: ProofContext) -> list[Result]:
    if not (rendering := proof.rendering):
        return []
    proof.progress("Checking its /configz")
    instance, result = proof.wait_for_instance(), health.ConfigComparison()

    def readable() -> bool:
        nonlocal result
        result = health.compare_config(proof.wiring, instance, rendering)
        return result.read

    proof.until(readable, AUTHENTICATION_SECONDS)
    if result.differences:
        raise ChangeFailed(f"the new scheduler runs another config: {'; '.join(result.differences)}")
    return [Gap(result.gap) if result.gap else Proven("configz")]

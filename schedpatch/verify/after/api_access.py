"""Proof that the new scheduler may read what it needs."""

from schedpatch.cluster.errors import ApiError
from schedpatch.config.tables.access import stock_rules
from schedpatch.host import ChangeFailed
from schedpatch.model import Gap, Proven, Result, Rule
from schedpatch.verify import access, health
from schedpatch.verify.after.context import ProofContext

CACHE_SYNC_SECONDS = 20


def can_read_the_api(proof: ProofContext) -> list[Result]:
    proof.progress("Checking that it can read the API")
    version, instance = proof.wiring.node.version, proof.wait_for_instance()
    needed = [*(stock_rules(version) if version else ()), *(proof.rendering.rules if proof.rendering else ())]
    gaps = _check(proof, needed, "its API access was not verified: the API server could not be asked")
    if gaps or not version or version.minor < health.READYZ_SINCE:
        return gaps or [Proven("access")]
    ready = proof.until(
        lambda: not health.problem_with(proof.endpoint, instance, "/readyz"), CACHE_SYNC_SECONDS
    )
    return [Proven("access") if ready else Gap("/readyz does not say that its caches are filled")]


def logs_no_refusal(proof: ProofContext) -> list[Result]:
    """Check the log for forbidden requests, which shows what unknown plugins need."""
    logged = access.forbidden_in(proof.wiring.supervisor.log())
    if_unreachable = "it logs `forbidden`, and the API server could not be asked why"
    return _check(proof, logged, if_unreachable) if logged else []


def _check(proof: ProofContext, rules: list[Rule], if_unreachable: str) -> list[Result]:
    try:
        with access.as_scheduler(proof.wiring) as api:
            lacking = "; ".join(finding.message for finding in access.as_findings(access.missing(api, rules)))
    except ApiError as error:
        return [Gap(f"{if_unreachable} ({error})")]
    if lacking and proof.is_stopped_by("rbac-missing"):
        raise ChangeFailed(lacking)
    return [Gap(f"its API access is incomplete: {lacking}")] if lacking else []

"""Checks on what the new config relies on: its extenders, and its access to the API."""

from collections.abc import Mapping, Sequence
from typing import Any

from schedpatch.cluster.errors import ApiError
from schedpatch.config.resource import extenders_of, written_urls
from schedpatch.host import http
from schedpatch.model import Finding, is_resource
from schedpatch.verify import access, extenders, in_force
from schedpatch.verify.before.proposal import Proposal
from schedpatch.verify.client import Client


def extenders_answer(proposal: Proposal) -> list[Finding]:
    wanted = proposal.plan.rendering.extenders if proposal.plan.rendering else ()
    if not wanted:
        return []
    in_use, found = in_force.extenders(proposal.wiring), []
    down = [pair for pair in zip(wanted, extenders.problems(proposal.client, wanted), strict=True) if pair[1]]
    required = _required_urls(proposal, in_use) if down else set()
    for each, problem in down:
        finding = extenders.as_finding(each, str(problem), proposal.wiring.node.version)
        if each in in_use:  # It is already in force, so this change is not the cause.
            finding = finding.as_warning()
        elif finding.severity != "error" and "CERTIFICATE_VERIFY_FAILED" in str(problem):
            finding = _untrusted(each, str(problem))
        elif finding.severity != "error" and each.get("urlPrefix") in required:
            message = f"the extender at {each['urlPrefix']} does not answer: {problem}"
            finding = Finding("error", finding.code, message, remedy="This is applied once it does.")
        found.append(finding)
    return found


def _untrusted(extender: extenders.Extender, problem: str) -> Finding:
    """Refuse even an ignorable one, since unlike an extender that has yet to start, this never passes."""
    message = f"the scheduler would not trust the extender at {extender['urlPrefix']}: {problem}"
    remedy = "Give its CA and the name in its certificate in tlsConfig, or set tlsConfig.insecure."
    return Finding("error", "extender-untrusted", message, remedy=remedy, forceable=True)


def _required_urls(proposal: Proposal, in_use: Sequence[extenders.Extender]) -> set[str]:
    """Return the extender URLs of new and edited SchedulerPatches, which must answer before they are Ready.

    One that is in force and down is left out, since the edit may be what lets pods past it.
    """
    goal = proposal.plan.goal
    new = (each for each in goal.patches if is_resource(each.name) and each not in proposal.state.patches)
    named = {url for each in new for url in written_urls(extenders_of(each), goal.addresses)}
    earlier = [each for each in in_use if each.get("urlPrefix") in named]
    problems = zip(earlier, extenders.problems(proposal.client, earlier), strict=True)
    return named - {each["urlPrefix"] for each, problem in problems if problem}


def tls_files_load(proposal: Proposal) -> list[Finding]:
    """Check the extenders' keys and certificates if no trial run does. No rollback restores them."""
    rendering, found = proposal.plan.rendering, []
    if proposal.wiring.program.binary() and rendering:
        return []
    for extender in rendering.extenders if rendering else in_force.extenders(proposal.wiring):
        try:  # The scheduler loads them whether or not the URL has TLS.
            _load_as_go_would(proposal.client, extender.get("tlsConfig") or {})
        except http.Unreachable as error:
            message = f"the scheduler would not start: {error}"
            where = " and ".join(extenders.tls_files(extender).values())
            where = where or f"the tlsConfig of the extender at {extender.get('urlPrefix')}"
            remedy = "Put a matching set there."
            found.append(Finding("error", "tls-unusable", message, where, remedy, forceable=True))
    return found


def _load_as_go_would(client: Client, tls: Mapping[str, Any]) -> None:
    http.tls_context(*client.ca_and_certificate(tls))
    # OpenSSL finds a key in either part, and Go only in its own.
    chain, key = client.pem(tls, "cert"), client.pem(tls, "key")
    if chain and key and not (b"CERTIFICATE-----" in chain and b"PRIVATE KEY-----" in key):
        raise http.Unreachable("its certificate and its key are swapped")


def access_is_granted(proposal: Proposal) -> list[Finding]:
    # An upgrade brings the rules that its own scheduler needs.
    version = None if proposal.dry_run and proposal.given_version else proposal.wiring.node.version
    try:
        with access.as_scheduler(proposal.wiring, proposal.config) as api:
            return access.findings(api, version, proposal.rendering.rules)
    except ApiError as error:
        message = f"the scheduler's access was not checked: the API server could not be asked ({error})"
        return [Finding("warning", "api-unreachable", message)]

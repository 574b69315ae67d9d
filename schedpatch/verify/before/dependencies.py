"""Checks on what the new config relies on: its extenders, and its access to the API."""

from collections.abc import Sequence

from schedpatch.cluster.members import ApiError
from schedpatch.config.resource import extenders_of, written_urls
from schedpatch.config.tables.schema import TLS_FILES
from schedpatch.host import http
from schedpatch.model import CONFIG_FILE, Finding, Source, is_resource
from schedpatch.verify import access, extenders, in_force
from schedpatch.verify.before.proposal import Proposal


def extenders_answer(proposal: Proposal) -> list[Finding]:
    wanted = proposal.plan.rendering.extenders if proposal.plan.rendering else ()
    if not wanted:
        return []
    in_use, found = in_force.extenders(proposal.wiring), []
    down = [pair for pair in zip(wanted, extenders.problems(proposal.client, wanted), strict=True) if pair[1]]
    awaited = _awaited(proposal, in_use) if down else set()
    for each, problem in down:
        finding = extenders.as_finding(each, str(problem))
        if each in in_use:  # One that stands in the way already, just as it is, is not this change's doing.
            finding = finding.as_warning()
        elif finding.severity != "error" and each.get("urlPrefix") in awaited:
            message = f"the extender at {each['urlPrefix']} does not answer: {problem}"
            finding = Finding("error", finding.code, message, remedy="This is applied once it does.")
        found.append(finding)
    return found


def _awaited(proposal: Proposal, in_use: Sequence[extenders.Extender]) -> set[str]:
    """The URLs of new and edited SchedulerPatches, whose authors read no warning and take Ready at its word.

    One that is in force and down is left out, since the edit may be what lets pods past it.
    """
    goal = proposal.plan.goal
    new = (each for each in goal.patches if is_resource(each.name) and each not in proposal.state.patches)
    named = {url for each in new for url in written_urls(extenders_of(each), goal.addresses)}
    earlier = [each for each in in_use if each.get("urlPrefix") in named]
    problems = zip(earlier, extenders.problems(proposal.client, earlier), strict=True)
    return named - {each["urlPrefix"] for each, problem in problems if problem}


def tls_files_load(proposal: Proposal) -> list[Finding]:
    """Where no trial run can tell. They are not schedpatch's, so no rollback would bring good ones back."""
    if proposal.wiring.program.binary() and proposal.plan.rendering:
        return []
    rendering, found = proposal.plan.rendering, []
    for extender in rendering.extenders if rendering else in_force.extenders(proposal.wiring):
        files = {key: value for key, value in (extender.get("tlsConfig") or {}).items() if key in TLS_FILES}
        authority, chain, key = (proposal.client.pem(files, kind) for kind in ("ca", "cert", "key"))
        try:
            http.tls_context(authority, chain + b"\n" + key if chain and key else None)
        except http.Unreachable as error:
            message, where = (
                f"the scheduler would not start: {error}",
                " and ".join(filter(None, files.values())),
            )
            found.append(
                Finding("error", "tls-unusable", message, where, "Put a matching set there.", forceable=True)
            )
    return found


def access_is_granted(proposal: Proposal) -> list[Finding]:
    config = Source("", proposal.rendering.files.get(CONFIG_FILE, ""))
    # An upgrade brings the rules that its own scheduler needs.
    version = None if proposal.dry_run and proposal.given_version else proposal.wiring.node.version
    try:
        with access.as_scheduler(proposal.wiring, config) as api:
            return access.findings(api, version, proposal.rendering.rules)
    except ApiError as error:
        message = f"the scheduler's access was not checked: the API server could not be asked ({error})"
        return [Finding("warning", "api-unreachable", message)]

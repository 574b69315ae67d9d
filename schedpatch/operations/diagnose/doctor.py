"""Why a scheduler is broken, or quietly not doing what its files say, whoever configured it."""

import contextlib
import re
import shlex
from dataclasses import replace

from schedpatch.cluster.members import ApiError
from schedpatch.config.tables.access import rules_for
from schedpatch.config.tables.flags import POLICY_FLAGS
from schedpatch.model import Finding, Node, Refused, State, errors_in
from schedpatch.operations.change.planning import make_plan
from schedpatch.operations.diagnose import patchers, status
from schedpatch.operations.requests import DesiredState
from schedpatch.operations.session import Session
from schedpatch.store.format import Damaged
from schedpatch.verify import access, faults, health, in_force
from schedpatch.wiring import logs
from schedpatch.wiring.protocol import Wiring, on_host
from schedpatch.wiring.staticpod.pod_edit import PATH_FLAGS

CONVERT = "schedpatch apply"
KNOWN_ERRORS = {
    r"no kind .* is registered for version": f"Its apiVersion is wrong here. Run: {CONVERT}",
    r"no configuration has been provided": f"The config names no kubeconfig. Run: {CONVERT}",
    r"unknown flag: --(policy|use-legacy)": f"Policy was removed in 1.23. To migrate it, run: {CONVERT}",
    r"unknown flag": "Remove that flag; if it is a patch: schedpatch uninstall arg.{flag}",
    r"unmarshal|strict decoding": "For the line: schedpatch validate {config} --kube-version {version}",
    r"Plugin .* does not exist": "Correct the name, or run a build that has it: schedpatch apply --image REF",
    r"missing policy config file|is a directory": f"Put its file in place, and run: {CONVERT}",
    r"address already in use": "Another process holds its port. Find it with: ss -ltnp",
}
# Faults that `apply` mends by itself, by converting the base.
CONVERTIBLE = ("api-version", "kubeconfig", "policy-wins")
UNCHECKED = ("not-checked", "gate-unchecked", "leader-unknown", "unverified")
# `apply` sees to these before it plans anything.
OF_THE_STATE = ("unfinished", "state-lost", "standby-left")
_BARE_APPLY = re.compile(r"schedpatch apply(`|$)")


def examine(session: Session) -> tuple[Node | None, list[Finding]]:
    try:
        recorded = status.of_node(session)
        wiring, findings = recorded.wiring, [each for each in recorded.findings if each.code != "unhealthy"]
    except Damaged as damaged:
        wiring, findings = session.detect(State()), list(damaged.findings)
    except Refused as refused:
        if refused.findings[0].code not in ("bad-manifest", "no-manifest", "syntax", "encoding"):
            raise
        return None, list(refused.findings)

    findings += map(_with_command, faults.in_files(wiring))
    try:
        findings += _live(session, wiring) if session.host.live else _logged(wiring)
    except Refused as refused:
        message = f"the running scheduler was not checked: {refused}"
        findings.append(Finding("warning", "not-checked", message))
    findings += (
        patchers.at_work(session, wiring)
        if wiring.node.base_flags.keys() & {*PATH_FLAGS, *POLICY_FLAGS}
        else ()
    )
    findings = _with_working_remedies(session, wiring, findings)
    unique = {(each.code, each.where, each.message): replace(each, forceable=False) for each in findings}
    return wiring.node, [
        each for each in unique.values() if each.severity != "note" or each.code in UNCHECKED
    ]


def _with_command(finding: Finding) -> Finding:
    if finding.severity == "error" and finding.code in CONVERTIBLE:
        remedy = f"{finding.remedy} Or have a config written that suits this node: {CONVERT}"
        return replace(finding, remedy=remedy.strip())
    return finding


def _with_working_remedies(session: Session, wiring: Wiring, findings: list[Finding]) -> list[Finding]:
    """A bare `apply` is advised only if it would not be refused."""
    if not any(_BARE_APPLY.search(each.remedy) for each in findings):
        return findings
    try:
        state = session.store.state()
        desired = replace(DesiredState.unchanged(state), installed=True)
        obstacles = errors_in(make_plan(session, wiring, state, desired).findings)
    except Refused as refused:
        obstacles = errors_in(refused.findings)
    if not obstacles:
        return findings
    first = obstacles[0]
    remedy = f"schedpatch cannot mend this until another fault is gone ({first}). {first.remedy}"
    return [
        replace(each, remedy=remedy)
        if _BARE_APPLY.search(each.remedy) and each.code not in OF_THE_STATE
        else each
        for each in findings
    ]


def _live(session: Session, wiring: Wiring) -> list[Finding]:
    host, node, supervisor = session.host, wiring.node, wiring.supervisor
    findings = list(filter(None, [supervisor.absence()]))
    now = health.of(wiring)
    if now.instance is None or now.problem:
        message = f"the scheduler is unhealthy: {now.problem}"
        remedy = f"Look at `{supervisor.traits.log_command}`."
        return [*findings, Finding("error", "unhealthy", message, remedy=remedy), *_crash(wiring)]

    if not supervisor.runs_as_written(now.instance):
        message = "the running scheduler has other flags than this file gives it"
        remedy = "Look at `journalctl -u kubelet`."
        findings.append(Finding("error", "not-loaded", message, node.wiring_files[0], remedy))
    config = in_force.config(wiring)
    if config and not node.wired and health.changed_since_start(host, config.name, now.instance):
        message = "was edited after the scheduler started, and is read only at start-up"
        remedy = "Restart the scheduler with it, checked and verified: schedpatch restart"
        findings.append(Finding("error", "config-stale", message, config.name, remedy))
    if config and node.version and not node.wired:
        with contextlib.suppress(ApiError), access.as_scheduler(wiring) as api:  # `status` has said so.
            findings += access.findings(api, node.version, rules_for(config, node.version))
    return findings


def _logged(wiring: Wiring) -> list[Finding]:
    """Offline, the last log is all there is to say how the scheduler fared."""
    refused = access.as_findings(access.forbidden_in(wiring.supervisor.log()))
    findings = [replace(each, message=f"its last log says that {each.message}") for each in refused]
    return findings + (_crash(wiring) if logs.ends_fatally(wiring.supervisor.log()) else [])


def _crash(wiring: Wiring) -> list[Finding]:
    error = logs.last_error(wiring.supervisor.log())
    if not error:
        return []
    remedies = (remedy for pattern, remedy in KNOWN_ERRORS.items() if re.search(pattern, error))
    remedy = next(remedies, "If a patch caused it, run: schedpatch rollback")
    flag, config = re.search(r"unknown flag: --([\w-]+)", error), wiring.node.flags.get("config", "")
    remedy = remedy.format(
        flag=flag[1] if flag else "FLAG",
        config=shlex.quote(on_host(wiring, config)),
        version=wiring.node.version or "V",
    )
    return [Finding("error", "crashed", f"its last run ended with: {error}", remedy=remedy)]

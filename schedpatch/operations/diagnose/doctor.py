"""`doctor`: find out why a scheduler is broken or is not using its config, whoever configured it."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from schedpatch.cluster.errors import ApiError
from schedpatch.config.tables.access import rules_for
from schedpatch.config.tables.flags import POLICY_FLAGS
from schedpatch.model import Finding, Refused, State, advise, command, errors_in
from schedpatch.model.remedies import APPLY, ROLLBACK, VERSION
from schedpatch.operations.change.planning import make_plan
from schedpatch.operations.diagnose import harm, patchers, status
from schedpatch.operations.requests import DesiredState
from schedpatch.operations.session import Session
from schedpatch.store.format import Damaged
from schedpatch.verify import access, faults, health, in_force
from schedpatch.wiring import logs
from schedpatch.wiring.protocol import Wiring, on_host
from schedpatch.wiring.staticpod.pod_edit import PATH_FLAGS

# Faults that `apply` fixes by itself, by converting the base.
CONVERTIBLE = ("api-version", "kubeconfig", "policy-wins")
UNCHECKED = ("not-checked", "gate-unchecked", "leader-unknown", "unverified", "workloads-unchecked")
UNREADABLE = ("bad-manifest", "no-manifest", "syntax", "encoding")
RELIST_SECONDS = 90
"""A scheduler tries a failed list again at least once a minute."""
FIXED_BEFORE_PLANNING = ("unfinished", "state-lost", "standby-left")


@dataclass(frozen=True)
class DoctorResult:
    ok: bool
    distro: str | None
    complete: bool
    """Whether everything could be checked."""
    findings: list[Finding]


def examine(session: Session) -> DoctorResult:
    try:
        recorded = status.of_node(session)
        wiring, state = recorded.wiring, recorded.state
        findings = [each for each in recorded.findings if each.code != "unhealthy"]
    except Damaged as damaged:
        wiring, state, findings = session.detect(State()), State(), list(damaged.findings)
    except Refused as refused:
        if refused.findings[0].code not in UNREADABLE:
            raise
        return DoctorResult(False, None, False, list(refused.findings))

    findings += _check_files(wiring)
    try:
        findings += _check_running(session, wiring) if session.host.live else _check_log(wiring)
    except Refused as refused:
        message = f"the running scheduler was not checked: {refused}"
        findings.append(Finding("warning", "not-checked", message))
    findings += harm.find(session, wiring, state, is_live=session.has_live_scheduler)
    if wiring.node.base_flags.keys() & {*PATH_FLAGS, *POLICY_FLAGS}:
        findings += patchers.find(session, wiring)
    findings = _with_working_remedies(session, wiring, findings)
    unique = {(each.code, each.where, each.message): replace(each, forceable=False) for each in findings}
    findings = [each for each in unique.values() if each.severity != "note" or each.code in UNCHECKED]
    is_complete = not any(each.code in UNCHECKED for each in findings)
    return DoctorResult(not errors_in(findings), wiring.node.distro, is_complete, findings)


def faults_in_files(session: Session, wiring: Wiring, state: State) -> list[Finding]:
    """Return the faults that show in the node's files alone."""
    found = [*_check_files(wiring), *harm.find(session, wiring, state, is_live=False)]
    return [each for each in found if each.severity != "note"]


def _check_files(wiring: Wiring) -> list[Finding]:
    node = wiring.node
    mismatches = faults.against_api_server(node, node.flags, node.wiring_files[0])
    return [*map(_suggest_apply, faults.in_files(wiring)), *mismatches, *wiring.unread_settings()]


def _suggest_apply(finding: Finding) -> Finding:
    if finding.severity == "error" and (finding.code in CONVERTIBLE or "resourceLock" in finding.message):
        remedy = advise("{} Or have a config written that suits this node: {}", finding.remedy, APPLY)
        return replace(finding, remedy=remedy)
    return finding


def _with_working_remedies(session: Session, wiring: Wiring, findings: list[Finding]) -> list[Finding]:
    """Replace the advice to run `apply` wherever `apply` would be refused."""
    if not any(APPLY in each.commands for each in findings):
        return findings
    try:
        state = session.store.state()
        desired = replace(DesiredState.unchanged(state), installed=True)
        errors = errors_in(make_plan(session, wiring, state, desired).findings)
    except Refused as refused:
        errors = errors_in(refused.findings)
    if not errors:
        return findings
    first = errors[0]
    remedy = f"schedpatch cannot fix this until another fault is gone ({first}). {first.remedy}"
    blocked = [each for each in findings if APPLY in each.commands and each.code not in FIXED_BEFORE_PLANNING]
    return [replace(f, remedy=remedy, commands=first.commands) if f in blocked else f for f in findings]


def _check_running(session: Session, wiring: Wiring) -> list[Finding]:
    host, node, supervisor = session.host, wiring.node, wiring.supervisor
    findings = list(filter(None, [supervisor.why_cannot_restart()]))
    now = health.of(wiring)
    if now.instance is None or now.problem:
        message = f"the scheduler is unhealthy: {now.problem}"
        remedy = f"Look at `{supervisor.traits.log_command}`."
        return [*findings, Finding("error", "unhealthy", message, remedy=remedy), *_crash_findings(wiring)]

    if not supervisor.runs_as_written(now.instance):
        message = "the running scheduler has other flags than this file gives it"
        remedy = "Look at `journalctl -u kubelet`."
        findings.append(Finding("error", "not-loaded", message, node.wiring_files[0], remedy))
    findings += _unserved_kinds(supervisor.log(RELIST_SECONDS))
    config = in_force.config(wiring)
    if config and not node.wired and health.changed_since_start(host, config.name, now.instance):
        message = "was edited after the scheduler started, and is read only at start-up"
        remedy = advise("Restart the scheduler with it, checked and verified: {}", command("restart"))
        findings.append(Finding("error", "config-stale", message, config.name, remedy))
    if config and node.version and not node.wired:
        with contextlib.suppress(ApiError), access.as_scheduler(wiring) as api:  # `status` has said so.
            findings += access.findings(api, node.version, rules_for(config, node.version))
    return findings


def _check_log(wiring: Wiring) -> list[Finding]:
    """Look for faults in the scheduler's last log, which is all that an offline run has."""
    refused = access.as_findings(access.forbidden_in(wiring.supervisor.log()))
    findings = [replace(each, message=f"its last log says that {each.message}") for each in refused]
    findings += _unserved_kinds(wiring.supervisor.log())
    return findings + (_crash_findings(wiring) if logs.ends_fatally(wiring.supervisor.log()) else [])


def _unserved_kinds(log: Sequence[str]) -> list[Finding]:
    message = "the scheduler cannot list {}, which the API server does not serve, so it places no pod"
    remedy = (
        "Look for a feature gate that the scheduler has and the API server lacks, a scheduler image of "
        "another minor version than the API server's, or a plugin whose CRD is not installed."
    )
    return [
        Finding("error", "api-not-served", message.format(kind), remedy=remedy)
        for kind in logs.unserved_kinds(log)
    ]


def _crash_findings(wiring: Wiring) -> list[Finding]:
    if not (error := logs.last_error(wiring.supervisor.log())):
        return []
    remedy = _crash_remedy(wiring, error)
    return [Finding("error", "crashed", f"its last run ended with: {error}", remedy=remedy)]


def _crash_remedy(wiring: Wiring, error: str) -> str:
    node, flag = wiring.node, error.partition("unknown flag: --")[2].partition(" ")[0]
    config = on_host(wiring, node.flags.get("config", ""))
    validate = command("validate", config, "--kube-version", node.version_text or VERSION)
    remove_flag = "Remove that flag."
    if flag and flag not in node.base_flags:
        remove_flag = advise("Remove the patch that sets it: {}", command("uninstall", f"arg.{flag}"))
    known = {
        r"no kind .* is registered for version": advise("Its apiVersion is wrong here. Run: {}", APPLY),
        r"no configuration has been provided": advise("The config names no kubeconfig. Run: {}", APPLY),
        r"unknown flag: --(policy|use-legacy)": advise("Policy was removed in 1.23. Migrate it: {}", APPLY),
        r"unknown flag": remove_flag,
        r"unmarshal|strict decoding": advise("For the line: {}", validate),
        r"Plugin .* does not exist": "Correct the name, or apply a build that has it with --image.",
        r"missing policy config file|is a directory": advise("Put its file in place, and run: {}", APPLY),
        r"kubeconfig|\.conf\b.*no such file|loading config file": "Restore the scheduler's kubeconfig.",
        r"address already in use": "Another process holds its port. Find it with: ss -ltnp",
    }
    matching = (remedy for pattern, remedy in known.items() if re.search(pattern, error))
    return next(matching, advise("If a patch caused it, run: {}", ROLLBACK))

"""Find the faults in the node's files that would keep the scheduler from starting."""

import posixpath

from schedpatch.config.checks.api_server import check_shared_gates
from schedpatch.config.checks.launch import check_flags, check_gate_needs
from schedpatch.config.documents import references
from schedpatch.config.tables import flags
from schedpatch.config.tables.versions import is_stock
from schedpatch.config.validate import check_election_flags, validate
from schedpatch.model import Finding, KubeVersion, Node, Refused, Source, advise, errors_in
from schedpatch.model.remedies import APPLY
from schedpatch.verify import health
from schedpatch.wiring.protocol import Wiring

# Together, these versions cover every config format.
_MINORS = (18, 20, 22, 25, 28, 34)
UNMOUNTED = "which is not mounted into the scheduler's pod"
_REWRITE = advise(
    "Run `{}`, which writes a config that suits this node and leaves that file as it is.", APPLY
)


def in_files(wiring: Wiring) -> list[Finding]:
    node = wiring.node
    lacking = in_flags(wiring, node.flags, node.image, may_ask=wiring.host.live)
    if node.version:
        lacking += check_gate_needs(node.flags, node.version, _file_with(wiring, flags.GATES))
    return wiring.faults() + _in_config(wiring, node.flags, node.image) + lacking + _in_flag_files(wiring)


def against_api_server(node: Node, values: dict[str, str], where: str) -> list[Finding]:
    if node.api_server_flags is None or node.version is None:
        return []
    return check_shared_gates(values, node.api_server_flags, node.version.minor, where)


def in_base(wiring: Wiring) -> list[Finding]:
    """Return the faults that the scheduler would have if schedpatch were uninstalled."""
    node = wiring.node
    named = flags.files_in(node.base_flags).items()
    unmounted = [_unmounted_file(node, name, path) for path, name in named if path in node.added_mounts]
    return errors_in(_in_config(wiring, node.base_flags, node.base_image)) + unmounted


def in_flags(wiring: Wiring, values: dict[str, str], image: str | None, *, may_ask: bool) -> list[Finding]:
    """Report flags and gates that this version lacks, unless a healthy scheduler is running with them."""
    node = wiring.node
    found = [
        finding
        for word, setting in (_split_settings(values) if node.version else ())
        for finding in check_flags(setting, node.known_version(), image, _file_with(wiring, word))
    ]
    now = health.of(wiring) if found and may_ask else None
    is_running = now and now.instance and not now.problem and wiring.supervisor.runs_as_written(now.instance)
    return [] if is_running else found


def _split_settings(values: dict[str, str]) -> list[tuple[str, dict[str, str]]]:
    """Split the flags into single settings, by name. Each feature gate is one."""
    gates = flags.gates_in(values.get(flags.GATES, "")).items()
    others = [(name, {name: value}) for name, value in values.items() if name != flags.GATES]
    return [(name, {flags.GATES: f"{name}={value}"}) for name, value in gates] + others


def _file_with(wiring: Wiring, word: str) -> str:
    """Return the user's file that has `word`. The first comes last: it may hold schedpatch's copy."""
    files = wiring.node.wiring_files
    theirs = (path for path in files[1:] if "schedpatch" not in posixpath.basename(path))
    return next((path for path in theirs if word.encode() in (wiring.host.read(path) or b"")), files[0])


def missing_file(flag: str, path: str) -> Finding:
    message = f"is named by --{flag}, and is not a file on this node"
    return Finding("error", "file-missing", message, path, "Put it there.", forceable=True)


def _in_flag_files(wiring: Wiring) -> list[Finding]:
    node, findings = wiring.node, []
    for path, name in flags.files_in(node.flags).items():
        on_host = wiring.host_path(path)
        if on_host is None and wiring.host.is_file(path):
            findings.append(_unmounted_file(node, name, path))
        elif not wiring.host.is_file(on_host or path) and (on_host or is_stock(node.image)):
            findings.append(missing_file(name, on_host or path))
    return findings


def _unmounted_file(node: Node, flag: str, path: str) -> Finding:
    message, remedy = f"--{flag} names {path}, {UNMOUNTED}", advise("Run `{}`, which mounts it.", APPLY)
    return Finding("error", "not-mounted", message, node.wiring_files[0], remedy)


def _in_config(wiring: Wiring, values: dict[str, str], image: str | None) -> list[Finding]:
    if wiring.node.version:
        return _in_config_on_version(wiring, wiring.node.version, values, image)
    # Without a version, only what would be wrong on every one.
    each = (_in_config_on_version(wiring, KubeVersion(minor), values, image) for minor in _MINORS)
    *others, newest = [{(finding.code, finding.where): finding for finding in found} for found in each]
    certain = [finding for key, finding in newest.items() if all(key in found for found in others)]
    message = "the Kubernetes version is not known, so only faults that hold on every version were looked for"
    return [*certain, Finding("warning", "not-checked", message, remedy="Give it with --kube-version.")]


def _in_config_on_version(
    wiring: Wiring, version: KubeVersion, values: dict[str, str], image: str | None
) -> list[Finding]:
    node, findings = wiring.node, []
    for name in flags.dead_flags(version, values):
        message = f"Kubernetes {version} has no flag --{name}, so the scheduler exits at once"
        remedy = advise("Run `{}`, which removes it and migrates any Policy.", APPLY)
        findings.append(Finding("error", "dead-flag", message, node.wiring_files[0], remedy))

    if not values.get("config"):
        findings += check_election_flags(values, version, node.wiring_files[0])

    def read(path: str) -> Source | None:
        on_host = wiring.host_path(path)
        return wiring.host.source(on_host) if on_host else None

    for name in ("config", "policy-config-file"):
        if not (path := values.get(name)) or flags.dead_flags(version, [name]):
            continue
        try:
            source = None if (missing := _check_readable(wiring, name, path)) else read(path)
            findings += missing
            if source:
                findings += validate(source, version, flags=values, image=image, read=read)
                for named in references.files_named(source):
                    if wiring.host_path(named) is None:
                        message = f"names {named}, {UNMOUNTED}"
                        findings.append(Finding("error", "not-mounted", message, source.name, "Mount it."))
        except Refused as refused:
            findings += refused.findings
    return findings


def _check_readable(wiring: Wiring, flag: str, path: str) -> list[Finding]:
    on_host = wiring.host_path(path)
    where = wiring.node.wiring_files[0]
    if on_host is None:
        message = f"--{flag} names {path}, {UNMOUNTED}"
        remedy = _REWRITE if wiring.host.is_file(path) else advise("Put it on the node, and run `{}`.", APPLY)
        return [Finding("error", "not-mounted", message, where, remedy)]
    if wiring.host.is_file(on_host):
        return []
    problem = "is a directory" if wiring.host.is_dir(on_host) else "does not exist"
    ours = path in wiring.node.config_files
    remedy = advise("Run `{}`.", APPLY) if ours else "Put it back, or give its replacement to apply with -f."
    return [Finding("error", "config-missing", f"--{flag} names {on_host}, which {problem}", where, remedy)]

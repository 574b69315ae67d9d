"""What the files say would keep the scheduler from starting, as they stand."""

import posixpath

from schedpatch.config.checks.launch import check_flags
from schedpatch.config.documents import references
from schedpatch.config.tables import flags
from schedpatch.config.tables.versions import NEWEST_MEASURED, is_stock
from schedpatch.config.validate import validate
from schedpatch.model import Finding, KubeVersion, Node, Refused, Source, advise, errors_in
from schedpatch.model.remedies import APPLY
from schedpatch.verify import health
from schedpatch.wiring.protocol import Wiring

# Between them, these read every format.
_MINORS = (18, 20, 22, 25, 28, NEWEST_MEASURED)
UNMOUNTED = "which is not mounted into the scheduler's pod"
REPAIR = advise("Run `{}`, which writes a config that suits this node and leaves that file as it is.", APPLY)


def in_files(wiring: Wiring) -> list[Finding]:
    node = wiring.node
    lacking = in_flags(wiring, node.flags, node.image, may_ask=wiring.host.live)
    return wiring.faults() + _when_run_with(wiring, node.flags, node.image) + lacking + _in_flag_files(wiring)


def in_base(wiring: Wiring) -> list[Finding]:
    """What would keep the scheduler from starting if schedpatch were taken out."""
    node = wiring.node
    named = flags.files_in(node.base_flags).items()
    unmounted = [_unmounted_file(node, name, path) for path, name in named if path in node.added_mounts]
    return errors_in(_when_run_with(wiring, node.base_flags, node.base_image)) + unmounted


def in_flags(wiring: Wiring, given: dict[str, str], image: str | None, *, may_ask: bool) -> list[Finding]:
    """Flags and gates that this version lacks. A scheduler that is running with them outranks the table."""
    node = wiring.node
    found = [
        finding
        for word, setting in (_one_by_one(given) if node.version else ())
        for finding in check_flags(setting, node.known_version(), image, _file_with(wiring, word))
    ]
    now = health.of(wiring) if found and may_ask else None
    return (
        []
        if now and now.instance and not now.problem and wiring.supervisor.runs_as_written(now.instance)
        else found
    )


def _one_by_one(given: dict[str, str]) -> list[tuple[str, dict[str, str]]]:
    """Each gate and each other flag, by its name."""
    gates = flags.gates_in(given.get(flags.GATES, "")).items()
    others = [(name, {name: value}) for name, value in given.items() if name != flags.GATES]
    return [(name, {flags.GATES: f"{name}={value}"}) for name, value in gates] + others


def _file_with(wiring: Wiring, word: str) -> str:
    """A server has several, and schedpatch may have copied a gate from a later one into the first."""
    files = wiring.node.wiring_files
    theirs = (path for path in files[1:] if "schedpatch" not in posixpath.basename(path))
    return next((path for path in theirs if word.encode() in (wiring.host.read(path) or b"")), files[0])


def missing_file(flag: str, path: str) -> Finding:
    message = f"is named by --{flag}, and is not a file on this node"
    return Finding("error", "file-missing", message, path, "Put it there.", forceable=True)


def _in_flag_files(wiring: Wiring) -> list[Finding]:
    node, findings = wiring.node, []
    for path, name in flags.files_in(node.flags).items():
        seen = wiring.host_path(path)
        if seen is None and wiring.host.is_file(path):
            findings.append(_unmounted_file(node, name, path))
        elif not wiring.host.is_file(seen or path) and (seen or is_stock(node.image)):
            findings.append(missing_file(name, seen or path))
    return findings


def _unmounted_file(node: Node, flag: str, path: str) -> Finding:
    message, remedy = f"--{flag} names {path}, {UNMOUNTED}", advise("Run `{}`, which mounts it.", APPLY)
    return Finding("error", "not-mounted", message, node.wiring_files[0], remedy)


def _when_run_with(wiring: Wiring, given: dict[str, str], image: str | None) -> list[Finding]:
    if wiring.node.version:
        return _on_version(wiring, wiring.node.version, given, image)
    # Without a version, only what would be wrong on every one.
    each = (_on_version(wiring, KubeVersion(minor), given, image) for minor in _MINORS)
    *others, newest = [{(finding.code, finding.where): finding for finding in found} for found in each]
    certain = [finding for key, finding in newest.items() if all(key in found for found in others)]
    message = "the Kubernetes version is not known, so only faults that hold on every version were looked for"
    return [*certain, Finding("warning", "not-checked", message, remedy="Give it with --kube-version.")]


def _on_version(
    wiring: Wiring, version: KubeVersion, given: dict[str, str], image: str | None
) -> list[Finding]:
    node, findings = wiring.node, []
    for name in flags.dead_flags(version, given):
        message = f"Kubernetes {version} has no flag --{name}, so the scheduler exits at once"
        remedy = advise("Run `{}`, which removes it and migrates any Policy.", APPLY)
        findings.append(Finding("error", "dead-flag", message, node.wiring_files[0], remedy))

    def read(path: str) -> Source | None:
        on_host = wiring.host_path(path)
        return wiring.host.source(on_host) if on_host else None

    for name in ("config", "policy-config-file"):
        if not (path := given.get(name)) or flags.dead_flags(version, [name]):
            continue
        try:
            source = None if (missing := _unreadable(wiring, name, path)) else read(path)
            findings += missing
            if source:
                findings += validate(source, version, flags=given, image=image, read=read)
                findings += _unmounted(wiring, source)
        except Refused as refused:
            findings += refused.findings
    return findings


def _unreadable(wiring: Wiring, flag: str, path: str) -> list[Finding]:
    on_host = wiring.host_path(path)
    where = wiring.node.wiring_files[0]
    if on_host is None:
        message = f"--{flag} names {path}, {UNMOUNTED}"
        remedy = REPAIR if wiring.host.is_file(path) else advise("Put it on the node, and run `{}`.", APPLY)
        return [Finding("error", "not-mounted", message, where, remedy)]
    if wiring.host.is_file(on_host):
        return []
    problem = "is a directory" if wiring.host.is_dir(on_host) else "does not exist"
    ours = path in wiring.node.config_files
    remedy = advise("Run `{}`.", APPLY) if ours else "Put it back, or give its replacement to apply with -f."
    return [Finding("error", "config-missing", f"--{flag} names {on_host}, which {problem}", where, remedy)]


def _unmounted(wiring: Wiring, config: Source) -> list[Finding]:
    unseen = (path for path in references.files_named(config) if wiring.host_path(path) is None)
    messages = (f"names {path}, {UNMOUNTED}" for path in unseen)
    return [Finding("error", "not-mounted", message, config.name, "Mount it.") for message in messages]

"""What the files say would keep the scheduler from starting, as they stand."""

from schedpatch.config.documents import references
from schedpatch.config.tables import flags
from schedpatch.config.validate import validate
from schedpatch.model import Finding, Refused, Source, errors_in
from schedpatch.wiring.protocol import Wiring

UNMOUNTED = "which is not mounted into the scheduler's pod"
REPAIR = "Run `schedpatch apply`, which writes a config that suits this node and leaves that file as it is."


def in_files(wiring: Wiring) -> list[Finding]:
    return wiring.faults() + _when_run_with(wiring, wiring.node.flags, wiring.node.image)


def in_base(wiring: Wiring) -> list[Finding]:
    """What would keep the scheduler from starting if schedpatch were taken out."""
    return errors_in(_when_run_with(wiring, wiring.node.base_flags, wiring.node.base_image))


def _when_run_with(wiring: Wiring, given: dict[str, str], image: str | None) -> list[Finding]:
    node = wiring.node
    if node.version is None:
        return []
    findings = []
    for name in flags.dead_flags(node.version, given):
        message = f"Kubernetes {node.version} has no flag --{name}, so the scheduler exits at once"
        remedy = "Run `schedpatch apply`, which removes it and migrates any Policy."
        findings.append(Finding("error", "dead-flag", message, node.wiring_files[0], remedy))

    def read(path: str) -> Source | None:
        on_host = wiring.host_path(path)
        return wiring.host.source(on_host) if on_host else None

    for name in ("config", "policy-config-file"):
        if not (path := given.get(name)) or flags.dead_flags(node.version, [name]):
            continue
        try:
            source = None if (missing := _unreadable(wiring, name, path)) else read(path)
            findings += missing
            if source:
                findings += validate(source, node.version, flags=given, image=image, read=read)
                findings += _unmounted(wiring, source)
        except Refused as refused:
            findings += refused.findings
    return findings


def _unreadable(wiring: Wiring, flag: str, path: str) -> list[Finding]:
    on_host = wiring.host_path(path)
    where = wiring.node.wiring_files[0]
    if on_host is None:
        message = f"--{flag} names {path}, {UNMOUNTED}"
        remedy = (
            REPAIR if wiring.host.is_file(path) else "Give the file to schedpatch: schedpatch apply -f FILE"
        )
        return [Finding("error", "not-mounted", message, where, remedy)]
    if wiring.host.is_file(on_host):
        return []
    problem = "is a directory" if wiring.host.is_dir(on_host) else "does not exist"
    ours = path in wiring.node.config_files
    remedy = "Run `schedpatch apply`." if ours else "Put it back, or: schedpatch apply -f FILE"
    return [Finding("error", "config-missing", f"--{flag} names {on_host}, which {problem}", where, remedy)]


def _unmounted(wiring: Wiring, config: Source) -> list[Finding]:
    unseen = (path for path in references.files_named(config) if wiring.host_path(path) is None)
    messages = (f"names {path}, {UNMOUNTED}" for path in unseen)
    return [Finding("error", "not-mounted", message, config.name, "Mount it.") for message in messages]

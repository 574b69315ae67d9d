"""`detect`: the distro, the version and the paths, and the evidence for them."""

from dataclasses import dataclass, field

from schedpatch.model import CONFIG_FILE, Finding
from schedpatch.operations.session import Session
from schedpatch.store.revisions import Store
from schedpatch.verify.health import endpoint


@dataclass(frozen=True)
class DetectResult:
    distro: str
    kube_version: str | None
    image: str | None
    method: str
    wiring: list[str]
    base: str | None
    config: str
    wired: bool
    endpoint: str
    evidence: list[str]
    flags: dict[str, str]
    findings: list[Finding] = field(default_factory=list)


def detect_node(session: Session) -> DetectResult:
    node = session.detect(Store(session.host, skip_damaged=True).state()).node
    return DetectResult(
        node.distro,
        node.version_text,
        node.image,
        node.method,
        wiring=[path for path in node.wiring_files if session.host.exists(path)],
        base=node.base_flags.get("config") or node.base_flags.get("policy-config-file"),
        config=f"{node.config_dir}/{CONFIG_FILE}",
        wired=node.wired,
        endpoint=endpoint(node)[0],
        evidence=list(node.evidence),
        flags=node.flags,
    )

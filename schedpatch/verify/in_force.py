"""The config that the node's files give the scheduler now, whoever wrote it."""

from typing import Any

from schedpatch.config.compose import compose
from schedpatch.config.documents import references
from schedpatch.config.tables.schema import TLS_FILES
from schedpatch.model import Base, Rendering, Source, Target
from schedpatch.wiring.protocol import Wiring, on_host


def config(wiring: Wiring) -> Source | None:
    path = wiring.node.flags.get("config")
    return wiring.host.source(on_host(wiring, path)) if path else None


def extenders(wiring: Wiring) -> list[dict[str, Any]]:
    files = _read(wiring, wiring.node.flags)
    return references.extenders_in(source) if (source := files.policy or files.config) else []


def tls_files(wiring: Wiring) -> list[str]:
    """As the scheduler names them."""
    return [
        path
        for each in extenders(wiring)
        for path in map((each.get("tlsConfig") or {}).get, TLS_FILES)
        if path
    ]


def rendering(wiring: Wiring, flags: dict[str, str], image: str | None) -> Rendering:
    """What a scheduler with these flags runs, as schedpatch would write it. Raises `Refused`."""
    node = wiring.node
    return compose(
        Target(node.known_version(), node.config_dir, None, flags, image), _read(wiring, flags), ()
    )


def _read(wiring: Wiring, flags: dict[str, str]) -> Base:
    def source(path: str | None) -> Source | None:
        return wiring.host.source(on_host(wiring, path)) if path else None

    found, version = source(flags.get("config")), wiring.node.version
    policy = references.policy_location(version, flags, found) if version else None
    return Base(found, source(policy.path if policy else None))

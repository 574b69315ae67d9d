"""The config that the node's files give the scheduler now, whoever wrote it."""

from typing import Any

from schedpatch.config.compose import compose
from schedpatch.config.documents import references
from schedpatch.model import Base, Rendering, Source, Target
from schedpatch.wiring.protocol import Wiring, on_host


def config(wiring: Wiring) -> Source | None:
    return _source(wiring, wiring.node.flags.get("config"))


def profiles(wiring: Wiring) -> dict[str, dict[str, Any]]:
    return references.profiles_in(config(wiring) or Source("", ""))


def extenders(wiring: Wiring) -> list[dict[str, Any]]:
    files = read_files(wiring, wiring.node.flags)
    return references.extenders_in(source) if (source := files.policy or files.config) else []


def rendering(wiring: Wiring, flags: dict[str, str], image: str | None) -> Rendering:
    """Render the config that a scheduler with these flags runs, without patches. Raises `Refused`."""
    target = Target(wiring.node.known_version(), wiring.node.config_dir, None, flags, image)
    return compose(target, read_files(wiring, flags), ())


def read_files(wiring: Wiring, flags: dict[str, str]) -> Base:
    found, version = _source(wiring, flags.get("config")), wiring.node.version
    policy = references.policy_location(version, flags, found) if version else None
    return Base(found, _source(wiring, policy.path if policy else None))


def _source(wiring: Wiring, path: str | None) -> Source | None:
    return wiring.host.source(on_host(wiring, path)) if path else None

"""The config that the node's files give the scheduler now, whoever wrote it."""

from typing import Any

from schedpatch.config.documents import references
from schedpatch.model import Source
from schedpatch.wiring.protocol import Wiring, on_host


def config(wiring: Wiring) -> Source | None:
    path = wiring.node.flags.get("config")
    return wiring.host.source(on_host(wiring, path)) if path else None


def extenders(wiring: Wiring) -> list[dict[str, Any]]:
    node, source = wiring.node, config(wiring)
    policy = references.policy_location(node.version, node.flags, source) if node.version else None
    if policy and policy.path:
        source = wiring.host.source(on_host(wiring, policy.path))
    return references.extenders_in(source) if source else []

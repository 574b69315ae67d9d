"""Keeping a pod's probes pointed at the scheduler when its port or address changes."""

import itertools
from typing import Any

from schedpatch.config.documents import dig, mappings_in
from schedpatch.model import Finding
from schedpatch.wiring.staticpod.pod import Pod

PROBES = ("livenessProbe", "readinessProbe", "startupProbe")
DEFAULT_PORT = 10259
_WILDCARDS = ("", "0.0.0.0", "::")


def field_changes(old: Pod, flags: dict[str, str]) -> dict[str, str | int | None]:
    """Return the probe fields of `old` that must change for `flags`, keyed by dotted path in the container.

    `ports` is left alone: the kubelet silently drops a pod that declares another pod's port.
    """
    before, after, address = secure_port(old.flags), secure_port(flags), flags.get("bind-address", "")
    moved = address not in (*_WILDCARDS, old.flags.get("bind-address"))
    changes: dict[str, str | int | None] = {}
    for name, kind in itertools.product(PROBES, ("httpGet", "tcpSocket")):
        port, host = (dig(old.container, name, kind, key) for key in ("port", "host"))
        if after != before and port in _port_aliases(old, before):
            changes[f"{name}.{kind}.port"] = after
        if moved and port in _port_aliases(old, before) and (host, address) != ("localhost", "127.0.0.1"):
            changes[f"{name}.{kind}.host"] = address
    return changes if after else {}


def port_mismatch(pod: Pod, manifest: str) -> list[Finding]:
    """Warn if the probes use the wrong port. The kubelet would kill the scheduler, but only minutes later."""
    port = secure_port(pod.flags)
    actions = (dig(pod.container, name, "httpGet") for name in PROBES)
    https_probes = (each for each in actions if dig(each, "scheme") == "HTTPS")
    if all(each.get("port") in _port_aliases(pod, port) for each in https_probes):
        return []
    message = f"the scheduler listens on port {port}, and its probes use another, so the kubelet will kill it"
    return [Finding("warning", "probes-astray", message, manifest, "Give the probes that port.")]


def parent_mapping(pod: Pod, path: str) -> dict[str, Any]:
    """Return the mapping that holds a dotted path's last key, or a throwaway one if it has been removed."""
    found: Any = pod.container
    try:
        for key in path.split(".")[:-1]:
            found = found[key]
    except (LookupError, TypeError):
        return {}
    return found if isinstance(found, dict) else {}


def _port_aliases(pod: Pod, port: int) -> list[object]:
    """Return the port's number and names, since a probe may use either."""
    declared = mappings_in(pod.container.get("ports"))
    names = (each["name"] for each in declared if each.get("containerPort") == port and "name" in each)
    return [port, *names]


def secure_port(flags: dict[str, str]) -> int:
    given = flags.get("secure-port", "")
    return int(given) if given.isdecimal() else DEFAULT_PORT

"""Keeping a pod's probes pointed at the scheduler when its port or address moves. Pure."""

import itertools
from typing import Any

from schedpatch.config.documents import dig, mappings_in
from schedpatch.model import Finding
from schedpatch.wiring.staticpod.pod import Pod

PROBES = ("livenessProbe", "readinessProbe", "startupProbe")
DEFAULT_PORT = 10259
_WILDCARDS = ("", "0.0.0.0", "::")


def moves(old: Pod, flags: dict[str, str]) -> dict[str, str | int | None]:
    """The fields of `old` that must change for a scheduler with `flags`, by their paths in the container.

    Declared ports stay. The kubelet drops a pod that declares another's port, and no log says why.
    """
    before, after, address = secure_port(old.flags), secure_port(flags), flags.get("bind-address", "")
    moved = address not in (*_WILDCARDS, old.flags.get("bind-address"))
    changes: dict[str, str | int | None] = {}
    for name, kind in itertools.product(PROBES, ("httpGet", "tcpSocket")):
        asked, host = (dig(old.container, name, kind, key) for key in ("port", "host"))
        if after != before and asked in _spellings(old, before):
            changes[f"{name}.{kind}.port"] = after
        if moved and asked in _spellings(old, before) and (host, address) != ("localhost", "127.0.0.1"):
            changes[f"{name}.{kind}.host"] = address
    return changes if after else {}


def strays(pod: Pod, manifest: str) -> list[Finding]:
    """The kubelet kills a scheduler whose probes ask another port, but only minutes after it starts."""
    port = secure_port(pod.flags)
    actions = (dig(pod.container, name, "httpGet") for name in PROBES)
    if all(each.get("port") in _spellings(pod, port) for each in actions if dig(each, "scheme") == "HTTPS"):
        return []
    message = f"the scheduler listens on port {port}, and its probes ask another, so the kubelet will kill it"
    return [Finding("warning", "probes-astray", message, manifest, "Give the probes that port.")]


def holder(pod: Pod, path: str) -> dict[str, Any]:
    """The mapping that has the path's last key. One that somebody has removed since is a throwaway."""
    found: Any = pod.container
    try:
        for key in path.split(".")[:-1]:
            found = found[key]
    except (LookupError, TypeError):
        return {}
    return found if isinstance(found, dict) else {}


def _spellings(pod: Pod, port: int) -> list[object]:
    """A probe may give a port by the name that the container gives it."""
    declared = mappings_in(pod.container.get("ports"))
    names = (each["name"] for each in declared if each.get("containerPort") == port and "name" in each)
    return [port, *names]


def secure_port(flags: dict[str, str]) -> int:
    given = flags.get("secure-port", "")
    return int(given) if given.isdecimal() else DEFAULT_PORT

"""Having an image on the node before the scheduler that needs it is started."""

from __future__ import annotations

import threading
from collections.abc import Sequence

from schedpatch.host import commands
from schedpatch.host.root import Host
from schedpatch.model import Finding

PULL_SECONDS = 600


def fetch(
    host: Host,
    ref: str,
    endpoint: str | None,
    tool_folders: Sequence[str],
    stop: threading.Event,
    *,
    pull: bool,
) -> list[Finding]:
    if crictl := commands.find(host, "crictl", *tool_folders):
        client = [crictl, *(("--runtime-endpoint", endpoint) if endpoint else ())]
        present = commands.run(host, *client, "inspecti", "-q", ref).ok
        pull_command = [*client, "pull", ref]
    elif ctr := commands.find(host, "ctr", *tool_folders):
        address = ("--address", endpoint.removeprefix("unix://")) if endpoint else ()
        client = [ctr, *address, "--namespace", "k8s.io", "images"]
        present = _qualified(ref) in commands.run(host, *client, "list", "-q").output.split()
        pull_command = [*client, "pull", _qualified(ref)]
    else:
        return [
            _missing(
                f"neither crictl nor ctr is installed, so {ref} cannot be pulled ahead", "Install crictl"
            )
        ]

    if present:
        return []
    if not pull:
        return [Finding("note", "image-pull", f"{ref} will be pulled before the scheduler is stopped")]
    pulled = commands.run(host, *pull_command, timeout=PULL_SECONDS, stop=stop)
    return (
        []
        if pulled.ok
        else [_missing(f"cannot pull {ref}: {pulled.complaint}", "Check the name, or load it")]
    )


def _missing(message: str, remedy: str) -> Finding:
    return Finding("error", "image-missing", message, remedy=f"{remedy} on this node.", forceable=True)


def _qualified(ref: str) -> str:
    """ctr takes only full names."""
    first, slash, _ = ref.partition("/")
    if not slash:
        ref = f"docker.io/library/{ref}"
    elif first != "localhost" and not set(first) & set(".:"):
        ref = f"docker.io/{ref}"
    return ref if ":" in ref.rpartition("/")[2] else f"{ref}:latest"

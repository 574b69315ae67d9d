"""Which version a k3s or RKE2 binary is."""

from __future__ import annotations

import mmap
import re
from pathlib import Path

from schedpatch.host import commands
from schedpatch.host.root import Host
from schedpatch.model import KubeVersion
from schedpatch.wiring.server_settings import ServerSettings


def path(host: Host, settings: ServerSettings) -> str:
    """A unit may name it without a folder."""
    named = settings.invocation[0]
    return named if "/" in named else commands.find(host, named) or named


def version(host: Host, settings: ServerSettings) -> KubeVersion | None:
    """Of the binary on disk, which may be newer than the running one."""
    binary = path(host, settings)
    if not host.is_file(binary):
        return None
    if not host.live:
        return linked_version(host.path(binary), settings.program)
    printed = re.search(r"version (\S+)", commands.run(host, binary, "--version", timeout=10).output)
    return KubeVersion.parse(printed[1]) if printed else None


def linked_version(binary: Path, program: str) -> KubeVersion | None:
    """Without running it: the release's name is linked in as text."""
    try:
        with binary.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            found = re.search(rb"v1\.\d{1,3}\.\d{1,3}(?:-rc\d+)?\+" + program.encode(), data)
            return KubeVersion.parse(found[0].decode()) if found else None
    except (OSError, ValueError):
        return None

"""A k3s or RKE2 binary: which version it is, and whether it is the one that runs."""

import mmap
import re
import threading
from dataclasses import dataclass
from pathlib import Path

from schedpatch.host import Host
from schedpatch.model import Finding, KubeVersion
from schedpatch.wiring.rancher.server_settings import ServerSettings, supervisor_for
from schedpatch.wiring.service import services

CLOCK_SLACK_SECONDS = 2
"""A process's start time is known only to about a second."""


@dataclass(frozen=True)
class ServerProgram:
    host: Host
    settings: ServerSettings

    def binary(self) -> None:
        return None

    def prepare(self, image: str | None, stop: threading.Event, *, pull: bool) -> list[Finding]:
        host, settings = self.host, self.settings
        binary = host.resolve_program(settings.invocation[0])
        instance, on_disk = supervisor_for(host, settings).instance(), host.stat(binary)
        if not (instance and on_disk and on_disk.st_ctime > instance.started + CLOCK_SLACK_SECONDS):
            return []
        running = _embedded_version(Path(f"/proc/{instance.pid}/exe"), settings.program)
        if running and running == version(host, settings):
            return []  # A chmod or a new SELinux label changes ctime too.
        name, remedy = settings.service.name, "Finish that upgrade first."
        message = f"was replaced after {name} started, so a restart would also upgrade this server"
        return [Finding("error", "binary-replaced", message, binary, remedy, forceable=True)]


def version(host: Host, settings: ServerSettings) -> KubeVersion | None:
    """Return the version of the binary on disk, which may be newer than the running one."""
    binary = host.resolve_program(settings.invocation[0])
    if not host.is_file(binary):
        return None
    if not host.live:
        return _embedded_version(host.path(binary), settings.program)
    return services.reported_version(host, binary)


def _embedded_version(binary: Path, program: str) -> KubeVersion | None:
    """Find a binary's version by searching its bytes, without running it."""
    try:
        with binary.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            found = re.search(rb"v1\.\d{1,3}\.\d{1,3}(?:-rc\d+)?\+" + program.encode(), data)
            return KubeVersion.parse(found[0].decode()) if found else None
    except (OSError, ValueError):
        return None

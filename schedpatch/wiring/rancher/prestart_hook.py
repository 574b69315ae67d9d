"""The systemd drop-in that re-renders the config for the server binary about to start."""

from schedpatch.host.root import Host
from schedpatch.model import Edit, Finding
from schedpatch.wiring.rancher.server_edit import HEADER
from schedpatch.wiring.service.services import Service


def path(service: Service) -> str:
    return f"/etc/systemd/system/{service.name}.service.d/schedpatch.conf"


def edits(host: Host, service: Service, *, wanted: bool) -> tuple[Edit, ...]:
    program = _program(host, service) if wanted else None
    # The dash keeps a failing or missing schedpatch from holding the server down.
    after = f"{HEADER}[Service]\nExecStartPre=-{program} prestart\n".encode() if program else None
    before = host.read(path(service))
    foreign = before is not None and not before.startswith(HEADER.encode())
    return () if foreign or before == after else (Edit(path(service), "unit", before, after),)


def warnings(host: Host, service: Service) -> tuple[Finding, ...]:
    if _program(host, service):
        return ()
    cause = (
        "OpenRC has no pre-start hook" if service.init == "openrc" else "schedpatch is not on the host's PATH"
    )
    return (
        Finding(
            "warning",
            "no-prestart",
            f"{cause}, so the config is not re-rendered before an upgraded {service.name} starts",
            remedy="Before each upgrade, run: schedpatch plan --kube-version NEXT",
        ),
    )


def _program(host: Host, service: Service) -> str | None:
    return host.program("schedpatch") if service.init == "systemd" else None

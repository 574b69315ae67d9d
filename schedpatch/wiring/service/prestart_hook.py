"""The systemd drop-in that re-renders the config for the server binary about to start."""

from schedpatch.host import Host
from schedpatch.model import Edit, Finding
from schedpatch.wiring.protocol import Rewiring
from schedpatch.wiring.service.services import Service

HEADER = "# Written by schedpatch. Remove it with `schedpatch uninstall`.\n"


def is_ours(content: bytes) -> bool:
    return content.startswith(HEADER.encode())


def path(service: Service) -> str:
    return f"/etc/systemd/system/{service.name}.service.d/schedpatch.conf"


def rewire(host: Host, service: Service, *, wanted: bool) -> Rewiring:
    program = host.find_program("schedpatch") if wanted and service.init == "systemd" else None
    # The dash keeps a failing or missing schedpatch from holding the server down. The plus runs it as root.
    prefix = "-" if service.user in ("", "root", "0") else "-+"
    after = f"{HEADER}[Service]\nExecStartPre={prefix}{program} prestart\n".encode() if program else None
    before = host.read(path(service))
    foreign = before is not None and not is_ours(before)
    edits = () if foreign or before == after else (Edit(path(service), "unit", before, after),)
    findings = (_no_hook_warning(service),) if wanted and not program else ()
    return Rewiring(edits, restart=False, findings=findings)


def _no_hook_warning(service: Service) -> Finding:
    is_openrc = service.init == "openrc"
    cause = "OpenRC has no pre-start hook" if is_openrc else "schedpatch is not on the host's PATH"
    message = f"{cause}, so the config is not re-rendered before an upgraded {service.name} starts"
    remedy = "Before each upgrade, run the plan command with the next version as --kube-version."
    return Finding("warning", "no-prestart", message, remedy=remedy)

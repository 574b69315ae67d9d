"""The systemd drop-in that keeps an upgraded server from starting with a config that it rejects."""

import os

from schedpatch.host import Host
from schedpatch.model import Edit, EditKind, Finding
from schedpatch.wiring.protocol import Rewiring
from schedpatch.wiring.service.services import Service

HEADER = "# Written by schedpatch. Remove it with `schedpatch uninstall`.\n"
SYSTEMD_FOLDER = "/etc/systemd/system"


def is_ours(content: bytes) -> bool:
    return content.startswith(HEADER.encode())


def path(service: Service) -> str:
    return f"{SYSTEMD_FOLDER}/{service.name}.service.d/schedpatch.conf"


def rewire(host: Host, service: Service, *, wanted: bool, script: str | None = None) -> Rewiring:
    """Have the hook run `schedpatch prestart`, or the shell `script` on a host that lacks schedpatch."""
    has_hook, script_path = wanted and service.init == "systemd", path(service).removesuffix("conf") + "sh"
    program = host.find_program("schedpatch") if has_hook else None
    script = script if has_hook and not program else None
    command = f"{program} prestart" if program else script and f"/bin/sh {script_path}"
    # The dash keeps a failing or missing hook from holding the server down. The plus runs it as root.
    prefix = "-" if service.user in ("", "root", "0") else "-+"
    unit = command and f"[Service]\nExecStartPre={prefix}{command}\n"
    edits = (*_edit(host, script_path, "settings", script), *_edit(host, path(service), "unit", unit))
    findings = (_no_hook_warning(service, has_script=bool(script)),) if wanted and not program else ()
    return Rewiring(edits, restart=False, findings=findings)


def _edit(host: Host, file: str, kind: EditKind, text: str | None) -> list[Edit]:
    before, after = host.read(file), os.fsencode(HEADER + text) if text else None
    is_foreign = before is not None and not is_ours(before)
    return [] if is_foreign or before == after else [Edit(file, kind, before, after)]


def _no_hook_warning(service: Service, *, has_script: bool) -> Finding:
    is_openrc = service.init == "openrc"
    cause = "OpenRC has no pre-start hook" if is_openrc else "schedpatch is not on the host's PATH"
    effect = f"the config is not re-rendered before an upgraded {service.name} starts"
    if has_script:
        effect = f"an upgraded {service.name} that rejects the config starts without the patches at first"
    remedy = "Before each upgrade, run the plan command with the next version as --kube-version."
    return Finding("warning", "no-prestart", f"{cause}, so {effect}", remedy=remedy)

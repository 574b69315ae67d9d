"""The systemd units that run `schedpatch repair` when an upgrade rewrites the wiring, and at each boot."""

from collections.abc import Sequence

from schedpatch.host import Host
from schedpatch.model import Edit, Node
from schedpatch.wiring.service.prestart_hook import HEADER, SYSTEMD_FOLDER, is_ours

NAME = "schedpatch-repair"
SERVICE, PATH = f"{SYSTEMD_FOLDER}/{NAME}.service", f"{SYSTEMD_FOLDER}/{NAME}.path"
WANTS = f"{SYSTEMD_FOLDER}/multi-user.target.d/{NAME}.conf"
"""This enables both. Unlike a link, it is a file that a revision can hold."""

_SERVICE = """\
[Unit]
Description=Put schedpatch's patches back after an upgrade
ConditionPathIsDirectory={state}
ConditionFileIsExecutable={program}
StartLimitIntervalSec=0

[Service]
# While the lock is held, the write was schedpatch's own.
ExecCondition=/bin/sh -c '! command -v flock >/dev/null || flock -ns {state} true'
ExecStart={program} repair
KillMode=mixed
TimeoutStopSec=300
"""


def edits(host: Host, node: Node, wiring_edits: Sequence[Edit], state_folder: str) -> list[Edit]:
    """Return the edits that leave the units watching the wiring as `wiring_edits` leave it."""
    written = {edit.path: edit.after for edit in wiring_edits}
    contents = {path: written[path] if path in written else host.read(path) for path in node.wiring_files}
    wired = {path: text for path, text in contents.items() if text and node.config_dir.encode() in text}
    program = host.find_program("systemctl") and host.find_program("schedpatch")
    # No upgrade touches a drop-in of schedpatch's own.
    if not (program and wired) or any(map(is_ours, wired.values())):
        return removal(host)
    watches = "".join(f"PathChanged={path.replace('%', '%%')}\n" for path in wired if path.isprintable())
    texts = {
        SERVICE: _SERVICE.format(program=program, state=state_folder),
        PATH: f"[Unit]\nDescription=Notice an upgrade that erases schedpatch's wiring\n\n[Path]\n{watches}",
        WANTS: f"[Unit]\nWants={NAME}.path {NAME}.service\n",
    }
    return _edits(host, {path: (HEADER + text).encode() for path, text in texts.items()})


def removal(host: Host) -> list[Edit]:
    return _edits(host, dict.fromkeys((WANTS, PATH, SERVICE)))


def _edits(host: Host, wanted: dict[str, bytes | None]) -> list[Edit]:
    found = (Edit(path, "unit", host.read(path), content) for path, content in wanted.items())
    return [each for each in found if each.before != each.after and is_ours(each.before or HEADER.encode())]

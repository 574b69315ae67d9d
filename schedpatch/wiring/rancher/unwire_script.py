"""The pre-start hook for a host without schedpatch, where a server in a crash loop could start no agent."""

import re
import shlex
from importlib import resources

from schedpatch.model import KubeVersion
from schedpatch.wiring.rancher import server_edit
from schedpatch.wiring.rancher.server_settings import ServerSettings
from schedpatch.wiring.service import arguments


def render(wired: ServerSettings, binary: str, version: KubeVersion) -> str:
    """Return the script that removes our flags from `wired`, whose config was rendered for `version`."""
    commands = [["rm", "-f", path] for path in server_edit.only_our_drop_in(wired).files]
    if added := arguments.added_text(wired.service):
        commands.append(["take_out", wired.service.file, *added])
    values = {
        "SERVICE": shlex.quote(wired.service.name),
        "BINARY": shlex.quote(binary),
        "MINOR": str(version.minor),
        "STEPS": "\n".join(map(shlex.join, commands)),
    }
    template = resources.files(__package__).joinpath("unwire.sh").read_text()
    return re.sub("@([A-Z]+)@", lambda match: values[match[1]], template)

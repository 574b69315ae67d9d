"""A revision's undo as a shell script, which needs neither schedpatch nor Python on the node."""

import re
import shlex
from importlib import resources

from schedpatch.host import secrets
from schedpatch.host.processes import COMM_LENGTH
from schedpatch.model import Revision
from schedpatch.store.revisions import FALLBACK_DIRS, FOLDER
from schedpatch.wiring import steps
from schedpatch.wiring.protocol import RestartTraits

NAME = "undo.sh"
DONE_MARK = "undone"


def render(revision: Revision, traits: RestartTraits, user: int) -> bytes:
    """Return the script. `user` is the scheduler's uid, which must be able to read a config with a key."""
    lines = []
    for edit in steps.in_write_order(steps.reverse(revision.edits)):
        digests = sorted(digest or "absent" for digest in edit.possible_digests)
        private = secrets.contains_secret(edit.after or b"")
        owner = user if private and edit.is_config else 0
        lines.append(shlex.join(["put_back", edit.path, "600" if private else "644", str(owner), *digests]))
    lines.append("remove_standby")
    restart = [traits.restart_command] if traits.restart_command and revision.restart else []
    commands = [*steps.unit_commands(steps.reverse(revision.edits)), *restart]
    lines += [f'[ -n "$root" ] || {shlex.join(command)}' for command in commands]
    checkpoint = revision.checkpoint
    values = {
        "NUMBER": str(revision.number),
        "FOLDERS": " ".join(f"{each}/revisions/{revision.number}" for each in (FOLDER, *FALLBACK_DIRS)),
        "STANDBY": shlex.join(checkpoint.supervision.standby if checkpoint else ()),
        "PORT": f"{int(checkpoint.endpoint.rpartition(':')[2]) if checkpoint else 0:04X}",
        "NAMES": " ".join(f"-e {shlex.quote(name[:COMM_LENGTH])}" for name in traits.process_names),
        "STEPS": "\n".join(lines),
    }
    template = resources.files(__package__).joinpath(NAME).read_text()
    return re.sub("@([A-Z]+)@", lambda match: values[match[1]], template).encode("utf-8", "surrogateescape")

"""A revision's undo as a shell script, which needs neither schedpatch nor Python on the node."""

import re
import shlex
from collections.abc import Sequence
from importlib import resources

from schedpatch.host import secrets
from schedpatch.model import Revision
from schedpatch.store.revisions import FALLBACK_DIRS, FOLDER
from schedpatch.wiring import steps

NAME = "undo.sh"
DONE_MARK = "undone"


def render(revision: Revision, restart: Sequence[str], user: int) -> bytes:
    """Return the script. `user` is the scheduler's uid, which must be able to read a config with a key."""
    lines = []
    for edit in steps.in_write_order(steps.reverse(revision.edits)):
        digests = sorted(digest or "absent" for digest in edit.possible_digests)
        private = secrets.contains_secret(edit.after or b"")
        owner = user if private and edit.is_config else 0
        lines.append(shlex.join(["put_back", edit.path, "600" if private else "644", str(owner), *digests]))
    lines.append("remove_standby")
    commands = [restart] if restart and revision.restart else []
    commands[:0] = steps.unit_commands(steps.reverse(revision.edits))
    lines += [f'[ -n "$root" ] || {shlex.join(command)}' for command in commands]
    checkpoint = revision.checkpoint
    values = {
        "NUMBER": str(revision.number),
        "FOLDERS": " ".join(f"{each}/revisions/{revision.number}" for each in (FOLDER, *FALLBACK_DIRS)),
        "STANDBY": shlex.join(checkpoint.supervision.standby if checkpoint else ()),
        "PORT": f"{int(checkpoint.endpoint.rpartition(':')[2]) if checkpoint else 0:04X}",
        "STEPS": "\n".join(lines),
    }
    template = resources.files(__package__).joinpath(NAME).read_text()
    return re.sub("@([A-Z]+)@", lambda match: values[match[1]], template).encode("utf-8", "surrogateescape")

"""A revision's undo as a shell script, which needs neither schedpatch nor Python on the node."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Sequence

from schedpatch.model import Edit, Revision, digest
from schedpatch.store.revisions import RECORD, folder_of

NAME = "undo.sh"
DONE_MARK = "undone"

_PREAMBLE = """\
#!/bin/sh
# Puts back the files that schedpatch revision {number} changed. One that was edited since is left alone.
cd {folder} || exit 1
if [ "$1" = --if-unfinished ]; then
    grep -q '^ "outcome": "pending"' {record} && [ ! -e {done} ] || exit 0
fi

put_back() {{
    backup=backup$1 file=$(readlink -f "$1")
    shift
    staged=${{file%/*}}/.${{file##*/}}.schedpatch-tmp
    now=absent
    [ ! -e "$file" ] || now=$(sha256sum <"$file")
    case " $* " in *" ${{now%% *}} "*) ;; *) echo "left alone: $file"; return ;; esac
    if [ -e "$backup" ]; then
        cp -p "$file" "$staged" 2>/dev/null || cp "$backup" "$staged"
        cat "$backup" >"$staged" && sync && mv "$staged" "$file"
    else
        rm "$file"
    fi
}}

"""


def render(
    revision: Revision, interim_forms: Callable[[Edit], set[bytes]], restart: Sequence[str] | None
) -> bytes:
    lines = []
    for edit in revision.edits:
        if edit.kind == "config" and edit.before is None:
            continue  # Harmless once nothing names it, and fatal to remove if something still does.
        forms = {edit.after, edit.bridge or edit.after, *interim_forms(edit)}
        digests = sorted("absent" if form is None else digest(form) for form in forms)
        lines.append(shlex.join(["put_back", edit.path, *digests]))
    if any(edit.kind == "unit" for edit in revision.edits):
        lines.append("systemctl daemon-reload")
    if restart and revision.restart:
        lines.append(shlex.join(restart))
    preamble = _PREAMBLE.format(
        number=revision.number, folder=folder_of(revision.number), record=RECORD, done=DONE_MARK
    )
    return (preamble + "\n".join([*lines, f"touch {DONE_MARK}", ""])).encode("utf-8", "surrogateescape")

"""A revision's undo as a shell script, which needs neither schedpatch nor Python on the node."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Sequence

from schedpatch.host import secrets
from schedpatch.model import Edit, Revision, digest
from schedpatch.store.revisions import RECORD, folder_of

NAME = "undo.sh"
DONE_MARK = "undone"

_PREAMBLE = """\
#!/bin/sh
# Puts back the files that schedpatch revision {number} changed. One that was edited since is left alone.
cd "$(dirname "$0")" || exit 1
if [ "$1" = --if-unfinished ]; then
    grep -q '^ "outcome": "pending"' {record} && [ ! -e {done} ] || exit 0
fi

# The node's / is mounted elsewhere on a rescue system, or in a copy.
root=
case $PWD in *{folder}) root=$(cd "${{PWD%{folder}}}/" && pwd -P) ;; esac
root=${{root%/}}
umask 022

# put_back PATH MODE OWNER DIGEST...: the mode and owner are for a file that has to be made anew.
put_back() {{
    link=$root$1 backup=backup$1 mode=$2 owner=$3
    shift 3
    file=$(readlink -f "$link") || file=$link
    case $file in "$root"/*) ;; *) fail "$link leads out of $root" ;; esac
    now=$(digest_of "$file")
    [ "$now" != "$(digest_of "$backup")" ] || return 0
    case " $* " in *" $now "*) ;; *) echo "left alone, as it was edited since: $link"; return 0 ;; esac
    staged=${{file%/*}}/.${{file##*/}}.schedpatch-tmp
    if [ ! -e "$backup" ]; then
        rm "$file"
    elif [ -e "$file" ]; then
        rm -f "$staged" && cp -a "$file" "$staged" && cat "$backup" >"$staged" && sync && mv "$staged" "$file"
    else
        mkdir -p "${{file%/*}}" && cp "$backup" "$staged" && chmod "$mode" "$staged" &&
            {{ [ "$owner" = 0 ] || chown "$owner" "$staged"; }} && sync && mv "$staged" "$file"
    fi || {{ rm -f "$staged"; fail "cannot put back $link"; }}
    [ ! -L "$link" ] || touch -h "$link"
    echo "put back: $link"
}}

digest_of() {{
    if [ -e "$1" ]; then sha256sum <"$1" | cut -d' ' -f1; else echo absent; fi
}}

fail() {{
    echo "$1. Mend that, then run this again." >&2
    exit 1
}}

"""


def render(
    revision: Revision,
    interim_forms: Callable[[Edit], set[bytes]],
    restart: Sequence[str] | None,
    *,
    user: int = 0,
) -> bytes:
    """`user` is the scheduler's, who must be able to read a config that holds a key."""
    # A config goes back ahead of what names it. One that was new stays: it is harmless once nothing
    # names it, and fatal to remove if something still does.
    configs = [edit for edit in revision.edits if edit.kind == "config" and edit.before is not None]
    wiring = [edit for edit in reversed(revision.edits) if edit.kind != "config"]
    lines = []
    for edit in (*configs, *wiring):
        forms = {edit.after, edit.bridge or edit.after, *interim_forms(edit)}
        digests = sorted("absent" if form is None else digest(form) for form in forms)
        private = secrets.found_in(edit.before or b"")
        owner = user if private and edit.kind == "config" else 0
        lines.append(shlex.join(["put_back", edit.path, "600" if private else "644", str(owner), *digests]))
    commands = [["systemctl", "daemon-reload"]] if any(edit.kind == "unit" for edit in wiring) else []
    if restart and revision.restart:
        commands.append(list(restart))
    lines += [f'[ -n "$root" ] || {shlex.join(command)}' for command in commands]
    preamble = _PREAMBLE.format(
        number=revision.number, folder=folder_of(revision.number), record=RECORD, done=DONE_MARK
    )
    return (preamble + "\n".join([*lines, f"touch {DONE_MARK}", ""])).encode("utf-8", "surrogateescape")

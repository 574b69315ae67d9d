"""A revision's undo as a shell script, which needs neither schedpatch nor Python on the node."""

import shlex
from collections.abc import Sequence

from schedpatch.host import secrets
from schedpatch.model import Revision
from schedpatch.store.revisions import RECORD, folder_of
from schedpatch.wiring import steps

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


def render(revision: Revision, restart: Sequence[str], user: int) -> bytes:
    """`user` is the scheduler's, who must be able to read a config that holds a key."""
    lines = []
    for edit in steps.in_order(steps.reverse(revision.edits)):
        digests = sorted(form or "absent" for form in edit.forms)
        private = secrets.found_in(edit.after or b"")
        owner = user if private and edit.is_config else 0
        lines.append(shlex.join(["put_back", edit.path, "600" if private else "644", str(owner), *digests]))
    commands = [steps.RELOAD_UNITS] if steps.edits_units(revision.edits) else []
    lines += [
        f'[ -n "$root" ] || {shlex.join(command)}'
        for command in (*commands, *([restart] if restart and revision.restart else []))
    ]
    preamble = _PREAMBLE.format(
        number=revision.number, folder=folder_of(revision.number), record=RECORD, done=DONE_MARK
    )
    return (preamble + "\n".join([*lines, f"touch {DONE_MARK}", ""])).encode("utf-8", "surrogateescape")

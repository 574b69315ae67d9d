#!/bin/sh
# Puts back the files that schedpatch revision @NUMBER@ changed. One that was edited since is left alone.
cd "$(dirname "$0")" || exit 1

is_unfinished() {
    grep -q '^ "outcome": "pending"' revision.json && [ ! -e undone ]
}

# The undo timer runs `--timer LOCK SECONDS [COMMAND...]`. The command, or an agent, may undo the change first.
mode=$1
if [ "$mode" = --timer ]; then
    lock=$2 seconds=$3
    shift 3
    flock "$lock" true
    is_unfinished && "$@"
    is_unfinished || exit 0
    sleep "$seconds"
    flock "$lock" sh undo.sh --if-unfinished || exit
    # A standby places pods until the scheduler is back.
    while [ -e undone ] && sleep 5 && ! flock "$lock" sh undo.sh --if-listening; do :; done
    exit 0
fi
[ "$mode" != --if-unfinished ] || is_unfinished || exit 0

# The node's / is mounted elsewhere on a rescue system, or in a copy.
root=
for home in @FOLDERS@; do
    case $PWD in *"$home") root=$(cd "${PWD%"$home"}/" && pwd -P) ;; esac
done
root=${root%/}
edited=
umask 022

# put_back PATH MODE OWNER DIGEST...: the mode and owner are for a file that has to be made anew.
put_back() {
    link=$root$1 backup=backup$1 permissions=$2 owner=$3
    shift 3
    file=$(readlink -f "$link") || file=$link
    case $file in "$root"/*) ;; *) fail "$link leads out of $root" ;; esac
    now=$(digest_of "$file") staged=$(staged_for "$file")
    rm -f "$staged"
    [ "$now" != "$(digest_of "$backup")" ] || return 0
    case " $* " in *" $now "*) ;; *) echo "left alone, as it was edited since: $link"; edited=1; return 0 ;; esac
    if [ ! -e "$backup" ]; then
        rm "$file"
    elif [ -e "$file" ]; then
        cp -a "$file" "$staged" && cat "$backup" >"$staged" && sync && mv "$staged" "$file"
    else
        mkdir -p "${file%/*}" && cp "$backup" "$staged" && chmod "$permissions" "$staged" &&
            { [ "$owner" = 0 ] || chown "$owner" "$staged"; } && sync && mv "$staged" "$file"
    fi || { rm -f "$staged"; fail "cannot put back $link"; }
    [ ! -L "$link" ] || touch -h "$link"
    echo "put back: $link"
}

remove_own() {
    rm -f "$(staged_for "$root$1")"
    [ "$mode" != --if-unfinished ] && grep -qs '^# Written by schedpatch' "$root$1" || return 0
    [ "$mode" != --if-listening ] || scheduler_listens || exit 1
    if [ "$edited" ]; then echo "left for you to delete once the real scheduler runs: $root$1"; else rm "$root$1"; fi
}

# An open port is not enough: another program may hold it, which keeps the scheduler from starting.
scheduler_listens() {
    grep -hs ':@PORT@ 0*:0000 0A' /proc/net/tcp /proc/net/tcp6 | while read -r _ _ _ _ _ _ _ _ _ inode _; do
        for name in $(grep -lsxF @NAMES@ /proc/[0-9]*/comm); do
            readlink "${name%/comm}"/fd/* | grep -xF "socket:[$inode]"
        done
    done | grep -q .
}

staged_for() {
    printf %s "${1%/*}/.${1##*/}.schedpatch-tmp"
}

digest_of() {
    if [ -e "$1" ]; then sha256sum <"$1" | cut -d' ' -f1; else echo absent; fi
}

fail() {
    echo "$1. Fix that, then run this again." >&2
    exit 1
}

remove_standby() {
    for file in @STANDBY@; do remove_own "$file"; done
}

if [ "$mode" = --if-listening ]; then remove_standby; exit 0; fi
@STEPS@
touch undone

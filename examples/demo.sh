#!/bin/sh
# Plan, apply, status and uninstall on a copy of a sample node. Needs no root and no cluster.
set -eu
sample=$(dirname "$0")/../tests/fixtures/nodes/kubeadm-1.34
node=$(mktemp -d)
trap 'rm -rf "$node"' EXIT
cp -R "$sample/." "$node"

show() {
    printf '\n$ schedpatch %s\n' "$*"
    schedpatch "$@" --root "$node" --offline
}

echo "A sample kubeadm node has been copied to $node; each command gets --root $node --offline."
show plan --extender csi
show apply --extender csi
show status
show uninstall

diff -r "$sample/etc" "$node/etc"
printf '\nThe node is as it was, byte for byte. No live scheduler was involved: only files were edited.\n'

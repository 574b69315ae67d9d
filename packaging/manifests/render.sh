#!/bin/sh
# Write the plain manifests from the chart's defaults, here or into the folder given. Needs helm.
set -eu
here=$(dirname "$0")
out=${1:-$here}

render() {
    yaml=$(helm template schedpatch "$here/../helm/schedpatch" --namespace kube-system --kube-version 1.30.0 "$@")
    echo "# Made from the Helm chart by packaging/manifests/render.sh. See docs/how-to/run-the-agent.md."
    printf '%s\n' "$yaml" | sed -e '/^# Source: /d'
}

# In a folder of its own, so that `kubectl apply -f packaging/manifests` does not retire what it installs.
mkdir -p "$out/uninstall"
render --set retirement.now=true --show-only templates/retire.yaml >"$out/uninstall/retire.yaml"
render --include-crds >"$out/schedpatch.yaml"

"""Checking a rendered config against one node: the files that it needs, and the scheduler's flags."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from schedpatch.config.checks.launch import check_flags, check_gate_needs
from schedpatch.config.documents import references
from schedpatch.config.tables import flags
from schedpatch.config.tables.versions import is_stock
from schedpatch.model import CONFIG_FILE, Finding, LaunchRequirements, Node, Patch, Rendering, State, Target
from schedpatch.model.remedies import advise, command
from schedpatch.operations.session import Session
from schedpatch.verify import faults
from schedpatch.wiring.protocol import Wiring


def with_mounted_files(wiring: Wiring, rendering: Rendering, kubeconfig: str | None) -> Rendering:
    """Add mounts for the files that flags name and the scheduler cannot see, and report missing files."""
    node, needs = wiring.node, rendering.needs
    named = flags.files_in(needs.applied_to(node.base_flags)) | flags.files_in({"kubeconfig": kubeconfig})
    files, findings = [path for path in needs.files if path not in named], []
    for source in needs.mounts.values():
        if not wiring.host.exists(source):
            message = "is to be mounted, and is not on this node"
            findings.append(Finding("error", "file-missing", message, source, "Put it there."))
    for path in files:
        if not wiring.host.is_file(path):
            message = "is named in an extender's tlsConfig, and is not a file on this node"
            findings.append(Finding("error", "file-missing", message, path, "Put it there."))
    for path, name in named.items():
        source_path = needs.mounted_from(path)
        if not source_path and path not in node.added_mounts:
            source_path = wiring.host_path(path)
        if wiring.host.is_file(source_path or path):
            files += [] if source_path else [path]
            if not (source_path or wiring.host_path(path)) and name not in needs.flags:
                message = f"--{name} names {path}, {faults.UNMOUNTED}; schedpatch mounts it"
                findings.append(Finding("warning", "not-mounted", message, node.wiring_files[0]))
        elif source_path or is_stock(_image(node, needs)):  # Another image may hold the file itself.
            findings.append(faults.missing_file(name, source_path or path))
    needs = replace(needs, files=tuple(sorted(set(files))))
    findings += _unmounted_arguments(wiring, rendering, needs)
    return replace(rendering, needs=needs, findings=(*rendering.findings, *findings))


def _unmounted_arguments(
    wiring: Wiring, rendering: Rendering, needs: LaunchRequirements
) -> Iterator[Finding]:
    """Warn of plugins' arguments that look like a path on the node. Only the user knows whether they are."""
    for path, place in references.paths_in_arguments(rendering.trees.get(CONFIG_FILE) or {}):
        is_seen = path in needs.files or needs.mounted_from(path) or wiring.host_path(path)
        if not is_seen and wiring.host.exists(path):
            message = f"names {path} on this node, {faults.UNMOUNTED}"
            remedy = f"If the plugin reads it, add --mount {path}."
            yield Finding("warning", "not-mounted", message, str(place), remedy, retry=f"--mount={path}")


def check_gates(node: Node, patches: Sequence[Patch], needs: LaunchRequirements) -> list[Finding]:
    """Check the gates as a whole. What the scheduler already runs with is only a warning."""
    final = needs.applied_to(node.base_flags)
    where = next((patch.origin for patch in patches if flags.GATES in patch.flags), node.wiring_files[0])
    mismatches = faults.against_api_server(node, final, where)
    if final.get(flags.GATES) == node.flags.get(flags.GATES):
        mismatches = [each.as_warning() for each in mismatches]
    return [*check_gate_needs(final, node.known_version(), where), *mismatches]


def check_kubeconfig(node: Node, target: Target, needs: LaunchRequirements) -> Iterator[Finding]:
    if not (target.kubeconfig or needs.applied_to(node.base_flags).get("master")):
        message = "gives the scheduler no kubeconfig, and neither does its config"
        remedy = "Add --kubeconfig to its flags there, with the path of the scheduler's own."
        yield Finding("error", "no-kubeconfig", message, node.wiring_files[0], remedy, forceable=True)


def check_patch_flags(
    node: Node, state: State, patches: Sequence[Patch], needs: LaunchRequirements
) -> Iterator[Finding]:
    """Check the patches' flags, except those already in use on this Kubernetes version."""
    version = node.known_version()
    is_same_version = state.version is not None and state.version.minor == version.minor
    wired = state.needs.flags if state.needs and is_same_version else {}
    for patch in patches:
        new = {name: value for name, value in patch.flags.items() if wired.get(name) != needs.flags.get(name)}
        for finding in check_flags(new, version, _image(node, needs), patch.origin):
            remedy = advise("Run `{}`, and give it again without that.", command("uninstall", patch.name))
            yield replace(finding, remedy=remedy) if patch in state.patches else finding


def check_base_flags(session: Session, wiring: Wiring, needs: LaunchRequirements) -> list[Finding]:
    node = wiring.node
    kept = {name: value for name, value in node.base_flags.items() if name not in needs.flags}
    # Gates add up, so a patch replaces only those that it sets differently.
    ours = flags.gates_in(needs.flags.get(flags.GATES) or "")
    theirs = flags.gates_in(node.base_flags.get(flags.GATES, "")).items()
    kept[flags.GATES] = ",".join(f"{gate}={on}" for gate, on in theirs if ours.get(gate, on) == on)
    may_ask = session.has_live_scheduler and not session.version
    return faults.in_flags(wiring, kept, _image(node, needs), may_ask=may_ask)


def _image(node: Node, needs: LaunchRequirements) -> str | None:
    return needs.image.ref if needs.image else node.base_image

"""Planning the file edits that take a node to a desired state. Nothing here writes."""

import contextlib
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace

from schedpatch.config import documents
from schedpatch.config.compose import compose
from schedpatch.config.documents import references
from schedpatch.host import Host
from schedpatch.model import CONFIG_FILE, Base, Finding, Node, Patch, Refused, Rendering, Source, Target
from schedpatch.model.plan import Edit, Original, Plan, State, digest
from schedpatch.model.remedies import advise, command
from schedpatch.operations.change import base, node_checks, services
from schedpatch.operations.requests import DesiredState
from schedpatch.operations.session import Session
from schedpatch.store.revisions import FOLDER
from schedpatch.wiring.bridge import with_bridges
from schedpatch.wiring.protocol import Wiring
from schedpatch.wiring.service import repair_units


def make_plan(session: Session, wiring: Wiring, state: State, desired: DesiredState) -> Plan:
    if not desired.installed:
        return _uninstall_plan(wiring, state, desired)
    found, base_findings = base.read(session, wiring, replace(state, adoption=desired.adoption))
    try:
        rendering = render(session, wiring, state, found, desired.patches)
    except Refused as refused:
        raise Refused(*base_findings, *refused.findings) from None
    plan = plan_for(wiring, state, desired, rendering, found)
    flag_findings = node_checks.check_base_flags(session, wiring, rendering.needs)
    return replace(plan, findings=(*base_findings, *plan.findings, *flag_findings))


def render(
    session: Session, wiring: Wiring, state: State, found: Base, patches: Sequence[Patch]
) -> Rendering:
    """Render the config for this node. Problems with the node are findings; bad patches raise `Refused`."""
    node, target, cluster_dns = wiring.node, target_for(wiring, state, found, patches), None
    is_same_base = not found.is_unwired or state.base == base.files_of(found)
    if state.needs and tuple(patches) == state.patches and is_same_base:
        cluster_dns = state.needs.cluster_dns
    rendering = compose(target, found, patches)
    new = {patch.name for patch in patches if patch not in state.patches}
    addresses = services.addresses(session, node, rendering, new)
    if addresses != rendering.needs.addresses:
        rendering = compose(replace(target, addresses=addresses), found, patches)
    rendering = node_checks.with_mounted_files(wiring, rendering, target.kubeconfig)
    rendering = services.with_dns(session, node, rendering, new, cluster_dns)
    findings = [*rendering.findings, *node_checks.check_kubeconfig(node, target, rendering.needs)]
    findings += node_checks.check_patch_flags(node, state, patches, rendering.needs)
    findings += services.warn_of_closed_namespaces(node, rendering, new)
    findings += node_checks.check_gates(node, patches, rendering.needs)
    return replace(rendering, findings=tuple(findings))


def target_for(wiring: Wiring, state: State, found: Base, patches: Sequence[Patch]) -> Target:
    """Return the target. Unchanged patches keep their apiVersion, so a newer schedpatch restarts nothing."""
    target = replace(base.target(wiring, found), addresses=state.addresses)
    is_same_version = state.version and state.version.minor == target.version.minor
    if state.needs and tuple(patches) == state.patches and is_same_version:
        with contextlib.suppress(Refused):
            if config := wiring.host.source(f"{wiring.node.config_dir}/{CONFIG_FILE}"):
                api_version = str(references.read_leniently(config).get("apiVersion", ""))
                return replace(target, api=api_version.rpartition("/")[2])
    return target


def plan_for(wiring: Wiring, state: State, desired: DesiredState, rendering: Rendering, found: Base) -> Plan:
    node = wiring.node
    writes = _config_writes(wiring.host, node, rendering)
    # A file that differs only in spelling, such as a copy made by hand, is already loaded.
    config_changed = any(not _same_data(edit.before, edit.after) for edit in writes)
    rewiring = wiring.rewire(rendering.needs, config_changed=config_changed)
    wiring_edits = rewiring.edits
    if config_changed and node.wired and state.needs:
        wiring_edits = with_bridges(wiring, wiring_edits, state.needs, rendering.needs)
    units = repair_units.edits(wiring.host, node, wiring_edits, FOLDER)
    edits = (*writes, *wiring_edits, *units, *_config_deletions(wiring.host, node, keep=set(rendering.files)))
    created = {*state.created_dirs, *_missing_folders(wiring.host, edits)}
    goal = State(
        patches=desired.patches,
        needs=rendering.needs,
        distro=node.distro,
        method=node.method,
        version=node.version,
        displaced=rewiring.displaced,
        originals=_updated_originals(wiring, state, rewiring.edits),
        created_dirs=tuple(sorted(created, reverse=True)),
        agent_input=desired.agent_input,
        held=desired.held,
        base=base.files_of(found),
        adoption=desired.adoption,
        scheduler=state.scheduler,
    )
    findings = [*rendering.findings, *rewiring.findings]
    if config_changed and node.wired and state.needs is None and any(edit.before for edit in writes):
        path = writes[-1].path
        message = "is in use, but no patches are recorded for it, so its other settings would be lost"
        remedy = advise("The file itself will do as a patch: {}", command("apply", "-f", f"earlier={path}"))
        findings.append(Finding("error", "state-lost", message, path, remedy, forceable=True))
    return Plan(edits, config_changed or rewiring.restart, goal, rendering, tuple(findings))


def _uninstall_plan(wiring: Wiring, state: State, desired: DesiredState) -> Plan:
    rewiring = wiring.rewire(None, config_changed=False)
    edits = [replace(edit, after=_saved_original(state, edit) or edit.after) for edit in rewiring.edits]
    edits += repair_units.removal(wiring.host)
    edits += _config_deletions(wiring.host, wiring.node, keep=set())
    goal = State(distro=wiring.node.distro, agent_input=desired.agent_input, held=desired.held)
    lost = [base.lost_warning(files)] if (files := base.unwired(wiring, state)) else []
    return Plan(tuple(edits), rewiring.restart, goal, None, (*rewiring.findings, *lost))


def _config_writes(host: Host, node: Node, rendering: Rendering) -> list[Edit]:
    paths = {f"{node.config_dir}/{name}": text.encode() for name, text in rendering.files.items()}
    edits = (Edit(path, "config", host.read(path), content) for path, content in paths.items())
    return [edit for edit in edits if edit.before != edit.after]


def _config_deletions(host: Host, node: Node, keep: set[str]) -> list[Edit]:
    unused = {path: host.read(path) for path in node.config_files if posixpath.basename(path) not in keep}
    return [Edit(path, "config", content, None) for path, content in unused.items() if content is not None]


def _saved_original(state: State, edit: Edit) -> bytes | None:
    """Return the file as it was before schedpatch, if nobody else has changed it since."""
    original = state.originals.get(edit.path)
    return original.content if original and original.patched_digest == digest(edit.before or b"") else None


def _updated_originals(wiring: Wiring, state: State, edits: tuple[Edit, ...]) -> dict[str, Original]:
    originals = dict(state.originals)
    removal = wiring.rewire(None, config_changed=False).edits if edits else ()
    unwired = {edit.path: edit.after for edit in removal}
    for edit in edits:
        content = _saved_original(state, edit) or unwired.get(edit.path, edit.before)
        originals.pop(edit.path, None)
        if content and edit.after and content != edit.after:
            originals[edit.path] = Original(content, digest(edit.after))
    return originals


def _missing_folders(host: Host, edits: tuple[Edit, ...]) -> Iterator[str]:
    for edit in edits:
        folder = posixpath.dirname(edit.path)
        while not host.exists(folder):
            yield folder
            folder = posixpath.dirname(folder)


def _same_data(one: bytes | None, other: bytes | None) -> bool:
    try:
        first, second = (documents.load(Source("", (each or b"").decode())) for each in (one, other))
    except (Refused, UnicodeError):
        return False
    return bool(first == second)

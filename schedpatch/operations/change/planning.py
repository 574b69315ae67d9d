"""From a node and a desired state to a plan. Reads files; writes nothing."""

import posixpath
from collections.abc import Iterator
from dataclasses import replace

from schedpatch.config import documents
from schedpatch.config.compose import compose
from schedpatch.host import Host
from schedpatch.model import Edit, Finding, Node, Original, Plan, Refused, Rendering, Source, State, digest
from schedpatch.operations.change import base
from schedpatch.operations.requests import DesiredState
from schedpatch.operations.session import Session
from schedpatch.wiring.bridge import bridged
from schedpatch.wiring.protocol import Wiring


def make_plan(session: Session, wiring: Wiring, state: State, desired: DesiredState) -> Plan:
    if not desired.installed:
        return _removal(wiring, state, desired)
    found, missing = base.read(session, wiring)
    try:
        rendering = compose(base.target(wiring, found), found, desired.patches)
    except Refused as refused:
        raise Refused(*missing, *refused.findings) from None
    plan = plan_for(wiring, state, desired, rendering)
    return replace(plan, findings=(*missing, *plan.findings))


def plan_for(wiring: Wiring, state: State, desired: DesiredState, rendering: Rendering) -> Plan:
    node = wiring.node
    writes = _config_writes(wiring.host, node, rendering)
    # A file that differs only in spelling, such as a copy made by hand, is already loaded.
    config_changed = any(not _same_data(edit.before, edit.after) for edit in writes)
    rewiring = wiring.rewire(rendering.needs, config_changed=config_changed)
    wires = rewiring.edits
    if config_changed and node.wired and state.needs:
        wires = bridged(wiring, wires, state.needs, rendering.needs)
    edits = (*writes, *wires, *_retirements(wiring.host, node, keep=set(rendering.files)))
    created = {*state.created_dirs, *_missing_folders(wiring.host, edits)}
    goal = State(
        patches=desired.patches,
        needs=rendering.needs,
        distro=node.distro,
        method=node.method,
        version=node.version,
        displaced=rewiring.displaced,
        originals=_originals(wiring, state, rewiring.edits),
        created_dirs=tuple(sorted(created, reverse=True)),
        agent_input=desired.agent_input,
        held=desired.held,
    )
    findings = [*rendering.findings, *rewiring.findings, *_missing_files(wiring.host, rendering)]
    if config_changed and node.wired and state.needs is None and any(edit.before for edit in writes):
        message = (
            "is in use, but no patches are recorded for it, so whatever it holds beyond these would be lost"
        )
        remedy = "Give every patch in one apply; the file itself will do, with -f NAME=FILE."
        findings.append(Finding("error", "state-lost", message, writes[-1].path, remedy, forceable=True))
    return Plan(edits, config_changed or rewiring.restart, goal, rendering, tuple(findings))


def _removal(wiring: Wiring, state: State, desired: DesiredState) -> Plan:
    rewiring = wiring.rewire(None, config_changed=False)
    edits = [replace(edit, after=_original(state, edit) or edit.after) for edit in rewiring.edits]
    edits += _retirements(wiring.host, wiring.node, keep=set())
    goal = State(distro=wiring.node.distro, agent_input=desired.agent_input, held=desired.held)
    return Plan(tuple(edits), rewiring.restart, goal, None, rewiring.findings)


def _config_writes(host: Host, node: Node, rendering: Rendering) -> list[Edit]:
    paths = {f"{node.config_dir}/{name}": text.encode() for name, text in rendering.files.items()}
    edits = (Edit(path, "config", host.read(path), content) for path, content in paths.items())
    return [edit for edit in edits if edit.before != edit.after]


def _retirements(host: Host, node: Node, keep: set[str]) -> list[Edit]:
    surplus = {path: host.read(path) for path in node.config_files if posixpath.basename(path) not in keep}
    return [Edit(path, "config", content, None) for path, content in surplus.items() if content is not None]


def _original(state: State, edit: Edit) -> bytes | None:
    """The file as it was before schedpatch, if nobody else has touched it since."""
    original = state.originals.get(edit.path)
    return original.content if original and original.patched_digest == digest(edit.before or b"") else None


def _originals(wiring: Wiring, state: State, edits: tuple[Edit, ...]) -> dict[str, Original]:
    originals = dict(state.originals)
    removal = wiring.rewire(None, config_changed=False).edits if edits else ()
    unwired = {edit.path: edit.after for edit in removal}
    for edit in edits:
        content = _original(state, edit) or unwired.get(edit.path, edit.before)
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


def _missing_files(host: Host, rendering: Rendering) -> list[Finding]:
    message = "is named in an extender's tlsConfig, and is not a file on this node"
    missing = (path for path in rendering.needs.files if not host.is_file(path))
    return [Finding("error", "file-missing", message, path, "Put it there.") for path in missing]


def _same_data(one: bytes | None, other: bytes | None) -> bool:
    try:
        first, second = (documents.load(Source("", (each or b"").decode())) for each in (one, other))
    except (Refused, UnicodeError):
        return False
    return bool(first == second)

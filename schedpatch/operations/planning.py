"""From a node and a wish to a plan. Reads files; writes nothing."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from dataclasses import replace

from schedpatch.config import documents, flags
from schedpatch.config.compose import compose
from schedpatch.host.root import Host
from schedpatch.model import (
    Edit,
    Finding,
    Needs,
    Node,
    Original,
    Plan,
    Refused,
    Rendering,
    Source,
    State,
    digest,
)
from schedpatch.operations.base import Footing
from schedpatch.operations.requests import Wish
from schedpatch.operations.session import Session
from schedpatch.wiring.protocol import Wiring


def make_plan(session: Session, wiring: Wiring, state: State, wish: Wish) -> Plan:
    if not wish.installed:
        return _removal(session.host, wiring, state, wish)
    footing = Footing(session, wiring)
    base = footing.base()
    try:
        rendering = compose(footing.target(base), base, wish.patches)
    except Refused as refused:
        raise Refused(*footing.findings, *refused.findings) from None
    plan = plan_for(session.host, wiring, state, wish, rendering)
    return replace(plan, findings=(*footing.findings, *plan.findings))


def plan_for(host: Host, wiring: Wiring, state: State, wish: Wish, rendering: Rendering) -> Plan:
    node = wiring.node
    writes = _config_writes(host, node, rendering)
    # A file that differs only in spelling, such as a copy made by hand, is already loaded.
    config_changed = any(not _same_data(edit.before, edit.after) for edit in writes)
    rewiring = wiring.rewire(rendering.needs, config_changed=config_changed)
    wires = rewiring.edits
    if config_changed and node.wired and state.needs:
        wires = _bridged(wiring, wires, state.needs, rendering.needs)
    edits = (*writes, *wires, *_retirements(host, node, keep=set(rendering.files)))
    goal = State(
        patches=wish.patches,
        needs=rendering.needs,
        distro=node.distro,
        method=node.method,
        version=node.version,
        displaced=rewiring.displaced,
        originals=_originals(wiring, state, rewiring.edits),
        created_dirs=tuple(sorted({*state.created_dirs, *_missing_folders(host, edits)}, reverse=True)),
        agent_input=wish.agent_input,
        held=wish.held,
    )
    findings = [*rendering.findings, *rewiring.findings, *_missing_files(host, rendering)]
    if config_changed and node.wired and state.needs is None and any(edit.before for edit in writes):
        message = (
            "is in use, but no patches are recorded for it, so whatever it holds beyond these would be lost"
        )
        remedy = "Give every patch in one apply; the file itself will do, with -f NAME=FILE."
        findings.append(Finding("error", "state-lost", message, writes[-1].path, remedy, forceable=True))
    return Plan(edits, config_changed or rewiring.restart, goal, rendering, tuple(findings))


def _removal(host: Host, wiring: Wiring, state: State, wish: Wish) -> Plan:
    rewiring = wiring.rewire(None, config_changed=False)
    edits = [replace(edit, after=_original(state, edit) or edit.after) for edit in rewiring.edits]
    edits += _retirements(host, wiring.node, keep=set())
    goal = State(distro=wiring.node.distro, agent_input=wish.agent_input, held=wish.held)
    return Plan(tuple(edits), rewiring.restart, goal, None, rewiring.findings)


def _bridged(wiring: Wiring, edits: tuple[Edit, ...], old: Needs, new: Needs) -> tuple[Edit, ...]:
    """A server may start at any moment, so while the config changes its settings must suit either one."""
    gates = flags.join_gates(*(needs.flags.get("feature-gates") or "" for needs in (old, new)))
    # The old flags stay, since the new ones may name a file that is not there yet.
    both = replace(
        old,
        flags=old.flags | ({"feature-gates": gates} if gates else {}),
        files=tuple(dict.fromkeys((*new.files, *old.files))),
        image=new.image or old.image,
    )
    provisions = [(needs.files, needs.image, needs.flags.get("feature-gates")) for needs in (old, new)]
    if provisions[0] == provisions[1] or all(edit.kind == "manifest" for edit in edits):
        return edits
    try:
        forms = {edit.path: edit.after for edit in wiring.rewire(both, config_changed=True).edits}
    except Refused:  # What the old config needed can no longer be had, so there is nothing to span.
        return edits
    return tuple(
        edit if edit.kind == "manifest" else replace(edit, bridge=forms.get(edit.path, edit.before))
        for edit in edits
    )


def _config_writes(host: Host, node: Node, rendering: Rendering) -> list[Edit]:
    paths = {f"{node.config_dir}/{name}": text.encode() for name, text in rendering.files.items()}
    edits = (Edit(path, "config", host.read(path), content) for path, content in paths.items())
    return [edit for edit in edits if edit.before != edit.after]


def _retirements(host: Host, node: Node, keep: set[str]) -> list[Edit]:
    surplus = (path for path in node.own_files if posixpath.basename(path) not in keep)
    return [
        Edit(path, "config", content, None) for path in surplus if (content := host.read(path)) is not None
    ]


def _original(state: State, edit: Edit) -> bytes | None:
    """The file as it was before schedpatch, if nobody else has touched it since."""
    original = state.originals.get(edit.path)
    return original.content if original and original.patched_digest == digest(edit.before or b"") else None


def _originals(wiring: Wiring, state: State, edits: tuple[Edit, ...]) -> dict[str, Original]:
    originals = dict(state.originals)
    unwired = (
        {edit.path: edit.after for edit in wiring.rewire(None, config_changed=False).edits} if edits else {}
    )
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
    return [
        Finding(
            "error",
            "file-missing",
            "is named in an extender's tlsConfig, and is not a file on this node",
            path,
            "Put it there.",
        )
        for path in rendering.needs.files
        if not host.is_file(path)
    ]


def _same_data(one: bytes | None, other: bytes | None) -> bool:
    try:
        first, second = (documents.load(Source("", (each or b"").decode())) for each in (one, other))
    except (Refused, UnicodeError):
        return False
    return bool(first == second)

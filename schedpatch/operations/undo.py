"""Putting back a revision that cannot be kept. It runs no checks and needs no API server."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from schedpatch.host.clock import ChangeFailed, Clock
from schedpatch.model import Edit, Finding, Outcome, Refused, Revision, State, Stranded
from schedpatch.operations import dead_man, leftovers, writer
from schedpatch.operations.session import Session
from schedpatch.store import undo_script
from schedpatch.store.revisions import Store, folder_of
from schedpatch.verify import health
from schedpatch.verify.proof import Proof
from schedpatch.wiring.protocol import Wiring


def undo(session: Session, store: Store, revision: Revision, outcome: Outcome, failure: str) -> str | None:
    """Returns what is wrong with the scheduler afterwards. Raises `Stranded` if the files are not back."""
    previous = store.state()
    session = replace(session, method=None)  # This command's choice is not the one being gone back to.
    session.progress("Rolling back")
    try:
        wiring = session.detect(replace(revision.state, method=previous.method or revision.state.method))
        edits = _reversal(session, wiring, revision, previous)
        problem = _put_back(session, wiring, revision, previous, edits)
    except (ChangeFailed, Refused) as error:
        raise Stranded(
            Finding("error", "change-failed", failure),
            Finding(
                "error",
                "undo-failed",
                f"the previous files could not be put back: {error}",
                remedy=by_hand(revision),
            ),
        ) from error
    # Cleared while the journal is open, so that a crash here leaves the rest to the next command.
    written = [edit for edit in revision.edits if not edit.retires_config]
    leftovers.clear(session, wiring.node, [*edits, *written], revision.state.created_dirs)
    with contextlib.suppress(OSError):  # On a full disk it stays pending, and the next command closes it.
        store.finish(replace(revision, outcome=outcome, failure=failure))
    return problem


def by_hand(revision: Revision) -> str:
    folder = folder_of(revision.number)
    return (
        f"Mend that, then run `schedpatch apply`, or without schedpatch, `sh {folder}/{undo_script.NAME}`. "
        f"The previous files are under {folder}/backup."
    )


def _reversal(session: Session, wiring: Wiring, revision: Revision, previous: State) -> list[Edit]:
    edits = []
    configs = [edit for edit in revision.edits if edit.kind == "config"]
    # Last first, so that wiring which moved between two files is never in neither.
    for edit in (*configs, *(edit for edit in reversed(revision.edits) if edit.kind != "config")):
        now = session.host.read(edit.path)
        if now == edit.before or (edit.retires_config and now is not None):
            continue
        if edit.kind == "config" or is_as_written(wiring, edit, now):
            edits.append(replace(edit, before=now, after=edit.before))
            continue
        # Somebody has edited it since: only our part is taken back. If they took our wiring out, as an
        # upgrade does, the previous config may not suit what they wrote, so it stays out.
        was_wired = leftovers.mentions(edit.before, wiring.node.config_dir)
        if wiring.node.wired or not was_wired:
            rewiring = wiring.rewire(previous.needs if was_wired else None, config_changed=True)
            edits += [each for each in rewiring.edits if each.path == edit.path]
    return edits


def is_as_written(wiring: Wiring, edit: Edit, content: bytes | None) -> bool:
    return content in (edit.after, edit.bridge or edit.after) or content in wiring.supervisor.interim_forms(
        edit
    )


def _put_back(
    session: Session, wiring: Wiring, revision: Revision, previous: State, edits: list[Edit]
) -> str | None:
    host, supervisor = session.host, wiring.supervisor
    files = writer.Writer(host, wiring.node)
    writes = [edit for edit in edits if not edit.retires_config]
    if not (host.live and revision.restart and _needs_restart(session, wiring, revision, writes)):
        files.write_all(writes)
        writer.reload_units(host, revision.edits)
        return health.check(session.detect(previous)).problem if host.live else None

    clock = Clock(session.timeout or supervisor.default_timeout)  # Deaf to signals: this is the way out.
    launch = supervisor.restart(writes, files.write, clock)
    writer.reload_units(host, revision.edits)
    restored = session.detect(previous)
    proof = Proof(host, restored, launch, clock, session.progress)
    try:
        proof.of_stability(proof.of_health())
    except ChangeFailed as error:
        # The old process may never have been stopped, if the kubelet is not doing its work.
        now = health.check(restored)
        return (
            None
            if now.instance and now.instance.identity == revision.instance and not now.problem
            else str(error)
        )
    return None


def _needs_restart(session: Session, wiring: Wiring, revision: Revision, writes: list[Edit]) -> bool:
    supervisor = wiring.supervisor
    if supervisor.absence() or (not writes and dead_man.has_acted(session.host, revision.number)):
        return False
    if any(edit.kind == "manifest" for edit in writes):
        return True
    running = supervisor.instance()
    return running is None or running.identity != revision.instance

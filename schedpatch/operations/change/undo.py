"""Undoing a change, or finishing a dead uninstall, from its journal: no checks, and no API server.

The node is detected only to keep an edit that somebody else has made since.
"""

import contextlib
from dataclasses import replace

from schedpatch.host import ChangeFailed
from schedpatch.model import Finding, Outcome, Refused, Revision, Stranded, advise
from schedpatch.model.remedies import APPLY, ROLLBACK
from schedpatch.operations.change import undo_timer
from schedpatch.operations.change.replay import Replay
from schedpatch.operations.session import Session
from schedpatch.store import lock, undo_script
from schedpatch.store.revisions import FOLDER, Store
from schedpatch.wiring.protocol import Supervisor


def recover(session: Session, store: Store) -> list[Finding]:
    """Close the journal of a command that died. The lock must be held."""
    revision = store.pending()
    if revision is None:
        return []
    ending = "undone"
    if revision.uninstalls:
        _finish_uninstall(session, store, revision)
        ending = "finished"
    elif problem := undo(session, store, revision, "interrupted", "its command died before finishing"):
        ending = f"undone, but {problem}"
    message = f"revision {revision.number} ({revision.command}) was left unfinished, and has been {ending}"
    return [Finding("warning", "recovered", message)]


def unfinished(session: Session, pending: Revision) -> Finding:
    what = f"revision {pending.number} ({pending.command})"
    if lock.is_held(session.host):
        return Finding("warning", "in-progress", f"{what} is being carried out right now")
    if undo_timer.has_fired(session.host, pending.number):
        message = f"{what} was left unfinished, and its undo script has run"
        return Finding("error", "unfinished", message, remedy=advise("Run `{}` to record that.", APPLY))
    remedy = advise("Run `{}`, which first {} it.", APPLY, "finishes" if pending.uninstalls else "undoes")
    return Finding("error", "unfinished", f"{what} was left unfinished", remedy=remedy)


def undo(session: Session, store: Store, revision: Revision, outcome: Outcome, failure: str) -> str | None:
    """Undo a change, and return what is then wrong with the scheduler. Raises `Stranded` if it cannot."""
    try:
        replay = _replay(session, store, revision, forwards=False)
        problem = replay.run()
    except (ChangeFailed, Refused) as error:
        failed = Finding("error", "change-failed", failure)
        raise Stranded(failed, _undo_failed(store.folder_of(revision.number), error)) from error
    with contextlib.suppress(OSError):  # On a full disk it stays pending, and the next command closes it.
        replay.journal.close(outcome, failure)
    return problem


def _finish_uninstall(session: Session, store: Store, revision: Revision) -> None:
    try:
        replay = _replay(session, store, revision, forwards=True)
        problem = replay.run()
    except (ChangeFailed, Refused) as error:
        raise Stranded(_undo_failed(store.folder_of(revision.number), error)) from error
    failure = problem if replay.restarted and problem else ""
    replay.journal.commit(failure)
    if failure:
        raise Stranded(down_after_uninstall(replay.supervisor(), failure))


def _replay(session: Session, store: Store, revision: Revision, *, forwards: bool) -> Replay:
    def progress(step: str) -> None:
        with contextlib.suppress(Exception):  # The caller's callback may be what failed the change.
            session.progress(step)

    progress("Finishing an earlier uninstall" if forwards else "Rolling back")
    return Replay(replace(session, progress=progress, lenient=True), store, revision, forwards=forwards)


def fallback_dir_warnings(store: Store) -> list[Finding]:
    if not (elsewhere := store.in_fallback_dir()):
        return []
    latest = elsewhere[max(elsewhere)]
    caveat = ", which a reboot empties" if latest.startswith("/run/") else ""
    message = f"cannot be written, so the latest revision is in {latest}{caveat}"
    return [Finding("warning", "state-spilled", message, FOLDER, advise("Fix that, then run `{}`.", APPLY))]


def down_after_uninstall(supervisor: Supervisor, failure: str) -> Finding:
    remedy = advise("Look at `{}`. `{}` brings the patches back.", supervisor.traits.log_command, ROLLBACK)
    return Finding("error", "not-recovered", f"schedpatch's wiring is removed, but {failure}", remedy=remedy)


def _undo_failed(folder: str, error: Exception) -> Finding:
    by_hand = f"`sh {folder}/{undo_script.NAME}`. The previous files are under {folder}/backup"
    remedy = advise("Fix that, then run `{}`, or without schedpatch, {}.", APPLY, by_hand)
    message = f"the previous files could not be put back: {error}"
    return Finding("error", "undo-failed", message, remedy=remedy)

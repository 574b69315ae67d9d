"""Listing a node's revisions, and choosing the one to roll back to."""

from dataclasses import dataclass

from schedpatch.host import Host
from schedpatch.model import Finding, Outcome, Refused, Revision, advise, refusal
from schedpatch.model.remedies import HISTORY, UNINSTALL
from schedpatch.store.format import Damaged
from schedpatch.store.revisions import Store


@dataclass(frozen=True)
class RevisionRecord:
    number: int
    time: str
    command: str
    outcome: Outcome
    verified: bool
    proofs: list[str]
    patches: list[str]
    files: list[str]
    failure: str


@dataclass(frozen=True)
class HistoryResult:
    revisions: list[RevisionRecord]
    """Oldest first."""
    findings: list[Finding]


def list_revisions(host: Host) -> HistoryResult:
    store, records = Store(host, skip_damaged=True), []
    for each in store.newest_first():
        patches, files = [patch.name for patch in each.state.patches], [edit.path for edit in each.edits]
        facts = (each.number, each.time, each.command, each.outcome, each.verified)
        records.append(RevisionRecord(*facts, list(each.proofs), patches, files, each.failure))
    damaged = sorted(set(store.numbers()) - {each.number for each in records})
    warnings = [Finding("warning", "state-damaged", f"revision {each} is damaged") for each in damaged]
    return HistoryResult(records[::-1], warnings)


def kept_revision(store: Store, number: int) -> Revision:
    """Return the revision with this number, or refuse if there is none or it never took effect."""
    if number not in store.numbers():
        kept = ", ".join(str(each.number) for each in reversed(list(store.kept())))
        choices = f"Those that took effect are {kept}. " if kept else ""
        raise _no_such_revision(f"there is no revision {number}", advise("{}See `{}`.", choices, HISTORY))
    revision = store.read(number)
    if revision.outcome != "kept":
        message = f"revision {number} never took effect: {revision.failure or revision.outcome}"
        raise _no_such_revision(message, advise("Choose one that `{}` shows as kept.", HISTORY))
    return revision


def previous_revision(store: Store) -> Revision | None:
    """Return the last kept revision whose patches differ from today's, or None if there never was one."""
    current = next(store.kept(), None)
    if current is None:
        raise _no_such_revision("nothing has been applied here", "There is nothing to roll back.")
    for number in (each for each in store.numbers() if each < current.number):
        try:
            revision = store.read(number)
        except Damaged:
            message = f"revision {number}, which may be the previous one, is damaged"
            remedy = advise("Name one from `{}`, or use `{}`.", HISTORY, UNINSTALL)
            raise _no_such_revision(message, remedy) from None
        if revision.outcome == "kept" and not revision.state.has_same_patches(current.state):
            return revision
    return None  # Pruning never deletes the previous revision.


def _no_such_revision(message: str, remedy: str) -> Refused:
    return refusal("no-such-revision", message, remedy=remedy)

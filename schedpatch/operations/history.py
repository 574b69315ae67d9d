"""Listing a node's revisions, and choosing the one to roll back to."""

from dataclasses import dataclass

from schedpatch.host import Host
from schedpatch.model import Finding, Outcome, Revision, advise, refusal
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


def read(host: Host) -> HistoryResult:
    store, records = Store(host, skip_damaged=True), []
    for each in store.newest_first():
        patches, files = [patch.name for patch in each.state.patches], [edit.path for edit in each.edits]
        facts = (each.number, each.time, each.command, each.outcome, each.verified)
        records.append(RevisionRecord(*facts, list(each.proofs), patches, files, each.failure))
    damaged = sorted(set(store.numbers()) - {each.number for each in records})
    warnings = [Finding("warning", "state-damaged", f"revision {each} is damaged") for each in damaged]
    return HistoryResult(records[::-1], warnings)


def chosen(store: Store, number: int | None) -> Revision | None:
    return previous(store) if number is None else numbered(store, number)


def numbered(store: Store, number: int) -> Revision:
    if number not in store.numbers():
        kept = ", ".join(str(each.number) for each in reversed(list(store.kept())))
        remedy = f"Those that took effect are {kept}. " if kept else ""
        raise refusal(
            "no-such-revision",
            f"there is no revision {number}",
            remedy=advise("{}See `{}`.", remedy, HISTORY),
        )
    revision = store.read(number)
    if revision.outcome != "kept":
        message = f"revision {number} never took effect: {revision.failure or revision.outcome}"
        raise refusal(
            "no-such-revision", message, remedy=advise("Choose one that `{}` shows as kept.", HISTORY)
        )
    return revision


def previous(store: Store) -> Revision | None:
    """The last kept revision with other patches than now, which passes over repairs. None is no patches."""
    current = next(store.kept(), None)
    if current is None:
        raise refusal(
            "no-such-revision", "nothing has been applied here", remedy="There is nothing to roll back."
        )
    for number in (each for each in store.numbers() if each < current.number):
        try:
            revision = store.read(number)
        except Damaged:
            remedy = advise("Name one from `{}`, or use `{}`.", HISTORY, UNINSTALL)
            raise refusal(
                "no-such-revision",
                f"revision {number}, which may be the previous one, is damaged",
                remedy=remedy,
            ) from None
        if revision.outcome == "kept" and not revision.state.has_same_patches(current.state):
            return revision
    return None  # Pruning spares the previous one, so there never was any.

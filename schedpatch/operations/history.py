"""Choosing the revision to roll back to."""

from schedpatch.model import Revision, advise, refusal
from schedpatch.model.remedies import HISTORY, UNINSTALL
from schedpatch.store.format import Damaged
from schedpatch.store.revisions import Store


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

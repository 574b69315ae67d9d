"""Choosing the revision to roll back to."""

from schedpatch.model import Revision, refusal
from schedpatch.store.format import Damaged
from schedpatch.store.revisions import Store

CODE = "no-such-revision"


def chosen(store: Store, number: int | None) -> Revision | None:
    return previous(store) if number is None else numbered(store, number)


def numbered(store: Store, number: int) -> Revision:
    if number not in store.numbers():
        kept = ", ".join(str(each.number) for each in reversed(list(store.kept())))
        remedy = f"Those that took effect are {kept}. " if kept else ""
        raise refusal(CODE, f"there is no revision {number}", remedy=f"{remedy}See `schedpatch history`.")
    revision = store.read(number)
    if revision.outcome != "kept":
        message = f"revision {number} never took effect: {revision.failure or revision.outcome}"
        raise refusal(CODE, message, remedy="Choose one that `schedpatch history` shows as kept.")
    return revision


def previous(store: Store) -> Revision | None:
    """The last kept revision with other patches than now, which passes over repairs. None is no patches."""
    current = next(store.kept(), None)
    if current is None:
        raise refusal(CODE, "nothing has been applied here", remedy="There is nothing to roll back.")
    for number in (each for each in store.numbers() if each < current.number):
        try:
            revision = store.read(number)
        except Damaged:
            remedy = "Name one from `schedpatch history`, or use `schedpatch uninstall`."
            raise refusal(
                CODE, f"revision {number}, which may be the previous one, is damaged", remedy=remedy
            ) from None
        if revision.outcome == "kept" and not revision.state.asks_the_same(current.state):
            return revision
    return None  # Pruning spares the previous one, so there never was any.

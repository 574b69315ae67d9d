"""Choosing the revision to roll back to."""

from __future__ import annotations

from schedpatch.model import Refused, Revision, refusal
from schedpatch.store.revisions import Store


def numbered(store: Store, number: int) -> Revision:
    if number not in store.numbers():
        raise _none(f"there is no revision {number}", "See `schedpatch history`.")
    revision = store.read(number)
    if revision.outcome != "kept":
        message = f"revision {number} never took effect: {revision.failure or revision.outcome}"
        raise _none(message, "Choose one that `schedpatch history` shows as kept.")
    return revision


def previous(store: Store) -> Revision | None:
    """The last kept revision with other patches than now, which passes over repairs. None is no patches."""
    kept = list(store.kept())
    if not kept:
        raise _none("nothing has been applied here", "There is nothing to roll back.")
    earlier = next((each for each in kept if not each.state.asks_the_same(kept[0].state)), None)
    if earlier is None and 1 not in store.numbers():
        raise _none("every revision that is still kept has these patches", "Use `schedpatch uninstall`.")
    return earlier


def _none(message: str, remedy: str) -> Refused:
    return refusal("no-such-revision", message, remedy=remedy)

"""Look up which flags and feature gates real schedulers accepted, as recorded in measured.txt."""

from functools import cache
from importlib import resources

from schedpatch.model import KubeVersion

FILE = "measured.txt"
ANY, ABSENT, ONLY = "+", ".", {True: "t", False: "f"}  # Takes any value, is unknown, takes only that value.


@cache
def _table() -> tuple[list[int], dict[str, str]]:
    text = resources.files(__package__).joinpath(FILE).read_text()
    versions, *rows = (line.split() for line in text.splitlines() if not line.startswith("#"))
    return [each.minor for each in map(KubeVersion.parse, versions) if each], {name: s for s, name in rows}


def names() -> list[str]:
    """Return every flag, with its dashes, and every feature gate."""
    return list(_table()[1])


def results(name: str) -> dict[int, str]:
    """Return the symbol for each measured minor version, oldest first."""
    minors, rows = _table()
    return dict(zip(minors, rows.get(name, ABSENT * len(minors)), strict=True))


def nearest(name: str, minor: int) -> tuple[str | None, str | None]:
    """Return the symbols of the nearest measured versions at or below and at or above `minor`."""
    row = results(name)
    before = (row[each] for each in reversed(row) if each <= minor)
    after = (row[each] for each in row if each >= minor)
    return next(before, None), next(after, None)

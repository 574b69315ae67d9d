"""Which flags and feature gates real schedulers took, for the versions that were asked."""

from functools import cache
from importlib import resources
from typing import NamedTuple

from schedpatch.model import KubeVersion

FILE = "measured.txt"
ANY, ABSENT, ONLY = "+", ".", {True: "t", False: "f"}


class Mark(NamedTuple):
    minor: int
    mark: str


@cache
def _table() -> tuple[list[int], dict[str, str]]:
    text = resources.files(__package__).joinpath(FILE).read_text()
    versions, *rows = (line.split() for line in text.splitlines() if not line.startswith("#"))
    return [each.minor for each in map(KubeVersion.parse, versions) if each], {name: m for m, name in rows}


def names() -> list[str]:
    """A flag has its dashes."""
    return list(_table()[1])


def marks(name: str) -> list[Mark]:
    """Oldest first."""
    minors, rows = _table()
    return list(map(Mark, minors, rows.get(name, ABSENT * len(minors))))


def around(name: str, minor: int) -> tuple[str | None, str | None]:
    """The marks of the nearest versions that are no newer and no older. None where there is no such."""
    row = marks(name)
    before = (each.mark for each in reversed(row) if each.minor <= minor)
    after = (each.mark for each in row if each.minor >= minor)
    return next(before, None), next(after, None)

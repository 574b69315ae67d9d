"""Which flags and feature gates each minor version takes.

measured.txt records what real schedulers did. Each later minor has a file in minors/, which lists its gates,
and the flags that it adds or removes. A partial file lists only the changes that are known.
"""

import csv
from functools import cache
from importlib import resources
from typing import NamedTuple

from schedpatch.config.tables.flags import gate, gates_in
from schedpatch.model import KubeVersion

MEASURED, MINORS = "measured.txt", "minors"
FLAG, REMOVED = "flag", "removed"
ANY, ABSENT, ONLY = "+", ".", {True: "t", False: "f"}  # Takes any value, is unknown, takes only that value.
AT_LEAST_TRUE, NOT_KNOWN = "y", "?"
_STAGE_SWITCHES = {"alpha": "AllAlpha", "beta": "AllBeta"}


class Row(NamedTuple):
    name: str
    default: str
    locked: str
    stage: str
    needs: str

    @property
    def symbol(self) -> str:
        if self.stage == REMOVED:
            return ABSENT
        return ONLY[self.default == "true"] if self.locked == "true" else ANY

    @property
    def symbol_a_minor_later(self) -> str:
        """What is still certain then, if the gate is not removed. Any but an alpha gate may get locked."""
        if self.locked == "true" or self.stage == "alpha":
            return self.symbol
        return NOT_KNOWN if self.stage == "deprecated" else AT_LEAST_TRUE


class Minor(NamedTuple):
    rows: dict[str, Row]
    is_partial: bool


@cache
def minors() -> dict[int, Minor]:
    found = {}
    for file in resources.files(__package__).joinpath(MINORS).iterdir():
        rows = (Row(**each) for each in csv.DictReader(file.read_text().splitlines(), delimiter="\t"))
        found[int(file.name.split(".")[1])] = Minor({row.name: row for row in rows}, "partial" in file.name)
    return dict(sorted(found.items()))


def newest_complete() -> int:
    """Return the newest minor that the tables know in full. A later one may have more of everything."""
    return max(number for number, minor in minors().items() if not minor.is_partial)


@cache
def _columns() -> dict[int, dict[str, str]]:
    text = resources.files(__package__).joinpath(MEASURED).read_text()
    versions, *rows = (line.split() for line in text.splitlines() if not line.startswith("#"))
    numbers = [each.minor for each in map(KubeVersion.parse, versions) if each]
    columns = {number: {name: row[index] for row, name in rows} for index, number in enumerate(numbers)}
    for number, minor in minors().items():
        column = {name: s if is_flag(name) else ABSENT for name, s in columns[max(columns)].items()}
        if minor.is_partial:
            gates = (row for row in minors()[number - 1].rows.values() if not is_flag(row.name))
            column |= {row.name: row.symbol_a_minor_later for row in gates}
        columns[number] = column | {name: row.symbol for name, row in minor.rows.items()}
    return columns


def is_flag(name: str) -> bool:
    return name.startswith("--")


def names() -> list[str]:
    """Return every flag, with its dashes, and every feature gate."""
    return list(_columns()[max(_columns())])


def results(name: str) -> dict[int, str]:
    """Return the symbol for each minor in the tables, oldest first."""
    newest = newest_complete()
    return {n: each.get(name, NOT_KNOWN if n > newest else ABSENT) for n, each in _columns().items()}


def nearest(name: str, minor: int) -> tuple[str | None, str | None]:
    """Return the symbols of the nearest minors in the tables, at or below and at or above `minor`."""
    row = results(name)
    before = (row[each] for each in reversed(row) if each <= minor)
    after = (row[each] for each in row if each >= minor)
    return next(before, None), next(after, None)


def is_on(name: str, gates: str, minor: int) -> bool | None:
    """Return whether a gate is on with this `--feature-gates` value. None is a default that is not known."""
    if (setting := gate(gates, name)) is not None:
        return setting
    rows = (each.rows[name] for n, each in reversed(minors().items()) if n <= minor and name in each.rows)
    if (row := next(rows, None)) is None:
        return None
    by_stage = gate(gates, _STAGE_SWITCHES.get(row.stage, ""))
    return row.default == "true" if by_stage is None else by_stage


def unmet_needs(gates: str, minor: int) -> dict[str, list[str]]:
    """Return each gate that is off, with the gates that are on and need it."""
    unmet: dict[str, list[str]] = {}
    if gates_in(gates) and minor in minors() and not minors()[minor].is_partial:
        for row in minors()[minor].rows.values():
            for needed in row.needs.split(",") if is_on(row.name, gates, minor) else ():
                if is_on(needed, gates, minor) is False:
                    unmet.setdefault(needed, []).append(row.name)
    return unmet

"""Collect findings, so that one run reports every error."""

import difflib
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from schedpatch.config.documents.tree import Place
from schedpatch.model import Code, Finding, Refused, Severity, advise, errors_in

_LONGEST_QUOTE = 100
MOST_OF_A_KIND = 20


class Report:
    def __init__(self) -> None:
        self._findings: dict[Finding, None] = {}
        self._mistyped: set[Place] = set()
        self._counts: Counter[tuple[str, str]] = Counter()
        self.overridden: set[Place] = set()
        """What the node had, and a patch has taken the place of."""

    @property
    def findings(self) -> list[Finding]:
        return list(self._findings)

    @property
    def errors(self) -> list[Finding]:
        return errors_in(self._findings)

    def add(
        self, severity: Severity, code: Code, place: Place, message: str, remedy: str = "", retry: str = ""
    ) -> None:
        # A value of the wrong type is discarded, and would be reported again as missing.
        if place not in self._mistyped:
            self.extend([Finding(severity, code, message, _printable(str(place)), remedy, retry=retry)])
        if code == "wrong-type":
            self._mistyped.add(place)

    def extend(self, findings: Iterable[Finding]) -> None:
        """Past a screenful of one kind, a single line stands for the rest."""
        for finding in findings:
            if finding in self._findings:
                continue
            kind = (finding.severity, finding.code)
            self._counts[kind] += 1
            if self._counts[kind] <= MOST_OF_A_KIND:
                self._findings[finding] = None
            elif self._counts[kind] == MOST_OF_A_KIND + 1:
                message = f"this and any more of the kind ({finding.code}) are not listed"
                remedy = "Start with those above, and check that this is the right file."
                self._findings[replace(finding, message=message, remedy=remedy)] = None

    def is_full(self, severity: Severity, code: Code) -> bool:
        return self._counts[severity, code] > MOST_OF_A_KIND

    def error(self, code: Code, place: Place, message: str, remedy: str, retry: str = "") -> None:
        self.add("error", code, place, message, remedy, retry)

    def warn(self, code: Code, place: Place, message: str, remedy: str = "") -> None:
        self.add("warning", code, place, message, remedy)

    def note(self, code: Code, place: Place, message: str) -> None:
        self.add("note", code, place, message)

    def overrides(self, place: Place, loser: Place, message: str) -> None:
        self.overridden.add(loser)
        self.note("overridden", place, message)

    def doubt(self, code: Code, place: Place, message: str, remedy: str) -> None:
        """A mistake that the scheduler starts with: refused in a patch, tolerated in what already runs."""
        self.add("error" if place.patch else "warning", code, place, message, remedy)

    def converted(self, place: Place, message: str) -> None:
        self.note("converted", place, message)

    def inexpressible(self, place: Place, message: str, remedy: str) -> None:
        self.error("inexpressible", place, message, remedy)

    def fork(self) -> "Report":
        fork = Report()
        fork._findings, fork._mistyped = dict(self._findings), set(self._mistyped)
        fork._counts = self._counts.copy()
        return fork

    def raise_errors(self) -> None:
        if errors := self.errors:
            raise Refused(*errors)


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)[1:-1]


def quote(value: object) -> str:
    """A user's value, short and safe to print."""
    text = str(value)
    return f'"{_printable(text[:_LONGEST_QUOTE])}{"..." if len(text) > _LONGEST_QUOTE else ""}"'


def closest(word: str, choices: Iterable[str]) -> str | None:
    by_lower = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word[:_LONGEST_QUOTE].lower(), by_lower, n=1, cutoff=0.75)
    # In a short word, two letters the wrong way round are too much for that.
    matches = matches or [each for each in by_lower if sorted(each) == sorted(word[:_LONGEST_QUOTE].lower())]
    return by_lower[matches[0]] if matches else None


def did_you_mean(typed: str, meant: str) -> str:
    return advise("Did you mean {}?", meant, correction=(typed, meant))


def choose_from(word: str, choices: Iterable[str]) -> str:
    """A remedy for a word that is not one of the choices."""
    choices = list(choices)
    match = closest(word, choices)
    return did_you_mean(word, match) if match else f"Use one of: {', '.join(choices)}."

"""Collect findings, so that one run reports every error."""

import difflib
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from schedpatch.config.documents.tree import Place
from schedpatch.model import Code, Finding, Refused, Severity, advise, errors_in

_MAX_QUOTE = 100
MAX_PER_CODE = 20


class Report:
    def __init__(self) -> None:
        self._findings: dict[Finding, None] = {}
        self._wrong_type_at: set[Place] = set()
        self._counts: Counter[tuple[str, str]] = Counter()
        self.overridden: set[Place] = set()
        """Where each of the node's own settings that a patch overrides was written."""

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
        if place not in self._wrong_type_at:
            self.extend([Finding(severity, code, message, _printable(str(place)), remedy, retry=retry)])
        if code == "wrong-type":
            self._wrong_type_at.add(place)

    def extend(self, findings: Iterable[Finding]) -> None:
        """Add findings, up to a limit for each code. One last finding says that there were more."""
        for finding in findings:
            if finding in self._findings:
                continue
            kind = (finding.severity, finding.code)
            self._counts[kind] += 1
            if self._counts[kind] <= MAX_PER_CODE:
                self._findings[finding] = None
            elif self._counts[kind] == MAX_PER_CODE + 1:
                message = f"this and any more of the kind ({finding.code}) are not listed"
                remedy = "Start with those above, and check that this is the right file."
                self._findings[replace(finding, message=message, remedy=remedy)] = None

    def is_full(self, severity: Severity, code: Code) -> bool:
        return self._counts[severity, code] > MAX_PER_CODE

    def error(self, code: Code, place: Place, message: str, remedy: str, retry: str = "") -> None:
        self.add("error", code, place, message, remedy, retry)

    def warn(self, code: Code, place: Place, message: str, remedy: str = "") -> None:
        self.add("warning", code, place, message, remedy)

    def note(self, code: Code, place: Place, message: str) -> None:
        self.add("note", code, place, message)

    def overrides(self, place: Place, overridden: Place, message: str) -> None:
        self.overridden.add(overridden)
        self.note("overridden", place, message)

    def error_in_patch(self, code: Code, place: Place, message: str, remedy: str) -> None:
        """Report a mistake that the scheduler tolerates: an error in a patch, or else a warning."""
        self.add("error" if place.patch else "warning", code, place, message, remedy)

    def converted(self, place: Place, message: str) -> None:
        self.note("converted", place, message)

    def inexpressible(self, place: Place, message: str, remedy: str) -> None:
        self.error("inexpressible", place, message, remedy)

    def raise_errors(self) -> None:
        if errors := self.errors:
            raise Refused(*errors)

    def copy(self) -> "Report":
        copy = Report()
        copy._findings, copy._wrong_type_at = dict(self._findings), set(self._wrong_type_at)
        copy._counts = self._counts.copy()
        return copy


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)[1:-1]


def quote(value: object) -> str:
    """Return a user's value in quotes, shortened and safe to print."""
    text = str(value)
    return f'"{_printable(text[:_MAX_QUOTE])}{"..." if len(text) > _MAX_QUOTE else ""}"'


def closest(word: str, choices: Iterable[str]) -> str | None:
    by_lower = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word[:_MAX_QUOTE].lower(), by_lower, n=1, cutoff=0.75)
    # difflib misses two swapped letters in a short word.
    matches = matches or [each for each in by_lower if sorted(each) == sorted(word[:_MAX_QUOTE].lower())]
    return by_lower[matches[0]] if matches else None


def did_you_mean(typed: str, meant: str) -> str:
    return advise("Did you mean {}?", meant, correction=(typed, meant))


def choose_from(word: str, choices: Iterable[str]) -> str:
    """Return a remedy that suggests the closest choice, or else lists them all."""
    choices = list(choices)
    match = closest(word, choices)
    return did_you_mean(word, match) if match else f"Use one of: {', '.join(choices)}."

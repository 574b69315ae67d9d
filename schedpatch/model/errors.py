"""The expected failures, each with the exit status that it gives."""

from collections.abc import Iterable

from typing_extensions import Self

from schedpatch.model.codes import Code
from schedpatch.model.findings import Finding, errors_in


class SchedpatchError(Exception):
    """An expected failure, reported as findings and never as a traceback."""

    exit_code = 5

    def __init__(self, *findings: Finding) -> None:
        super().__init__("; ".join(map(str, errors_in(findings) or findings)))
        self.findings = findings

    def __reduce__(self) -> tuple[type, tuple[Finding, ...]]:
        return type(self), self.findings

    def after(self, earlier: Iterable[Finding]) -> Self:
        """Return the same error, with the findings that came before it."""
        return type(self)(*dict.fromkeys([*earlier, *self.findings]))

    def has(self, *codes: Code) -> bool:
        return any(finding.code in codes for finding in self.findings)


class Refused(SchedpatchError):
    """Nothing was changed."""

    exit_code = 2


class NotYet(Refused):
    """Refused for a reason that passes by itself, such as another run holding the lock."""


class RolledBack(SchedpatchError):
    """The change failed and the previous files are back."""

    exit_code = 3


class Stranded(SchedpatchError):
    """The change failed and the scheduler did not recover."""

    exit_code = 4


def refusal(code: Code, message: str, *, where: str = "", remedy: str = "", retry: str = "") -> Refused:
    return Refused(Finding("error", code, message, where, remedy, retry=retry))

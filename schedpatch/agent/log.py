"""The agent's log, which says a thing when it becomes true and not at every retry."""

from collections.abc import Iterable, Sequence

from structlog.typing import FilteringBoundLogger

from schedpatch.model import Finding


class AgentLog:
    def __init__(self, logger: FilteringBoundLogger, patches: Sequence[str] = ()) -> None:
        """`patches` is the agent's patch options, for the commands that remedies advise."""
        self._logger, self._patches = logger, patches
        self._last_pass: set[Finding] = set()
        self._this_pass: set[Finding] = set()

    def next_pass(self) -> None:
        self._last_pass, self._this_pass = self._this_pass, set()

    def info(self, event: str, **fields: object) -> None:
        self._logger.info(event, **fields)

    def findings(self, findings: Iterable[Finding], *, routine: bool = False) -> None:
        """`routine` ones pass by themselves, so they are no errors."""
        for finding in findings:
            if finding not in self._last_pass | self._this_pass:
                level = "info" if routine or finding.severity == "note" else finding.severity
                remedy = {"remedy": finding.filled(self._patches).remedy} if finding.remedy else {}
                getattr(self._logger, level)(str(finding), code=finding.code, **remedy)
            self._this_pass.add(finding)

"""The agent's log. A finding is logged when it first appears, not at every retry."""

from collections.abc import Hashable, Iterable, Sequence

from structlog.typing import FilteringBoundLogger

from schedpatch.model import Finding


class Deduplicator:
    """Tells what is new in this reconcile from what the previous one already had."""

    def __init__(self) -> None:
        self._last_pass: set[Hashable] = set()
        self._this_pass: set[Hashable] = set()

    def next_pass(self) -> None:
        self._last_pass, self._this_pass = self._this_pass, set()

    def is_new(self, key: Hashable) -> bool:
        is_new = key not in self._last_pass | self._this_pass
        self._this_pass.add(key)
        return is_new


class AgentLog(Deduplicator):
    def __init__(self, logger: FilteringBoundLogger, patch_options: Sequence[str] = ()) -> None:
        super().__init__()
        self._logger, self._patch_options = logger, patch_options
        self.info = logger.info

    def findings(self, findings: Iterable[Finding], *, routine: bool = False) -> None:
        """Log the new findings. `routine` ones clear by themselves, so they are logged as info."""
        for finding in filter(self.is_new, findings):
            level = "info" if routine or finding.severity == "note" else finding.severity
            remedy = {"remedy": finding.filled(self._patch_options).remedy} if finding.remedy else {}
            getattr(self._logger, level)(str(finding), code=finding.code, **remedy)

"""The agent's second input. Its troubles are each resource's own, and never make the agent unready."""

import contextlib
from collections.abc import Callable, Mapping
from time import monotonic
from typing import cast

from schedpatch.agent.backoff import Backoff
from schedpatch.agent.log import AgentLog
from schedpatch.agent.resources import selection
from schedpatch.agent.resources.applier import BatchApplier
from schedpatch.agent.resources.listing import Lister, Listing
from schedpatch.agent.resources.reporter import Reporter
from schedpatch.agent.resources.retries import RetrySchedule, Verdict
from schedpatch.agent.resources.states import ResourceStates
from schedpatch.cluster.members import ApiError
from schedpatch.cluster.resources import APPLIED, FAILING, FAULTS, PENDING
from schedpatch.config.resource import CA_MISSING
from schedpatch.model import Code, Finding, Refused, SchedpatchError, State, is_resource
from schedpatch.operations import reports, requests
from schedpatch.operations.session import Session
from schedpatch.wiring.protocol import Wiring

QUIET_SECONDS = 1.5
"""Resources that arrive this close together cost one restart."""
LONGEST_GATHERING_SECONDS = 10


class ResourceSource:
    def __init__(
        self,
        session: Session,
        log: AgentLog,
        backoff: Backoff,
        run: Callable[[Wiring, requests.Request], None],
    ) -> None:
        self._session, self._log = session, log
        self._lister, self._setbacks, self._reporter = Lister(session), RetrySchedule(), Reporter()
        self._intake = BatchApplier(session, backoff, run)
        self._fingerprint: object = None
        self._first_news = self._quiet_at = 0.0
        # Of the current pass:
        self._standing: ResourceStates | None = None
        self._obstacle: SchedpatchError | None = None
        self._is_leaving = False
        self.troubles: set[str] = set()
        """Codes of what is worth another look, ever less often."""
        self.due: float | None = None
        """When there is next something to try."""

    def next_pass(self) -> None:
        self._standing, self._obstacle, self.troubles, self.due = None, None, set(), None

    def take_up(self, wiring: Wiring, *, leaving: bool) -> None:
        """When `leaving`, the node is to have none of them, whatever the cluster says."""
        state, self._is_leaving = self._session.store.state(), leaving
        listing = Listing(self._session.name_of(wiring.node)) if leaving else self._listed(wiring)
        if listing is None:
            return
        standing = self._standing = self._standing_of(listing, state)
        if not (listing.asked or standing.recorded or any(map(is_resource, state.held))):
            return
        try:
            judge = selection.composing(self._session, wiring, state) if listing.asked else _accept
            standing.refusals.update(selection.choose(map(standing.forms, listing.asked), judge).refusals)
            if monotonic() < self._quiet_at:
                self.due = self._quiet_at
            elif self._intake.step(wiring, state, standing, judge):
                self.due = monotonic()
            else:
                self.due = next((when for when, _ in standing.retries()), None)
        except SchedpatchError as error:
            self._obstacle = error
            self.troubles.update(each.code for each in error.findings)
            self._log.findings(error.findings, routine=True)

    def report(self, wiring: Wiring, doubt: SchedpatchError | None) -> None:
        """`doubt` is why the node's recorded patches may not be at work."""
        if (standing := self._standing) is None:
            return
        verdicts = {
            each.name: self._verdict(standing.verdict(each), doubt) for each in standing.listing.asked
        }
        entries = self._reporter.note(standing.listing, verdicts, next(self._session.store.kept(), None))
        for name, entry in zip(verdicts, entries, strict=True):
            if entry.state in FAULTS:
                self._log.findings([Finding("warning", cast(Code, entry.reason), entry.message, name)])
            if entry.state == FAILING or entry.reason == CA_MISSING:
                self.troubles.add(entry.reason)
        try:
            listing = self._lister.list(wiring) if self._is_leaving else standing.listing
            with self._session.api(wiring.node) as api:
                if not self._reporter.publish(api, listing):
                    self.troubles.add("overtaken")
                elif not self._intake.suspects:  # Each one's status now holds the other nodes back.
                    reports.withdraw_failures(self._session, requests.resources([], ()))
        except (ApiError, Refused) as error:
            if not self._is_leaving:  # The right to ask may have gone with the feature.
                self._warn("resources-unreported", f"cannot write the status of SchedulerPatches: {error}")

    def has_news(self, wiring: Wiring, faults: Mapping[str, Finding | None]) -> bool:
        """Of what no watch tells: an extender's health, a CA's ConfigMap, and the nodes."""
        earlier, self._reporter.faults = self._reporter.faults or {}, faults
        if not (self._standing and self._standing.listing.asked):
            return False
        with contextlib.suppress(ApiError):
            return (
                _failing(earlier) != _failing(faults)
                or self._lister.list(wiring).fingerprint != self._fingerprint
            )
        return False

    def _listed(self, wiring: Wiring) -> Listing | None:
        try:
            listing = self._lister.list(wiring)
        except ApiError as error:
            self._warn("resources-unlisted", f"cannot list SchedulerPatches, so those in force stay: {error}")
            return None
        if listing.fingerprint != self._fingerprint:
            now, self._fingerprint = monotonic(), listing.fingerprint
            if now >= self._quiet_at + QUIET_SECONDS:
                self._first_news = now
            self._quiet_at = min(now + QUIET_SECONDS, self._first_news + LONGEST_GATHERING_SECONDS)
        return listing

    def _standing_of(self, listing: Listing, state: State) -> ResourceStates:
        recorded = {patch.name: patch for patch in state.patches if is_resource(patch.name)}
        self._setbacks.follow(listing, (each for each in listing.asked if each.form.patch in state.patches))
        held = frozenset(
            each.name
            for each in listing.asked
            if each.name in state.held
            if each.form.problem or each.form.digest == self._reporter.last(each, listing.node).digest
        )
        return ResourceStates(listing, recorded, held, self._setbacks)

    def _verdict(self, verdict: Verdict, doubt: SchedpatchError | None) -> Verdict:
        if verdict.state == PENDING and self._obstacle:
            return Verdict.of(PENDING, self._obstacle)
        return Verdict.of(PENDING, doubt) if verdict.state == APPLIED and doubt else verdict

    def _warn(self, code: Code, message: str) -> None:
        self.troubles.add(code)
        self._log.findings([Finding("warning", code, message)])


def _accept(patches: object) -> None:
    """With none left to judge, a fault in the node's other patches must not stop their removal."""


def _failing(faults: Mapping[str, Finding | None]) -> dict[str, str]:
    return {url: fault.code for url, fault in faults.items() if fault}

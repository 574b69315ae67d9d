"""Reconcile SchedulerPatches. Their errors go into their own status, and never make the agent unready."""

import contextlib
from functools import partial
from time import monotonic
from typing import cast

from schedpatch.agent.log import AgentLog
from schedpatch.agent.monitoring import Monitor
from schedpatch.agent.resources.applier import Apply, BatchApplier
from schedpatch.agent.resources.listing import Lister, Listing
from schedpatch.agent.resources.previews import Previews
from schedpatch.agent.resources.reporter import Reporter
from schedpatch.agent.resources.retries import RetrySchedule, SyncStatus
from schedpatch.agent.resources.selection import choose, compose_validator
from schedpatch.agent.resources.states import ResourceStates
from schedpatch.agent.scheduling import Scheduling
from schedpatch.cluster.errors import ApiError
from schedpatch.cluster.resources import APPLIED, FAILING, FAULTS, PENDING
from schedpatch.config.resource import CA_MISSING
from schedpatch.model import Code, Finding, NotYet, Refused, SchedpatchError, State, is_resource
from schedpatch.operations import reports, requests
from schedpatch.operations.change.rules import ChangeRules
from schedpatch.operations.session import Session
from schedpatch.wiring.protocol import Wiring

DEBOUNCE_SECONDS = 1
"""How long to wait for more resources, so that those applied together cost one restart."""
MAX_DEBOUNCE_SECONDS = 10


class ResourceController:
    def __init__(self, session: Session, log: AgentLog, monitor: Monitor, apply: Apply) -> None:
        self._session, self._log, self._monitor = session, log, monitor
        self._lister, self._retries, self._reporter = Lister(session), RetrySchedule(), Reporter()
        self._applier, self._previews = BatchApplier(session, apply), Previews(session)
        self._fingerprint: object = None
        self._burst_ends = self._debounce_until = 0.0
        self._is_burst = False
        """Whether the last change followed another. A lone one is checked without delay."""
        # Reset by each reconcile:
        self._states: ResourceStates | None = None
        self._blocker: SchedpatchError | None = None
        self._is_leaving = False
        self.retry_codes: set[str] = set()
        """The codes of the problems to retry, with backoff."""
        self._due: float | None = None
        self._preview_due: float | None = None

    @property
    def due(self) -> float | None:
        """When the next batch, retry or preview is due."""
        return min((each for each in (self._due, self._preview_due) if each is not None), default=None)

    def next_pass(self) -> None:
        self._states, self._blocker, self.retry_codes = None, None, set()
        self._due = self._preview_due = None

    def reconcile(self, wiring: Wiring, retreat_rules: ChangeRules, *, leaving: bool) -> None:
        """Apply the listed resources. When `leaving`, remove them all, whatever the cluster lists."""
        state, self._is_leaving = self._session.store.state(), leaving
        listing = Listing(self._session.name_of(wiring.node)) if leaving else self._list(wiring, state)
        if listing is None:
            return
        states = self._states = self._states_of(listing, state)
        if not (listing.desired or states.recorded or any(map(is_resource, state.held))):
            return
        try:
            if self._applier.retreat(
                wiring, states, retreat_rules, partial(self._require_no_more_deleted, wiring, states)
            ):
                self._due = monotonic()
                return
            validate = compose_validator(self._session, wiring, state) if listing.desired else _accept
            states.refusals.update(
                choose(
                    map(states.in_force, listing.desired), map(states.wanted, listing.desired), validate
                ).refusals
            )
            self._preview_due = self._previews.run_next(state, states, validate)
            if self._is_burst and monotonic() < self._debounce_until:
                self._due = self._debounce_until
            elif self._applier.apply_next(
                wiring, state, states, validate, partial(self._require_no_more, wiring)
            ):
                self._due, self._burst_ends = monotonic(), 0
            else:
                self._due = next((when for when, _ in states.retries()), None)
        except SchedpatchError as error:
            self._blocker = error
            self.retry_codes.update(each.code for each in error.findings)
            self._log.findings(error.findings, routine=True)

    def report(self, wiring: Wiring, unproven: SchedpatchError | None, scheduling: Scheduling | None) -> None:
        """Write this node's status entries. `unproven` is why its applied patches may not be working."""
        if (states := self._states) is None:
            return
        statuses = {
            each.name: self._previews.status(each, states) if each.parsed.previewed else states.status(each)
            for each in states.listing.desired
        }
        for name, status in statuses.items():
            if cause := {PENDING: self._blocker, APPLIED: unproven}.get(status.state):
                statuses[name] = SyncStatus.of(PENDING, cause)
        entries = self._reporter.update(
            states.listing, statuses, next(self._session.store.kept(), None), scheduling
        )
        for name, entry in zip(statuses, entries, strict=True):
            if entry.state in FAULTS:
                self._log.findings([Finding("warning", cast(Code, entry.reason), entry.message, name)])
            if entry.state == FAILING or entry.reason == CA_MISSING:
                self.retry_codes.add(entry.reason)
        try:
            listing = self._lister.list(wiring) if self._is_leaving else states.listing
            with self._session.api(wiring.node) as api:
                is_published = self._reporter.publish(api, listing, self._previews)
            if not is_published:
                self.retry_codes.add("conflict")
            elif not self._applier.suspects:  # The statuses now stop the other nodes, so the report need not.
                reports.withdraw_failures(self._session, requests.resources([], ()))
        except (ApiError, Refused) as error:
            if not self._is_leaving:  # Turning the feature off may have removed its RBAC rules.
                self._warn("resources-unreported", f"cannot write the status of SchedulerPatches: {error}")
        names = (each.resource.name for each in states.listing.desired)
        ready = self._reporter.ready
        self._monitor.set_resource_metrics(
            {name: (each.state, ready.get(name)) for name, each in zip(names, entries, strict=True)}
        )

    def has_changes(self, wiring: Wiring) -> bool:
        """Return whether something unwatched changed: a CA ConfigMap or a node."""
        if not (self._states and self._states.listing.desired):
            return False
        with contextlib.suppress(ApiError):
            return self._lister.list(wiring).fingerprint != self._fingerprint
        return False

    def _require_no_more(self, wiring: Wiring) -> None:
        """Wait out the debounce, during which the checks ran. Raise if more resources have come."""
        self._session.stop.wait(max(0, self._debounce_until - monotonic()))
        if monotonic() < self._burst_ends and self.has_changes(wiring):
            self._due = monotonic()
            message = "more SchedulerPatches are arriving, to share its restart"
            raise NotYet(Finding("error", "interrupted", message))

    def _require_no_more_deleted(self, wiring: Wiring, states: ResourceStates) -> None:
        """Raise if more were deleted during a removal's checks, so that all go in one restart."""
        staying = states.recorded.keys() & {each.name for each in states.listing.desired}
        with contextlib.suppress(ApiError):
            if staying and staying - {each.name for each in self._lister.list(wiring).desired}:
                self._due = monotonic()
                raise NotYet(Finding("error", "interrupted", "more SchedulerPatches are being deleted"))

    def _list(self, wiring: Wiring, state: State) -> Listing | None:
        try:
            listing = self._lister.list(
                wiring, with_members=any(each.is_from_cluster for each in state.patches)
            )
        except ApiError as error:
            self._warn("resources-unlisted", f"cannot list SchedulerPatches, so those in force stay: {error}")
            return None
        if listing.fingerprint != self._fingerprint:
            now, self._fingerprint = monotonic(), listing.fingerprint
            self._is_burst = now < self._burst_ends
            if not self._is_burst:
                self._burst_ends = now + MAX_DEBOUNCE_SECONDS
            self._debounce_until = min(now + DEBOUNCE_SECONDS, self._burst_ends)
        return listing

    def _states_of(self, listing: Listing, state: State) -> ResourceStates:
        recorded = {patch.name: patch for patch in state.patches if patch.is_from_cluster}
        self._retries.sync(listing, (each for each in listing.desired if each.parsed.patch in state.patches))
        held = set()
        for each in listing.desired:
            is_edited = each.parsed.digest != self._reporter.last_entry(each, listing.node).digest
            if each.name in state.held and (not each.parsed.patch or not is_edited):
                held.add(each.name)
        return ResourceStates(listing, recorded, frozenset(held), self._retries)

    def _warn(self, code: Code, message: str) -> None:
        self.retry_codes.add(code)
        self._log.findings([Finding("warning", code, message)])


def _accept(patches: object) -> None:
    """Accept anything, so that a fault in the node's other patches cannot block a removal."""

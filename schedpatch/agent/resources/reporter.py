"""Write this node's entry into each resource's status, when it has changed."""

from dataclasses import asdict, dataclass, field, replace

from schedpatch.agent.resources.listing import DesiredResource, Listing
from schedpatch.agent.resources.previews import Previews
from schedpatch.agent.resources.retries import MESSAGE_LENGTH, SyncStatus
from schedpatch.agent.scheduling import Scheduling
from schedpatch.cluster.connect import Api
from schedpatch.cluster.resources import (
    APPLIED,
    FAILING,
    IN_PLACE,
    PENDING,
    STOPS_PODS,
    Entry,
    Resource,
    Status,
    with_entry,
)
from schedpatch.config.extender_defaults import is_unchecked
from schedpatch.config.resource import extenders_of, profiles_of, written_urls
from schedpatch.host import secrets
from schedpatch.model import Revision, State

TLS_UNCHECKED = "the scheduler does not check this extender's certificate: give a CA to have it checked"


@dataclass
class Reporter:
    _entries: dict[str, Entry] = field(default_factory=dict)
    """This node's entries, by the resource's uid. The status may be stale or unwritable."""

    ready: dict[str, bool] = field(default_factory=dict)
    """Whether each resource is Ready, by its name, as of the last `publish`."""

    def last_entry(self, desired: DesiredResource, node: str) -> Entry:
        return self._entries.get(desired.resource.metadata.uid) or desired.resource.entry(node) or Entry(node)

    def update(
        self,
        listing: Listing,
        statuses: dict[str, SyncStatus],
        kept: Revision | None,
        scheduling: Scheduling | None,
    ) -> list[Entry]:
        """Work out the entries. `scheduling` is None until the agent has first looked at it."""
        self._entries = {
            each.resource.metadata.uid: self._entry(each, listing.node, statuses[each.name], kept, scheduling)
            for each in listing.desired
        }
        return list(self._entries.values())

    def publish(self, api: Api, listing: Listing, previews: Previews) -> bool:
        """Write the entries, and remove this node's others. Return False if a write met a conflict."""
        all_written, self.ready = True, {}
        for desired in listing.desired:
            resource, entry = desired.resource, self._entries.get(desired.resource.metadata.uid)
            if not (entry or resource.entry(listing.node)):
                continue
            spec, preview = (
                desired.parsed.publishable,
                previews.preview(desired, listing.node) if entry else None,
            )
            updated = with_entry(resource, listing.node, entry, listing.members, spec, preview)
            if not resource.is_preview:
                self.ready[resource.name] = (updated or resource.status).condition("Ready").status == "True"
            if updated and api.set_status(resource, updated):
                _emit_events(api, listing.node, resource, updated)
            elif updated:
                all_written = False
        return all_written

    def _entry(
        self,
        desired: DesiredResource,
        node: str,
        status: SyncStatus,
        kept: Revision | None,
        scheduling: Scheduling | None,
    ) -> Entry:
        last, digest, revision = self.last_entry(desired, node), desired.parsed.digest, 0
        if status.state == APPLIED and kept:
            status = _applied_status(desired, last, kept.state, scheduling)
            revision = last.revision if last.state in IN_PLACE and last.digest == digest else kept.number
        elif (
            desired.parsed.previewed
            and kept
            and (failing := _failing_status(desired, kept.state, scheduling))
        ):
            status = replace(failing, message=f"with the spec in force, not the preview: {failing.message}")
        # Keep reporting the held spec's digest until the end of the hold is recorded.
        if kept and desired.name in kept.state.held:
            digest = last.digest
        generation = desired.resource.metadata.generation
        return Entry(node, **asdict(status), revision=revision, observed_generation=generation, digest=digest)


def _applied_status(
    desired: DesiredResource, last: Entry, state: State, scheduling: Scheduling | None
) -> SyncStatus:
    if scheduling is None and (last.state, last.digest) == (FAILING, desired.parsed.digest):
        return SyncStatus(last.state, last.reason, last.message)
    if failing := _failing_status(desired, state, scheduling):
        return failing
    if any(map(is_unchecked, desired.parsed.extenders)):
        return SyncStatus(APPLIED, "tls-unchecked", TLS_UNCHECKED)
    return SyncStatus(APPLIED)


def _failing_status(
    desired: DesiredResource, state: State, scheduling: Scheduling | None
) -> SyncStatus | None:
    """Return Failing if a fault may be the doing of its recorded patch. One that stops pods comes first."""
    if scheduling is None:
        return None
    if not (scheduling.outage or scheduling.profile_faults or any(scheduling.faults.values())):
        return None
    if (patch := next((each for each in state.patches if each.name == desired.name), None)) is None:
        return None
    faults = [scheduling.faults.get(url) for url in written_urls(extenders_of(patch), state.addresses)]
    faults += map(scheduling.profile_faults.get, profiles_of(patch))
    if scheduling.outage and scheduling.outage.code == "scheduling-stalled":
        faults.append(scheduling.outage)
    fault = min(filter(None, faults), key=lambda each: each.code not in STOPS_PODS, default=None)
    return SyncStatus(FAILING, fault.code, secrets.mask(str(fault))[:MESSAGE_LENGTH]) if fault else None


def _emit_events(api: Api, node: str, resource: Resource, status: Status) -> None:
    """Emit an Event for each condition that this node's write made true."""
    for kind in ("Degraded", "Ready"):
        before, now = resource.status.condition(kind), status.condition(kind)
        is_new = (before.reason, before.observed_generation) != (now.reason, now.observed_generation)
        if is_new and now.status == "True" and now.reason != PENDING:
            api.emit(node, now.reason, now.message, warning=kind == "Degraded", about=resource)

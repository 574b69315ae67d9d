"""Writing this node's entry into each resource's status, and only when it is news."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

from schedpatch.agent.resources.listing import DesiredResource, Listing
from schedpatch.agent.resources.retries import MESSAGE_LENGTH, Verdict
from schedpatch.cluster import resources
from schedpatch.cluster.connect import Api
from schedpatch.cluster.resources import APPLIED, FAILING, IN_PLACE, PENDING, Entry, Resource, Status
from schedpatch.config.resource import written_urls
from schedpatch.host import secrets
from schedpatch.model import Finding, Revision

UNCHECKED = "the scheduler does not check this extender's certificate: give a CA to have it checked"


@dataclass
class Reporter:
    faults: Mapping[str, Finding | None] | None = None
    """What is wrong with each extender in force, by URL. None until they have been probed."""
    _entries: dict[str, Entry] = field(default_factory=dict)
    """By the resource's uid. The status may be behind, or may not be writable."""

    def last(self, asked: DesiredResource, node: str) -> Entry:
        return self._entries.get(asked.resource.metadata.uid) or asked.resource.entry(node) or Entry(node)

    def note(self, listing: Listing, verdicts: Mapping[str, Verdict], kept: Revision | None) -> list[Entry]:
        self._entries = {
            each.resource.metadata.uid: self._entry(each, listing.node, verdicts[each.name], kept)
            for each in listing.asked
            if each.name in verdicts
        }
        return list(self._entries.values())

    def publish(self, api: Api, listing: Listing) -> bool:
        """Whether all of it was written. A resource for which nothing is noted loses this node's entry."""
        is_whole = True
        for asked in listing.asked:
            resource, entry = asked.resource, self._entries.get(asked.resource.metadata.uid)
            if not (entry or resource.entry(listing.node)):
                continue
            if status := resources.with_entry(
                resource, listing.node, entry, listing.members, asked.form.spec
            ):
                if api.set_status(resource, status):
                    _announce(api, listing.node, resource, status)
                else:
                    is_whole = False
        return is_whole

    def _entry(self, asked: DesiredResource, node: str, verdict: Verdict, kept: Revision | None) -> Entry:
        last, digest, revision = self.last(asked, node), asked.form.digest, 0
        if verdict.state == APPLIED and kept:
            verdict = self._at_work(asked, last, kept.state.addresses)
            revision = last.revision if last.state in IN_PLACE and last.digest == digest else kept.number
        # The form that is held, until the hold's end is on record.
        if kept and asked.name in kept.state.held:
            digest = last.digest
        generation = asked.resource.metadata.generation
        return Entry(
            node, **asdict(verdict), revision=revision, observed_generation=generation, digest=digest
        )

    def _at_work(self, asked: DesiredResource, last: Entry, addresses: Mapping[str, str]) -> Verdict:
        if self.faults is None and (last.state, last.digest) == (FAILING, asked.form.digest):
            return Verdict(last.state, last.reason, last.message)
        for url in written_urls(asked.form.extenders, addresses):
            if fault := (self.faults or {}).get(url):
                return Verdict(FAILING, fault.code, secrets.mask(str(fault))[:MESSAGE_LENGTH])
        for extender in asked.form.extenders:
            if extender.get("enableHTTPS") and not (extender.get("tlsConfig") or {}).get("caData"):
                return Verdict(APPLIED, "tls-unchecked", UNCHECKED)
        return Verdict(APPLIED)


def _announce(api: Api, node: str, resource: Resource, status: Status) -> None:
    """By the one node whose write made the difference."""
    for kind in ("Degraded", "Ready"):
        before, now = resource.status.condition(kind), status.condition(kind)
        is_new = (before.reason, before.observed_generation) != (now.reason, now.observed_generation)
        if is_new and now.status == "True" and now.reason != PENDING:
            api.emit(node, now.reason, now.message, warning=kind == "Degraded", about=resource)

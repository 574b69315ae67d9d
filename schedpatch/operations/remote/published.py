"""`show`, `history` and `diff`, from the record that one node's agent has published."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from schedpatch.cluster.members import Member
from schedpatch.config.documents import choose_from
from schedpatch.model import RESOURCE_PREFIX, Finding, Refused, refusal
from schedpatch.operations import diff, history, show
from schedpatch.operations.remote import record as records
from schedpatch.operations.remote.record import Ingredients, Record

if TYPE_CHECKING:
    from schedpatch.cluster.view import View

RUN_THE_AGENT = "Run the agent there, from the chart or manifests of version 0.3.0 or later."


@dataclass(frozen=True)
class Published:
    view: "View"
    node: str
    record: Record
    findings: list[Finding]
    """Which node the record is from, and whether it may be out of date."""

    @classmethod
    def read(cls, view: "View", node: str | None) -> "Published":
        """Read a node's record: by default the leader's, since its config is the one in force."""
        members, published = {each.name: each for each in view.members()}, view.records()
        if node and node not in members:
            message = f"there is no control-plane node called {node}"
            raise refusal("no-nodes", message, where="--node", remedy=choose_from(node, members))
        leader = next((name for name in members if members[name].leader), None)
        chosen = node or leader or min(members.keys() & published.keys(), default=None)
        if chosen not in published:
            others = ", ".join(sorted(members.keys() & published.keys()))
            remedy = RUN_THE_AGENT + (f" Or give --node one of {others}." if others else "")
            message = "no agent has published its config"
            raise refusal("unpublished", message, where=chosen or "the control plane", remedy=remedy)
        record = records.decode(published[chosen], chosen)
        role = "leads" if chosen == leader else "does not lead"
        origin = Finding("note", "origin", f"this is from {chosen}, whose scheduler {role}")
        return cls(view, chosen, record, [origin, *outdated(members[chosen], record)])

    def ingredients(self) -> Ingredients:
        if self.record.ingredients is None:
            raise Refused(*records.findings_in(self.record.notes, self.node))
        return records.with_placeholders(self.record.ingredients)

    def show(self, patch: str | None) -> show.ShowResult:
        record, notes = self.record, records.findings_in(self.record.notes, self.node)
        if record.ingredients is None:
            raise Refused(*notes)
        if patch is None:
            return show.ShowResult(record.text, list(record.settings), [*self.findings, *notes])
        patches = record.ingredients.patches
        is_resource = any(each.name == RESOURCE_PREFIX + patch for each in patches)
        is_patch = any(each.name == patch for each in patches)
        shown = show.show_patch(patches, RESOURCE_PREFIX + patch if is_resource and not is_patch else patch)
        return replace(shown, findings=[*self.findings, *shown.findings])

    def history(self) -> history.HistoryResult:
        return history.HistoryResult(self.record.revisions, self.findings)

    def diff(self, before: int | None, after: int | None) -> diff.DiffResult:
        contents = {each.number: each for each in self.record.contents}

        def content(number: int) -> diff.Content:
            if number not in contents:
                listed = ", ".join(map(str, sorted(contents))) or "none"
                remedy = f"Those that took effect and are published are: {listed}."
                raise refusal(
                    "no-such-revision", f"{self.node} has published no revision {number}", remedy=remedy
                )
            return contents[number]

        kept = [each.number for each in reversed(self.record.revisions) if each.outcome == "kept"]
        return replace(diff.compare(kept, content, before, after), findings=self.findings)


def outdated(member: Member, record: Record) -> list[Finding]:
    if member.report and member.report.patches_digest != record.patches_digest:
        message = "its patches have changed since its agent published this"
    elif not member.has_agent:
        message = "its agent is not running, so this may be out of date"
    else:
        return []
    return [Finding("warning", "outdated", message, member.name, "Look at its agent's log.")]

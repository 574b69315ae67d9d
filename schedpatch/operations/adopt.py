"""`adopt`: turn the scheduler's own config (the base) into ordinary patches."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from schedpatch.config import adoption, documents
from schedpatch.model import Adoption, Finding, Patch, Refused, State, advise, command, errors_in
from schedpatch.operations import requests
from schedpatch.operations.change import base, rules
from schedpatch.operations.diagnose import patchers
from schedpatch.operations.requests import DesiredState, Request
from schedpatch.operations.session import Session
from schedpatch.wiring.protocol import Wiring, on_host


def request(session: Session) -> Request:
    def desired_state(wiring: Wiring, state: State) -> DesiredState:
        requests.require_state(wiring, state)
        node_base, base_findings = base.read(session, wiring, replace(state, adoption=None))
        unchanged, other_patchers = DesiredState.unchanged(state), tuple(patchers.find(session, wiring))
        if state.adoption and not base.has_changed(state.adoption, node_base):
            note = Finding("note", "adopted", "the base is adopted already")
            return replace(unchanged, findings=(note, *other_patchers))
        if missing := errors_in(base_findings):
            raise Refused(*(replace(each, forceable=False) for each in missing))
        if not (node_base.config or node_base.policy):
            note = Finding("note", "no-base", "the scheduler has no config or Policy of its own to adopt")
            return replace(unchanged, findings=(note, *other_patchers))

        # A base that has changed is adopted again, which replaces the patches made from it before.
        is_adopted = state.adoption is not None
        earlier = [each for each in state.patches if is_adopted and each.origin.startswith(adoption.ORIGIN)]
        others = [each for each in state.patches if each not in earlier]
        record = Adoption(base.files_of(node_base), base.digest_of(node_base))
        target = base.target(wiring, node_base)
        record, patches, notes = adoption.split(target, node_base, others, record, partial(on_host, wiring))
        settings = {each.name: each.settings for each in earlier}
        patches = [replace(each, settings=settings.get(each.name, {})) for each in patches]
        conflicts = _conflicts_with_manual_changes(earlier, patches) if state.adoption else ()
        merged, findings = requests.by_name((*others, *patches)), (*notes, *conflicts, *other_patchers)
        return replace(unchanged, patches=merged, installed=True, adoption=record, findings=findings)

    return Request("adopt", rules.APPLY, desired_state)


def _conflicts_with_manual_changes(earlier: Sequence[Patch], patches: Sequence[Patch]) -> Iterator[Finding]:
    """Report where adopting again brings back a removed patch, or is overridden by a --set."""
    for patch in patches:
        if all(each.name != patch.name for each in earlier):
            message = f"adds the patch {patch.name}, which is new in the base or was removed since"
            remedy = advise("If it is not wanted: {}", command("uninstall", patch.name))
            yield Finding("warning", "adopted-anew", message, remedy=remedy)
        for field, value in patch.settings.items():
            message = f"stays {documents.quote(value)}, whatever the base says"
            yield Finding("note", "setting-kept", message, f"--set {patch.name}.{field}")

"""`adopt`: the base becomes ordinary patches."""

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
        found, remarks = base.read(session, wiring, replace(state, adoption=None))
        unchanged, rivals = DesiredState.unchanged(state), tuple(patchers.at_work(session, wiring))
        if state.adoption and not base.has_changed(state.adoption, found):
            return replace(
                unchanged, findings=(Finding("note", "adopted", "the base is adopted already"), *rivals)
            )
        if missing := errors_in(remarks):
            raise Refused(*(replace(each, forceable=False) for each in missing))
        if not (found.config or found.policy):
            none = Finding("note", "no-base", "the scheduler has no config or Policy of its own to adopt")
            return replace(unchanged, findings=(none, *rivals))

        # A base that has changed is taken in afresh, in place of what was made of it before.
        earlier = [
            each for each in state.patches if state.adoption and each.origin.startswith(adoption.ORIGIN)
        ]
        others = [each for each in state.patches if each not in earlier]
        record = Adoption(base.files_of(found), base.digest_of(found))
        record, patches, left_out = adoption.split(
            base.target(wiring, found), found, others, record, partial(on_host, wiring)
        )
        settings = {each.name: each.settings for each in earlier}
        patches = [replace(each, settings=settings.get(each.name, {})) for each in patches]
        everything = tuple(sorted((*others, *patches), key=lambda patch: patch.name))
        findings = (*left_out, *(_surprises(earlier, patches) if state.adoption else ()), *rivals)
        return replace(unchanged, patches=everything, installed=True, adoption=record, findings=findings)

    return Request("adopt", rules.APPLY, desired_state)


def _surprises(earlier: Sequence[Patch], patches: Sequence[Patch]) -> Iterator[Finding]:
    """Where the base and what was done by hand since the last adoption pull different ways."""
    for patch in patches:
        if all(each.name != patch.name for each in earlier):
            message = f"adds the patch {patch.name}, which is new in the base or was removed since"
            remedy = advise("If it is not wanted: {}", command("uninstall", patch.name))
            yield Finding("warning", "adopted-anew", message, remedy=remedy)
        for field, value in patch.settings.items():
            message = f"stays {documents.quote(value)}, whatever the base says"
            yield Finding("note", "setting-kept", message, f"--set {patch.name}.{field}")

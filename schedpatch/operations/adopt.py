"""`adopt`: the base becomes ordinary patches."""

from dataclasses import replace
from functools import partial

from schedpatch.config import adoption
from schedpatch.model import Adoption, Finding, Refused, State, errors_in
from schedpatch.operations import requests
from schedpatch.operations.change import base, policy
from schedpatch.operations.diagnose import patchers
from schedpatch.operations.requests import DesiredState, Request
from schedpatch.operations.session import Session
from schedpatch.wiring.protocol import Wiring, on_host

ORIGIN = "adopted from "


def request(session: Session) -> Request:
    def desire(wiring: Wiring, state: State) -> DesiredState:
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
        others = [each for each in state.patches if not (state.adoption and each.origin.startswith(ORIGIN))]
        record = Adoption(base.files_of(found), base.digest_of(found))
        record, patches = adoption.split(
            base.target(wiring, found), found, others, record, partial(on_host, wiring)
        )
        everything = tuple(sorted((*others, *patches), key=lambda patch: patch.name))
        return replace(unchanged, patches=everything, installed=True, adoption=record, findings=rivals)

    return Request("adopt", policy.APPLY, desire)

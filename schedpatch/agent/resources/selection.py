"""Choose the most resources that work together, so that a bad one does not block the others."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from schedpatch.config.compose import compose
from schedpatch.config.resource import check_size
from schedpatch.model import Patch, Refused, State
from schedpatch.operations.change import base
from schedpatch.operations.session import Session
from schedpatch.wiring.protocol import Wiring

Validator = Callable[[Sequence[Patch]], object]
"""Raises `Refused` if these patches do not work together."""


class Choice(NamedTuple):
    patches: dict[str, Patch]
    refusals: dict[str, Refused]
    """Why each resource that did not get its preferred patch was refused."""


def choose(in_force: Iterable[Patch | None], wanted: Iterable[Patch | None], validate: Validator) -> Choice:
    """Start from what is in force, and add or replace as many as fit. Of two new ones, the earlier wins."""
    choice = Choice({}, {})

    def add(group: Sequence[Patch]) -> None:
        try:
            validate(list((choice.patches | {each.name: each for each in group}).values()))
        except Refused as refused:
            if len(group) > 1:
                add(group[: len(group) // 2])
                add(group[len(group) // 2 :])
            else:
                choice.refusals[group[0].name] = refused.with_traceback(None)
        else:
            for each in group:
                choice.patches[each.name] = each
                choice.refusals.pop(each.name, None)

    for patches in (in_force, wanted):
        if group := [each for each in patches if each and choice.patches.get(each.name) != each]:
            add(group)
    return choice


def compose_validator(session: Session, wiring: Wiring, state: State) -> Validator:
    """Return a check that patches compose with the node's others. Raises if those fail alone."""
    found, _ = base.read(session, wiring, state)
    target = base.target(wiring, found)
    others = [patch for patch in state.patches if not patch.is_from_cluster]
    compose(target, found, others)

    def validate(patches: Sequence[Patch]) -> None:
        merged = {each.name: each for each in (*others, *patches)}
        check_size(compose(target, found, list(merged.values())), patches)

    return validate

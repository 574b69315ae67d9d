"""Choose the most resources that work together, so that a bad one does not block the others."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from schedpatch.config.compose import compose
from schedpatch.config.documents import MAX_BYTES
from schedpatch.model import Patch, Refused, State, is_resource, refusal
from schedpatch.operations.change import base
from schedpatch.operations.session import Session
from schedpatch.wiring.protocol import Wiring

Validator = Callable[[Sequence[Patch]], object]
"""Raises `Refused` if these patches do not work together."""
MAX_CONFIG_BYTES = MAX_BYTES // 2
"""The size limit for resources: half of what can be read back, to leave room for other patches."""


class Choice(NamedTuple):
    patches: dict[str, Patch]
    refusals: dict[str, Refused]
    """Why each resource that did not get its preferred patch was refused."""


def choose(options: Iterable[Sequence[Patch | None]], validate: Validator) -> Choice:
    """Pick a patch for each resource from its candidates, best first. Earlier resources win conflicts."""
    choice = Choice({}, {})

    def add(group: list[list[Patch]]) -> None:
        try:
            validate([*choice.patches.values(), *(candidates[0] for candidates in group)])
        except Refused as refused:
            if len(group) > 1:
                add(group[: len(group) // 2])
                add(group[len(group) // 2 :])
                return
            first, *others = group[0]
            choice.refusals.setdefault(first.name, refused.with_traceback(None))
            if others := [each for each in others if each != first]:
                add([others])
        else:
            choice.patches.update((candidates[0].name, candidates[0]) for candidates in group)

    if offered := [present for candidates in options if (present := list(filter(None, candidates)))]:
        add(offered)
    return choice


def compose_validator(session: Session, wiring: Wiring, state: State) -> Validator:
    """Return a check that patches compose with the node's others. Raises if those fail alone."""
    found, _ = base.read(session, wiring, state)
    target = base.target(wiring, found)
    others = [patch for patch in state.patches if not is_resource(patch.name)]
    compose(target, found, others)

    def validate(patches: Sequence[Patch]) -> None:
        files = compose(target, found, [*others, *patches]).files
        if any(len(text) > MAX_CONFIG_BYTES for text in files.values()):
            message = f"would make the scheduler's config larger than {MAX_CONFIG_BYTES // 1024} KiB"
            raise refusal("too-large", message, where=patches[-1].origin, remedy="Remove what is not needed.")

    return validate

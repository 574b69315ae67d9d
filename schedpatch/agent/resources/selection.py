"""Choosing as many resources as can stand together, so that a bad one costs no other."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from schedpatch.config.compose import compose
from schedpatch.config.documents import MAX_BYTES
from schedpatch.model import Patch, Refused, State, is_resource, refusal
from schedpatch.operations.change import base
from schedpatch.operations.session import Session
from schedpatch.wiring.protocol import Wiring

Judge = Callable[[Sequence[Patch]], object]
"""Raises `Refused` if these cannot be had together."""
LARGEST_CONFIG = MAX_BYTES // 2
"""A config that cannot be read back would stop every other change, so resources leave room."""


class Choice(NamedTuple):
    patches: dict[str, Patch]
    refusals: dict[str, Refused]
    """For each resource that did not get its first form, why not."""


def choose(options: Iterable[Sequence[Patch | None]], judge: Judge) -> Choice:
    """Each option is one resource's forms, the best first. An earlier resource wins over a later one."""
    choice = Choice({}, {})

    def add(group: list[list[Patch]]) -> None:
        try:
            judge([*choice.patches.values(), *(forms[0] for forms in group)])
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
            choice.patches.update((forms[0].name, forms[0]) for forms in group)

    if offered := [present for forms in options if (present := list(filter(None, forms)))]:
        add(offered)
    return choice


def composing(session: Session, wiring: Wiring, state: State) -> Judge:
    """Whether they make a config, beside the node's other patches. Raises if those make none alone."""
    found, _ = base.read(session, wiring, state)
    target = base.target(wiring, found)
    others = [patch for patch in state.patches if not is_resource(patch.name)]
    compose(target, found, others)

    def judge(patches: Sequence[Patch]) -> None:
        if any(
            len(text) > LARGEST_CONFIG for text in compose(target, found, [*others, *patches]).files.values()
        ):
            message = f"would make the scheduler's config larger than {LARGEST_CONFIG // 1024} KiB"
            raise refusal("too-large", message, where=patches[-1].origin, remedy="Remove what is not needed.")

    return judge

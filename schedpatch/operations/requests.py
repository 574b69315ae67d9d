"""What each changing command wants the node's patches to be."""

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from schedpatch.model import (
    Finding,
    Node,
    Patch,
    Refused,
    Revision,
    State,
    digest,
    errors_in,
    is_resource,
    refusal,
)
from schedpatch.operations.change import policy
from schedpatch.operations.change.policy import Policy, Queueing
from schedpatch.operations.patch_options import Given
from schedpatch.verify import faults
from schedpatch.wiring.protocol import Wiring

STATE_LOST = Finding(
    "error",
    "state-lost",
    "the scheduler is wired to schedpatch's config, but no patches are recorded",
    remedy="Apply your patches again, or run `schedpatch uninstall`, after which an agent applies its own.",
)


@dataclass(frozen=True)
class DesiredState:
    patches: tuple[Patch, ...]
    installed: bool
    """With no patches, schedpatch may still be keeping a converted base in place."""
    agent_input: str | None
    held: tuple[str, ...]

    @classmethod
    def unchanged(cls, state: State) -> "DesiredState":
        return cls(state.patches, state.installed, state.agent_input, state.held)


@dataclass(frozen=True)
class Request:
    command: str
    policy: Policy
    desire: Callable[[Wiring, State], DesiredState | None]
    """None leaves the node as it is."""
    input: str = ""
    """Digest of the patches that are asked for, if any are."""
    notes: tuple[Finding, ...] = ()
    """What came up in reading them."""


def digest_of(patches: Iterable[Patch]) -> str:
    """The same on every node that is given the same patches."""
    content = sorted((each.name, each.text, sorted(each.flags.items()), each.image or "") for each in patches)
    return digest(json.dumps(content).encode())[:16]


def apply(patches: Sequence[Patch], by_stem: Sequence[str] = ()) -> Request:
    """Add to what is recorded. `by_stem` are the names that were taken from a file's name."""

    def desire(wiring: Wiring, state: State) -> DesiredState | None:
        recorded = {patch.name: patch for patch in state.patches}
        given = {patch.name: _dated(patch, wiring.node) for patch in patches}
        for patch in patches:
            earlier = recorded.get(patch.name)
            if earlier and _is_same_file(earlier, patch):
                given[patch.name] = replace(earlier, owner=patch.owner)
            elif earlier and patch.name in by_stem and _source_of(earlier) != _source_of(patch):
                message = f"a patch called {patch.name} is already recorded, from {earlier.origin}"
                remedy = f"Name this one with -f NAME=FILE, or replace that one with -f {patch.name}=FILE."
                raise refusal("name-taken", message, where=patch.origin, remedy=remedy)
        if not patches and not state.needs and wiring.node.wired:
            raise Refused(STATE_LOST)
        merged = _in_order((recorded | given).values())
        # With no patches, an unpatched scheduler is taken over only to mend its own configuration.
        installed = merged or state.installed or errors_in(faults.in_files(wiring))
        return _by_hand(state, merged, installed=True) if installed else None

    return Request("apply", policy.APPLY, desire, digest_of(patches) if patches else "")


def apply_given(given: Given) -> Request:
    return replace(apply(given.patches, given.by_stem), notes=tuple(given.findings))


def uninstall(names: Sequence[str]) -> Request:
    def desire(wiring: Wiring, state: State) -> DesiredState:
        recorded = [patch.name for patch in state.patches]
        chosen = [name if name in recorded else name.lower() for name in names]
        if unknown := [name for name in chosen if name not in recorded]:
            names_there = ", ".join(recorded)
            remedy = f"The recorded patches are: {names_there}." if recorded else "None is recorded here."
            raise refusal("no-such-patch", f"there is no patch called {', '.join(unknown)}", remedy=remedy)
        kept = tuple(patch for patch in state.patches if names and patch.name not in chosen)
        # Only a full uninstall goes back to a base that would not start.
        return _by_hand(state, kept, installed=bool(kept or (names and faults.in_base(wiring))))

    return Request("uninstall", policy.UNDO if names else policy.UNINSTALL, desire)


def rollback(find_revision: Callable[[], Revision | None]) -> Request:
    """No revision means the node as it was before the first."""

    def desire(wiring: Wiring, state: State) -> DesiredState:
        then = revision.state if (revision := find_revision()) else State()
        return _by_hand(state, then.patches, installed=then.installed)

    return Request("rollback", policy.UNDO, desire)


def agent_input(patches: Sequence[Patch], *, retiring: bool = False) -> Request:
    """Make the agent's own patches exactly these. A name that the command line owns stays as it is.

    Those of SchedulerPatches stay too, unless the agent is `retiring`.
    """
    wanted = digest_of(patches)

    def desire(wiring: Wiring, state: State) -> DesiredState:
        agents = (patch for patch in state.patches if patch.owner == "agent")
        earlier = {patch.name: patch for patch in agents if retiring or not is_resource(patch.name)}
        theirs = {patch.name: patch for patch in state.patches if patch.name not in earlier}
        ours = {
            patch.name: replace(_dated(patch, wiring.node, earlier.get(patch.name)), owner="agent")
            for patch in patches
        }
        merged = _in_order((ours | theirs).values())
        installed = bool(merged or (state.installed and not earlier))
        held = (ours.keys() & theirs.keys()) | set(filter(is_resource, () if retiring else state.held))
        return DesiredState(merged, installed, wanted, tuple(sorted(held)))

    return Request("agent", policy.REPAIR if patches else policy.RETIRE, desire, wanted)


def resources(patches: Sequence[Patch], held: Collection[str], *, only_removes: bool = False) -> Request:
    """Make the patches that came from SchedulerPatches exactly these."""

    def desire(wiring: Wiring, state: State) -> DesiredState:
        others = [patch for patch in state.patches if not is_resource(patch.name)]
        merged = _in_order((*others, *patches))
        installed = bool(merged or (state.installed and not state.patches))
        still_held = sorted({*held, *(name for name in state.held if not is_resource(name))})
        return DesiredState(merged, installed, state.agent_input, tuple(still_held))

    # They come from the API server, so a node that cannot reach it has no reason to go alone.
    chosen = replace(policy.RETIRE if only_removes else policy.REPAIR, queueing=Queueing(needs_cluster=True))
    return Request("resources", chosen, desire, f"resources-{digest_of(patches)}")


def repair() -> Request:
    return Request("repair", policy.REPAIR, lambda wiring, state: DesiredState.unchanged(state))


def _is_same_file(one: Patch, other: Patch) -> bool:
    """In another checkout, whose line ends may differ too."""
    are_files = one.origin.startswith("/") and other.origin.startswith("/")
    return are_files and one.origin != other.origin and one.text.splitlines() == other.text.splitlines()


def _source_of(patch: Patch) -> str:
    """What tells one unnamed file from another. Standard input has only its content."""
    return patch.origin if patch.origin.startswith("/") else patch.text


def _by_hand(state: State, patches: tuple[Patch, ...], *, installed: bool) -> DesiredState:
    before, after = (
        {each.name: each for each in some if each.owner == "agent"} for some in (state.patches, patches)
    )
    # The agent would put a resource that has gone back to an earlier form right at once.
    changed = {name for name in after if is_resource(name) and before.get(name, after[name]) != after[name]}
    untouched = {name for name in state.held if name in after and before.get(name) == after[name]}
    held = ({*state.held, *before} - after.keys()) | changed | untouched
    return DesiredState(patches, installed, state.agent_input, tuple(sorted(held)))


def _dated(patch: Patch, node: Node, earlier: Patch | None = None) -> Patch:
    """An image is for the Kubernetes minor that it was first given on."""
    if earlier and earlier.image and earlier.image == patch.image:
        return replace(patch, image_minor=earlier.image_minor)
    return replace(patch, image_minor=node.known_version().minor) if patch.image else patch


def _in_order(patches: Iterable[Patch]) -> tuple[Patch, ...]:
    return tuple(sorted(patches, key=lambda patch: patch.name))

"""What each changing command wants the node's patches to be. Pure."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from schedpatch.model import Finding, Node, Patch, Refused, Revision, State, digest, refusal

STATE_LOST = Finding(
    "error",
    "state-lost",
    "the scheduler is wired to schedpatch's config, but no patches are recorded",
    remedy="Apply your patches again, or run `schedpatch uninstall`, after which an agent applies its own.",
)


@dataclass(frozen=True)
class Wish:
    patches: tuple[Patch, ...]
    installed: bool
    """With no patches, schedpatch may still be keeping a converted base in place."""
    agent_input: str | None
    held: tuple[str, ...]

    @classmethod
    def unchanged(cls, state: State) -> Wish:
        return cls(state.patches, state.needs is not None, state.agent_input, state.held)


@dataclass(frozen=True)
class Request:
    command: str
    wish: Callable[[State, Node], Wish]
    input: str = ""
    undoes: bool = False
    """Checks and other nodes may warn, but not stand in the way."""
    repairs_base: bool = False
    """Take over an unpatched scheduler whose own configuration is faulty."""
    keeps_repair: bool = False
    """Stay, with no patches, if the scheduler's own configuration would not start."""
    removes_all: bool = False
    from_agent: bool = False
    after_standbys: bool = False
    needs_cluster: bool = False
    """The cluster has already said wait, so losing the API server is no licence to go ahead."""
    resumes: Revision | None = None
    """A full uninstall whose command died."""


def digest_of(patches: Iterable[Patch]) -> str:
    """The same on every node that is given the same patches."""
    content = sorted(
        (patch.name, patch.text, sorted(patch.flags.items()), patch.image or "") for patch in patches
    )
    return digest(json.dumps(content).encode())[:16]


def apply(patches: Sequence[Patch], by_stem: Sequence[str] = ()) -> Request:
    """Add to what is recorded. `by_stem` are the names that were taken from a file's name."""

    def wish(state: State, node: Node) -> Wish:
        recorded = {patch.name: patch for patch in state.patches}
        for patch in patches:
            earlier = recorded.get(patch.name)
            if earlier and patch.name in by_stem and _source_of(earlier) != _source_of(patch):
                raise refusal(
                    "name-taken",
                    f"a patch called {patch.name} is already recorded, from {earlier.origin}",
                    where=patch.origin,
                    remedy=f"Name this one with -f NAME=FILE, or replace that one with -f {patch.name}=FILE.",
                )
        if not patches and not state.needs and node.wired:
            raise Refused(STATE_LOST)
        merged = _in_order((recorded | {patch.name: _dated(patch, node) for patch in patches}).values())
        return _by_hand(state, merged, installed=bool(merged or state.needs))

    return Request("apply", wish, digest_of(patches) if patches else "", repairs_base=True)


def uninstall(names: Sequence[str]) -> Request:
    def wish(state: State, node: Node) -> Wish:
        recorded = [patch.name for patch in state.patches]
        chosen = [name if name in recorded else name.lower() for name in names]
        if unknown := [name for name in chosen if name not in recorded]:
            remedy = (
                f"The recorded patches are: {', '.join(recorded)}." if recorded else "None is recorded here."
            )
            raise refusal("no-such-patch", f"there is no patch called {', '.join(unknown)}", remedy=remedy)
        kept = tuple(patch for patch in state.patches if names and patch.name not in chosen)
        return _by_hand(state, kept, installed=bool(kept))

    return Request("uninstall", wish, undoes=True, keeps_repair=bool(names), removes_all=not names)


def rollback(find_revision: Callable[[], Revision | None]) -> Request:
    """No revision means the node as it was before the first."""

    def wish(state: State, node: Node) -> Wish:
        then = revision.state if (revision := find_revision()) else State()
        return _by_hand(state, then.patches, installed=then.needs is not None)

    return Request("rollback", wish, undoes=True)


def agent_input(patches: Sequence[Patch]) -> Request:
    """Make the agent's own patches exactly these. A name that the command line owns stays as it is."""
    wanted = digest_of(patches)

    def wish(state: State, node: Node) -> Wish:
        theirs = {patch.name: patch for patch in state.patches if patch.owner != "agent"}
        earlier = {patch.name: patch for patch in state.patches if patch.owner == "agent"}
        ours = {
            patch.name: replace(_dated(patch, node, earlier.get(patch.name)), owner="agent")
            for patch in patches
        }
        merged = _in_order((ours | theirs).values())
        return Wish(
            merged,
            bool(merged or (state.needs and not earlier)),
            wanted,
            tuple(sorted(ours.keys() & theirs.keys())),
        )

    return Request("agent", wish, wanted, undoes=not patches, from_agent=True)


def repair() -> Request:
    return Request("repair", lambda state, node: Wish.unchanged(state), from_agent=True)


def _source_of(patch: Patch) -> str:
    """What tells one unnamed file from another. Standard input has only its content."""
    return patch.origin if patch.origin.startswith("/") else patch.text


def _by_hand(state: State, patches: tuple[Patch, ...], *, installed: bool) -> Wish:
    names = {patch.name for patch in patches if patch.owner == "agent"}
    agents = (*state.held, *(patch.name for patch in state.patches if patch.owner == "agent"))
    return Wish(patches, installed, state.agent_input, tuple(sorted(set(agents) - names)))


def _dated(patch: Patch, node: Node, earlier: Patch | None = None) -> Patch:
    """An image is for the Kubernetes minor that it was first given on."""
    if earlier and earlier.image and earlier.image == patch.image:
        return replace(patch, image_minor=earlier.image_minor)
    return replace(patch, image_minor=node.known_version().minor) if patch.image else patch


def _in_order(patches: Iterable[Patch]) -> tuple[Patch, ...]:
    return tuple(sorted(patches, key=lambda patch: patch.name))

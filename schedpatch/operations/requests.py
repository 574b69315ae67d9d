"""What each changing command wants the node's patches to be."""

import json
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from schedpatch.cluster.rollout import RolloutGate
from schedpatch.config.documents import closest
from schedpatch.model import (
    Adoption,
    Finding,
    Node,
    Patch,
    Refused,
    Revision,
    State,
    advise,
    command,
    digest,
    errors_in,
    is_resource,
    refusal,
)
from schedpatch.model.remedies import UNINSTALL
from schedpatch.operations.change import rules
from schedpatch.operations.change.rules import ChangeRules, Queueing
from schedpatch.operations.patch_input import PatchInput, patches_named, with_settings
from schedpatch.verify import faults
from schedpatch.wiring.protocol import Wiring
from schedpatch.wiring.staticpod.pod_edit import PATH_FLAGS

STATE_LOST = Finding(
    "error",
    "state-lost",
    "the scheduler is wired to schedpatch's config, but no patches are recorded",
    remedy=advise("Apply your patches again, or run `{}`, after which an agent applies its own.", UNINSTALL),
)


@dataclass(frozen=True)
class DesiredState:
    patches: tuple[Patch, ...]
    installed: bool
    """With no patches, schedpatch may still be keeping a converted base in place."""
    agent_input: str | None
    held: tuple[str, ...]
    adoption: Adoption | None = None
    findings: tuple[Finding, ...] = ()

    @classmethod
    def unchanged(cls, state: State) -> "DesiredState":
        return cls(state.patches, state.installed, state.agent_input, state.held, state.adoption)


@dataclass(frozen=True)
class Request:
    command: str
    rules: ChangeRules
    desired_state: Callable[[Wiring, State], DesiredState | None]
    """None leaves the node as it is."""
    input: str = ""
    """Digest of the patches that are asked for, if any are."""
    notes: tuple[Finding, ...] = ()
    """What came up in reading them."""
    gate: RolloutGate = field(default_factory=RolloutGate)


def digest_of(patches: Iterable[Patch]) -> str:
    """The same on every node that is given the same patches."""

    def content(patch: Patch) -> tuple[object, ...]:
        later = (sorted(patch.settings.items()), patch.binary, sorted(patch.mounts.items()))
        first = (patch.name, patch.text, sorted(patch.flags.items()), patch.image or "")
        return (*first, *later) if any(later) else first  # As the first release has it, for what it knew.

    return digest(json.dumps(sorted(map(content, patches), key=lambda each: str(each[0]))).encode())[:16]


def require_state(wiring: Wiring, state: State) -> None:
    if wiring.node.wired and not state.installed:
        raise Refused(STATE_LOST)


def apply(given: PatchInput) -> Request:
    """Add to what is recorded."""

    def desired_state(wiring: Wiring, state: State) -> DesiredState | None:
        recorded = {patch.name: patch for patch in state.patches}
        new = {
            patch.name: _in_place_of(recorded.get(patch.name), patch, given, wiring.node)
            for patch in given.patches
        }
        if not new:
            require_state(wiring, state)
        kept = {name: patch for name, patch in recorded.items() if not (given.prune and patch.owner == "cli")}
        pruned = [name for name in recorded if name not in kept | new]
        _require_targets(given, pruned, [*kept, *new], wiring, state)
        merged = _in_order(_changed_by_hand((kept | new).values(), given))
        # With no patches, an unpatched scheduler is taken over only to mend its own configuration.
        if not (merged or state.installed or errors_in(faults.in_files(wiring))):
            return None
        installed = bool(merged or not pruned or faults.in_base(wiring))
        said = Finding("warning", "pruned", f"removes {', '.join(pruned)}, which it was not given", "--prune")
        return replace(_by_hand(state, merged, installed=installed), findings=(said,) if pruned else ())

    settings = (Patch(each.patch, "", settings={each.field: each.value}) for each in given.settings)
    asked = [*given.patches, *settings]
    return Request(
        "apply", rules.APPLY, desired_state, digest_of(asked) if asked else "", tuple(given.findings)
    )


def _require_targets(
    given: PatchInput, pruned: Collection[str], known: Collection[str], wiring: Wiring, state: State
) -> None:
    for name in (each.patch for each in given.settings):
        if name in pruned:
            message = f"{name} is not among the patches given, so --prune would remove it"
            raise refusal("no-such-patch", message, where="--set", remedy="Give that patch too.")
        _point_to_the_base(name, known, wiring, state, "--set")


def _point_to_the_base(
    name: str, known: Collection[str], wiring: Wiring, state: State, where: str = ""
) -> None:
    has_base = not state.adoption and not wiring.node.base_flags.keys().isdisjoint(PATH_FLAGS)
    if has_base and not closest(name, known):
        message = f"there is no patch called {name}, and the node's own config is not made of patches"
        remedy = advise("To change or remove a part of that, first run: {}", command("adopt"))
        raise refusal("no-such-patch", message, where=where, remedy=remedy)


def _in_place_of(earlier: Patch | None, patch: Patch, given: PatchInput, node: Node) -> Patch:
    if earlier and _is_same_file(earlier, patch):
        return replace(earlier, owner=patch.owner, settings=patch.settings)
    if (
        earlier
        and patch.name in given.named_after_file
        and _source_of(earlier) != _source_of(patch)
        and not given.prune
    ):
        message = f"a patch called {patch.name} is already recorded, from {earlier.origin}"
        named = f"{patch.name}={patch.origin if patch.origin.startswith('/') else '-'}"
        remedy = f"Give this one another name, as in -f {shlex.quote(f'other-{named}')}, or replace that one."
        raise refusal("name-taken", message, where=patch.origin, remedy=remedy, retry=f"--file={named}")
    return _dated(patch, node)


def _changed_by_hand(patches: Iterable[Patch], given: PatchInput) -> Iterator[Patch]:
    """With the settings for recorded patches. One of the agent's becomes the command line's."""
    before = list(patches)
    for old, new in zip(before, with_settings(before, given.settings), strict=True):
        if old != new and is_resource(old.name):
            remedy = f"Change the resource: kubectl edit {old.name}"
            raise refusal(
                "not-allowed", f"{old.name} belongs to a SchedulerPatch", where="--set", remedy=remedy
            )
        yield old if old == new else replace(new, owner="cli")


def uninstall(names: Sequence[str]) -> Request:
    def desired_state(wiring: Wiring, state: State) -> DesiredState:
        if not names:  # Only this goes back to a base that was adopted, or that would not start.
            return _by_hand(replace(state, adoption=None), (), installed=False)
        for name in names:
            _point_to_the_base(name, [patch.name for patch in state.patches], wiring, state)
        chosen = patches_named(state.patches, names)
        kept = tuple(patch for patch in state.patches if patch not in chosen)
        return _by_hand(state, kept, installed=bool(kept or faults.in_base(wiring)))

    return Request("uninstall", rules.UNDO if names else rules.UNINSTALL, desired_state)


def restart() -> Request:
    def desired_state(wiring: Wiring, state: State) -> DesiredState:
        if not wiring.host.live:
            raise refusal(
                "offline", "an offline run restarts nothing", remedy="Run it on the node, without --offline."
            )
        require_state(wiring, state)
        # These files are not schedpatch's, so no rollback could mend them.
        if not state.installed and (broken := errors_in(faults.in_files(wiring))):
            raise Refused(*broken)
        return DesiredState.unchanged(state)

    return Request("restart", rules.RESTART, desired_state)


def rollback(find_revision: Callable[[], Revision | None]) -> Request:
    """No revision means the node as it was before the first."""

    def desired_state(wiring: Wiring, state: State) -> DesiredState:
        then = revision.state if (revision := find_revision()) else State()
        return _by_hand(replace(state, adoption=then.adoption), then.patches, installed=then.installed)

    return Request("rollback", rules.UNDO, desired_state)


def agent_input(patches: Sequence[Patch], *, retiring: bool = False) -> Request:
    """Make the agent's own patches exactly these. A name that the command line owns stays as it is.

    Those of SchedulerPatches stay too, unless the agent is `retiring`.
    """
    wanted = digest_of(patches)

    def desired_state(wiring: Wiring, state: State) -> DesiredState:
        agents = (patch for patch in state.patches if patch.owner == "agent")
        earlier = {patch.name: patch for patch in agents if retiring or not is_resource(patch.name)}
        theirs = {patch.name: patch for patch in state.patches if patch.name not in earlier}
        dated = (_dated(patch, wiring.node, earlier.get(patch.name)) for patch in patches)
        ours = {patch.name: replace(patch, owner="agent") for patch in dated}
        merged = _in_order((ours | theirs).values())
        installed = bool(merged or state.adoption or (state.installed and not earlier))
        held = (ours.keys() & theirs.keys()) | set(filter(is_resource, () if retiring else state.held))
        return DesiredState(merged, installed, wanted, tuple(sorted(held)), state.adoption)

    chosen = replace(rules.REPAIR if patches else rules.RETIRE, queueing=Queueing(leader_last=True))
    return Request("agent", chosen, desired_state, wanted)


def resources(patches: Sequence[Patch], held: Collection[str], *, only_removes: bool = False) -> Request:
    """Make the patches that came from SchedulerPatches exactly these."""

    def desired_state(wiring: Wiring, state: State) -> DesiredState:
        others = [patch for patch in state.patches if not is_resource(patch.name)]
        merged = _in_order((*others, *patches))
        installed = bool(merged or state.adoption or (state.installed and not state.patches))
        still_held = sorted({*held, *(name for name in state.held if not is_resource(name))})
        return DesiredState(merged, installed, state.agent_input, tuple(still_held), state.adoption)

    # They come from the API server, so a node that cannot reach it has no reason to go alone.
    chosen = replace(rules.RETIRE if only_removes else rules.REPAIR, queueing=Queueing(needs_cluster=True))
    return Request("resources", chosen, desired_state, f"resources-{digest_of(patches)}")


def repair() -> Request:
    return Request("repair", rules.REPAIR, lambda wiring, state: DesiredState.unchanged(state))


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
    installed |= state.adoption is not None
    return DesiredState(patches, installed, state.agent_input, tuple(sorted(held)), state.adoption)


def _dated(patch: Patch, node: Node, earlier: Patch | None = None) -> Patch:
    """An image is for the Kubernetes minor that it was first given on."""
    if earlier and earlier.image and earlier.image == patch.image:
        return replace(patch, image_minor=earlier.image_minor)
    return replace(patch, image_minor=node.known_version().minor) if patch.image else patch


def _in_order(patches: Iterable[Patch]) -> tuple[Patch, ...]:
    return tuple(sorted(patches, key=lambda patch: patch.name))

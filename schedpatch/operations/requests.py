"""What each changing command wants the node's patches to be."""

import json
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from schedpatch.cluster.rollout import RolloutGate
from schedpatch.config.documents import closest
from schedpatch.model import (
    ALLOWABLE,
    Adoption,
    Finding,
    Node,
    Patch,
    Refused,
    Revision,
    State,
    errors_in,
    refusal,
)
from schedpatch.model.patch import is_resource
from schedpatch.model.plan import digest
from schedpatch.model.remedies import UNINSTALL, advise, command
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
    """Returns None to leave the node as it is."""
    input: str = ""
    """Digest of the patches that are asked for, if any are."""
    notes: tuple[Finding, ...] = ()
    """The findings from reading the patches."""
    gate: RolloutGate = field(default_factory=RolloutGate)
    allow: tuple[str, ...] = ()
    """The refusals that the user accepts for this change."""
    confirm: Callable[[], None] = lambda: None
    """Called between the checks and the change. It raises `NotYet` if the request is out of date."""


def digest_of(patches: Iterable[Patch]) -> str:
    """Return a digest that is the same on every node with the same patches."""

    def content(patch: Patch) -> tuple[object, ...]:
        added_fields = (sorted(patch.settings.items()), patch.binary, sorted(patch.mounts.items()))
        fields = (patch.name, patch.text, sorted(patch.flags.items()), patch.image or "")
        return (*fields, *added_fields) if any(added_fields) else fields  # Keeps 0.1.0's digests.

    return digest(json.dumps(sorted(map(content, patches), key=lambda each: str(each[0]))).encode())[:16]


def digest_of_input(patches: Sequence[Patch]) -> str:
    """Return the digest of an agent's input, which an `--allow` changes though no scheduler sees that."""
    allowed = {code for patch in patches for code in patch.allow}
    return digest_of([*patches, *(Patch(f"--allow {code}", "") for code in allowed)])


def require_state(wiring: Wiring, state: State) -> None:
    if wiring.node.wired and not state.installed:
        raise Refused(STATE_LOST)


def apply(given: PatchInput) -> Request:
    """Return the request to add patches to the recorded ones."""

    def desired_state(wiring: Wiring, state: State) -> DesiredState | None:
        recorded = {patch.name: patch for patch in state.patches}
        new = {
            patch.name: _replace_recorded(recorded.get(patch.name), patch, given, wiring.node)
            for patch in given.patches
        }
        if not new:
            require_state(wiring, state)
        kept = {name: patch for name, patch in recorded.items() if not (given.prune and patch.owner == "cli")}
        pruned = [name for name in recorded if name not in kept | new]
        _check_set_targets(given, pruned, [*kept, *new], wiring, state)
        merged = by_name(_apply_settings((kept | new).values(), given))
        # With no patches, an unpatched scheduler is taken over only to fix its own configuration.
        if not (merged or state.installed or errors_in(faults.in_files(wiring))):
            return None
        installed = bool(merged or not pruned or faults.in_base(wiring))
        message = f"removes {', '.join(pruned)}, which it was not given"
        warnings = (Finding("warning", "pruned", message, "--prune"),) if pruned else ()
        return replace(_manual_change(state, merged, installed=installed), findings=warnings)

    settings = (Patch(each.patch, "", settings={each.field: each.value}) for each in given.settings)
    asked = [*given.patches, *settings]
    input_digest = digest_of(asked) if asked else ""
    return Request(
        "apply", rules.APPLY, desired_state, input_digest, tuple(given.findings), allow=given.allow
    )


def _check_set_targets(
    given: PatchInput, pruned: Collection[str], known: Collection[str], wiring: Wiring, state: State
) -> None:
    for name in (each.patch for each in given.settings):
        if name in pruned:
            message = f"{name} is not among the patches given, so --prune would remove it"
            raise refusal("no-such-patch", message, where="--set", remedy="Give that patch too.")
        _suggest_adopt(name, known, wiring, state, "--set")


def _suggest_adopt(name: str, known: Collection[str], wiring: Wiring, state: State, where: str = "") -> None:
    has_base = not state.adoption and not wiring.node.base_flags.keys().isdisjoint(PATH_FLAGS)
    if has_base and not closest(name, known):
        message = f"there is no patch called {name}, and the node's own config is not made of patches"
        remedy = advise("To change or remove a part of that, first run: {}", command("adopt"))
        raise refusal("no-such-patch", message, where=where, remedy=remedy)


def _replace_recorded(earlier: Patch | None, patch: Patch, given: PatchInput, node: Node) -> Patch:
    if earlier and not patch.allow and earlier.text.splitlines() == patch.text.splitlines():
        patch = replace(patch, allow=earlier.allow)
    if earlier and _is_same_file(earlier, patch):
        return replace(earlier, owner=patch.owner, settings=patch.settings, allow=patch.allow)
    # An unnamed patch is identified by its path or, from standard input, by its text.
    sources = {p.origin if p.origin.startswith("/") else p.text for p in (earlier or patch, patch)}
    if earlier and patch.name in given.named_after_file and not given.prune and len(sources) > 1:
        message = f"a patch called {patch.name} is already recorded, from {earlier.origin}"
        named = f"{patch.name}={patch.origin if patch.origin.startswith('/') else '-'}"
        remedy = f"Give this one another name, as in -f {shlex.quote(f'other-{named}')}, or replace that one."
        raise refusal("name-taken", message, where=patch.origin, remedy=remedy, retry=f"--file={named}")
    return _with_image_minor(patch, node)


def _apply_settings(patches: Iterable[Patch], given: PatchInput) -> Iterator[Patch]:
    """Apply --set to recorded patches. A changed patch of the agent's then belongs to the command line."""
    before = list(patches)
    for old, new in zip(before, with_settings(before, given.settings), strict=True):
        if old != new and is_resource(old.name):
            message = f"{old.name} belongs to a SchedulerPatch"
            remedy = (
                f"Change the resource: kubectl edit {old.name}"
                if old.is_from_cluster
                else f"Change {old.origin}."
            )
            raise refusal("not-allowed", message, where="--set", remedy=remedy)
        yield old if old == new else replace(new, owner="cli")


def uninstall(names: Sequence[str], allow: tuple[str, ...] = ()) -> Request:
    def desired_state(wiring: Wiring, state: State) -> DesiredState:
        if not names:  # Only this goes back to a base that was adopted, or that would not start.
            return _manual_change(replace(state, adoption=None), (), installed=False)
        for name in names:
            _suggest_adopt(name, [patch.name for patch in state.patches], wiring, state)
        selected = patches_named(state.patches, names)
        kept = tuple(patch for patch in state.patches if patch not in selected)
        return _manual_change(state, kept, installed=bool(kept or faults.in_base(wiring)))

    return Request("uninstall", rules.UNDO if names else rules.UNINSTALL, desired_state, allow=allow)


def restart() -> Request:
    def desired_state(wiring: Wiring, state: State) -> DesiredState:
        if not wiring.host.live:
            remedy = "Run it on the node, without --offline."
            raise refusal("offline", "an offline run restarts nothing", remedy=remedy)
        require_state(wiring, state)
        # These files are not schedpatch's, so no rollback could fix them.
        if not state.installed and (broken := errors_in(faults.in_files(wiring))):
            raise Refused(*broken)
        return DesiredState.unchanged(state)

    return Request("restart", rules.RESTART, desired_state)


def rollback(find_revision: Callable[[], Revision | None], allow: tuple[str, ...] = ()) -> Request:
    """Return the request to restore a revision's patches. No revision means no patches."""

    def desired_state(wiring: Wiring, state: State) -> DesiredState:
        old = revision.state if (revision := find_revision()) else State()
        return _manual_change(replace(state, adoption=old.adoption), old.patches, installed=old.installed)

    return Request("rollback", rules.UNDO, desired_state, allow=allow)


def agent_input(
    patches: Sequence[Patch],
    recorded: Sequence[Patch] = (),
    *,
    retiring: bool = False,
    kind: ChangeRules | None = None,
) -> Request:
    """Return the request to make the agent's patches exactly these.

    Patches from the command line stay. So do those from SchedulerPatches, unless the agent is `retiring`.
    """
    input_digest = digest_of_input(patches)

    def desired_state(wiring: Wiring, state: State) -> DesiredState:
        agents = (patch for patch in state.patches if patch.owner == "agent")
        earlier = {patch.name: patch for patch in agents if retiring or not patch.is_from_cluster}
        others = {patch.name: patch for patch in state.patches if patch.name not in earlier}
        pinned = (_with_image_minor(patch, wiring.node, earlier.get(patch.name)) for patch in patches)
        ours = {patch.name: replace(patch, owner="agent") for patch in pinned}
        merged = by_name((ours | others).values())
        installed = bool(merged or state.adoption or (state.installed and not earlier))
        held = (ours.keys() & others.keys()) | set(filter(is_resource, () if retiring else state.held))
        return DesiredState(merged, installed, input_digest, tuple(sorted(held)), state.adoption)

    in_force = {digest_of([each]) for each in recorded if each.owner == "agent" and not each.is_from_cluster}
    only_removes = not patches or {digest_of([each]) for each in patches} < in_force
    kind = kind or replace(
        rules.RETIRE if only_removes else rules.REPAIR, queueing=Queueing(leader_last=True)
    )
    allow = tuple(code for code in ALLOWABLE if patches and all(code in each.allow for each in patches))
    return Request("agent", kind, desired_state, input_digest, allow=allow)


def resources(patches: Sequence[Patch], held: Collection[str], kind: ChangeRules | None = None) -> Request:
    """Return the request to make the patches from SchedulerPatches exactly these."""

    def desired_state(wiring: Wiring, state: State) -> DesiredState:
        others = [patch for patch in state.patches if not patch.is_from_cluster]
        merged = by_name({patch.name: patch for patch in (*others, *patches)}.values())
        installed = bool(merged or state.adoption or (state.installed and not state.patches))
        still_held = sorted({*held, *(name for name in state.held if not is_resource(name))})
        return DesiredState(merged, installed, state.agent_input, tuple(still_held), state.adoption)

    # They come from the API server, so a node that cannot reach it has no reason to go alone.
    kind = kind or replace(rules.REPAIR, queueing=Queueing(needs_cluster=True))
    return Request("resources", kind, desired_state, f"resources-{digest_of(patches)}")


def repair() -> Request:
    return Request("repair", rules.REPAIR, lambda wiring, state: DesiredState.unchanged(state))


def give_way() -> Request:
    """Return the request to restart the scheduler so that another node's takes the lead."""
    return Request("restart", rules.GIVE_WAY, lambda wiring, state: DesiredState.unchanged(state))


def _is_same_file(one: Patch, other: Patch) -> bool:
    """Return whether both are one file in two checkouts, whose line endings may differ."""
    are_files = one.origin.startswith("/") and other.origin.startswith("/")
    return are_files and one.origin != other.origin and one.text.splitlines() == other.text.splitlines()


def _manual_change(state: State, patches: tuple[Patch, ...], *, installed: bool) -> DesiredState:
    """Return the state after a command-line change, with the agent's patches that it affects held."""
    before = {patch.name: patch for patch in state.patches if patch.owner == "agent"}
    after = {patch.name: patch for patch in patches if patch.owner == "agent"}
    # Hold a rolled-back SchedulerPatch too, or the agent would apply its current spec again at once.
    changed = {name for name in after if is_resource(name) and before.get(name, after[name]) != after[name]}
    untouched = {name for name in state.held if name in after and before.get(name) == after[name]}
    held = ({*state.held, *before} - after.keys()) | changed | untouched
    installed |= state.adoption is not None
    return DesiredState(patches, installed, state.agent_input, tuple(sorted(held)), state.adoption)


def _with_image_minor(patch: Patch, node: Node, earlier: Patch | None = None) -> Patch:
    """Record the Kubernetes minor version for which the patch's image was first given."""
    if earlier and earlier.image and earlier.image == patch.image:
        return replace(patch, image_minor=earlier.image_minor)
    return replace(patch, image_minor=node.known_version().minor) if patch.image else patch


def by_name(patches: Iterable[Patch]) -> tuple[Patch, ...]:
    return tuple(sorted(patches, key=lambda patch: patch.name))

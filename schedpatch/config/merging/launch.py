"""Work out the flags, image and mounts that the scheduler must be started with."""

from collections.abc import Sequence
from dataclasses import replace

from schedpatch.config.documents import Map, Place, Report, dig
from schedpatch.config.merging.merge import conflict
from schedpatch.config.merging.node_settings import ELECTION_FLAGS_WIN
from schedpatch.config.tables import out_of_tree
from schedpatch.config.tables.flags import GATES, POLICY_FLAGS, dead_flags, join_gates
from schedpatch.config.tables.versions import plugins_release, version_in_image
from schedpatch.model import Image, Patch, Target, advise, command

# These flags are moved into the config file. They must go, as some versions would let them override it.
_SUPERSEDED = (*POLICY_FLAGS, "algorithm-provider")
_MINOR_NEEDING_PORT_ZERO = 23


def _place(patch: Patch) -> Place:
    return Place(patch.origin, patch=patch.name)


def flag_changes(target: Target, patches: Sequence[Patch], report: Report) -> dict[str, str | None]:
    minor = target.version.minor
    dead = dead_flags(target.version, target.flags)
    if minor == _MINOR_NEEDING_PORT_ZERO and target.flags.get("port", "0") != "0":
        dead.append("port")
    changes: dict[str, str | None] = {name: None for name in target.flags if name in (*dead, *_SUPERSEDED)}
    for name in dead:
        report.note("dead-flag", Place(f"--{name}"), f"removed: Kubernetes 1.{minor} does not start with it")
    set_by: dict[str, Patch] = {}
    for patch in patches:
        for name, value in patch.flags.items():
            if (first := set_by.setdefault(name, patch)).flags[name] != value:
                conflict(_place(first), _place(patch), f"--{name}", report)
            changes[name] = join_gates(target.flags.get(name, ""), value) if name == GATES else value
        for name in dead_flags(target.version, patch.flags):
            remedy = advise("Leave it out, or if it was applied before: {}", command("uninstall", patch.name))
            report.error("dead-flag", _place(patch), f"Kubernetes 1.{minor} has no flag --{name}", remedy)
    return changes


def lock_change(target: Target, config: Map | None) -> dict[str, str]:
    """Return the flag for a lock that had to be converted, where the node's flag would override the file."""
    flag, lock = "leader-elect-resource-lock", dig(config, "leaderElection", "resourceLock")
    overrides = target.version.minor in ELECTION_FLAGS_WIN and (target.flags.get(flag) or lock) != lock
    return {flag: lock} if overrides and lock else {}


def choose_image(target: Target, patches: Sequence[Patch], report: Report) -> Image | None:
    minor = target.version.minor
    chosen: Patch | None = None
    for patch in patches:
        if patch.image is None:
            continue
        if patch.image_minor not in (None, minor):
            message = f"is set aside: it is for Kubernetes 1.{patch.image_minor}, and this is 1.{minor}"
            report.warn("image-set-aside", _place(patch), message, _image_remedy(patch.image, minor))
            continue
        if (built_on := version_in_image(patch.image)) and built_on.minor != minor:
            message = f"is built on Kubernetes 1.{built_on.minor}, and this is 1.{minor}"
            retry = f"--image={match}" if (match := _matching_image(patch.image, minor)) else ""
            report.error("image-pairing", _place(patch), message, _image_remedy(patch.image, minor), retry)
        if chosen and chosen.image != patch.image:
            conflict(_place(chosen), _place(patch), "the image", report)
        chosen = patch
    if not (chosen and chosen.image):
        return None
    image = out_of_tree.describe_image(chosen.image)
    return replace(image, binary=chosen.binary or image.binary)


def mounts(patches: Sequence[Patch], report: Report) -> dict[str, str]:
    set_by: dict[str, Patch] = {}
    for patch in patches:
        for path, source in patch.mounts.items():
            if (first := set_by.setdefault(path, patch)).mounts[path] != source:
                conflict(_place(first), _place(patch), f"the mount at {path}", report)
    return {path: set_by[path].mounts[path] for path in sorted(set_by)}


def _matching_image(image: str, minor: int) -> str | None:
    return out_of_tree.image_for(minor) if plugins_release(image) else None


def _image_remedy(image: str, minor: int) -> str:
    match = _matching_image(image, minor)
    return f"Use --image {match}." if match else f"Give --image a build for Kubernetes 1.{minor}."

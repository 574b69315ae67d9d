"""Bridges: temporary manifests or units that suit both the old config and the new one.

A config that names a new file or plugin needs its mount or image first, and the old config needs its own
until it is replaced.
"""

from dataclasses import replace

from schedpatch.config.tables import flags
from schedpatch.config.tables.versions import same_image
from schedpatch.model import Edit, LaunchRequirements, Refused
from schedpatch.wiring.protocol import Wiring


def with_bridges(
    wiring: Wiring, edits: tuple[Edit, ...], old: LaunchRequirements, new: LaunchRequirements
) -> tuple[Edit, ...]:
    """Return `edits`, each with a bridge if the move from `old` to `new` needs one."""
    if _config_dependencies(old) == _config_dependencies(new):
        return edits
    gates = flags.join_gates(*(needs.flags.get("feature-gates") or "" for needs in (old, new)))
    old_image = old.image if old.image and same_image(old.image.ref, wiring.node.image) else None
    # The old flags stay, since the new ones may name a file that is not there yet.
    both = replace(
        old,
        flags=old.flags | ({"feature-gates": gates} if gates else {}),
        files=tuple(dict.fromkeys((*new.files, *old.files))),
        mounts=old.mounts | new.mounts,
        image=new.image or old_image,
    )
    try:
        bridges = {edit.path: edit.after for edit in wiring.rewire(both, config_changed=True).edits}
    except Refused:  # What the old config needed is gone, so a bridge would not help.
        return edits
    return tuple(replace(edit, bridge=bridges.get(edit.path, edit.before)) for edit in edits)


def _config_dependencies(needs: LaunchRequirements) -> object:
    return needs.files, needs.mounts, needs.image, needs.flags.get("feature-gates")

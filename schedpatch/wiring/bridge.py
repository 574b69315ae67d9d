"""Wiring that suits both the old config and the new, for the moment in which one replaces the other.

A config that names a new file or plugin needs its mount or image first, and the old one needs its own
until it is gone.
"""

from dataclasses import replace

from schedpatch.config.tables import flags
from schedpatch.config.tables.versions import same_image
from schedpatch.model import Edit, LaunchRequirements, Refused
from schedpatch.wiring.protocol import Wiring


def bridged(
    wiring: Wiring, edits: tuple[Edit, ...], old: LaunchRequirements, new: LaunchRequirements
) -> tuple[Edit, ...]:
    """`edits`, which take the wiring from `old` to `new`, each with its bridge if one is needed."""
    if _provisions(old) == _provisions(new):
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
        forms = {edit.path: edit.after for edit in wiring.rewire(both, config_changed=True).edits}
    except Refused:  # What the old config needed can no longer be had, so there is nothing to span.
        return edits
    return tuple(replace(edit, bridge=forms.get(edit.path, edit.before)) for edit in edits)


def _provisions(needs: LaunchRequirements) -> object:
    return needs.files, needs.mounts, needs.image, needs.flags.get("feature-gates")

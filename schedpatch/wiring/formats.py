"""Helpers for the `render` formats of the distros."""

from collections.abc import Callable, Sequence
from typing import Any

from schedpatch.config import documents
from schedpatch.model import CONFIG_FILE, POLICY_FILE, Patch, Refused, Rendering, Source, Target, refusal
from schedpatch.wiring.staticpod.pod import is_within
from schedpatch.wiring.staticpod.pod_edit import PATH_FLAGS

Format = Callable[[Target, Sequence[Patch]], tuple[str, Rendering]]
"""A function that returns the text for a distro's own settings, and the rendering inside that text."""


def flags_of(rendering: Rendering) -> dict[str, str]:
    return {name: value for name, value in rendering.needs.flags.items() if value is not None}


def config_of(rendering: Rendering, format_name: str) -> dict[str, Any]:
    """Return the config as data. Refuse if it needs a Policy file, since the format has room for one file."""
    if POLICY_FILE in rendering.files:
        message = f"this version needs a Policy file, which the {format_name} format has no place for"
        raise unsupported(message, "Use the apply command on the nodes.")
    return data_of(rendering, CONFIG_FILE)


def data_of(rendering: Rendering, name: str) -> dict[str, Any]:
    return documents.load(Source(name, rendering.files.get(name, ""))) or {}


def require_expressible(
    rendering: Rendering,
    where: str,
    *,
    flags: bool = False,
    files: bool = False,
    files_under: str | None = None,
    instead: str = "",
) -> None:
    """Refuse a rendering that needs something the format cannot express, rather than drop it silently."""
    needs = rendering.needs
    unmountable = [path for path in needs.files if not (files_under and is_within(path, files_under))]
    lacking = [
        *(f"the flag --{name}" for name in flags_of(rendering) if not flags and name not in PATH_FLAGS),
        *(f"a mount for {path}" for path in unmountable if not files),
        *(f"a mount for {path}" for path in needs.mounts if not files),
        *(["another scheduler image"] if needs.image else []),
        *(["cluster DNS for an extender's Service name"] if needs.cluster_dns else []),
    ]
    if not lacking:
        return
    message = f"{where} cannot express {', or '.join(lacking)}"
    if instead:
        raise unsupported(message, f"Use --format {instead}, which can.", retry=f"--format={instead}")
    raise unsupported(
        message,
        "Leave that out, address extenders by IP, and inline certificates with caData, certData "
        "and keyData; or where there are nodes to patch, use the apply command.",
    )


def unsupported(message: str, remedy: str, retry: str = "") -> Refused:
    return refusal("format-unsupported", message, remedy=remedy, retry=retry)

"""Rules for the scheduler's flags and feature gates.

A patch release or a vendor's build may have more than the tables list, so --force overrides these errors.
"""

from collections.abc import Mapping
from dataclasses import replace

from schedpatch.config.documents import closest, did_you_mean, parse_bool
from schedpatch.config.tables import launch_options
from schedpatch.config.tables.flags import GATES, dead_flags, gates_in
from schedpatch.config.tables.launch_options import ABSENT, ANY, AT_LEAST_TRUE, NOT_KNOWN, ONLY
from schedpatch.config.tables.versions import is_stock, plugins_release
from schedpatch.model import Code, Finding, KubeVersion

_LISTS_GA_SINCE = 29
_LOOK_IT_UP = "Look it up for that version."


def check_flags(
    flags: Mapping[str, str], version: KubeVersion, image: str | None, where: str
) -> list[Finding]:
    """Report unknown flags and gates. Removed flags are skipped, since schedpatch drops them itself."""
    minor, is_known_build = version.minor, is_stock(image) or plugins_release(image) is not None
    found = [_check_gate(*each, minor, is_known_build) for each in gates_in(flags.get(GATES, "")).items()]
    dead = dead_flags(version, flags)
    found += (_check_flag(f"--{name}", minor, is_known_build) for name in flags if name not in dead)
    return [replace(each, where=where) for each in found if each]


def check_gate_needs(flags: Mapping[str, str], version: KubeVersion, where: str) -> list[Finding]:
    """Report gates that are on while one that they need is off. `flags` must be all of the scheduler's."""
    found = []
    for needed, users in launch_options.unmet_needs(flags.get(GATES, ""), version.minor).items():
        problem = f"the feature gate {needed} is off, and is needed by {', '.join(users)}"
        remedy = f"Set {needed}=true, or {','.join(f'{each}=false' for each in users)}."
        found.append(replace(_fatal("dead-gate", problem, remedy), where=where))
    return found


def _check_flag(name: str, minor: int, is_known_build: bool) -> Finding | None:
    symbols = launch_options.nearest(name, minor)
    if ANY in symbols or None in symbols[:1]:
        return None
    if minor > launch_options.newest_complete():
        message = f"the flag {name} was not checked: whether Kubernetes 1.{minor} takes it is not known"
        return Finding("warning", "not-checked", message, remedy=_remedy(name, minor, _LOOK_IT_UP))
    if not is_known_build:
        message = f"the flag {name} was not checked: the stock scheduler lacks it, but this build may have it"
        return Finding("note", "not-checked", message)
    return _fatal("unknown-flag", f"Kubernetes 1.{minor} has no flag {name}", _remedy(name, minor))


def _check_gate(name: str, value: str, minor: int, is_known_build: bool) -> Finding | None:
    if parse_bool(value) is None:
        remedy = f"Write {name}=true."
        return _fatal("dead-gate", f"the feature gate {name} is neither true nor false", remedy)
    before, after = launch_options.nearest(name, minor)
    is_on = bool(parse_bool(value))
    accepting = {ANY, ONLY[is_on], *([AT_LEAST_TRUE] if is_on else [])}
    if before in accepting and after in accepting:
        return None
    if before == ABSENT and 0 < _first_minor_with(name) < minor:
        return _fatal("dead-gate", f"Kubernetes 1.{minor} no longer has the feature gate {name}")
    if before == ONLY[not is_on]:
        return _fatal("dead-gate", f"the feature gate {name} cannot be {value} on Kubernetes 1.{minor}")
    if before == after == ABSENT and is_known_build and _can_rule_out(name, minor):
        return _fatal("dead-gate", f"Kubernetes 1.{minor} has no feature gate {name}", _remedy(name, minor))
    message = f"the feature gate {name} was not checked: whether Kubernetes 1.{minor} takes it is not known"
    return Finding("warning", "gate-unchecked", message, remedy=_LOOK_IT_UP)


def _fatal(code: Code, problem: str, remedy: str = "Remove it.") -> Finding:
    return Finding("error", code, f"{problem}, so the scheduler exits at once", remedy=remedy, forceable=True)


def _first_minor_with(name: str) -> int:
    return next(
        (
            minor
            for minor, symbol in launch_options.results(name).items()
            if symbol not in (ABSENT, NOT_KNOWN)
        ),
        0,
    )


def _can_rule_out(name: str, minor: int) -> bool:
    """Return whether the table can rule this gate out. Older schedulers do not list their GA gates."""
    return (
        minor >= _LISTS_GA_SINCE
        or name in launch_options.names()
        or bool(closest(name, launch_options.names()))
    )


def _remedy(name: str, minor: int, otherwise: str = "Remove it.") -> str:
    if first := _first_minor_with(name):
        return f"Remove it: Kubernetes 1.{first} has it." if first > minor else "Remove it."
    same_kind = (each for each in launch_options.names() if each.startswith("-") == name.startswith("-"))
    valid = [each for each in same_kind if ABSENT not in launch_options.nearest(each, minor)]
    meant = next((each for each in valid if name.startswith(f"{each}-")), None) or closest(name, valid)
    return did_you_mean(name, meant) if meant else otherwise

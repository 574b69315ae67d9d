"""Rules for the scheduler's flags and feature gates.

A patch release or a vendor's build may add one, so what a table lacks can be forced.
"""

from collections.abc import Mapping
from dataclasses import replace

from schedpatch.config.documents import closest, did_you_mean, parse_bool
from schedpatch.config.tables import measured
from schedpatch.config.tables.flags import GATES, dead_flags, gates_in
from schedpatch.config.tables.measured import ABSENT, ANY, ONLY
from schedpatch.config.tables.versions import is_stock, plugins_release
from schedpatch.model import Code, Finding, KubeVersion

_LISTS_EVERY_GATE = 29


def check_flags(
    flags: Mapping[str, str], version: KubeVersion, image: str | None, where: str
) -> list[Finding]:
    """A flag that was removed is left to `dead_flags`, since schedpatch takes it out by itself."""
    minor, is_known_build = version.minor, is_stock(image) or plugins_release(image) is not None
    found = [_gate(*each, minor, is_known_build) for each in gates_in(flags.get(GATES, "")).items()]
    found += (_flag(f"--{name}", minor, is_known_build) for name in flags if not dead_flags(version, [name]))
    return [replace(each, where=where) for each in found if each]


def _flag(name: str, minor: int, is_known_build: bool) -> Finding | None:
    if measured.around(name, minor) != (ABSENT, ABSENT):
        return None
    if not is_known_build:
        message = f"the flag {name} was not checked: the stock scheduler lacks it, but this build may have it"
        return Finding("note", "not-checked", message)
    return _fatal("unknown-flag", f"Kubernetes 1.{minor} has no flag {name}", _advise(name, minor))


def _gate(name: str, value: str, minor: int, is_known_build: bool) -> Finding | None:
    if parse_bool(value) is None:
        return _fatal(
            "dead-gate", f"the feature gate {name} is neither true nor false", f"Write {name}=true."
        )
    before, after = measured.around(name, minor)
    takes = {ANY, ONLY[bool(parse_bool(value))]}
    if before in takes and after in takes:
        return None
    if before == ABSENT and any(each.mark != ABSENT for each in measured.marks(name) if each.minor < minor):
        return _fatal("dead-gate", f"Kubernetes 1.{minor} no longer has the feature gate {name}")
    if before not in (*takes, ABSENT, None):
        return _fatal("dead-gate", f"the feature gate {name} cannot be {value} on Kubernetes 1.{minor}")
    if before == after == ABSENT and is_known_build and _is_complete(name, minor):
        return _fatal("dead-gate", f"Kubernetes 1.{minor} has no feature gate {name}", _advise(name, minor))
    message = f"the feature gate {name} was not checked: whether Kubernetes 1.{minor} takes it is not known"
    return Finding("warning", "gate-unchecked", message, remedy="Look it up for that version.")


def _fatal(code: Code, problem: str, remedy: str = "Remove it.") -> Finding:
    return Finding("error", code, f"{problem}, so the scheduler exits at once", remedy=remedy, forceable=True)


def _is_complete(name: str, minor: int) -> bool:
    """Older schedulers do not list the gates that are generally available."""
    return minor >= _LISTS_EVERY_GATE or name in measured.names() or bool(closest(name, measured.names()))


def _advise(name: str, minor: int) -> str:
    if first := next((each.minor for each in measured.marks(name) if each.mark != ABSENT), 0):
        return f"Remove it: Kubernetes 1.{first} has it." if first > minor else "Remove it."
    alike = (each for each in measured.names() if each.startswith("-") == name.startswith("-"))
    here = [each for each in alike if ABSENT not in measured.around(each, minor)]
    meant = next((each for each in here if name.startswith(f"{each}-")), None) or closest(name, here)
    return did_you_mean(name, meant) if meant else "Remove it."

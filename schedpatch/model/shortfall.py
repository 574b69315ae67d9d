"""A resource of which a node has too little for a pod."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

_BYTE_UNITS = ("", "Ki", "Mi", "Gi", "Ti")


@dataclass(frozen=True)
class Shortfall:
    resource: str
    requested: int
    free: int
    """Both are in millicores, bytes or whole units."""


def describe(on_nodes: Sequence[Shortfall]) -> str:
    """Say what a pod needs of one resource, and what these nodes have free."""
    name, needed = on_nodes[0].resource, on_nodes[0].requested
    if name == "pods":
        return "is at its limit of pods"
    amounts, most = [_amount(name, each.free) for each in on_nodes], max(each.free for each in on_nodes)
    if len(set(amounts)) == 1:
        free = amounts[0] if most else "none"
    else:
        free = " and ".join(amounts) if len(amounts) == 2 else f"at most {_amount(name, most)}"
    noun = f"CPU{'s' * (needed != 1000)}" if name == "cpu" else f"of {name}"
    is_one = free in ("none", "1") or (_is_in_bytes(name) and " and " not in free)
    return f"needs {_amount(name, needed)} {noun}, and {free} {'is' if is_one else 'are'} free"


def _is_in_bytes(name: str) -> bool:
    return name in ("memory", "ephemeral-storage") or name.startswith("hugepages-")


def _amount(name: str, value: int) -> str:
    if name == "cpu":
        return f"{value / 1000:.10g}"
    power = min(len(_BYTE_UNITS) - 1, max(0, value.bit_length() - 1) // 10) if _is_in_bytes(name) else 0
    # Rounded down, so that too little never looks like enough.
    return f"{math.floor(100 * value / 1024**power) / 100:.10g}{_BYTE_UNITS[power]}"

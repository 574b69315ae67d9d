"""What a pod requests, counted as the scheduler counts it."""

import functools
import math
from decimal import Decimal

from lightkube.utils.quantity import parse_quantity

from schedpatch.simulator.cluster import Object

_UNITS = {"cpu": 1000, "memory": 1}


@functools.lru_cache(maxsize=4096)
def quantity(value: str | float) -> Decimal:
    """Raises `ValueError`."""
    try:
        parsed = parse_quantity(str(value))
    except (ValueError, ArithmeticError):
        parsed = None
    if parsed is None or not 0 <= parsed < 2**63:
        raise ValueError(f"{str(value)[:40]!r} is not a quantity, such as 500m or 2Gi")
    return parsed


def amount(resources: Object, name: str) -> int:
    """In millicores or bytes."""
    return math.ceil(quantity(resources.get(name, 0)) * _UNITS[name])


def requested(pod: Object, name: str) -> int:
    def of(holder: Object) -> int:
        return amount(holder.get("resources", {}).get("requests", {}), name)

    spec, sidecars, starting = pod["spec"], 0, 0
    for container in spec.get("initContainers", ()):
        starting = max(starting, sidecars + of(container))
        if container.get("restartPolicy") == "Always":
            sidecars += of(container)
    total = of(spec) or max(starting, sidecars + sum(map(of, spec["containers"])))
    return total + amount(spec.get("overhead", {}), name)

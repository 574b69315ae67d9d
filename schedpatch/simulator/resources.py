"""What a pod requests, counted as the scheduler counts it."""

import functools
import math
from collections.abc import Iterator
from decimal import Decimal

from lightkube.utils.quantity import parse_quantity

from schedpatch.simulator.cluster import Object

ANY_ADDRESS = "0.0.0.0"


@functools.lru_cache(maxsize=4096)
def quantity(value: str | float) -> Decimal:
    """Parse a Kubernetes quantity, or raise `ValueError`."""
    try:
        parsed = parse_quantity(str(value))
    except (ValueError, ArithmeticError):
        parsed = None
    if parsed is None or not 0 <= parsed < 2**63:
        raise ValueError(f"{str(value)[:40]!r} is not a quantity, such as 500m or 2Gi")
    return parsed


def amount(resources: Object, name: str) -> int:
    """Return the cpu in millicores, or any other resource in whole units such as bytes."""
    return math.ceil(quantity(resources.get(name, 0)) * (1000 if name == "cpu" else 1))


def requested(pod: Object, name: str) -> int:
    def request_of(container_or_spec: Object) -> int:
        return amount(container_or_spec.get("resources", {}).get("requests", {}), name)

    spec, sidecars, init_peak = pod["spec"], 0, 0
    for container in spec.get("initContainers", ()):
        init_peak = max(init_peak, sidecars + request_of(container))
        if container.get("restartPolicy") == "Always":
            sidecars += request_of(container)
    total = request_of(spec) or max(init_peak, sidecars + sum(map(request_of, spec["containers"])))
    return total + amount(spec.get("overhead", {}), name)


def names_in(pod: Object) -> list[str]:
    """Return the resources that the pod may request."""
    spec = pod["spec"]
    parts = (spec, *spec["containers"], *spec.get("initContainers", ()))
    named = (name for each in parts for name in each.get("resources", {}).get("requests", ()))
    return list(dict.fromkeys((*named, *spec.get("overhead", ()))))


def host_ports(pod: Object) -> Iterator[tuple[str, str]]:
    sidecars = (
        each for each in pod["spec"].get("initContainers", ()) if each.get("restartPolicy") == "Always"
    )
    for port in (
        each for container in (*pod["spec"]["containers"], *sidecars) for each in container.get("ports", ())
    ):
        if number := port.get("hostPort"):
            yield f"{number}/{port.get('protocol') or 'TCP'}", port.get("hostIP") or ANY_ADDRESS


def all_requested(pod: Object) -> dict[str, int]:
    amounts = ((name, requested(pod, name)) for name in names_in(pod))
    return {name: wanted for name, wanted in amounts if wanted}


def is_extended(name: str) -> bool:
    return "/" in name

"""A stand-in for the kubelet, which alone judges a pod that is created with its node."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from schedpatch.simulator import resources, selectors
from schedpatch.simulator.cluster import Object, key_of

_TOLERATE_NO_SCHEDULE = {"operator": "Exists", "effect": "NoSchedule"}


def rejections(
    new: Sequence[Object], running: Iterable[Object], nodes: Mapping[str, Object]
) -> dict[str, str]:
    """Admit the new pods in order, and return why each of the others is rejected. `nodes` is by key."""
    used: dict[str, Counter[str]] = defaultdict(Counter)
    wanted, rejected = {pod["spec"]["nodeName"] for pod in new}, {}
    for pod in (each for each in running if each["spec"]["nodeName"] in wanted):
        used[pod["spec"]["nodeName"]].update(_takes(pod))
    for pod in new:
        name = pod["spec"]["nodeName"]
        if problem := _problem(pod, nodes.get(f"/{name}"), used[name]):
            rejected[key_of(pod)] = f"it must run on {name}, which {problem}"
        else:
            used[name].update(_takes(pod))
    return rejected


def _takes(pod: Object) -> dict[str, int]:
    ports = {f"host port {port}": 1 for port, _ in resources.host_ports(pod)}
    return {"pods": 1, **resources.all_requested(pod), **ports}


def _problem(pod: Object, node: Object | None, used: Counter[str]) -> str | None:
    if node is None:
        return "is not a node"
    spec = pod["spec"] | {"tolerations": [*pod["spec"].get("tolerations", ()), _TOLERATE_NO_SCHEDULE]}
    if not selectors.is_allowed_on(spec, node):
        return "its selector, affinity or tolerations rule out"
    for name, amount in _takes(pod).items():
        room = 1 if name.startswith("host port ") else resources.amount(node["status"]["allocatable"], name)
        if used[name] + amount > room:
            return f"has insufficient {name}" if " " not in name else f"has the {name} in use"
    return None

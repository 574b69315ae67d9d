"""`rescue`: bind schedpatch's own pods when no scheduler will, and no agent is left to do it."""

from dataclasses import dataclass

from schedpatch.cluster import rescue
from schedpatch.model import Finding
from schedpatch.operations.remote.access import Access


@dataclass(frozen=True)
class RescueResult:
    bound: dict[str, str]
    """The node that each pod was given, by `NAMESPACE/NAME`."""
    findings: list[Finding]


def bind_own_pods(access: Access) -> RescueResult:
    with access.view("cannot bind schedpatch's pods") as view:
        pods = rescue.waiting(view)
        ready = (each.name for each in (view.members() if pods else ()) if each.ready)
        return RescueResult(rescue.bind(view, pods, next(ready, None)), [])

"""`rescue`: bind schedpatch's own pods when no scheduler will, and no agent is left to do it."""

import os
from dataclasses import dataclass

from schedpatch.cluster import rescue
from schedpatch.model import Finding
from schedpatch.operations.diagnose.control_plane import viewing


@dataclass(frozen=True)
class RescueResult:
    bound: dict[str, str]
    """The node that each pod was given, by `NAMESPACE/NAME`."""
    findings: list[Finding]


def bind_own_pods(kubeconfig: str | os.PathLike[str] | None, context: str | None) -> RescueResult:
    with viewing(kubeconfig, context, "cannot bind schedpatch's pods") as view:
        pods = rescue.waiting(view)
        ready = (each.name for each in (view.members() if pods else ()) if each.ready)
        return RescueResult(rescue.bind(view, pods, next(ready, None)), [])

"""Taking a snapshot of the live cluster."""

import contextlib
from typing import TYPE_CHECKING

from schedpatch.cluster.errors import ApiError
from schedpatch.model import Finding, KubeVersion, refusal
from schedpatch.operations.session import Session
from schedpatch.simulator.snapshot.objects import Objects
from schedpatch.simulator.snapshot.shapes import CLUSTER_KINDS
from schedpatch.verify import access
from schedpatch.wiring.protocol import Wiring

if TYPE_CHECKING:
    from schedpatch.cluster.view import View

FOR_NEW_PODS = ("priorityclasses", "runtimeclasses", "limitranges", "horizontalpodautoscalers")
"""Resources that only --workload needs. The scheduler has no permission to read them."""
_SERVED_SINCE = {"deviceclasses": 34}
_V1_SINCE = {"csidrivers": 18, "runtimeclasses": 20, "csistoragecapacities": 24}


def snapshot(session: Session, wiring: Wiring, *, for_new_pods: bool) -> tuple[Objects, list[Finding]]:
    """Read the cluster's objects with the admin's credentials or, failing that, the scheduler's."""
    version = wiring.node.known_version()
    with contextlib.suppress(ApiError), session.api(wiring.node) as api:
        return read(api, version, for_new_pods)
    try:
        with access.as_scheduler(wiring) as api:
            return read(api, version, for_new_pods)
    except ApiError as error:
        remedy = "Try again when the API server answers, or give --snapshot."
        raise refusal("no-cluster", f"the cluster cannot be read: {error}", remedy=remedy) from error


def read(api: "View", version: KubeVersion, for_new_pods: bool) -> tuple[Objects, list[Finding]]:
    objects, findings = Objects("the cluster", CLUSTER_KINDS), []
    for kind in CLUSTER_KINDS.values():
        # A Job only tells whether its pods name their node, which a live pod says itself.
        if kind.resource == "jobs" or (kind.resource in FOR_NEW_PODS and not for_new_pods):
            continue
        if version.minor < _SERVED_SINCE.get(kind.resource, 0):
            continue
        is_beta = version.minor < _V1_SINCE.get(kind.resource, 0)
        try:
            for page in api.pages(kind.path.replace("/v1/", "/v1beta1/") if is_beta else kind.path):
                objects.add(page)
        except ApiError as error:
            if kind.resource not in (*FOR_NEW_PODS, "namespaces", *_V1_SINCE, *_SERVED_SINCE):
                raise
            findings.append(Finding("warning", "incomplete", f"{kind.resource} are left out: {error}"))
    return objects, findings

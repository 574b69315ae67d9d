"""The canary: a real pod that requests nothing, can never run, and is deleted once it has a node.

A Job that starts no pods of its own is the canary's owner. If schedpatch is killed, the Job passes its
deadline, and Kubernetes deletes both. The names are fixed, so that RBAC can be limited to them.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from schedpatch.cluster.connect import Api
from schedpatch.cluster.members import ApiError

NAME = "schedpatch-canary"
LIFETIME_SECONDS = 60
_LABELS = {"app.kubernetes.io/name": NAME}

# It meets the `restricted` Pod Security Standard. The image cannot exist, and is never asked for.
_POD_SPEC = {
    "restartPolicy": "Never",
    "activeDeadlineSeconds": 1,
    "terminationGracePeriodSeconds": 0,
    "automountServiceAccountToken": False,
    "enableServiceLinks": False,
    "tolerations": [{"operator": "Exists"}],
    "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
    "containers": [
        {
            "name": "none",
            "image": "schedpatch.invalid/never-run",
            "imagePullPolicy": "Never",
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }
    ],
}
_JOB_SPEC = {
    "parallelism": 0,
    "activeDeadlineSeconds": LIFETIME_SECONDS,
    "ttlSecondsAfterFinished": 0,
    "template": {"spec": _POD_SPEC},
}


@dataclass(frozen=True)
class Decision:
    node: str | None = None
    reason: str = ""
    """Why the scheduler could not place the pod."""


Poll = Callable[[], Decision | None]
"""Returns the scheduler's decision, or None while it has made none. Raises `ApiError`."""


@contextlib.contextmanager
def created(api: Api, profile: str, spread: Sequence[dict[str, Any]], *, has_lease: bool) -> Iterator[Poll]:
    """Create the canary, and delete it afterwards. Raises `ApiError` if the cluster rejects it."""
    constraints = [each | {"labelSelector": {"matchLabels": _LABELS}} for each in spread]
    spec = _POD_SPEC | {"schedulerName": profile, "topologySpreadConstraints": constraints}
    if has_lease:
        remove_leftover(api)
    elif api.get("Pod", NAME):
        raise ApiError("another node's canary is in the way")
    with contextlib.ExitStack() as stack:
        job = stack.enter_context(_temporary(api, "Job", _manifest(_JOB_SPEC)))
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": NAME, "uid": job["metadata"]["uid"]}
        pod = stack.enter_context(_temporary(api, "Pod", _manifest(spec, ownerReferences=[owner])))
        if pod["spec"].get("nodeName"):
            raise ApiError("admission gave it a node, so no scheduler saw it")
        yield partial(_decision, api, pod["metadata"]["uid"])


def _decision(api: Api, uid: str) -> Decision | None:
    pod = api.get("Pod", NAME)
    if pod is None or pod["metadata"]["uid"] != uid:
        raise ApiError("something else deleted it")
    if node := pod["spec"].get("nodeName"):
        return Decision(node)
    for condition in pod["status"].get("conditions") or ():
        if condition["type"] == "PodScheduled":
            return Decision(None, condition.get("message", ""))
    return None


def remove_leftover(api: Api) -> None:
    """Delete any Pod and Job with the canary's name. The caller must hold the rollout Lease."""
    api.delete("Pod", NAME)
    api.delete("Job", NAME)


@contextlib.contextmanager
def _temporary(api: Api, kind: str, manifest: dict[str, Any]) -> Iterator[dict[str, Any]]:
    made = api.put(kind, manifest)
    try:
        yield made
    finally:
        with contextlib.suppress(ApiError):
            api.delete(kind, NAME, made["metadata"]["uid"])


def _manifest(spec: dict[str, Any], **metadata: object) -> dict[str, Any]:
    return {"metadata": {"name": NAME, "labels": _LABELS, **metadata}, "spec": spec}

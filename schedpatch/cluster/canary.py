"""The canary: a real pod that requests nothing, can never run, and is deleted once it has a node.

A Job that starts no pods of its own is the canary's owner. If schedpatch is killed, the Job passes its
deadline, and Kubernetes deletes both. The names are fixed, so that RBAC can be limited to them.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from schedpatch.cluster.connect import Api
from schedpatch.cluster.members import ApiError

NAME = "schedpatch-canary"
LIFETIME_SECONDS = 60
_LABELS = {"app.kubernetes.io/name": NAME}

# It meets the `restricted` Pod Security Standard. The image cannot exist, and is never asked for.
_SPEC = {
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
_OWNER = {
    "parallelism": 0,
    "activeDeadlineSeconds": LIFETIME_SECONDS,
    "ttlSecondsAfterFinished": 0,
    "template": {"spec": _SPEC},
}


@dataclass(frozen=True)
class Verdict:
    node: str | None = None
    reason: str = ""
    """The scheduler's, if it could not place the pod."""


@dataclass(frozen=True)
class Canary:
    api: Api
    uid: str

    def verdict(self) -> Verdict | None:
        """None while the scheduler has yet to decide. Raises `ApiError`."""
        pod = self.api.get("Pod", NAME)
        if pod is None or pod["metadata"]["uid"] != self.uid:
            raise ApiError("something else deleted it")
        if node := pod["spec"].get("nodeName"):
            return Verdict(node)
        conditions = pod["status"].get("conditions") or ()
        return next(
            (Verdict(None, each.get("message", "")) for each in conditions if each["type"] == "PodScheduled"),
            None,
        )


@contextlib.contextmanager
def created(api: Api, profile: str, spread: Sequence[dict[str, Any]] = ()) -> Iterator[Canary]:
    """Raises `ApiError` if the cluster will not have it."""
    constraints = [each | {"labelSelector": {"matchLabels": _LABELS}} for each in spread]
    spec = _SPEC | {"schedulerName": profile, "topologySpreadConstraints": constraints}
    remove_leftover(api)
    with contextlib.ExitStack() as stack:
        job = stack.enter_context(_temporary(api, "Job", _manifest(_OWNER)))
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": NAME, "uid": job["metadata"]["uid"]}
        pod = stack.enter_context(_temporary(api, "Pod", _manifest(spec, ownerReferences=[owner])))
        if pod["spec"].get("nodeName"):
            raise ApiError("admission gave it a node, so no scheduler saw it")
        yield Canary(api, pod["metadata"]["uid"])


def remove_leftover(api: Api) -> None:
    """Delete whatever has the canary's name. Only the holder of the rollout Lease may."""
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

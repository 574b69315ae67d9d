"""The canary: a real pod that requests nothing, can never run, and is deleted once it has a node.

A Job that starts no pods of its own is the canary's owner. If schedpatch is killed, the Job passes its
deadline, and Kubernetes deletes both. The names are fixed, so that RBAC can be limited to them.
"""

import contextlib
import itertools
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from schedpatch.cluster.connect import Api
from schedpatch.cluster.errors import ApiError
from schedpatch.cluster.pods import CANARY as NAME
from schedpatch.config.tables.versions import split_image

LIFETIME_SECONDS = 60
_LABELS = {"app.kubernetes.io/name": NAME}

UNSERVED_PROFILE = "schedpatch-canary"
"""A `schedulerName` that no real scheduler has."""
LAST_RESORT_IMAGE = "schedpatch.invalid/never-run"
MAX_IMAGES = 5
_DENIED = (400, 403, 422)

# It meets the `restricted` Pod Security Standard.
_POD_SPEC = {
    "restartPolicy": "Never",
    "activeDeadlineSeconds": 1,
    "terminationGracePeriodSeconds": 0,
    "automountServiceAccountToken": False,
    "enableServiceLinks": False,
    "tolerations": [{"operator": "Exists"}],
    "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
}
_CONTAINER = {
    "name": "none",
    "imagePullPolicy": "Never",
    "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
}
_NOTHING = {kind: {"cpu": "0", "memory": "0", "ephemeral-storage": "0"} for kind in ("requests", "limits")}
"""For a quota that has every pod state its resources. It is the second try, as a LimitRange may forbid it."""
_JOB_SPEC = {"parallelism": 0, "activeDeadlineSeconds": LIFETIME_SECONDS, "ttlSecondsAfterFinished": 0}


@dataclass(frozen=True)
class Decision:
    node: str | None = None
    reason: str = ""
    """Why the scheduler could not place the pod."""


@dataclass(frozen=True)
class Canary:
    api: Api
    pod: dict[str, Any]
    """As it was admitted."""

    def decision(self) -> Decision | None:
        """Return the scheduler's decision, or None while it has made none. Raises `ApiError`."""
        pod = self.api.get("Pod", NAME)
        if pod is None or pod["metadata"]["uid"] != self.pod["metadata"]["uid"]:
            raise ApiError("something else deleted it")
        if node := pod["spec"].get("nodeName"):
            return Decision(node)
        for condition in pod["status"].get("conditions") or ():
            if condition["type"] == "PodScheduled":
                return Decision(None, condition.get("message", ""))
        return None


@contextlib.contextmanager
def created(api: Api, profile: str, spread: Sequence[dict[str, Any]], *, has_lease: bool) -> Iterator[Canary]:
    """Create the canary, and delete it afterwards. Raises `ApiError` if the cluster admits no form of it."""
    constraints = [each | {"labelSelector": {"matchLabels": _LABELS}} for each in spread]
    spec = _POD_SPEC | {"schedulerName": profile, "topologySpreadConstraints": constraints}
    if has_lease:
        remove_leftover(api)
    elif api.get("Pod", NAME):
        raise ApiError("another node's canary is in the way")
    denials = []
    with contextlib.ExitStack() as stack:
        for image, resources in itertools.product(_absent_images(api), ({}, {"resources": _NOTHING})):
            try:
                container = _CONTAINER | {"image": image} | resources
                pod = stack.enter_context(_with_job(api, spec | {"containers": [container]}))
                break
            except ApiError as error:
                if error.status not in _DENIED:
                    raise
                denials.append(error)
        else:
            raise denials[0]
        if pod["spec"].get("nodeName"):
            raise ApiError("admission gave it a node, so no scheduler saw it")
        yield Canary(api, pod)


def _absent_images(api: Api) -> list[str]:
    """Return images that do not exist, named after some that run here so that an allow-list admits one."""
    by_folder: dict[str, str] = {}
    with contextlib.suppress(ApiError):
        for pod in api.pods("kube-system", limit=20):
            for image in (each.image for each in pod.spec.containers if each.image):
                name, digest = split_image(image)[0], f"@sha256:{'0' * 64}" if "@" in image else ""
                by_folder.setdefault(posixpath.dirname(name), f"{name}:{NAME}{digest}")
    return [*itertools.islice(by_folder.values(), MAX_IMAGES), LAST_RESORT_IMAGE]


@contextlib.contextmanager
def _with_job(api: Api, spec: dict[str, Any]) -> Iterator[dict[str, Any]]:
    template = {"spec": _POD_SPEC | {"containers": spec["containers"]}}
    with _temporary(api, "Job", _manifest(_JOB_SPEC | {"template": template})) as job:
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": NAME, "uid": job["metadata"]["uid"]}
        with _temporary(api, "Pod", _manifest(spec, ownerReferences=[owner])) as pod:
            yield pod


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

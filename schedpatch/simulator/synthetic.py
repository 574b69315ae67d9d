"""Made-up pods, and the objects that they need."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from schedpatch.simulator import volumes
from schedpatch.simulator.cluster import Object, owner_reference

NAMESPACE = "default"
IMAGE = "schedpatch.invalid/never-run"
HOST = "kubernetes.io/hostname"
GROUP_LABELS = {"schedpatch.io/rehearsal": "group"}
_GROUP = {"name": "group", "namespace": NAMESPACE, "uid": "group"}


@dataclass(frozen=True)
class SyntheticPod:
    """A pod that a rehearsal places. It requests nothing, so no extender reserves anything for it."""

    name: str
    profile: str
    replicated: bool
    """Whether the pod has an owner. Default spread constraints apply only with an owner or a Service."""
    tolerant: bool

    @property
    def key(self) -> str:
        return f"{NAMESPACE}/{self.name}"

    def __str__(self) -> str:
        kind = "a Deployment's pod" if self.replicated else "a plain pod"
        return f"{kind}{' that tolerates every taint' if self.tolerant else ''}"

    def pod(self) -> Object:
        owner = owner_reference("apps/v1", "ReplicaSet", self._metadata())
        spec = {
            "schedulerName": self.profile,
            "containers": [{"name": "none", "image": IMAGE}],
            "tolerations": [{"operator": "Exists"}] if self.tolerant else [],
        }
        metadata = self._metadata() | {"ownerReferences": [owner] if self.replicated else []}
        return {"metadata": metadata, "spec": spec, "status": {"phase": "Pending"}}

    def replica_set(self) -> Object:
        metadata = self._metadata()
        return {"metadata": metadata, "spec": {"selector": {"matchLabels": metadata["labels"]}}}

    def _metadata(self) -> Object:
        labels = {"schedpatch.io/rehearsal": self.name}
        return {"name": self.name, "namespace": NAMESPACE, "uid": self.name, "labels": labels}


def for_profiles(profiles: list[str]) -> Iterator[SyntheticPod]:
    for index, traits in enumerate(itertools.product(profiles, (False, True), (False, True))):
        yield SyntheticPod(f"schedpatch-rehearsal-{index}", *traits)


def probe(name: str, spec: Object, *, is_grouped: bool = False) -> Object:
    """Return a pod for `cluster_of`. Default spread constraints apply to it if `is_grouped`."""
    owners = [owner_reference("apps/v1", "ReplicaSet", _GROUP)] if is_grouped else []
    metadata = _identity(name) | {"labels": GROUP_LABELS, "ownerReferences": owners}
    return {"metadata": metadata, "spec": {"containers": [{}]} | spec}


def bound_volume(name: str, affinity: Object | None, labels: Object) -> tuple[Object, Object]:
    """Return a volume and its claim, both called `name`."""
    claim = {"metadata": _identity(name), "spec": {}}
    volume = volumes.provisioned(claim, "schedpatch.invalid")
    volume["metadata"]["labels"], volume["spec"]["nodeAffinity"] = labels, affinity
    return volume, volumes.bound(claim, volume)


def cluster_of(
    nodes: list[Object], pods: Sequence[Object] = (), volumes_and_claims: Iterable[tuple[Object, Object]] = ()
) -> dict[str, list[Object]]:
    pairs = list(volumes_and_claims)
    return {
        "nodes": nodes,
        "pods": list(pods),
        "namespaces": [{"metadata": {"name": NAMESPACE}}],
        "replicasets": [{"metadata": _GROUP, "spec": {"selector": {"matchLabels": GROUP_LABELS}}}],
        volumes.VOLUMES: [volume for volume, _ in pairs],
        volumes.CLAIMS: [claim for _, claim in pairs],
    }


def _identity(name: str) -> Object:
    return {"name": name, "namespace": NAMESPACE, "uid": name, "resourceVersion": "1"}

"""The pods that a rehearsal places. They request nothing, so no extender reserves anything for them."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from schedpatch.simulator.cluster import Object, owner_reference

NAMESPACE = "default"
IMAGE = "schedpatch.invalid/never-run"


@dataclass(frozen=True)
class SyntheticPod:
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

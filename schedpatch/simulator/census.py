"""A cluster's workloads, with one made-up pod for each shape of pod that they have.

A shape is what decides which empty nodes a pod may go to. Names, labels and environment are no part of it,
and nor is affinity to other pods, which an empty cluster could never meet.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from schedpatch.config.documents import dig
from schedpatch.config.profiles import REQUIRED
from schedpatch.config.tables.schema import DEFAULT_PROFILE
from schedpatch.simulator import owners, selectors, synthetic, volumes
from schedpatch.simulator.cluster import Object, key_of
from schedpatch.simulator.snapshot import shapes

ListItems = Callable[[str, str], Iterator[msgspec.Raw]]
"""Yields the objects at an API path that match a field selector."""
_GROUPING_KINDS = ("ReplicaSet", "StatefulSet", "ReplicationController")
_PASSING_TAINT = "node.kubernetes.io/"
_CORDON = {"key": f"{_PASSING_TAINT}unschedulable"}
_REVISION = "deployment.kubernetes.io/revision"
_as_key = msgspec.json.Encoder(order="sorted").encode


class Member(NamedTuple):
    """A pod, or with no name a pod that a controller will create."""

    name: str = ""
    node: str = ""
    alone_in: str = ""
    """The label of the domains, such as hosts, that can each hold only one pod like it."""

    @property
    def is_waiting(self) -> bool:
        return bool(self.name and not self.node)


@dataclass
class Shape:
    probe: Object
    workloads: dict[str, list[Member]] = field(default_factory=lambda: defaultdict(list))

    @property
    def profile(self) -> str:
        return str(self.probe["spec"]["schedulerName"])


class Census:
    def __init__(self, list_items: ListItems) -> None:
        self._list_items = list_items
        self._nodes: dict[str, Object] = {}
        self._selectors: dict[str, list[Object]] = defaultdict(list)
        """Those of each namespace's Services."""
        self._claims: dict[str, str] = {}
        """For each claim whose volume ties a pod to some nodes, the made-up claim that does the same."""
        self._volumes: dict[bytes, tuple[Object, Object]] = {}

    def read_surroundings(self) -> dict[str, list[Object]]:
        """Read what pods depend on, and return the emptied cluster. Call it before `shapes`, if at all."""
        sizes: dict[bytes, Object] = {}
        for node in self._read("Node", shapes.BareNode):
            # Thousands of nodes have few sizes and label values between them, so these are held once.
            metadata, size = node["metadata"], node.get("status", {})
            labels = {sys.intern(key): sys.intern(value) for key, value in metadata.get("labels", {}).items()}
            node["metadata"] = {"name": metadata["name"], "labels": labels}
            node["status"] = sizes.setdefault(_as_key(size), size)
            self._nodes[metadata["name"]] = node
        for service in self._read("Service"):
            if selector := dig(service, "spec", "selector"):
                self._selectors[service["metadata"]["namespace"]].append(selector)
        ties = {each["metadata"]["name"]: self._claim_like(each) for each in self._read("PersistentVolume")}
        for claim in self._read("PersistentVolumeClaim"):
            if tie := ties.get(claim["spec"].get("volumeName")):
                self._claims[key_of(claim)] = tie
        return synthetic.cluster_of(list(self._nodes.values()), volumes_and_claims=self._volumes.values())

    def shapes(self, profiles: Collection[str], fields: str = "") -> list[Shape]:
        """Return the shapes of the pods that name these profiles. `fields` narrows the list of pods."""
        found: dict[bytes, Shape] = {}
        for pod, member in self._pods(fields):
            if (pod["spec"].get("schedulerName") or DEFAULT_PROFILE) in profiles:
                key = _as_key((spec := self._spec_of(pod, member), is_grouped := self._is_grouped(pod)))
                if key not in found:
                    found[key] = Shape(synthetic.probe(f"shape-{len(found)}", spec, is_grouped=is_grouped))
                found[key].workloads[owners.workload_of(pod)].append(member)
        return list(found.values())

    def _read(self, kind: str, shape: type | None = None, fields: str = "") -> Iterator[Any]:
        known = shapes.CLUSTER_KINDS[kind]
        return (shapes.decoded(raw, shape or known.shape) for raw in self._list_items(known.path, fields))

    def _pods(self, fields: str) -> Iterator[tuple[Object, Member]]:
        """Yield the pods that a scheduler may have to place again."""
        for pod in self._read("Pod", shapes.LivePod, fields):
            metadata = pod["metadata"]
            is_ours = metadata.get("labels", {}).get("app.kubernetes.io/name", "").startswith("schedpatch")
            needs_no_scheduler = owners.is_static(pod) or owners.was_created_on_its_node(pod)
            if is_ours or needs_no_scheduler or "deletionTimestamp" in metadata:
                continue
            if not owners.is_finished(pod):
                yield pod, Member(key_of(pod), sys.intern(pod["spec"].get("nodeName", "")), _alone_in(pod))
            elif owners.workload_of(pod).startswith("CronJob "):
                yield pod, Member()
        for kind in _GROUPING_KINDS:
            yield from ((pod, Member()) for pod in self._idle_templates(kind))

    def _idle_templates(self, kind: str) -> Iterator[Object]:
        """Yield a pod for each controller that has none, but for a Deployment's earlier revisions."""
        newest: dict[str, tuple[tuple[int, str], bytes]] = {}
        for each in self._read(kind, shapes.LiveController):
            metadata, owner = each["metadata"], owners.controller_of(each) if kind == "ReplicaSet" else {}
            age = (len(revision := metadata.get("annotations", {}).get(_REVISION, "")), revision)
            age = age if revision else (0, metadata.get("creationTimestamp", ""))
            workload = f"{metadata['namespace']}/{owner.get('kind')}/{owner.get('name', metadata['name'])}"
            if workload not in newest or age > newest[workload][0]:
                is_idle = not (
                    dig(each, "status", "replicas") or dig(each, "spec", "template", "spec", "nodeName")
                )
                newest[workload] = age, _as_key(_first_pod(kind, each)) if is_idle else b""
        return (msgspec.json.decode(pod) for _, pod in newest.values() if pod)

    def _claim_like(self, volume: Object) -> str:
        labels = volume["metadata"].get("labels", {})
        zones = {key: labels[key] for key in volumes.TOPOLOGY_LABELS if key in labels}
        if not ((affinity := volume["spec"].get("nodeAffinity")) or zones):
            return ""
        if (key := _as_key((affinity, zones))) not in self._volumes:
            self._volumes[key] = synthetic.bound_volume(f"volume-{len(self._volumes)}", affinity, zones)
        return str(self._volumes[key][1]["metadata"]["name"])

    def _spec_of(self, pod: Object, member: Member) -> Object:
        spec = pod["spec"]
        kept = {key: spec[key] for key in ("nodeSelector", "resources", "overhead") if key in spec}
        for key in ("containers", "initContainers"):
            kept[key] = [_needs_of(each) for each in spec.get(key, ())]
        # A DaemonSet's pod is pinned to its own node, which `Member` has.
        required = dig(spec, "affinity", "nodeAffinity", REQUIRED)
        if required and not owners.is_daemon_or_static(pod):
            kept["affinity"] = {"nodeAffinity": {REQUIRED: required}}
        constraints = spec.get("topologySpreadConstraints", ())
        claims = {self._claims[key] for key in volumes.claims_of(pod) if key in self._claims}
        return kept | {
            "schedulerName": spec.get("schedulerName") or DEFAULT_PROFILE,
            "tolerations": [*spec.get("tolerations", ()), *self._passing_taints(member.node)],
            "topologySpreadConstraints": [
                each | {"labelSelector": {}, "matchLabelKeys": []} for each in constraints
            ],
            "volumes": [
                {"name": each, "persistentVolumeClaim": {"claimName": each}} for each in sorted(claims)
            ],
        }

    def _passing_taints(self, node: str) -> list[Object]:
        """Return tolerations for a cordon or a fault on the pod's node, which would hide what it loses."""
        spec = self._nodes.get(node, {}).get("spec", {})
        taints = [*spec.get("taints", ()), *([_CORDON] if spec.get("unschedulable") else ())]
        keys = {each["key"] for each in taints if each["key"].startswith(_PASSING_TAINT)}
        return [{"key": key, "operator": "Exists"} for key in sorted(keys)]

    def _is_grouped(self, pod: Object) -> bool:
        """Return whether a profile's default spread constraints apply to it."""
        labels, services = pod["metadata"].get("labels", {}), self._selectors[pod["metadata"]["namespace"]]
        has_owner = owners.controller_of(pod).get("kind") in _GROUPING_KINDS
        return has_owner or any(each.items() <= labels.items() for each in services)


def _alone_in(pod: Object) -> str:
    labels = pod["metadata"].get("labels", {})
    keys = {
        term["topologyKey"]
        for term in dig(pod["spec"], "affinity", "podAntiAffinity", REQUIRED) or ()
        if selectors.selects(term.get("labelSelector"), labels)
        and pod["metadata"]["namespace"] in term.get("namespaces", [pod["metadata"]["namespace"]])
    }
    ports = (port for each in pod["spec"]["containers"] for port in each.get("ports", ()))
    keys |= {synthetic.HOST for port in ports if port.get("hostPort")}
    return sys.intern(min(keys, key=lambda key: (key == synthetic.HOST, key), default=""))  # The widest.


def _needs_of(container: Object) -> Object:
    resources = container.get("resources", {})
    requests = resources.get("limits", {}) | resources.get("requests", {})
    return {"resources": {"requests": requests}, "restartPolicy": container.get("restartPolicy")}


def _first_pod(kind: str, controller: Object) -> Object:
    name, template = controller["metadata"]["name"], controller["spec"]["template"]
    claims = (dig(each, "metadata", "name") for each in controller["spec"].get("volumeClaimTemplates", ()))
    own = [{"name": each, "persistentVolumeClaim": {"claimName": f"{each}-{name}-0"}} for each in claims]
    metadata = {
        "name": name,
        "namespace": controller["metadata"]["namespace"],
        "labels": dig(template, "metadata", "labels") or {},
        "ownerReferences": [{"kind": kind, "name": name}],
    }
    return {
        "metadata": metadata,
        "spec": template["spec"] | {"volumes": [*template["spec"].get("volumes", ()), *own]},
    }

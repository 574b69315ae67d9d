"""The kinds and fields that affect scheduling. Decoding drops every other field."""

from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta
from typing_extensions import Required, TypedDict

from schedpatch.config.documents.tree import without_nulls

Name = Annotated[str, Meta(min_length=1, max_length=253)]
Count = Annotated[int, Meta(ge=0)]
Labels = dict[str, str]
Quantities = dict[str, str | int | float]
Opaque = dict[str, Any]
"""A value that is passed to the scheduler unchecked."""


class Owner(TypedDict, total=False):
    apiVersion: str
    kind: Required[str]
    name: Required[str]
    uid: str
    controller: bool


class Metadata(TypedDict, total=False):
    name: Name
    generateName: str
    namespace: str
    uid: str
    labels: Labels
    annotations: Labels
    ownerReferences: list[Owner]
    creationTimestamp: str
    deletionTimestamp: str


class BaseObject(TypedDict):
    metadata: Metadata


class Resources(TypedDict, total=False):
    requests: Quantities
    limits: Quantities


class Port(TypedDict, total=False):
    containerPort: int
    hostPort: int
    hostIP: str
    protocol: str


class Container(TypedDict, total=False):
    name: str
    image: str
    resources: Resources
    ports: list[Port]
    restartPolicy: str


class Requirement(TypedDict, total=False):
    key: Required[str]
    operator: Required[str]
    values: list[str]


class Selector(TypedDict, total=False):
    matchLabels: Labels
    matchExpressions: list[Requirement]


class Term(TypedDict, total=False):
    """A spread constraint, or a term of a pod's affinity."""

    topologyKey: Required[str]
    labelSelector: Selector
    matchLabelKeys: list[str]
    mismatchLabelKeys: list[str]
    namespaces: list[str]
    namespaceSelector: Selector
    maxSkew: int
    minDomains: int
    whenUnsatisfiable: str
    nodeAffinityPolicy: str
    nodeTaintsPolicy: str


class WeightedTerm(TypedDict):
    weight: int
    podAffinityTerm: Term


class PodAffinity(TypedDict, total=False):
    requiredDuringSchedulingIgnoredDuringExecution: list[Term]
    preferredDuringSchedulingIgnoredDuringExecution: list[WeightedTerm]


class Affinity(TypedDict, total=False):
    nodeAffinity: Opaque
    podAffinity: PodAffinity
    podAntiAffinity: PodAffinity


class Taint(TypedDict, total=False):
    """A taint or a toleration."""

    key: str
    operator: str
    value: str
    effect: str


class ClaimSpec(TypedDict, total=False):
    accessModes: list[str]
    resources: Resources
    selector: Selector
    storageClassName: str
    volumeMode: str
    volumeName: str


class PhaseStatus(TypedDict, total=False):
    phase: str


class ClaimTemplate(TypedDict, total=False):
    metadata: Metadata
    spec: Required[ClaimSpec]


class Claim(BaseObject, total=False):
    spec: Required[ClaimSpec]
    status: PhaseStatus


class ClaimSource(TypedDict):
    claimName: str


class Ephemeral(TypedDict):
    volumeClaimTemplate: ClaimTemplate


class Volume(TypedDict, total=False):
    name: Required[str]
    persistentVolumeClaim: ClaimSource
    ephemeral: Ephemeral
    awsElasticBlockStore: Opaque
    azureDisk: Opaque
    cinder: Opaque
    gcePersistentDisk: Opaque
    iscsi: Opaque
    rbd: Opaque


class PodSpec(TypedDict, total=False):
    containers: Required[list[Container]]
    initContainers: list[Container]
    resources: Resources
    overhead: Quantities
    nodeName: str
    nodeSelector: Labels
    affinity: Affinity
    tolerations: list[Taint]
    topologySpreadConstraints: list[Term]
    volumes: list[Volume]
    hostNetwork: bool
    priority: int
    preemptionPolicy: str
    priorityClassName: str
    runtimeClassName: str
    schedulerName: str
    schedulingGates: list[Opaque]
    resourceClaims: list[Opaque]


class PodStatus(PhaseStatus, total=False):
    nominatedNodeName: str


class Pod(BaseObject, total=False):
    spec: Required[PodSpec]
    status: PodStatus


OwnedSpec = TypedDict("OwnedSpec", {"f:nodeName": Opaque}, total=False)
OwnedFields = TypedDict("OwnedFields", {"f:spec": OwnedSpec}, total=False)


class Manager(TypedDict, total=False):
    fieldsV1: OwnedFields


class ManagedMetadata(Metadata, total=False):
    managedFields: list[Manager]


class LivePod(TypedDict, total=False):
    """A pod with the record of whether its creator gave it a node."""

    metadata: Required[ManagedMetadata]
    spec: Required[PodSpec]
    status: PodStatus


class NodeSpec(TypedDict, total=False):
    taints: list[Taint]
    unschedulable: bool


class NodeStatus(TypedDict, total=False):
    allocatable: Quantities
    capacity: Quantities
    images: list[Opaque]


class Node(BaseObject, total=False):
    spec: NodeSpec
    status: NodeStatus


class Room(TypedDict, total=False):
    allocatable: Quantities


class BareNode(BaseObject, total=False):
    """A node without its images, which only scores depend on."""

    spec: NodeSpec
    status: Room


class NodeChoice(TypedDict, total=False):
    nodeName: str


class TemplateNode(TypedDict, total=False):
    spec: NodeChoice


class SelectorSpec(TypedDict, total=False):
    selector: Opaque
    template: TemplateNode


class WithSelector(BaseObject, total=False):
    """A Service or a controller, of which only the selector matters, and whether it names its pods' node."""

    spec: SelectorSpec


class PodTemplate(TypedDict, total=False):
    metadata: Metadata
    spec: Required[PodSpec]


class ControllerSpec(TypedDict, total=False):
    template: Required[PodTemplate]
    selector: Selector
    replicas: Count
    parallelism: Count
    completions: Count
    suspend: bool
    volumeClaimTemplates: list[ClaimTemplate]


class Controller(BaseObject):
    spec: ControllerSpec


class OldControllerSpec(TypedDict, total=False):
    template: Required[PodTemplate]
    selector: Labels
    replicas: Count


class OldController(BaseObject):
    """A ReplicationController, whose selector is plain labels."""

    spec: OldControllerSpec


class ScaleTarget(TypedDict):
    kind: str
    name: str


class AutoscalerSpec(TypedDict, total=False):
    scaleTargetRef: Required[ScaleTarget]
    minReplicas: Count
    maxReplicas: Required[Count]


class Autoscaler(BaseObject):
    spec: AutoscalerSpec


class DeviceClassSpec(TypedDict, total=False):
    extendedResourceName: str


class DeviceClass(BaseObject, total=False):
    spec: DeviceClassSpec


class ControllerStatus(TypedDict, total=False):
    replicas: int


class LiveController(Controller, total=False):
    status: ControllerStatus


class WithOpaqueSpec(BaseObject, total=False):
    spec: Required[Opaque]
    status: Opaque


class StorageClass(BaseObject, total=False):
    provisioner: Required[str]
    parameters: Labels
    volumeBindingMode: str
    allowedTopologies: list[Opaque]


class StorageCapacity(BaseObject, total=False):
    storageClassName: str
    nodeTopology: Selector
    capacity: str | int
    maximumVolumeSize: str | int


class PriorityClass(BaseObject, total=False):
    value: Required[int]
    globalDefault: bool


class Overhead(TypedDict, total=False):
    podFixed: Quantities


class RuntimeScheduling(TypedDict, total=False):
    nodeSelector: Labels
    tolerations: list[Taint]


class RuntimeClass(BaseObject, total=False):
    overhead: Overhead
    scheduling: RuntimeScheduling


class Limit(TypedDict, total=False):
    type: str
    default: Quantities
    defaultRequest: Quantities
    max: Quantities
    min: Quantities


class Limits(TypedDict, total=False):
    limits: list[Limit]


class LimitRange(BaseObject):
    spec: Limits


class Kind(NamedTuple):
    resource: str
    group: str
    shape: type
    namespaced: bool = True

    @property
    def path(self) -> str:
        return f"/apis/{self.group}/v1/{self.resource}" if self.group else f"/api/v1/{self.resource}"


_STORAGE = "storage.k8s.io"
AUTOSCALERS = Kind("horizontalpodautoscalers", "autoscaling", Autoscaler)
CLUSTER_KINDS = {
    "Node": Kind("nodes", "", Node, namespaced=False),
    "Pod": Kind("pods", "", LivePod),
    "Namespace": Kind("namespaces", "", BaseObject, namespaced=False),
    "Service": Kind("services", "", WithSelector),
    "ReplicationController": Kind("replicationcontrollers", "", WithSelector),
    "ReplicaSet": Kind("replicasets", "apps", WithSelector),
    "StatefulSet": Kind("statefulsets", "apps", WithSelector),
    "PersistentVolumeClaim": Kind("persistentvolumeclaims", "", Claim),
    "PersistentVolume": Kind("persistentvolumes", "", WithOpaqueSpec, namespaced=False),
    "StorageClass": Kind("storageclasses", _STORAGE, StorageClass, namespaced=False),
    "CSINode": Kind("csinodes", _STORAGE, WithOpaqueSpec, namespaced=False),
    "CSIDriver": Kind("csidrivers", _STORAGE, WithOpaqueSpec, namespaced=False),
    "CSIStorageCapacity": Kind("csistoragecapacities", _STORAGE, StorageCapacity),
    "PriorityClass": Kind("priorityclasses", "scheduling.k8s.io", PriorityClass, namespaced=False),
    "RuntimeClass": Kind("runtimeclasses", "node.k8s.io", RuntimeClass, namespaced=False),
    "LimitRange": Kind("limitranges", "", LimitRange),
    "Job": Kind("jobs", "batch", WithSelector),
    "HorizontalPodAutoscaler": AUTOSCALERS,
    "DeviceClass": Kind("deviceclasses", "resource.k8s.io", DeviceClass, namespaced=False),
}
CONTROLLERS = {
    "Deployment": Kind("deployments", "apps", Controller),
    "ReplicaSet": Kind("replicasets", "apps", Controller),
    "StatefulSet": Kind("statefulsets", "apps", Controller),
    "Job": Kind("jobs", "batch", Controller),
    "DaemonSet": Kind("daemonsets", "apps", Controller),
    "ReplicationController": Kind("replicationcontrollers", "", OldController),
}
WORKLOAD_KINDS = CLUSTER_KINDS | CONTROLLERS


def decoded(raw: msgspec.Raw, shape: type) -> Any:
    """Return the fields of a JSON object that the shape has. Raises `msgspec.ValidationError`."""
    try:
        return msgspec.json.decode(raw, type=shape)
    except msgspec.ValidationError:
        return msgspec.convert(without_nulls(msgspec.json.decode(raw)), shape)

"""The fields of a KubeSchedulerConfiguration and a Policy, and the versions that have each.

A dict is a mapping, a one-item list is a list of that shape, and a `Value` is a leaf.
Files are written in the order of these tables.
"""

from dataclasses import dataclass
from enum import Enum
from typing import Any, TypeAlias

from schedpatch.config.tables.versions import POLICY, Versions, apis, since, until


class Value(Enum):
    TEXT = "text"
    BOOL = "true or false"
    INT32 = "a whole number below 2^31"
    INT64 = "a whole number"
    NUMBER = "a number"
    DURATION = "a duration such as 15s"
    TIMEOUT = "a duration such as 15s, or nanoseconds"
    BASE64 = "base64 text"
    MAPPING = "a mapping"


@dataclass(frozen=True)
class Only:
    """A field that only some dialects have."""

    versions: Versions
    shape: "Shape"
    default: Any = None
    """The value that equals leaving the field out, so that a dialect without the field can drop it."""


Struct: TypeAlias = "dict[str, Any]"
Shape: TypeAlias = "Value | Only | list[Any] | Struct"

TEXT, BOOL, INT32, INT64 = Value.TEXT, Value.BOOL, Value.INT32, Value.INT64
_V1ALPHA1 = Versions(apis=apis(last="v1alpha1"))
_ALPHAS = Versions(apis=apis(last="v1alpha2"))
_WITH_PROFILES = Versions(apis=apis("v1alpha2"))
_PLAIN_HTTP = Versions(apis=apis(last="v1beta2"))
TYPE_META: Struct = {"apiVersion": TEXT, "kind": TEXT}

DEFAULT_PROFILE = "default-scheduler"
TLS_FILES = ("certFile", "keyFile", "caFile")
TLS_DATA = ("certData", "keyData", "caData")

EXTENDER: Struct = {
    "urlPrefix": TEXT,
    "filterVerb": TEXT,
    "preemptVerb": Only(Versions(since(11)), TEXT, ""),
    "prioritizeVerb": TEXT,
    "bindVerb": TEXT,
    "weight": INT64,
    "enableHTTPS": BOOL,
    "tlsConfig": {
        "insecure": BOOL,
        "serverName": TEXT,
        **dict.fromkeys(TLS_FILES, TEXT),
        **dict.fromkeys(TLS_DATA, Value.BASE64),
    },
    "nodeCacheCapable": BOOL,
    "managedResources": Only(Versions(since(10)), [{"name": TEXT, "ignoredByScheduler": BOOL}], []),
    "ignorable": Only(Versions(since(11)), BOOL, False),
    "httpTimeout": Value.TIMEOUT,
}
# These formats use the Policy's extender type: a timeout in nanoseconds, and case-insensitive keys.
OLD_EXTENDER_APIS = (POLICY, "v1alpha1", "v1alpha2")

_RESOURCES = [{"name": TEXT, "weight": INT64}]
_SHAPE = [{"utilization": INT32, "score": INT32}]
_EXPRESSIONS = [{"key": TEXT, "operator": TEXT, "values": [TEXT]}]
_NODE_TERM: Struct = {"matchExpressions": _EXPRESSIONS, "matchFields": _EXPRESSIONS}
_NODE_AFFINITY: Struct = {
    "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [_NODE_TERM]},
    "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": INT32, "preference": _NODE_TERM}],
}
_CONSTRAINT: Struct = {
    "maxSkew": INT32,
    "topologyKey": TEXT,
    "whenUnsatisfiable": TEXT,
    "labelSelector": Value.MAPPING,
    "minDomains": Only(Versions(since(24)), INT32),
    "nodeAffinityPolicy": Only(Versions(since(25)), TEXT),
    "nodeTaintsPolicy": Only(Versions(since(25)), TEXT),
    "matchLabelKeys": Only(Versions(since(25)), [TEXT]),
}
_STRATEGY: Struct = {"type": TEXT, "resources": _RESOURCES, "requestedToCapacityRatio": {"shape": _SHAPE}}
_LABEL_LISTS = ("presentLabels", "absentLabels", "presentLabelsPreference", "absentLabelsPreference")
CPU_AND_MEMORY = [{"name": "cpu", "weight": 1}, {"name": "memory", "weight": 1}]

_ARGUMENTS: dict[str, Struct] = {
    "DefaultPreemption": {"minCandidateNodesPercentage": INT32, "minCandidateNodesAbsolute": INT32},
    "DynamicResources": {
        "filterTimeout": Value.DURATION,
        "bindingTimeout": Only(Versions(since(35)), Value.DURATION),
    },
    "InterPodAffinity": {
        "hardPodAffinityWeight": INT32,
        "ignorePreferredTermsOfExistingPods": Only(Versions(since(27)), BOOL, False),
    },
    "NodeAffinity": {"addedAffinity": _NODE_AFFINITY},
    "NodeLabel": {key: [TEXT] for key in _LABEL_LISTS},
    "NodeResourcesBalancedAllocation": {"resources": _RESOURCES},
    "NodeResourcesFit": {
        "ignoredResources": [TEXT],
        "ignoredResourceGroups": Only(Versions(since(19)), [TEXT], []),
        "scoringStrategy": Only(Versions(since(22)), _STRATEGY),
    },
    "NodeResourcesLeastAllocated": {"resources": _RESOURCES},
    "NodeResourcesMostAllocated": {"resources": _RESOURCES},
    "PodTopologySpread": {
        "defaultConstraints": [_CONSTRAINT],
        "defaultingType": Only(Versions(since(20)), TEXT),
    },
    "RequestedToCapacityRatio": {"shape": _SHAPE, "resources": _RESOURCES},
    "ServiceAffinity": {"affinityLabels": [TEXT], "antiAffinityLabelsPreference": [TEXT]},
    "VolumeBinding": {"bindTimeoutSeconds": INT64, "shape": Only(Versions(since(22)), _SHAPE)},
}
ARGUMENTS: dict[str, Struct] = {name: {**TYPE_META, **fields} for name, fields in _ARGUMENTS.items()}

# The version from which each plugin reads arguments. Earlier versions ignore any that are given.
ARGUMENTS_SINCE = {
    "DefaultPreemption": 20,
    "DynamicResources": 34,
    "InterPodAffinity": 18,
    "NodeAffinity": 20,
    "NodeResourcesBalancedAllocation": 22,
    "NodeResourcesLeastAllocated": 19,
    "NodeResourcesMostAllocated": 19,
    "PodTopologySpread": 18,
    "VolumeBinding": 19,
}

PLUGIN_CONFIG: Struct = {"name": TEXT, "args": Value.MAPPING}
PLUGIN_SET: Struct = {key: [{"name": TEXT, "weight": INT32}] for key in ("disabled", "enabled")}
PLUGINS: Struct = {
    "multiPoint": Only(Versions(since(23)), PLUGIN_SET, {}),
    "preEnqueue": Only(Versions(since(26)), PLUGIN_SET, {}),
    "queueSort": PLUGIN_SET,
    "preFilter": PLUGIN_SET,
    "filter": PLUGIN_SET,
    "postFilter": Only(Versions(apis=apis() - {"v1alpha2"}), PLUGIN_SET, {}),
    "preScore": Only(_WITH_PROFILES, PLUGIN_SET, {}),
    "score": PLUGIN_SET,
    "reserve": PLUGIN_SET,
    "permit": PLUGIN_SET,
    "preBind": PLUGIN_SET,
    "bind": PLUGIN_SET,
    "postBind": PLUGIN_SET,
    "unreserve": Only(_ALPHAS, PLUGIN_SET, {}),
    "placementGenerate": Only(Versions(since(36)), PLUGIN_SET, {}),
    "placementScore": Only(Versions(since(36)), PLUGIN_SET, {}),
    "podGroupPostFilter": Only(Versions(since(37)), PLUGIN_SET, {}),
}
PROFILE: Struct = {
    "schedulerName": TEXT,
    "percentageOfNodesToScore": Only(Versions(since(26), apis("v1")), INT32),
    "plugins": PLUGINS,
    "pluginConfig": [PLUGIN_CONFIG],
}
_POLICY_SOURCE: Struct = {"file": {"path": TEXT}, "configMap": {"namespace": TEXT, "name": TEXT}}

CONFIG: Struct = {
    **TYPE_META,
    "clientConnection": {
        "kubeconfig": TEXT,
        "acceptContentTypes": TEXT,
        "contentType": TEXT,
        "qps": Value.NUMBER,
        "burst": INT32,
    },
    "leaderElection": {
        "leaderElect": BOOL,
        "leaseDuration": Value.DURATION,
        "renewDeadline": Value.DURATION,
        "retryPeriod": Value.DURATION,
        "resourceLock": TEXT,
        "resourceName": TEXT,
        "resourceNamespace": TEXT,
        "lockObjectName": Only(_V1ALPHA1, TEXT),
        "lockObjectNamespace": Only(_V1ALPHA1, TEXT),
    },
    "healthzBindAddress": Only(_PLAIN_HTTP, TEXT),
    "metricsBindAddress": Only(_PLAIN_HTTP, TEXT),
    "enableProfiling": BOOL,
    "enableContentionProfiling": BOOL,
    "parallelism": Only(Versions(since(20)), INT32, 16),
    "percentageOfNodesToScore": INT32,
    "podInitialBackoffSeconds": Only(Versions(since(17)), INT64, 1),
    "podMaxBackoffSeconds": Only(Versions(since(17)), INT64, 10),
    "delayCacheUntilActive": Only(Versions(since(28), apis("v1")), BOOL, False),
    "disablePreemption": Only(_ALPHAS, BOOL),
    "bindTimeoutSeconds": Only(_ALPHAS, INT64),
    "failureDomains": Only(Versions(until(14)), TEXT),
    "hardPodAffinitySymmetricWeight": Only(_V1ALPHA1, INT32),
    "schedulerName": Only(_V1ALPHA1, TEXT),
    "algorithmSource": Only(_V1ALPHA1, {"provider": TEXT, "policy": _POLICY_SOURCE}),
    "plugins": Only(Versions(since(15), _V1ALPHA1.apis), PLUGINS),
    "pluginConfig": Only(Versions(since(15), _V1ALPHA1.apis), [PLUGIN_CONFIG]),
    "profiles": Only(_WITH_PROFILES, [PROFILE]),
    "extenders": Only(_WITH_PROFILES, [EXTENDER]),
}

_PREDICATE_ARGUMENT: Struct = {
    "serviceAffinity": {"labels": [TEXT]},
    "labelsPresence": {"labels": [TEXT], "presence": BOOL},
}
_PRIORITY_ARGUMENT: Struct = {
    "serviceAntiAffinity": {"label": TEXT},
    "labelPreference": {"label": TEXT, "presence": BOOL},
    "requestedToCapacityRatioArguments": Only(
        Versions(since(11)),
        {"shape": _SHAPE, "resources": Only(Versions(since(16)), _RESOURCES, CPU_AND_MEMORY)},
    ),
}
POLICY_FILE: Struct = {
    **TYPE_META,
    "predicates": [{"name": TEXT, "argument": _PREDICATE_ARGUMENT}],
    "priorities": [{"name": TEXT, "weight": INT64, "argument": _PRIORITY_ARGUMENT}],
    "extenders": [EXTENDER],
    "hardPodAffinitySymmetricWeight": INT32,
    "alwaysCheckAllPredicates": Only(Versions(since(10)), BOOL, False),
}


def in_schema_order(value: Any, shape: "Shape | None") -> Any:
    """Return plain data with keys in schema order, so that equal configs render to equal bytes."""
    shape = shape.shape if isinstance(shape, Only) else shape
    if isinstance(value, list):
        return [in_schema_order(item, shape[0] if isinstance(shape, list) else None) for item in value]
    if not isinstance(value, dict):
        return value
    fields = shape if isinstance(shape, dict) else {}
    if shape is PLUGIN_CONFIG:
        fields = {**fields, "args": ARGUMENTS.get(value.get("name", ""))}
    keys = [key for key in fields if key in value] + sorted(value.keys() - fields.keys())
    return {key: in_schema_order(value[key], fields.get(key)) for key in keys}

"""The kubernetes-sigs/scheduler-plugins build: its plugins, the API access they need, and its image."""

from dataclasses import dataclass

from schedpatch.config.tables.plugins import IN_TREE
from schedpatch.config.tables.versions import ALWAYS, between, plugins_release, since, until
from schedpatch.model import Image, Rule

REPOSITORY = "registry.k8s.io/scheduler-plugins/kube-scheduler"

READ = ("get", "list", "watch")
_WRITE = (*READ, "create", "delete", "update", "patch")


@dataclass(frozen=True)
class _Access:
    minors: range
    group: str
    resource: str
    verbs: tuple[str, ...]
    crd_version: str = ""


@dataclass(frozen=True)
class _Plugin:
    points: tuple[str, ...]
    minors: range
    access: tuple[_Access, ...] = ()


def _write_access(old_prefix: str, new_prefix: str, resource: str, *subresources: str) -> tuple[_Access, ...]:
    """Return write access to a resource whose API group moved from k8s.io to x-k8s.io in v0.25."""
    return tuple(
        _Access(minors, group, name, _WRITE, "v1alpha1" if name == resource else "")
        for minors, group in ((until(24), f"{old_prefix}.k8s.io"), (since(25), f"{new_prefix}.x-k8s.io"))
        for name in (resource, *(f"{resource}/{subresource}" for subresource in subresources))
    )


_POD_GROUPS = _write_access("scheduling.sigs", "scheduling", "podgroups", "status")
_QUOTAS = _write_access("scheduling.sigs", "scheduling", "elasticquotas", "status")
_APP_GROUPS = _write_access("appgroup.diktyo", "appgroup.diktyo", "appgroups")
_NETWORK = _write_access("networktopology.diktyo", "networktopology.diktyo", "networktopologies")
_NUMA = (
    _Access(until(24), "topology.node.k8s.io", "noderesourcetopologies", READ, "v1alpha1"),
    _Access(since(25), "topology.node.k8s.io", "noderesourcetopologies", READ, "v1alpha2"),
)
_SECCOMP = (
    _Access(ALWAYS, "security-profiles-operator.x-k8s.io", "seccompprofiles", _WRITE, "v1beta1"),
    _Access(ALWAYS, "security-profiles-operator.x-k8s.io", "profilebindings", _WRITE),
)
_PRIORITIES = (_Access(ALWAYS, "scheduling.k8s.io", "priorityclasses", READ),)
_METRICS = (_Access(ALWAYS, "metrics.k8s.io", "nodes", ("get", "list")),)

PLUGINS = {
    "CapacityScheduling": _Plugin(("preFilter", "postFilter", "reserve"), since(19), _QUOTAS),
    "Coscheduling": _Plugin(
        ("queueSort", "preFilter", "postFilter", "reserve", "permit"), since(18), _POD_GROUPS
    ),
    "CrossNodePreemption": _Plugin(("postFilter",), between(19, 22)),
    "LoadVariationRiskBalancing": _Plugin(("score",), since(19), _METRICS),
    "LowRiskOverCommitment": _Plugin(("preScore", "score"), since(26), _METRICS),
    "NetworkOverhead": _Plugin(("preFilter", "filter", "score"), since(24), _APP_GROUPS + _NETWORK),
    "NodeMetadata": _Plugin(("score",), since(35)),
    "NodeResourceTopologyMatch": _Plugin(("filter", "reserve", "score", "postBind"), since(19), _NUMA),
    "NodeResourcesAllocatable": _Plugin(("score",), since(19)),
    "Peaks": _Plugin(("score",), since(31), _METRICS),
    "PodState": _Plugin(("score",), since(19)),
    "PreemptionToleration": _Plugin(("postFilter",), since(22), _PRIORITIES),
    "QOSSort": _Plugin(("queueSort",), since(18)),
    "SySched": _Plugin(("score",), since(28), _SECCOMP),
    "TargetLoadPacking": _Plugin(("score",), since(19), _METRICS),
    "TopologicalSort": _Plugin(("queueSort",), since(24), _APP_GROUPS),
}

_KINDS = ("PodGroup", "ElasticQuota", "AppGroup", "NetworkTopology", "NodeResourceTopology", "SeccompProfile")
CUSTOM_KINDS = {
    (f"{access.group}/{access.crd_version}", access.resource): kind
    for plugin in PLUGINS.values()
    for access in plugin.access
    for kind in _KINDS
    if access.crd_version and access.resource.startswith(kind.lower().removesuffix("y"))
}
"""The kind of each custom resource that these plugins read, by its apiVersion and plural."""

_NEWEST_PATCH = dict(zip(range(18, 35), (9, 9, 10, 6, 6, 10, 9, 12, 7, 8, 9, 7, 12, 8, 7, 5, 7), strict=True))
_FIRST_NON_ROOT = (29, 0)
_BINARY_OUTSIDE_PATH = {(29, 7): "/kube-scheduler"}


def points_of(name: str, minor: int) -> list[str] | None:
    """Return the extension points of an in-tree or scheduler-plugins plugin, or None if it is unknown."""
    if name in IN_TREE:
        return IN_TREE[name].points_on(minor)
    return list(PLUGINS[name].points) if name in PLUGINS else None


def image_for(minor: int) -> str | None:
    return f"{REPOSITORY}:v0.{minor}.{_NEWEST_PATCH[minor]}" if minor in _NEWEST_PATCH else None


def describe_image(ref: str) -> Image:
    release = plugins_release(ref)
    if release is None:
        return Image(ref)
    # An image that runs as another user cannot read the root-only kubeconfig.
    return Image(ref, _BINARY_OUTSIDE_PATH.get(release, "/bin/kube-scheduler"), release >= _FIRST_NON_ROOT)


def rules(enabled: set[str], minor: int, own_metrics: set[str]) -> list[Rule]:
    """Return the RBAC rules for these plugins. Those in `own_metrics` do not read the metrics API."""
    return [
        Rule(access.group, access.resource, access.verbs, name, access.crd_version)
        for name in sorted(PLUGINS.keys() & enabled)
        for access in PLUGINS[name].access
        if minor in access.minors and not (access in _METRICS and name in own_metrics)
    ]

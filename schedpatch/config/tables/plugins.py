"""The plugins built into kube-scheduler, and which of them a profile ends up running."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

from schedpatch.config.documents import dig
from schedpatch.config.tables.versions import ALWAYS, NEVER, Dialect, Versions, apis, between, since, until

ALL = "*"
MULTI_POINT = "multiPoint"
FIT = "NodeResourcesFit"
LEAST_ALLOCATED = "NodeResourcesLeastAllocated"
RATIO = "RequestedToCapacityRatio"

# The plugins that became NodeResourcesFit's scoring strategies, by strategy.
SCORERS = {"LeastAllocated": LEAST_ALLOCATED, "MostAllocated": "NodeResourcesMostAllocated", RATIO: RATIO}
CLOUD_VOLUME_LIMITS = ("EBSLimits", "GCEPDLimits", "AzureDiskLimits", "CinderLimits")

# Formats in which resource scoring is a plugin of its own, and enabling a default again is an error.
EARLY_APIS = apis(last="v1beta1")
# Formats whose defaults are listed under multiPoint.
MULTI_POINT_APIS = apis("v1beta3")

_EARLY = Versions(until(22), EARLY_APIS)


@dataclass(frozen=True)
class Plugin:
    points: dict[str, range]
    versions: Versions = field(default_factory=Versions)
    default: range = ALWAYS
    instead: str = ""
    """The remedy for a version that no longer has the plugin."""
    gates: dict[str, range] = field(default_factory=dict)
    """The feature gate without which it does nothing, for the versions that have it off by default."""

    def points_on(self, minor: int) -> list[str]:
        return [point for point, minors in self.points.items() if minor in minors]


def _at(*always: str, **by_version: range) -> dict[str, range]:
    return {**dict.fromkeys(always, ALWAYS), **by_version}


_USE_STRATEGY = "Enable one resource scorer only, or set NodeResourcesFit's scoringStrategy (--scoring)."
_USE_SPREAD = "Use PodTopologySpread's default constraints (--spread)."
_USE_TAINT = "Remove it, and taint any node that has the preferAvoidPods annotation."
_USE_NODE_AFFINITY = "Use NodeAffinity's addedAffinity argument instead."
_USE_POD_AFFINITY = "Give the pods a podAffinity instead."
_TOPOLOGY = {"TopologyAwareWorkloadScheduling": ALWAYS}
_FILTERS = _at("filter", preFilter=since(27))

IN_TREE: dict[str, Plugin] = {
    "SchedulingGates": Plugin(
        _at("preEnqueue"), Versions(since(26)), since(27), gates={"PodSchedulingReadiness": until(26)}
    ),
    "PrioritySort": Plugin(_at("queueSort"), Versions(since(18))),
    "NodeUnschedulable": Plugin(_at("filter")),
    "NodeName": Plugin(_at("filter", preFilter=since(37))),
    "TaintToleration": Plugin(_at("filter", "score", preScore=since(18))),
    "NodeAffinity": Plugin(_at("filter", "score", preFilter=since(21), preScore=since(21))),
    "NodePorts": Plugin(_at("preFilter", "filter")),
    FIT: Plugin(_at("preFilter", "filter", score=since(22), preScore=since(27), placementScore=since(36))),
    "VolumeRestrictions": Plugin(_at("filter", preFilter=since(22))),
    **{
        name: Plugin(_FILTERS, Versions(until(31)), NEVER if name == "CinderLimits" else ALWAYS, "Remove it.")
        for name in CLOUD_VOLUME_LIMITS
    },
    "NodeVolumeLimits": Plugin(_FILTERS),
    "VolumeBinding": Plugin(
        _at(
            "filter",
            preFilter=since(19),
            reserve=since(19),
            preBind=since(19),
            score=since(21),
            preScore=since(30),
        )
    ),
    "VolumeZone": Plugin(_FILTERS),
    "PodTopologySpread": Plugin(_at("preFilter", "filter", "preScore", "score"), default=since(18)),
    "InterPodAffinity": Plugin(_at("preFilter", "filter", "preScore", "score")),
    "DynamicResources": Plugin(
        _at(
            "preFilter",
            "filter",
            "postFilter",
            "reserve",
            preEnqueue=since(28),
            preBind=since(30),
            preScore=until(30),
            postBind=until(30),
            score=since(35),
            podGroupPostFilter=since(37),
        ),
        Versions(since(26)),
        since(34),
        gates={"DynamicResourceAllocation": until(33)},
    ),
    "DefaultPreemption": Plugin(
        _at("postFilter", preEnqueue=since(32), podGroupPostFilter=since(37)), Versions(since(19))
    ),
    "NodeResourcesBalancedAllocation": Plugin(_at("score", preScore=since(27))),
    "ImageLocality": Plugin(_at("score")),
    "DefaultBinder": Plugin(_at("bind"), Versions(since(18))),
    "NodeDeclaredFeatures": Plugin(
        _at("preFilter", "filter"), Versions(since(35)), since(36), gates={"NodeDeclaredFeatures": until(35)}
    ),
    "GangScheduling": Plugin(
        _at("preEnqueue", "permit", reserve=until(35)),
        Versions(since(35)),
        NEVER,
        gates={"GangScheduling": until(36), "GenericWorkload": since(37)},
    ),
    "TopologyPlacementGenerator": Plugin(
        _at("placementGenerate"), Versions(since(36)), NEVER, gates=_TOPOLOGY
    ),
    "PodGroupPodsCount": Plugin(_at("placementScore"), Versions(since(36)), NEVER, gates=_TOPOLOGY),
    "DeferredPodScheduling": Plugin(
        _at("preFilter", "filter", "permit"),
        Versions(since(37)),
        NEVER,
        gates={"InPlacePodVerticalScalingSchedulerPreemption": ALWAYS},
    ),
    "DefaultPodTopologySpread": Plugin(_at("preScore", "score"), Versions(until(18)), instead=_USE_SPREAD),
    "SelectorSpread": Plugin(_at("preScore", "score"), Versions(between(19, 28)), until(19), _USE_SPREAD),
    LEAST_ALLOCATED: Plugin(_at("score"), _EARLY, instead=_USE_STRATEGY),
    "NodeResourcesMostAllocated": Plugin(_at("score"), _EARLY, NEVER, _USE_STRATEGY),
    RATIO: Plugin(_at("score"), _EARLY, NEVER, _USE_STRATEGY),
    "NodePreferAvoidPods": Plugin(_at("score"), _EARLY, instead=_USE_TAINT),
    "NodeLabel": Plugin(_at("filter", "score"), _EARLY, NEVER, _USE_NODE_AFFINITY),
    "ServiceAffinity": Plugin(_at("preFilter", "filter", "score"), _EARLY, NEVER, _USE_POD_AFFINITY),
    "NodeResourceLimits": Plugin(_at("preScore", "score"), Versions(between(18, 18)), NEVER, "Remove it."),
}

# These plugins fail for every pod at the second extension point unless they also ran at the first.
PREREQUISITE_POINTS = {
    ("preFilter", "filter"): (
        FIT,
        "NodePorts",
        "InterPodAffinity",
        "PodTopologySpread",
        "VolumeBinding",
        "NodeDeclaredFeatures",
    ),
    ("preScore", "score"): ("InterPodAffinity", "PodTopologySpread", "TaintToleration", "SelectorSpread"),
}


def is_absent(name: str, dialect: Dialect) -> bool:
    """Return whether this is an in-tree plugin that this dialect does not have."""
    return name in IN_TREE and dialect not in IN_TREE[name].versions


@cache
def defaults(dialect: Dialect, point: str) -> tuple[str, ...]:
    """Return the plugins that run at this extension point by default."""
    absent = set()
    if point == "score" and dialect.api not in MULTI_POINT_APIS:
        absent = {"VolumeBinding", FIT} if dialect.api in EARLY_APIS else {"VolumeBinding"}
    if point == "preScore" and dialect.api not in MULTI_POINT_APIS:
        absent = {FIT, "NodeResourcesBalancedAllocation"}
    return tuple(
        name
        for name, plugin in IN_TREE.items()
        if dialect in plugin.versions and dialect.minor in plugin.default and name not in absent
        if point in plugin.points_on(dialect.minor)
    )


def listed(plugins: Any, point: str, key: str) -> list[str]:
    """Return the names in an extension point's `enabled` or `disabled` list."""
    return [entry.get("name", "") for entry in dig(plugins, point, key) or ()]


def enabled_anywhere(plugins: Any) -> set[str]:
    return {name for point in plugins for name in listed(plugins, point, "enabled")}


def kept_defaults(plugins: Any, dialect: Dialect, point: str) -> list[str]:
    disabled = set(listed(plugins, point, "disabled"))
    if dialect.api in MULTI_POINT_APIS:
        disabled.update(listed(plugins, MULTI_POINT, "disabled"))
    return [] if ALL in disabled else [name for name in defaults(dialect, point) if name not in disabled]

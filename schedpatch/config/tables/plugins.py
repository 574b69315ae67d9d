"""The plugins built into kube-scheduler, and which of them a profile ends up running."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

from schedpatch.config.documents import dig
from schedpatch.config.tables.versions import ALWAYS, NEVER, Dialect, Era, Span, apis, between, since, until

EVERY = "*"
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

_EARLY = Era(until(22), EARLY_APIS)


@dataclass(frozen=True)
class Plugin:
    points: dict[str, Span]
    era: Era = field(default_factory=Era)
    default: Span = ALWAYS
    instead: str = ""
    """What to use on a version that no longer has it."""

    def points_on(self, minor: int) -> list[str]:
        return [point for point, minors in self.points.items() if minor in minors]


def _at(*always: str, **sometimes: Span) -> dict[str, Span]:
    return {**dict.fromkeys(always, ALWAYS), **sometimes}


_USE_STRATEGY = "Enable one resource scorer only, or set NodeResourcesFit's scoringStrategy (--scoring)."
_USE_SPREAD = "Use PodTopologySpread's default constraints (--spread)."
_USE_TAINT = "Remove it, and taint any node that has the preferAvoidPods annotation."
_USE_NODE_AFFINITY = "Use NodeAffinity's addedAffinity argument instead."
_USE_POD_AFFINITY = "Give the pods a podAffinity instead."
_LIMITS = _at("filter", preFilter=since(27))

IN_TREE: dict[str, Plugin] = {
    "SchedulingGates": Plugin(_at("preEnqueue"), Era(since(26)), since(27)),
    "PrioritySort": Plugin(_at("queueSort"), Era(since(18))),
    "NodeUnschedulable": Plugin(_at("filter")),
    "NodeName": Plugin(_at("filter")),
    "TaintToleration": Plugin(_at("filter", "score", preScore=since(18))),
    "NodeAffinity": Plugin(_at("filter", "score", preFilter=since(21), preScore=since(21))),
    "NodePorts": Plugin(_at("preFilter", "filter")),
    FIT: Plugin(_at("preFilter", "filter", score=since(22), preScore=since(27))),
    "VolumeRestrictions": Plugin(_at("filter", preFilter=since(22))),
    **{
        name: Plugin(_LIMITS, Era(until(31)), NEVER if name == "CinderLimits" else ALWAYS, "Remove it.")
        for name in CLOUD_VOLUME_LIMITS
    },
    "NodeVolumeLimits": Plugin(_LIMITS),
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
    "VolumeZone": Plugin(_LIMITS),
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
        ),
        Era(since(26)),
        since(34),
    ),
    "DefaultPreemption": Plugin(_at("postFilter", preEnqueue=since(32)), Era(since(19))),
    "NodeResourcesBalancedAllocation": Plugin(_at("score", preScore=since(27))),
    "ImageLocality": Plugin(_at("score")),
    "DefaultBinder": Plugin(_at("bind"), Era(since(18))),
    "NodeDeclaredFeatures": Plugin(_at("preFilter", "filter"), Era(since(35)), NEVER),
    "GangScheduling": Plugin(_at("preEnqueue", "reserve", "permit"), Era(since(35)), NEVER),
    "TopologyPlacementGenerator": Plugin(_at("placementGenerate"), Era(since(36)), NEVER),
    "PodGroupPodsCount": Plugin(_at("placementScore"), Era(since(36)), NEVER),
    "DefaultPodTopologySpread": Plugin(_at("preScore", "score"), Era(until(18)), instead=_USE_SPREAD),
    "SelectorSpread": Plugin(_at("preScore", "score"), Era(between(19, 28)), until(19), _USE_SPREAD),
    LEAST_ALLOCATED: Plugin(_at("score"), _EARLY, instead=_USE_STRATEGY),
    "NodeResourcesMostAllocated": Plugin(_at("score"), _EARLY, NEVER, _USE_STRATEGY),
    RATIO: Plugin(_at("score"), _EARLY, NEVER, _USE_STRATEGY),
    "NodePreferAvoidPods": Plugin(_at("score"), _EARLY, instead=_USE_TAINT),
    "NodeLabel": Plugin(_at("filter", "score"), _EARLY, NEVER, _USE_NODE_AFFINITY),
    "ServiceAffinity": Plugin(_at("preFilter", "filter", "score"), _EARLY, NEVER, _USE_POD_AFFINITY),
    "NodeResourceLimits": Plugin(_at("preScore", "score"), Era(between(18, 18)), NEVER, "Remove it."),
}

# A plugin at the second point fails for every pod unless it also ran at the first.
PREPARED_BY = {
    ("preFilter", "filter"): (FIT, "NodePorts", "InterPodAffinity", "PodTopologySpread", "VolumeBinding"),
    ("preScore", "score"): ("InterPodAffinity", "PodTopologySpread", "TaintToleration", "SelectorSpread"),
}


def is_absent(name: str, dialect: Dialect) -> bool:
    """Whether this is an in-tree plugin of other versions only."""
    return name in IN_TREE and dialect not in IN_TREE[name].era


@cache
def defaults(dialect: Dialect, point: str) -> tuple[str, ...]:
    """The plugins that run at this point unless a profile says otherwise."""
    absent = set()
    if point == "score" and dialect.api not in MULTI_POINT_APIS:
        absent = {"VolumeBinding", FIT} if dialect.api in EARLY_APIS else {"VolumeBinding"}
    if point == "preScore" and dialect.api not in MULTI_POINT_APIS:
        absent = {FIT, "NodeResourcesBalancedAllocation"}
    return tuple(
        name
        for name, plugin in IN_TREE.items()
        if dialect in plugin.era and dialect.minor in plugin.default and name not in absent
        if point in plugin.points_on(dialect.minor)
    )


def listed(plugins: Any, point: str, key: str) -> list[str]:
    """The names under a point's `enabled` or `disabled`."""
    return [entry.get("name", "") for entry in dig(plugins, point, key) or ()]


def enabled_anywhere(plugins: Any) -> set[str]:
    return {name for point in plugins for name in listed(plugins, point, "enabled")}


def kept_defaults(plugins: Any, dialect: Dialect, point: str) -> list[str]:
    disabled = set(listed(plugins, point, "disabled"))
    if dialect.api in MULTI_POINT_APIS:
        disabled.update(listed(plugins, MULTI_POINT, "disabled"))
    return [] if EVERY in disabled else [name for name in defaults(dialect, point) if name not in disabled]

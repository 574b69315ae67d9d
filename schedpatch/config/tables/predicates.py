"""The predicates and priorities that a Policy can name, and the plugins they became."""

from dataclasses import dataclass

from schedpatch.config.documents import Map, named
from schedpatch.config.tables.plugins import FIT, LEAST_ALLOCATED, RATIO
from schedpatch.config.tables.versions import ALWAYS, NEVER, Span, between, since, until

# Before this, a Policy that leaves out its predicates or priorities runs none.
DEFAULTS_IMPLIED = since(10)
ALWAYS_FILTERING = ("NodeUnschedulable", "TaintToleration")


@dataclass(frozen=True)
class Name:
    plugins: tuple[str, ...]
    minors: Span = ALWAYS
    default: Span = ALWAYS
    weight: int = 1


def _optional(*plugins: str, minors: Span = ALWAYS) -> Name:
    return Name(plugins, minors, NEVER)


# Node conditions became taints, which TaintToleration honours.
_CONDITION = ("TaintToleration",)

PREDICATES = {
    "GeneralPredicates": Name((FIT, "NodeName", "NodePorts", "NodeAffinity")),
    "PodFitsResources": _optional(FIT),
    "HostName": _optional("NodeName"),
    "PodFitsHostPorts": _optional("NodePorts"),
    "PodFitsPorts": _optional("NodePorts"),
    "MatchNodeSelector": _optional("NodeAffinity"),
    "PodToleratesNodeTaints": Name(("TaintToleration",)),
    "CheckNodeUnschedulable": Name(("NodeUnschedulable",), since(12)),
    "NoDiskConflict": Name(("VolumeRestrictions",)),
    "NoVolumeZoneConflict": Name(("VolumeZone",)),
    "NoVolumeNodeConflict": Name(("VolumeBinding",), until(8)),
    "CheckVolumeBinding": Name(("VolumeBinding",), since(9)),
    "MaxEBSVolumeCount": Name(("EBSLimits",)),
    "MaxGCEPDVolumeCount": Name(("GCEPDLimits",)),
    "MaxAzureDiskVolumeCount": Name(("AzureDiskLimits",)),
    "MaxCinderVolumeCount": _optional("CinderLimits", minors=since(14)),
    "MaxCSIVolumeCountPred": Name(("NodeVolumeLimits",), since(12)),
    "MatchInterPodAffinity": Name(("InterPodAffinity",)),
    "EvenPodsSpread": Name(("PodTopologySpread",), since(18)),
    "CheckNodeCondition": Name(_CONDITION, until(16)),
    "CheckNodeMemoryPressure": Name(_CONDITION, until(16)),
    "CheckNodeDiskPressure": Name(_CONDITION, until(16)),
    "CheckNodePIDPressure": Name(_CONDITION, between(11, 16)),
    "CheckNodeLabelPresence": _optional("NodeLabel", minors=between(18, 21)),
    "CheckServiceAffinity": _optional("ServiceAffinity", minors=between(18, 21)),
}

PRIORITIES = {
    "SelectorSpreadPriority": Name(("SelectorSpread",)),
    "ServiceSpreadingPriority": _optional("SelectorSpread"),
    "InterPodAffinityPriority": Name(("InterPodAffinity",)),
    "LeastRequestedPriority": Name((LEAST_ALLOCATED,)),
    "MostRequestedPriority": _optional("NodeResourcesMostAllocated"),
    "RequestedToCapacityRatioPriority": _optional(RATIO, minors=between(11, 17)),
    "BalancedResourceAllocation": Name(("NodeResourcesBalancedAllocation",)),
    "NodePreferAvoidPodsPriority": Name(("NodePreferAvoidPods",), weight=10000),
    "NodeAffinityPriority": Name(("NodeAffinity",)),
    "TaintTolerationPriority": Name(("TaintToleration",)),
    "ImageLocalityPriority": Name(("ImageLocality",), default=since(12)),
    "EvenPodsSpreadPriority": Name(("PodTopologySpread",), since(18)),
    "EqualPriority": _optional(),
}
NAMES = {"predicates": PREDICATES, "priorities": PRIORITIES}
_FATAL_BESIDE_GENERAL = {
    **dict.fromkeys(("PodFitsResources", "HostName", "PodFitsHostPorts", "MatchNodeSelector"), (17, 18)),
    "PodFitsPorts": (18,),
}
_HEAVIER_SINCE = {"EvenPodsSpreadPriority": (19, 2)}


def redundant(predicates: list[Map], minor: int) -> list[Map]:
    """Predicates that stop this version from starting, because GeneralPredicates has them already."""
    if not named(predicates, "GeneralPredicates"):
        return []
    return [entry for entry in predicates if minor in _FATAL_BESIDE_GENERAL.get(entry.name, ())]


def stock(key: str, minor: int) -> dict[str, int]:
    """The default `predicates` or `priorities`, with their weights."""
    heavier = {name: weight for name, (first, weight) in _HEAVIER_SINCE.items() if minor >= first}
    return {
        name: heavier.get(name, known.weight)
        for name, known in NAMES[key].items()
        if minor in known.minors and minor in known.default
    }

"""The predicates and priorities that a Policy can name, and the plugins they became."""

from dataclasses import dataclass

from schedpatch.config.documents import Map, named
from schedpatch.config.tables.plugins import FIT, LEAST_ALLOCATED, RATIO
from schedpatch.config.tables.versions import ALWAYS, NEVER, between, since, until

# The versions on which a Policy without predicates or priorities gets the defaults, and not none.
DEFAULTS_IMPLIED = since(10)
MANDATORY_FILTERS = ("NodeUnschedulable", "TaintToleration")


@dataclass(frozen=True)
class PolicyEntry:
    plugins: tuple[str, ...]
    minors: range = ALWAYS
    default: range = ALWAYS
    weight: int = 1


def _optional(*plugins: str, minors: range = ALWAYS) -> PolicyEntry:
    return PolicyEntry(plugins, minors, NEVER)


# Node conditions became taints, which TaintToleration honours.
_CONDITION = ("TaintToleration",)

PREDICATES = {
    "GeneralPredicates": PolicyEntry((FIT, "NodeName", "NodePorts", "NodeAffinity")),
    "PodFitsResources": _optional(FIT),
    "HostName": _optional("NodeName"),
    "PodFitsHostPorts": _optional("NodePorts"),
    "PodFitsPorts": _optional("NodePorts"),
    "MatchNodeSelector": _optional("NodeAffinity"),
    "PodToleratesNodeTaints": PolicyEntry(("TaintToleration",)),
    "CheckNodeUnschedulable": PolicyEntry(("NodeUnschedulable",), since(12)),
    "NoDiskConflict": PolicyEntry(("VolumeRestrictions",)),
    "NoVolumeZoneConflict": PolicyEntry(("VolumeZone",)),
    "NoVolumeNodeConflict": PolicyEntry(("VolumeBinding",), until(8)),
    "CheckVolumeBinding": PolicyEntry(("VolumeBinding",), since(9)),
    "MaxEBSVolumeCount": PolicyEntry(("EBSLimits",)),
    "MaxGCEPDVolumeCount": PolicyEntry(("GCEPDLimits",)),
    "MaxAzureDiskVolumeCount": PolicyEntry(("AzureDiskLimits",)),
    "MaxCinderVolumeCount": _optional("CinderLimits", minors=since(14)),
    "MaxCSIVolumeCountPred": PolicyEntry(("NodeVolumeLimits",), since(12)),
    "MatchInterPodAffinity": PolicyEntry(("InterPodAffinity",)),
    "EvenPodsSpread": PolicyEntry(("PodTopologySpread",), since(18)),
    "CheckNodeCondition": PolicyEntry(_CONDITION, until(16)),
    "CheckNodeMemoryPressure": PolicyEntry(_CONDITION, until(16)),
    "CheckNodeDiskPressure": PolicyEntry(_CONDITION, until(16)),
    "CheckNodePIDPressure": PolicyEntry(_CONDITION, between(11, 16)),
    "CheckNodeLabelPresence": _optional("NodeLabel", minors=between(18, 21)),
    "CheckServiceAffinity": _optional("ServiceAffinity", minors=between(18, 21)),
}

PRIORITIES = {
    "SelectorSpreadPriority": PolicyEntry(("SelectorSpread",)),
    "ServiceSpreadingPriority": _optional("SelectorSpread"),
    "InterPodAffinityPriority": PolicyEntry(("InterPodAffinity",)),
    "LeastRequestedPriority": PolicyEntry((LEAST_ALLOCATED,)),
    "MostRequestedPriority": _optional("NodeResourcesMostAllocated"),
    "RequestedToCapacityRatioPriority": _optional(RATIO, minors=between(11, 17)),
    "BalancedResourceAllocation": PolicyEntry(("NodeResourcesBalancedAllocation",)),
    "NodePreferAvoidPodsPriority": PolicyEntry(("NodePreferAvoidPods",), weight=10000),
    "NodeAffinityPriority": PolicyEntry(("NodeAffinity",)),
    "TaintTolerationPriority": PolicyEntry(("TaintToleration",)),
    "ImageLocalityPriority": PolicyEntry(("ImageLocality",), default=since(12)),
    "EvenPodsSpreadPriority": PolicyEntry(("PodTopologySpread",), since(18)),
    "EqualPriority": _optional(),
}
NAMES = {"predicates": PREDICATES, "priorities": PRIORITIES}
_FATAL_BESIDE_GENERAL = {
    **dict.fromkeys(("PodFitsResources", "HostName", "PodFitsHostPorts", "MatchNodeSelector"), (17, 18)),
    "PodFitsPorts": (18,),
}
_WEIGHT_RAISED_SINCE = {"EvenPodsSpreadPriority": (19, 2)}


def redundant(predicates: list[Map], minor: int) -> list[Map]:
    """Return the predicates that stop this version from starting, as GeneralPredicates includes them."""
    if not named(predicates, "GeneralPredicates"):
        return []
    return [entry for entry in predicates if minor in _FATAL_BESIDE_GENERAL.get(entry.name, ())]


def default_weights(key: str, minor: int) -> dict[str, int]:
    """Return the default `predicates` or `priorities`, with their weights."""
    raised = {name: weight for name, (first, weight) in _WEIGHT_RAISED_SINCE.items() if minor >= first}
    return {
        name: raised.get(name, known.weight)
        for name, known in NAMES[key].items()
        if minor in known.minors and minor in known.default
    }

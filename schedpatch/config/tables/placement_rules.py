"""The rules that the stock scheduler enforces, and the plugins that do it."""

from typing import NamedTuple

from schedpatch.config.tables.plugins import FIT


class PlacementRule(NamedTuple):
    subject: str
    plugin: str
    points: tuple[str, ...] = ("filter",)
    """The plugin must run at all of these."""

    def __str__(self) -> str:
        return f"{self.subject} ({self.plugin})"


ROOM = PlacementRule("resource requests", FIT)
TAINTS = PlacementRule("taints", "TaintToleration")
CORDONS = PlacementRule("cordons", "NodeUnschedulable")
SELECTORS = PlacementRule("node selectors and affinity", "NodeAffinity")
PORTS = PlacementRule("host ports", "NodePorts")
POD_AFFINITY = PlacementRule("affinity between pods", "InterPodAffinity")
SPREAD = PlacementRule("hard spread constraints", "PodTopologySpread")
VOLUME_NODES = PlacementRule("the nodes that a volume needs", "VolumeBinding")
VOLUME_ZONES = PlacementRule("the zone that a volume needs", "VolumeZone")
GATES = PlacementRule("scheduling gates", "SchedulingGates", ("preEnqueue",))
PREEMPTION = PlacementRule("preemption", "DefaultPreemption", ("postFilter",))

ALL = (
    *(ROOM, TAINTS, CORDONS, SELECTORS, PORTS, POD_AFFINITY, SPREAD, VOLUME_NODES, VOLUME_ZONES),
    *(GATES, PREEMPTION),
    PlacementRule("the binding of volumes ahead of their pods", "VolumeBinding", ("reserve", "preBind")),
    PlacementRule("volumes that only one pod may use", "VolumeRestrictions"),
    PlacementRule("limits on attached volumes", "NodeVolumeLimits"),
    PlacementRule("device claims", "DynamicResources", ("filter", "reserve", "preBind")),
)

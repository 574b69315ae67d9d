"""Rules for the feature gates on which the scheduler and the API server must agree."""

from collections.abc import Mapping
from typing import NamedTuple

from schedpatch.config.documents import parse_bool
from schedpatch.config.tables import launch_options
from schedpatch.config.tables.flags import GATES, gates_in
from schedpatch.model import Finding


class SharedGate(NamedTuple):
    on_since: int = 999
    """The minor from which it is on by default. The tables of later minors know it themselves."""
    api_group: str = ""
    """The group that the scheduler then lists, and that is served only on request until then."""


SHARED_GATES = {
    "AllAlpha": SharedGate(),
    "AllBeta": SharedGate(),
    "CSIStorageCapacity": SharedGate(21, "storage.k8s.io"),
    "DRAAdminAccess": SharedGate(34),
    "DRAConsumableCapacity": SharedGate(),
    "DRADeviceBindingConditions": SharedGate(),
    "DRADeviceTaintRules": SharedGate(api_group="resource.k8s.io"),
    "DRADeviceTaints": SharedGate(36, "resource.k8s.io"),
    "DRAExtendedResource": SharedGate(),
    "DRAPartitionableDevices": SharedGate(),
    "DRAPrioritizedList": SharedGate(34),
    "DynamicResourceAllocation": SharedGate(34, "resource.k8s.io"),
    "GenericWorkload": SharedGate(api_group="scheduling.k8s.io"),
    "InPlacePodVerticalScaling": SharedGate(33),
    "MatchLabelKeysInPodTopologySpread": SharedGate(27),
    "MinDomainsInPodTopologySpread": SharedGate(27),
    "NodeDeclaredFeatures": SharedGate(),
    "NodeInclusionPolicyInPodTopologySpread": SharedGate(26),
    "PodLevelResources": SharedGate(34),
    "PodSchedulingReadiness": SharedGate(27),
    "ReadWriteOncePod": SharedGate(27),
    "SidecarContainers": SharedGate(29),
    "TaintTolerationComparisonOperators": SharedGate(),
}
# In 1.35 the kind that this gate lists moved to DRADeviceTaintRules.
_LISTS_NOTHING_SINCE = {"DRADeviceTaints": 35}


def check_shared_gates(
    scheduler: Mapping[str, str], api_server: Mapping[str, str], minor: int, where: str
) -> list[Finding]:
    """Compare the two programs' flags. An API that the scheduler lists in vain is an error."""
    ours, theirs, found = scheduler.get(GATES, ""), api_server.get(GATES, ""), []
    named = {*gates_in(ours), *gates_in(theirs)}
    for name in sorted(SHARED_GATES if named & {"AllAlpha", "AllBeta"} else SHARED_GATES.keys() & named):
        here, there, group = (
            _is_on(name, ours, minor),
            _is_on(name, theirs, minor),
            SHARED_GATES[name].api_group,
        )
        needs_group = here and group and minor < _LISTS_NOTHING_SINCE.get(name, SHARED_GATES[name].on_since)
        if needs_group and not (there and _serves(api_server.get("runtime-config", ""), group)):
            lacks = f"does not serve its version of {group}" if there else "lacks it, and so its API"
            message = f"the scheduler has the feature gate {name}, but this node's API server {lacks}"
            message += ". The scheduler waits for that API for ever, and places no pod"
            remedy = f"First give every API server the gate, and that version of {group} in --runtime-config."
            found.append(Finding("error", "gate-mismatch", message, where, remedy, forceable=True))
        elif here != there:
            has, lacks = ("the scheduler", "this node's API server")[:: 1 if here else -1]
            message = f"the feature gate {name} is on in {has} and off in {lacks}"
            remedy = "Give both the same setting. The scheduler's is --scheduler-arg feature-gates."
            found.append(Finding("warning", "gate-mismatch", message, where, remedy))
    return found


def _is_on(name: str, gates: str, minor: int) -> bool:
    setting = launch_options.is_on(name, gates, minor)
    return minor >= SHARED_GATES[name].on_since if setting is None else setting


def _serves(runtime_config: str, group: str) -> bool:
    """Return whether `--runtime-config` turns on an alpha or beta version of the group."""
    settings = (each.strip().partition("=") for each in runtime_config.split(","))
    enabled = (key for key, _, value in settings if parse_bool(value or "true"))
    return any(
        key.startswith(("api/a", "api/beta", f"{group}/v1alpha", f"{group}/v1beta")) for key in enabled
    )

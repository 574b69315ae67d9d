"""Managed control planes, which have no node to patch, and take only a part of a config or none."""

from collections.abc import Iterator, Sequence
from typing import Any

from distros.platforms import Object, Parts, Platform, without_header
from schedpatch.config.documents import dig, named
from schedpatch.config.documents.wrappers import EKS_KEY
from schedpatch.config.tables.plugins import FIT
from schedpatch.config.tables.schema import DEFAULT_PROFILE
from schedpatch.model import Patch, Rendering, Target
from schedpatch.wiring import formats
from schedpatch.wiring.protocol import Distro

EKS_STRATEGIES = ("LeastAllocated", "MostAllocated")
EKS_RESOURCES = ("cpu", "memory", "nvidia.com/gpu", "aws.amazon.com/neuron", "aws.amazon.com/neuroncore")
AKS_OWN_PROFILE = "aks-system"
GKE_PACKING = "gcloud container clusters update CLUSTER --autoscaling-profile optimize-utilization"


def _strategy(parts: Parts) -> Any:
    entries = [
        each for profile in parts.config.get("profiles", ()) for each in profile.get("pluginConfig", ())
    ]
    return dig(named(entries, FIT), "args", "scoringStrategy") or {}


def _eks_setting(parts: Parts) -> list[Object]:
    strategy = {"type": EKS_STRATEGIES[0]} | _strategy(parts)
    if "resources" in strategy:  # The scheduler reads a missing weight as 1, and EKS wants it written.
        strategy["resources"] = [each | {"weight": each.get("weight") or 1} for each in strategy["resources"]]
    return [{EKS_KEY: {"scoringStrategy": strategy}}]


def _beyond_eks(parts: Parts) -> Iterator[str]:
    yield from (key for key in without_header(parts.config) if key != "profiles")
    for profile in parts.config.get("profiles", ()):
        if profile["schedulerName"] != DEFAULT_PROFILE:
            yield f"the profile {profile['schedulerName']}"
            continue
        yield from (f"the profile's {key}" for key in profile if key not in ("schedulerName", "pluginConfig"))
        for entry in profile.get("pluginConfig", ()):
            keys = (key for key in entry.get("args", ()) if (entry["name"], key) != (FIT, "scoringStrategy"))
            yield from (f"{entry['name']}'s {key}" for key in keys if key not in ("apiVersion", "kind"))
    strategy = _strategy(parts)
    if (
        strategy.get("type", EKS_STRATEGIES[0]) not in EKS_STRATEGIES
        or "requestedToCapacityRatio" in strategy
    ):
        yield "the strategy RequestedToCapacityRatio"
    names = (each.get("name") for each in strategy.get("resources", ()))
    yield from (f"a weight for {name}" for name in names if name not in EKS_RESOURCES)


def _aks_resource(parts: Parts) -> list[Object]:
    header = {"apiVersion": "aks.azure.com/v1alpha1", "kind": "SchedulerConfiguration"}
    return [header | {"metadata": {"name": "upstream"}, "spec": {"rawConfig": parts.text}}]


def _beyond_aks(parts: Parts) -> Iterator[str]:
    yield from (key for key in ("extenders", "leaderElection", "clientConnection") if key in parts.config)
    if any(each["schedulerName"] == AKS_OWN_PROFILE for each in parts.config.get("profiles", ())):
        yield f"a profile called {AKS_OWN_PROFILE}, which is its own"


def _gke(target: Target, patches: Sequence[Patch]) -> tuple[str, Rendering]:
    remedy = (
        f"Its own setting prefers fuller nodes, and has the autoscaler remove nodes sooner: {GKE_PACKING}"
    )
    raise formats.unsupported("GKE takes no scheduler config and no extender", remedy)


EKS = Platform(
    "EKS",
    "give this to `aws eks update-cluster-config --name CLUSTER`, as the value of --kube-scheduler-config",
    _eks_setting,
    since=31,
    objections=_beyond_eks,
    instead="It takes only a scoring strategy for the whole cluster: use --scoring most-allocated.",
    is_json=True,
)
AKS = Platform(
    "AKS",
    "Run `az aks update` with --enable-upstream-kubescheduler-user-configuration, and then apply this.",
    _aks_resource,
    since=33,
    objections=_beyond_aks,
    instead="It takes profiles of the built-in plugins. Leave the rest out.",
)
DISTROS = (
    Distro(("eks",), target=EKS.target, formats={"eks": EKS}, default_format="eks"),
    Distro(("aks",), target=AKS.target, formats={"aks": AKS}, default_format="aks"),
    Distro(("gke",), target=EKS.target, formats={"gke": _gke}, default_format="gke"),
)

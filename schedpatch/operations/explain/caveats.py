"""What else bears on where a pod goes, beside the filters and scores that `explain` shows."""

from collections.abc import Iterator

from schedpatch.config import urls
from schedpatch.config.documents import closest
from schedpatch.config.profiles import Profile
from schedpatch.model import CONFIG_FILE, Finding
from schedpatch.operations.simulate.packing import ALWAYS_SCORED
from schedpatch.simulator import owners, resources, scenario
from schedpatch.simulator.cluster import Object
from schedpatch.simulator.fitting import ObjectLists
from schedpatch.simulator.isolation import SchedulerSetup


def unserved(name: str, setup: SchedulerSetup, *, is_stock: bool) -> Finding:
    served = ", ".join(setup.profiles)
    remedy = f"Unless another scheduler has that name, the pod stays Pending. The profiles are: {served}."
    if meant := closest(name, setup.profiles):
        remedy = f"Did you mean {meant}?"
    elif is_stock:
        remedy += " A snapshot holds no config, so give the patches that add yours."
    return Finding("error", "no-profile", f"no profile is called {name}", remedy=remedy)


def of(
    pod: Object, profile: Profile, setup: SchedulerSetup, objects: ObjectLists, fitting: int
) -> Iterator[Finding]:
    spec, requested = pod["spec"], set(resources.names_in(pod))
    if owners.is_static(pod):
        yield Finding("note", "left-out", "this is a static pod, which its kubelet runs without a scheduler")
    if spec.get("resourceClaims"):
        yield Finding(
            "warning", "left-out", "its device claims were not looked at, and may rule out more nodes"
        )
    for extender in setup.rendering.extenders if fitting else ():
        managed = {each.get("name") for each in extender.get("managedResources", ())}
        if (extender.get("filterVerb") or extender.get("prioritizeVerb")) and (
            not managed or managed & requested
        ):
            effect = "turn more nodes down" if extender.get("filterVerb") else "prefer another node"
            url = urls.without_password(extender.get("urlPrefix", ""))
            yield Finding("note", "left-out", f"the extender at {url} was not asked, and may {effect}")
    has_victims = any(each["spec"].get("priority", 0) < spec.get("priority", 0) for each in objects["pods"])
    if node := scenario.nominated_node(pod):
        yield Finding(
            "note", "left-out", f"it has evicted pods from {node}, and goes there once they have ended"
        )
    elif not fitting and has_victims and spec.get("preemptionPolicy") != "Never":
        yield Finding(
            "note", "left-out", "preemption was not tried, and may evict pods of lower priority for it"
        )
    key = "percentageOfNodesToScore"
    percentage = profile.settings.get(key, setup.rendering.trees[CONFIG_FILE].get(key))
    if fitting > ALWAYS_SCORED and percentage != 100:
        message = "the scheduler scores only a sample of so many nodes, so it may miss the best"
        yield Finding("note", "sampled", message, remedy=f"{key}: 100 has it score them all.")

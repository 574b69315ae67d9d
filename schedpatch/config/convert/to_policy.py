"""Split a merged config into a Policy and the v1alpha1 settings around it."""

from schedpatch.config.checks.context import Context
from schedpatch.config.convert import edits
from schedpatch.config.convert.lower import expand_multi_point, lower_settings, lower_timeouts, make_global
from schedpatch.config.convert.scorers import take_strategy
from schedpatch.config.documents import Map, Place, quote
from schedpatch.config.merging.merge import conflict, from_different_patches
from schedpatch.config.tables import predicates, schema
from schedpatch.config.tables.plugins import ALL, FIT, IN_TREE, LEAST_ALLOCATED, RATIO, SCORERS
from schedpatch.config.tables.predicates import DEFAULTS_IMPLIED, NAMES, PRIORITIES
from schedpatch.config.tables.versions import between

_RATIO_ARGUMENT = "requestedToCapacityRatioArguments"
_PRIORITY_FOR = {known.plugins[0]: name for name, known in reversed(PRIORITIES.items()) if known.plugins}
_PRIORITY_FOR["DefaultPodTopologySpread"] = _PRIORITY_FOR["SelectorSpread"]
_PLUGINS_BESIDE_POLICY = between(15, 17)
_FIRST_WITH_PROFILES = 18
_DEFAULT_POLICY = Place("the default Policy")


def take_policy(config: Map, context: Context) -> Map:
    """Move everything that a Policy can express out of the config, and return that Policy."""
    profile, *others = config.pop("profiles")
    for other in others:
        name = quote(other["schedulerName"])
        message = f"{name} would be a second profile, which {context.dialect} cannot have"
        context.report.inexpressible(other.place, message, "Run a second scheduler for it.")
    lower_settings(config, context)
    lower_timeouts(config)
    policy = Map(config.place, apiVersion="v1", kind="Policy")
    for key in (*NAMES, "extenders", "alwaysCheckAllPredicates"):
        config.move(key, policy)
    expand_multi_point(profile, context)
    make_global(config, [profile], context)
    affinity = edits.arguments(profile, "InterPodAffinity")
    if affinity.get("hardPodAffinityWeight"):
        affinity.move("hardPodAffinityWeight", policy, "hardPodAffinitySymmetricWeight")
    _lower_scoring(profile, policy, context)
    _lower_profile(profile, config, context)
    _adapt_to_version(policy, context)
    return policy


def _entries(policy: Map, key: str, minor: int) -> list[Map]:
    """Return the Policy's predicates or priorities, first filling in the defaults if it has none."""
    if key not in policy:
        policy[key] = [
            Map(_DEFAULT_POLICY, name=name, weight=weight)
            if key == "priorities"
            else Map(_DEFAULT_POLICY, name=name)
            for name, weight in predicates.default_weights(key, minor).items()
        ]
    entries: list[Map] = policy[key]
    return entries


def _plugin_of(priority: Map) -> str:
    if "argument" in priority:
        return RATIO if _RATIO_ARGUMENT in priority["argument"] else ""
    known = PRIORITIES.get(priority.name)
    return known.plugins[0] if known and known.plugins else ""


def _is_priority_of(plugin: str, priority: Map) -> bool:
    if plugin == FIT:
        return _plugin_of(priority) in SCORERS.values()
    return plugin == ALL or _PRIORITY_FOR.get(_plugin_of(priority)) == _PRIORITY_FOR[plugin]


def _lower_scoring(profile: Map, policy: Map, context: Context) -> None:
    strategy = take_strategy(profile, context)
    spread = edits.arguments(profile, "PodTopologySpread")
    has_profiles = context.dialect.api == "v1alpha1" and context.minor == _FIRST_WITH_PROFILES
    if not has_profiles and spread.get("defaultingType") == "List" and not spread.get("defaultConstraints"):
        # An empty list turns default spreading off, which is a priority of its own here.
        edits.add(profile, "score", "disabled", "SelectorSpread", spread.at("defaultingType"))
        spread.discard("defaultingType", "defaultConstraints")
    enabled = edits.remove(profile, "score", "enabled", FIT, *_PRIORITY_FOR)
    disabled = edits.remove(profile, "score", "disabled", ALL, FIT, *_PRIORITY_FOR)
    if not (strategy or enabled or disabled):
        return
    context.check_unique(enabled, "the plugin")
    priorities = _entries(policy, "priorities", context.minor)
    scorer = next((priority for priority in priorities if _is_priority_of(FIT, priority)), None)
    for entry in disabled:
        priorities[:] = [priority for priority in priorities if not _is_priority_of(entry["name"], priority)]
    for entry in enabled:
        name = _PRIORITY_FOR[LEAST_ALLOCATED if entry["name"] == FIT else entry["name"]]
        priority = Map(entry.place, **(scorer if scorer and entry["name"] == FIT else {"name": name}))
        priority["weight"] = entry.get("weight") or 1
        _replace_priority(priorities, entry["name"], priority, context)
    if strategy:
        _set_strategy(priorities, strategy, context)
    for entry in (*enabled, *disabled, *([strategy] if strategy else [])):
        context.report.converted(entry.place, "written among the Policy's priorities")


def _replace_priority(priorities: list[Map], plugin: str, new: Map, context: Context) -> None:
    for old in priorities:
        if _is_priority_of(plugin, old) and old != new and from_different_patches(old.place, new.place):
            conflict(old.place, new.place, "scoring", context.report)
    priorities[:] = [*(old for old in priorities if not _is_priority_of(plugin, old)), new]


def _set_strategy(priorities: list[Map], strategy: Map, context: Context) -> None:
    current = next((priority for priority in priorities if _is_priority_of(FIT, priority)), None)
    if current is None:
        message = "has no effect, since the Policy scores no resources"
        context.report.warn("no-effect", strategy.place, message, f"Enable {FIT} at score.")
        return
    plugin = SCORERS[strategy["type"]]
    priority = Map(strategy.place, name=_PRIORITY_FOR[plugin], weight=current.get("weight", 1))
    if plugin == RATIO:
        settings = strategy.child("requestedToCapacityRatio")
        strategy.move("resources", settings)
        # Up to 1.17 the built-in priority's name would select the built-in shape.
        priority["name"] = RATIO
        priority.section("argument")[_RATIO_ARGUMENT] = settings
    elif "resources" in strategy:
        message = f"a Policy's {priority['name']} weighs only cpu and memory, equally"
        context.report.inexpressible(strategy.at("resources"), message, "Remove resources.")
    _replace_priority(priorities, FIT, priority, context)


def _lower_profile(profile: Map, config: Map, context: Context) -> None:
    """Move the profile's name and any custom plugins to the top level, and refuse what is left."""
    spread = edits.arguments(profile, "PodTopologySpread")
    if spread.get("defaultingType") == "System":
        del spread["defaultingType"]
    edits.tidy(profile)
    plugins = profile.child("plugins")
    mentions = [entry for points in plugins.values() for entries in points.values() for entry in entries]
    allows_custom = context.dialect.api == "v1alpha1" and context.minor in _PLUGINS_BESIDE_POLICY
    for entry in (*mentions, *profile.get("pluginConfig", ())):
        name = entry.name
        if not allows_custom or name in IN_TREE or name == ALL:
            message = f"a Policy, which this scheduler needs, cannot express this setting for {quote(name)}"
            remedy = "Remove it, or give a Policy with the predicates and priorities you want."
            if name == "PodTopologySpread" and "args" in entry:
                remedy = "Give the pods their own topologySpreadConstraints: default ones need a profile."
            context.report.inexpressible(entry.place, message, remedy)
            profile.discard("plugins", "pluginConfig")
    if "percentageOfNodesToScore" in profile:
        message = f"{context.dialect} has this only at the top level"
        context.report.inexpressible(profile.at("percentageOfNodesToScore"), message, "Move it there.")
    if plugins.pop("postFilter", None):
        context.report.inexpressible(plugins.at("postFilter"), "arrived in Kubernetes 1.19", "Remove it.")
    plugins.move("preScore", plugins, "postFilter")
    if profile["schedulerName"] != schema.DEFAULT_PROFILE:
        profile.move("schedulerName", config)
    profile.move("plugins", config)
    profile.move("pluginConfig", config)


def _adapt_to_version(policy: Map, context: Context) -> None:
    minor, report = context.minor, context.report
    if minor not in DEFAULTS_IMPLIED:
        for key in NAMES:
            _entries(policy, key, minor)
    for predicate in predicates.redundant(policy.get("predicates", []), minor):
        policy["predicates"].remove(predicate)
        report.converted(predicate.place, "left out: it is part of GeneralPredicates")
    for predicate in list(policy.get("predicates", ())):
        known = NAMES["predicates"].get(predicate.name)
        if known and known.plugins == ("TaintToleration",) and minor > known.minors[-1]:
            policy["predicates"].remove(predicate)
            report.converted(predicate.place, "left out: node conditions are taints now, and always checked")
    for extender in policy.get("extenders", ()):
        if context.dialect not in schema.EXTENDER["ignorable"].versions and extender.pop("ignorable", False):
            message = "arrived in Kubernetes 1.11: here, no pod is scheduled while the extender is down"
            report.warn("not-ignorable", extender.at("ignorable"), message, "Start the extender first.")

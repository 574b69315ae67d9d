"""Turn a Policy's predicates and priorities into a profile's plugins."""

from schedpatch.config.checks.context import Context
from schedpatch.config.checks.whole import check_policy_entry
from schedpatch.config.convert import edits
from schedpatch.config.convert.scorers import lift_scorers
from schedpatch.config.documents import Map, Place, quote
from schedpatch.config.tables.plugins import ALL, RATIO, defaults
from schedpatch.config.tables.predicates import MANDATORY_FILTERS, NAMES, PREDICATES
from schedpatch.config.tables.versions import is_stock, since

_SELECTOR_SPREAD_REPLACED = since(20)
_POLICY_FILTERS = {plugin for known in PREDICATES.values() for plugin in known.plugins}
_DEFAULT_SHAPE = ((0, 10), (100, 0))

# For each kind of custom entry: its plugin, and the arguments for labels that must be present or absent.
_LABEL_ARGUMENTS = {
    "labelsPresence": ("NodeLabel", "presentLabels", "absentLabels"),
    "labelPreference": ("NodeLabel", "presentLabelsPreference", "absentLabelsPreference"),
    "serviceAffinity": ("ServiceAffinity", "affinityLabels"),
    "serviceAntiAffinity": ("ServiceAffinity", "antiAffinityLabelsPreference"),
}


def take_policy_profile(config: Map, name: str, context: Context) -> Map | None:
    """Remove the Policy's lists from the config, and return the profile that means the same."""
    if config.pop("alwaysCheckAllPredicates", False):
        message = "left out: it only lengthened the reasons given for a pending pod"
        context.report.converted(config.at("alwaysCheckAllPredicates"), message)
    if not NAMES.keys() & config.keys():
        return None
    profile = Map(Place("the Policy"), schedulerName=name)
    if "predicates" in config:
        _translate_predicates(config.pop("predicates"), config.at("predicates"), profile, context)
    if "priorities" in config:
        _translate_priorities(config.pop("priorities"), config.at("priorities"), profile, context)
    lift_scorers(profile, context.report, least_by_default=False)
    return profile


def _translate_predicates(predicates: list[Map], place: Place, profile: Map, context: Context) -> None:
    default_filters = defaults(context.dialect, "filter")
    wanted = set(MANDATORY_FILTERS)
    for predicate in predicates:
        for plugin in _plugins_of("predicates", predicate, profile, context):
            wanted.add(plugin)
            if plugin not in default_filters:
                edits.add(profile, "filter", "enabled", plugin, predicate.place)
            if plugin == "ServiceAffinity":
                edits.add(profile, "preFilter", "enabled", plugin, predicate.place)
    # Filters that a Policy cannot name stay enabled, since its author never chose to leave them out.
    omitted = [plugin for plugin in default_filters if plugin in _POLICY_FILTERS and plugin not in wanted]
    for plugin in omitted:
        edits.add(profile, "filter", "disabled", plugin, place)
    context.report.converted(place, "written as filter plugins")
    if omitted:
        message = f"leaves out filters that are on by default, so they stay off: {', '.join(omitted)}"
        context.report.warn("filters-off", place, message, "Remove predicates to run every default filter.")


def _translate_priorities(priorities: list[Map], place: Place, profile: Map, context: Context) -> None:
    edits.add(profile, "score", "disabled", ALL, place)
    for priority in priorities:
        for plugin in _plugins_of("priorities", priority, profile, context):
            if plugin == "SelectorSpread" and context.minor in _SELECTOR_SPREAD_REPLACED:
                plugin = "PodTopologySpread"
            entry = edits.add(profile, "score", "enabled", plugin, priority.place)
            weights = (entry.get("weight", 0), priority.get("weight", 1))
            # As in the scheduler, weights add up for custom priorities that share a plugin, not for aliases.
            entry["weight"] = sum(weights) if "argument" in priority else max(weights)
    context.report.converted(place, "written as score plugins")


def _plugins_of(key: str, entry: Map, profile: Map, context: Context) -> tuple[str, ...]:
    """Return the plugins that replace a predicate or priority, and set their arguments on the profile."""
    check_policy_entry(key, entry, context)
    name = entry.name
    if argument := entry.get("argument"):
        kind, settings = next(iter(argument.items()))
        return (_translate_argument(kind, settings, profile),)
    if name not in NAMES[key]:
        if not is_stock(context.image):
            message = f"{quote(name)} is custom, so its plugin is not known"
            context.report.inexpressible(entry.place, message, "Enable that plugin in a profile.")
        return ()
    plugins = NAMES[key][name].plugins
    if plugins == (RATIO,):
        shape = [Map(entry.place, utilization=used, score=score) for used, score in _DEFAULT_SHAPE]
        edits.set_argument(profile, RATIO, "shape", shape, entry.place)
    if not plugins:
        context.report.converted(entry.place, f"left out: {name} gives every node the same score")
    return plugins


def _translate_argument(kind: str, settings: Map, profile: Map) -> str:
    if kind not in _LABEL_ARGUMENTS:
        for key, value in settings.items():
            edits.set_argument(profile, RATIO, key, value, settings.at(key))
        return RATIO
    plugin, *keys = _LABEL_ARGUMENTS[kind]
    key = keys[0] if settings.get("presence") else keys[-1]
    labels = [settings["label"]] if "label" in settings else settings.get("labels", [])
    earlier = edits.arguments(profile, plugin).get(key, [])
    edits.set_argument(profile, plugin, key, earlier + labels, settings.place)
    return plugin

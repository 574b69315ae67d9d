"""Rules for profiles: their plugins, their arguments, and what they must share."""

from typing import Any, NamedTuple

from schedpatch.config.checks import arguments, names
from schedpatch.config.checks.context import Context
from schedpatch.config.checks.extenders import ignored_resources
from schedpatch.config.documents import Map, Report, dig, named, quote
from schedpatch.config.documents.schema_reader import reads_arguments
from schedpatch.config.tables import out_of_tree
from schedpatch.config.tables import plugins as in_tree
from schedpatch.config.tables.plugins import ALL, FIT, IN_TREE, MULTI_POINT, RATIO, SCORERS, listed
from schedpatch.config.tables.schema import DEFAULT_PROFILE, PLUGINS
from schedpatch.config.tables.versions import Dialect, between, since

_SCORER_PLUGINS = set(SCORERS.values())
_SORT_AND_BIND_ARE_PLUGINS = since(18)
_CHECKS_DISABLED_PLUGINS_ARGUMENTS = since(22)
_EXTENDER_ADDS_FIT_CONFIG = between(18, 21)


def plugins_at(plugins: Any, dialect: Dialect, point: str) -> list[str]:
    """Return the plugins that run at an extension point, as far as the tables can tell."""
    disabled = set(listed(plugins, point, "disabled"))
    multi_point = [
        name
        for name in listed(plugins, MULTI_POINT, "enabled")
        if point in (out_of_tree.points_of(name, dialect.minor) or ()) and not disabled & {name, ALL}
    ]
    defaults = in_tree.kept_defaults(plugins, dialect, point)
    return list(dict.fromkeys((*listed(plugins, point, "enabled"), *multi_point, *defaults)))


def runs_anywhere(name: str, plugins: Any, dialect: Dialect) -> bool:
    return any(name in plugins_at(plugins, dialect, point) for point in PLUGINS)


def check_profiles(profiles: list[Map], extenders: list[Map], context: Context) -> None:
    context.check_unique(profiles, "the schedulerName", lambda profile: profile.get("schedulerName", ""))
    ignored = ignored_resources(extenders)
    ignored_names = {resource.get("name") for resource in ignored}
    for profile in profiles:
        if not profile.get("schedulerName", DEFAULT_PROFILE if len(profiles) == 1 else ""):
            remedy = f"Name it, for example {DEFAULT_PROFILE}."
            context.report.error("bad-value", profile.place, "needs a schedulerName", remedy)
        context.check_range(profile, "percentageOfNodesToScore", 0, 100)
        _check_plugins(profile, context)
        _check_plugin_config(profile, context)
        if ignored and (fit := named(profile.get("pluginConfig"), FIT)):
            _check_ignored_resources(fit, ignored[0], ignored_names, context)
        elif ignored and _lacks_fit_arguments(profile.get("plugins", {}), context.dialect):
            message = f"disables {FIT}, which ignoredByScheduler from {ignored[0].place.owner} needs"
            context.report.error("ignored-resources", profile.at("plugins"), message, f"Keep {FIT} enabled.")
        if profile is not profiles[0]:
            _check_same_queue(profiles[0], profile, context)
    if profiles and DEFAULT_PROFILE not in {each.get("schedulerName", DEFAULT_PROFILE) for each in profiles}:
        message = f"no profile is named {DEFAULT_PROFILE}, so this scheduler leaves ordinary pods pending"
        remedy = f"Add a profile with schedulerName: {DEFAULT_PROFILE}, unless another scheduler has it."
        context.report.warn("no-default-profile", profiles[0].at("schedulerName"), message, remedy)


def drop_ignored_multi_point(plugins: Map, api: str | None, report: Report) -> None:
    if api == "v1beta2" and plugins.pop(MULTI_POINT, None):
        remedy = "List the plugins at each extension point, or use a later apiVersion."
        report.warn("no-effect", plugins.at(MULTI_POINT), "is accepted in v1beta2, but ignored", remedy)


def _check_plugins(profile: Map, context: Context) -> None:
    plugins = profile.get("plugins")
    if not plugins:
        return
    drop_ignored_multi_point(plugins, context.dialect.api, context.report)
    enabled = in_tree.enabled_anywhere(plugins)
    for point, plugin_set in plugins.items():
        _check_enabled(plugins, point, context)
        for entry in plugin_set.get("disabled", ()):
            if entry.get("name") not in enabled:
                names.check_referenced(entry, "disabling it does nothing", context)
    if context.minor in _SORT_AND_BIND_ARE_PLUGINS:
        _check_sort_and_bind(plugins, context)
        _check_prerequisite_points(plugins, context)


def _check_enabled(plugins: Map, point: str, context: Context) -> None:
    dialect, enabled = context.dialect, plugins[point].get("enabled", ())
    context.check_unique(enabled, "the plugin")
    if point == "placementGenerate" and len(enabled) > 1:
        context.bad_value(plugins, point, f"only one {point} plugin can run", "Keep one of them.")
    for entry in enabled:
        name = entry.name
        names.check_enabled(entry, point, context)
        if _needs_multi_point(name, dialect) and point != MULTI_POINT:
            _refuse_outside_multi_point(entry, context)
        can_score = "score" in (out_of_tree.points_of(name, dialect.minor) or ("score",))
        if point in ("score", MULTI_POINT) and can_score:
            context.check_range(entry, "weight", 0)
            # The scheduler's own dump has these two with a weight of 0.
            if entry.get("weight") == 0 and name not in ("VolumeBinding", "DynamicResources"):
                remedy = f"To turn {name} off, list it under score.disabled."
                context.report.warn("no-effect", entry.at("weight"), arguments.ZERO_IS_ONE, remedy)
        # Until 1.18 the defaults are added after `disabled` has been applied.
        still_default = in_tree.kept_defaults(plugins if dialect.minor >= 18 else None, dialect, point)
        if dialect.api in in_tree.EARLY_APIS and name in still_default:
            message = f"{name} is already enabled at {point} by default"
            context.report.error("duplicate", entry.place, message, "List it under disabled as well.")
        if (name, point) == (FIT, "score") and _SCORER_PLUGINS & set(plugins_at(plugins, dialect, point)):
            message = f"{FIT} cannot score beside the resource scorers that it replaces"
            context.report.error("duplicate", entry.place, message, "Keep one resource scorer.")


def _needs_multi_point(name: str, dialect: Dialect) -> bool:
    return name == "SelectorSpread" and dialect.api == "v1" and dialect in IN_TREE[name].versions


def _refuse_outside_multi_point(entry: Map, context: Context) -> None:
    message = f"{context.dialect.api} takes {entry['name']} only under {MULTI_POINT}"
    context.report.error("wrong-point", entry.place, message, IN_TREE[entry["name"]].instead)


def _check_sort_and_bind(plugins: Map, context: Context) -> None:
    multi_point = listed(plugins, MULTI_POINT, "enabled")
    has_unknown = any(out_of_tree.points_of(name, context.minor) is None for name in multi_point)
    for point, default in (("queueSort", "PrioritySort"), ("bind", "DefaultBinder")):
        found = plugins_at(plugins, context.dialect, point)
        place = plugins.at(point if point in plugins else MULTI_POINT)
        if not found and not has_unknown:
            context.report.error("missing-plugin", place, f"leaves no {point} plugin", f"Enable {default}.")
        if point == "queueSort" and len(found) > 1:
            message = f"only one queueSort plugin can run, but {', '.join(map(quote, found))} would"
            remedy = 'Under queueSort, disable "*" and enable one.'
            context.report.error("queue-sort", place, message, remedy)


def _check_prerequisite_points(plugins: Map, context: Context) -> None:
    for (before, point), dependent in in_tree.PREREQUISITE_POINTS.items():
        ready = plugins_at(plugins, context.dialect, before)
        for name in plugins_at(plugins, context.dialect, point):
            if name in dependent and name not in ready and before in IN_TREE[name].points_on(context.minor):
                place = plugins.at(before if before in plugins else point)
                message = f"{name} runs at {point} but not at {before}: the scheduler starts, then fails pods"
                remedy = f"Enable it at {before}, or disable it at {point}."
                context.report.warn("unprepared-plugin", place, message, remedy)


def _check_plugin_config(profile: Map, context: Context) -> None:
    dialect, plugins, entries = context.dialect, profile.get("plugins", {}), profile.get("pluginConfig", ())
    context.check_unique(entries, "the pluginConfig for")
    enabled = in_tree.enabled_anywhere(plugins)
    for entry in entries:
        name = entry.name
        if _needs_multi_point(name, dialect):
            _refuse_outside_multi_point(entry, context)
        elif _is_fatal_to_configure(name, dialect):
            names.check_enabled(entry, MULTI_POINT, context)
        elif name in enabled or names.check_referenced(entry, "its pluginConfig is ignored", context):
            _check_arguments(entry, plugins, context)
    if RATIO in enabled and reads_arguments(RATIO, dialect) and dialect.minor >= 18:
        configured = named(entries, RATIO)
        if not configured or "args" not in configured:
            arguments.check_shape(Map(plugins.at("score")), context)


def _is_fatal_to_configure(name: str, dialect: Dialect) -> bool:
    """Return whether this is a removed plugin whose pluginConfig stops the scheduler from starting."""
    if not (plugin := IN_TREE.get(name)) or dialect in plugin.versions:
        return False
    return name in in_tree.CLOUD_VOLUME_LIMITS or (dialect.minor == 22 and 22 in plugin.versions.minors)


def _check_arguments(entry: Map, plugins: Any, context: Context) -> None:
    dialect, report, name, args = context.dialect, context.report, entry.name, entry.get("args")
    if name not in IN_TREE or args is None:
        return
    if not reads_arguments(name, dialect):
        if args:
            message = f"{name} takes no arguments on Kubernetes 1.{dialect.minor}, so these are ignored"
            report.error_in_patch("ignored-arguments", entry.at("args"), message, "Remove them.")
        return
    is_checked = dialect.minor in _CHECKS_DISABLED_PLUGINS_ARGUMENTS or runs_anywhere(name, plugins, dialect)
    if is_checked and name in arguments.RULES:
        arguments.RULES[name](args, context)
    if "scoringStrategy" in args and FIT not in plugins_at(plugins, dialect, "score"):
        message = f"has no effect, since {FIT} does not run at score"
        report.warn("no-effect", args.at("scoringStrategy"), message, f"Enable {FIT} at score.")
    elif args and not runs_anywhere(name, plugins, dialect):
        message = f"configures {name}, which is not enabled"
        report.warn("no-effect", entry.place, message, "Enable or remove it.")


def _lacks_fit_arguments(plugins: Any, dialect: Dialect) -> bool:
    """Return whether NodeResourcesFit gets no default arguments, because it is disabled everywhere."""
    if dialect.minor <= _EXTENDER_ADDS_FIT_CONFIG[-1] or runs_anywhere(FIT, plugins, dialect):
        return False
    unlisted = {FIT, ALL} & set(listed(plugins, MULTI_POINT, "disabled"))
    return dialect.api not in in_tree.MULTI_POINT_APIS or bool(unlisted)


def _check_ignored_resources(fit: Map, resource: Map, ignored: set[Any], context: Context) -> None:
    cause = f"ignoredByScheduler from {resource.place.owner}"
    if context.minor in _EXTENDER_ADDS_FIT_CONFIG:
        message = f"{FIT} cannot be configured beside {cause} before Kubernetes 1.22"
        remedy = "Set ignoredByScheduler: false, and list the resource under ignoredResources."
        context.report.error("ignored-resources", fit.place, message, remedy)
    elif lost := [name for name in fit.dig("args", "ignoredResources") or () if name not in ignored]:
        message = f"is replaced by {cause}, so the scheduler stops ignoring {', '.join(map(quote, lost))}"
        remedy = "Set ignoredByScheduler: false, and list that resource here too."
        context.report.warn("ignored-resources", fit["args"].at("ignoredResources"), message, remedy)


def _check_same_queue(first: Map, other: Map, context: Context) -> None:
    if queue_of(first, context.dialect) != queue_of(other, context.dialect):
        differing = other if other.dig("plugins", "queueSort") or not first.get("plugins") else first
        profiles = " and ".join(quote(profile.get("schedulerName", "")) for profile in (first, other))
        place = differing["plugins"].at("queueSort") if "plugins" in differing else differing.place
        message = f"profiles share one queue, but {profiles} do not have the same queueSort block"
        remedy = "Give every profile the same queueSort block, and the same pluginConfig for its plugin."
        context.report.error("queue-sort", place, message, remedy)


class Queue(NamedTuple):
    plugins: list[str]
    arguments: list[Any]
    block: object


def queue_of(profile: Map, dialect: Dialect) -> Queue:
    """Return the parts of a profile's queueSort that the scheduler compares between profiles."""
    plugins = profile.get("plugins", {})
    found = plugins_at(plugins, dialect, "queueSort")
    args = [dig(named(profile.get("pluginConfig"), name), "args") for name in found]
    block = plugins.get("queueSort", {})
    written = [
        [(entry.get("name"), entry.get("weight", 0)) for entry in block.get(key, ())]
        for key in ("enabled", "disabled")
    ]
    defaults_first = dialect.minor == 22 or dialect.api not in in_tree.EARLY_APIS | in_tree.MULTI_POINT_APIS
    return Queue(found, args, [weight for _, weight in written[0] if weight] if defaults_first else written)

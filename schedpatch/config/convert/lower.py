"""Rewrite a merged config from v1 form into a dialect that has profiles.

A field that the dialect lacks is left in place, so that the later checks refuse it by name.
"""

from schedpatch.config.checks.context import Context
from schedpatch.config.checks.settings import BIND_ADDRESSES, LOCKS, PLAIN_HTTP
from schedpatch.config.convert import edits, queues
from schedpatch.config.convert.lift import LOCK_FIELDS
from schedpatch.config.convert.scorers import lower_scorers
from schedpatch.config.documents import Map, clone, named, parse_duration, quote
from schedpatch.config.tables import out_of_tree, schema
from schedpatch.config.tables import plugins as in_tree
from schedpatch.config.tables.plugins import ALL, FIT, IN_TREE, MULTI_POINT, RATIO, listed
from schedpatch.config.tables.versions import Dialect, plugins_release

_POINTS = (
    "queueSort",
    "preFilter",
    "filter",
    "postFilter",
    "preScore",
    "score",
    "reserve",
    "preBind",
    "bind",
)
# The plugin that spreads pods by default has had three names. The oldest is first.
_SPREAD_PLUGINS = ("DefaultPodTopologySpread", "SelectorSpread", "PodTopologySpread")
_DEFAULTING_TYPE_SINCE = 20
_AVOID_PODS = "NodePreferAvoidPods"


def lower(config: Map, context: Context) -> None:
    lower_settings(config, context)
    profiles = config.get("profiles", [])
    for profile in profiles:
        _fix_misnamed_plugin(profile.child("plugins"), context)
        expand_multi_point(profile, context)
    if context.dialect.api == "v1alpha2":
        make_global(config, profiles, context)
        lower_timeouts(config)
    for profile in profiles:
        _lower_profile(profile, context)
    queues.unify_queue_sort(profiles, context)


def _fix_misnamed_plugin(plugins: Map, context: Context) -> None:
    """Correct `BalancedAllocation`, which the scheduler-plugins guide names but no build has."""
    for entry in plugins.child("score").get("enabled", ()) if plugins_release(context.image) else ():
        if entry.name == "BalancedAllocation" and entry.place.patch:
            entry["name"] = "NodeResourcesBalancedAllocation"
            message = f"there is no plugin BalancedAllocation, so it is written as {entry.name}"
            context.report.warn("renamed-plugin", entry.at("name"), message)


def lower_settings(config: Map, context: Context) -> None:
    minor, report = context.minor, context.report
    for key in BIND_ADDRESSES:
        if minor not in PLAIN_HTTP and config.pop(key, None):
            message = "left out: the plain HTTP port was removed in Kubernetes 1.23"
            report.warn("converted", config.at(key), message, "Scrape and probe the secure port, 10259.")
    if context.dialect not in schema.CONFIG["failureDomains"].versions and config.pop("failureDomains", None):
        report.converted(config.at("failureDomains"), "left out: it has no effect")
    election = config.child("leaderElection")
    lock = election.get("resourceLock")
    if lock in LOCKS and minor > LOCKS[lock][-1]:
        # The successor also holds the old lock, so old and new schedulers still elect one leader.
        successor = next(name for name in (f"{lock}leases", "leases") if minor in LOCKS.get(name, ()))
        election["resourceLock"] = successor
        report.converted(election.at("resourceLock"), f"{lock} was removed; its successor is {successor}")
    if context.dialect.api == "v1alpha1":
        for old, new in LOCK_FIELDS.items():
            election.move(new, election, old)


def lower_timeouts(config: Map) -> None:
    for extender in config.get("extenders", ()):
        if "httpTimeout" in extender:
            extender["httpTimeout"] = parse_duration(extender["httpTimeout"])


def make_global(config: Map, profiles: list[Map], context: Context) -> None:
    """Move preemption and the bind timeout out of the profiles. Before 1.19 they are global."""
    settings = [_take_shared(profile) for profile in profiles]
    for key in ("disablePreemption", "bindTimeoutSeconds"):
        setter = next((setting for setting in settings if key in setting), None)
        if setter and any(setting.get(key) != setter[key] for setting in settings):
            message = f"{context.dialect} has one {key} for all profiles"
            context.report.inexpressible(setter.at(key), message, "Set it alike in every profile.")
        if setter:
            context.report.converted(setter.at(key), f"written as {key}")
            setter.move(key, config)


def _take_shared(profile: Map) -> Map:
    shared = Map(profile.place)
    edits.arguments(profile, "VolumeBinding").move("bindTimeoutSeconds", shared)
    kept = edits.remove(profile, "postFilter", "enabled", "DefaultPreemption")
    if (disabled := edits.remove(profile, "postFilter", "disabled", "DefaultPreemption", ALL)) and not kept:
        shared.put("disablePreemption", True, disabled[0].place)
    return shared


def expand_multi_point(profile: Map, context: Context) -> None:
    """Rewrite multiPoint as entries at each extension point, for formats that do not support it."""
    plugins, dialect = profile.get("plugins", {}), context.dialect
    if dialect.api in in_tree.MULTI_POINT_APIS or not plugins.get(MULTI_POINT):
        return
    written, multi_point = clone(plugins), plugins.pop(MULTI_POINT)
    for entry in multi_point.get("disabled", ()):
        name = entry.name
        points = [point for point in _POINTS if name in (ALL, *_defaults_at(point, dialect))]
        for point in points or ["filter"]:
            edits.add(profile, point, "disabled", name, entry.place)
    context.check_unique(multi_point.get("enabled", ()), "the plugin")
    for entry in multi_point.get("enabled", ()):
        name = entry.name
        known = out_of_tree.points_of(name, dialect.minor)
        if known is None:
            message = f"{dialect} needs {quote(name)} to be listed at each of its extension points"
            context.report.inexpressible(entry.place, message, "Check the name, or enable it at each point.")
        for point in (*(known or ()), *(["score"] if name == FIT else [])):
            if not {name, ALL} & set(listed(written, point, "disabled")):
                added = edits.add(profile, point, "enabled", name, entry.place)
                if point == "score" and "weight" in entry and added.place == entry.place:
                    added["weight"] = entry["weight"]
    context.report.converted(plugins.at(MULTI_POINT), "written as entries at each extension point")


def _defaults_at(point: str, dialect: Dialect) -> tuple[str, ...]:
    """Return the default plugins at an extension point, under both their v1 and their older names."""
    modern = Dialect(dialect.minor, "v1beta2")
    extra = {"score": (FIT,), "postFilter": ("DefaultPreemption",)}
    return (*in_tree.defaults(modern, point), *in_tree.defaults(dialect, point), *extra.get(point, ()))


def _lower_profile(profile: Map, context: Context) -> None:
    dialect = context.dialect
    _lower_spread(profile, context)
    strategy = edits.arguments(profile, FIT).get("scoringStrategy", {})
    if strategy.get("type") != RATIO:
        strategy.pop("requestedToCapacityRatio", None)
    if dialect.api in in_tree.EARLY_APIS:
        lower_scorers(profile, context)
    for point in list(profile.get("plugins", ())):
        _rename_spread_plugin(profile, point, context)
        _drop_absent_plugins(profile, point, context)
    _drop_unreserve(profile, context)
    if dialect.api in in_tree.EARLY_APIS:
        _disable_before_enabling(profile, dialect)
    edits.tidy(profile)


def _lower_spread(profile: Map, context: Context) -> None:
    args = edits.arguments(profile, "PodTopologySpread")
    if context.minor >= _DEFAULTING_TYPE_SINCE:
        if args.get("defaultConstraints") and not args.get("defaultingType"):
            args["defaultingType"] = "List"
        if args.get("defaultConstraints") and (place := args.at("defaultConstraints")).patch:
            keys = (
                f"{each.get('maxSkew')} by {each.get('topologyKey')}" for each in args["defaultConstraints"]
            )
            message = f"in place of the built-in spreading, the default maxSkew is {' and '.join(keys)}"
            context.report.note("spread", place, message)
        return
    if args.get("defaultingType") in ("List", "System") and args.pop("defaultingType") == "List":
        # A list replaces the built-in spreading, which is a separate plugin on this version.
        place = args.at("defaultingType")
        for point in ("preScore", "score"):
            edits.add(profile, point, "disabled", _spread_plugin(context.dialect), place)
        context.report.converted(place, "defaultingType: List is written by disabling the built-in spreading")


def _spread_plugin(dialect: Dialect) -> str:
    return next(name for name in _SPREAD_PLUGINS if dialect in IN_TREE[name].versions)


def _rename_spread_plugin(profile: Map, point: str, context: Context) -> None:
    current = _spread_plugin(context.dialect)
    for key in ("enabled", "disabled"):
        # Disabling a removed plugin must not disable PodTopologySpread, which does more.
        if key == "disabled" and current == _SPREAD_PLUGINS[-1]:
            continue
        entries = edits.entries(profile, point, key)
        for entry in [each for each in entries if each.name in _SPREAD_PLUGINS[:-1] and each.name != current]:
            message = f"{current} does the work of {entry['name']} on this version"
            context.report.converted(entry.place, message)
            if named(entries, current):
                edits.remove(profile, point, key, entry["name"])
            else:
                entry["name"] = current


def _drop_absent_plugins(profile: Map, point: str, context: Context) -> None:
    dialect = context.dialect
    field = schema.PLUGINS.get(point)
    lacks_point = isinstance(field, schema.Only) and dialect not in field.versions
    disabled = listed(profile["plugins"], point, "disabled")
    absent = [name for name in disabled if lacks_point or in_tree.is_absent(name, dialect)]
    for entry in edits.remove(profile, point, "disabled", *absent):
        context.report.converted(entry.place, f"left out: there is no such plugin to disable in {dialect}")
    retired = [name for name in in_tree.CLOUD_VOLUME_LIMITS if in_tree.is_absent(name, dialect)]
    for entry in edits.remove(profile, point, "enabled", *retired):
        context.report.converted(entry.place, f"left out: NodeVolumeLimits does the work of {entry['name']}")
    if dialect.minor not in IN_TREE[_AVOID_PODS].versions.minors:  # Most Policies list it.
        for entry in edits.remove(profile, point, "enabled", _AVOID_PODS):
            message = f"{_AVOID_PODS} is dropped: Kubernetes 1.{dialect.minor} ignores that node annotation"
            context.report.warn("dropped", entry.place, message, "Taint any node that has preferAvoidPods.")


def _drop_unreserve(profile: Map, context: Context) -> None:
    plugins = profile.get("plugins", {})
    if context.dialect not in schema.PLUGINS["unreserve"].versions:
        for entry in edits.remove(profile, "unreserve", "enabled", *listed(plugins, "reserve", "enabled")):
            context.report.converted(entry.place, "left out: reserve covers unreserve from v1beta1 on")


def _disable_before_enabling(profile: Map, dialect: Dialect) -> None:
    for point in list(profile.get("plugins", ())):
        kept = in_tree.kept_defaults(profile["plugins"], dialect, point)
        for entry in edits.entries(profile, point, "enabled"):
            if entry.get("name") in kept:
                edits.add(profile, point, "disabled", entry["name"], entry.place)

"""Convert resource scoring, which is three plugins up to v1beta1 and a NodeResourcesFit strategy later."""

from schedpatch.config.checks.arguments import check_strategy
from schedpatch.config.checks.context import Context
from schedpatch.config.convert import edits
from schedpatch.config.documents import Map, Place, Report, named
from schedpatch.config.tables.plugins import ALL, FIT, LEAST_ALLOCATED, RATIO, SCORERS
from schedpatch.config.tables.schema import CPU_AND_MEMORY
from schedpatch.config.tables.versions import between

_STRATEGIES = {plugin: strategy for strategy, plugin in SCORERS.items()}
_ONLY_RATIO_HAS_WEIGHTS = between(16, 18)
_LINES = {"MostAllocated": (0, 10), "LeastAllocated": (10, 0)}


def set_strategy(profile: Map, strategy: str, place: Place) -> Map:
    settings = Map(place, type=strategy)
    edits.set_argument(profile, FIT, "scoringStrategy", settings, place)
    return settings


def _enabled_at_score(profile: Map, *names: str) -> list[Map]:
    return [entry for entry in edits.entries(profile, "score", "enabled") if entry.name in names]


def lift_scorers(profile: Map, report: Report, *, least_by_default: bool) -> None:
    """Turn a resource-scoring plugin into a strategy. Several at once have no v1 form, and are kept."""
    enabled = _enabled_at_score(profile, *_STRATEGIES)
    disabled = edits.entries(profile, "score", "disabled")
    active = {entry["name"] for entry in enabled}
    if least_by_default and not (named(disabled, LEAST_ALLOCATED) or named(disabled, ALL)):
        active.add(LEAST_ALLOCATED)
    if len(active) > 1 or not (active or least_by_default):
        return
    least_disabled = named(edits.remove(profile, "score", "disabled", *_STRATEGIES), LEAST_ALLOCATED)
    configs = edits.take(profile.get("pluginConfig", []), *_STRATEGIES)
    for config in configs:
        if config["name"] not in active:
            report.converted(config.place, f"left out: {config['name']} is not enabled")
    if active:
        plugin = active.pop()
        _plugin_to_strategy(profile, plugin, enabled, named(configs, plugin), report)
    elif least_disabled and not _enabled_at_score(profile, FIT):
        edits.add(profile, "score", "disabled", FIT, least_disabled.place)


def _plugin_to_strategy(
    profile: Map, plugin: str, enabled: list[Map], config: Map | None, report: Report
) -> None:
    origin = enabled[0] if enabled else config
    if origin is None:
        return
    for entry in enabled:
        entry["name"] = FIT
    strategy = set_strategy(profile, _STRATEGIES[plugin], origin.place)
    args = config.child("args") if config else Map(origin.place)
    args.move("resources", strategy)
    if "shape" in args:
        args.move("shape", strategy.section("requestedToCapacityRatio"))
    message = f"{plugin} is {FIT}'s scoringStrategy {strategy['type']} from v1beta2 on"
    report.note("scoring", origin.place, message)


def take_strategy(profile: Map, context: Context) -> Map | None:
    """Remove the strategy from the profile, and return it if it is valid."""
    strategy: Map | None = edits.arguments(profile, FIT).pop("scoringStrategy", None)
    if strategy is None:
        return None
    check_strategy(strategy, context)
    resources = strategy.get("resources", ())
    for resource in resources:
        resource["weight"] = resource.get("weight") or 1
    if sorted(resources, key=lambda resource: resource.name) in ([], CPU_AND_MEMORY):
        strategy.pop("resources", None)
    elif context.minor in _ONLY_RATIO_HAS_WEIGHTS and (scores := _LINES.get(strategy.get("type", ""))):
        context.report.converted(strategy.place, f"written as {RATIO}, since only that takes weights here")
        shape = [
            Map(strategy.place, utilization=at, score=score)
            for at, score in zip((0, 100), scores, strict=True)
        ]
        strategy.update(type=RATIO, requestedToCapacityRatio=Map(strategy.place, shape=shape))
    return strategy if strategy.get("type") in SCORERS else None


def lower_scorers(profile: Map, context: Context) -> None:
    strategy = take_strategy(profile, context)
    plugin = SCORERS[strategy["type"]] if strategy else LEAST_ALLOCATED
    others, fit_enabled = _enabled_at_score(profile, *_STRATEGIES), _enabled_at_score(profile, FIT)
    fit_disabled = edits.remove(profile, "score", "disabled", FIT)
    if others and (origin := strategy or next(iter(fit_enabled), None)):
        message = f"cannot replace the several resource scorers that {others[0].place.owner} runs"
        context.report.inexpressible(origin.place, message, "Leave one of them enabled.")
        return
    for entry in fit_enabled:
        entry["name"] = plugin
    if fit_disabled:
        edits.add(profile, "score", "disabled", LEAST_ALLOCATED, fit_disabled[0].place)
    if strategy is None:
        return
    if not fit_enabled and (fit_disabled or named(edits.entries(profile, "score", "disabled"), ALL)):
        message = f"has no effect, since {FIT} does not run at score"
        context.report.warn("no-effect", strategy.place, message, f"Enable {FIT} at score.")
        return
    _strategy_to_plugin(profile, plugin, strategy)
    message = f"{context.dialect.api} scores this way with the plugin {plugin}"
    context.report.converted(strategy.place, message)


def _strategy_to_plugin(profile: Map, plugin: str, strategy: Map) -> None:
    if plugin != LEAST_ALLOCATED:
        edits.add(profile, "score", "disabled", LEAST_ALLOCATED, strategy.place)
        edits.add(profile, "score", "enabled", plugin, strategy.place).setdefault("weight", 1)
    if "resources" in strategy:
        edits.set_argument(profile, plugin, "resources", strategy["resources"], strategy.at("resources"))
    if plugin == RATIO and (shape := strategy.dig("requestedToCapacityRatio", "shape")):
        edits.set_argument(profile, plugin, "shape", shape, strategy.at("requestedToCapacityRatio"))

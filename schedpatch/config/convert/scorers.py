"""Resource scoring: three plugins up to v1beta1, one NodeResourcesFit strategy after."""

from schedpatch.config.checks.arguments import check_strategy
from schedpatch.config.checks.context import Context
from schedpatch.config.convert import edits
from schedpatch.config.documents import Map, Place, Report, named
from schedpatch.config.tables.plugins import EVERY, FIT, LEAST_ALLOCATED, RATIO, SCORERS
from schedpatch.config.tables.schema import CPU_AND_MEMORY

_STRATEGIES = {plugin: strategy for strategy, plugin in SCORERS.items()}


def set_strategy(profile: Map, strategy: str, place: Place) -> Map:
    settings = Map(place, type=strategy)
    edits.set_argument(profile, FIT, "scoringStrategy", settings, place)
    return settings


def _scoring(profile: Map, *names: str) -> list[Map]:
    """The entries that enable these plugins at score."""
    return [entry for entry in edits.entries(profile, "score", "enabled") if entry.name in names]


def lift_scorers(profile: Map, report: Report, *, least_by_default: bool) -> None:
    """A profile that runs several scorers has no v1 form, and is left as it is."""
    enabled = _scoring(profile, *_STRATEGIES)
    disabled = edits.entries(profile, "score", "disabled")
    active = {entry["name"] for entry in enabled}
    if least_by_default and not (named(disabled, LEAST_ALLOCATED) or named(disabled, EVERY)):
        active.add(LEAST_ALLOCATED)
    if len(active) > 1 or not (active or least_by_default):
        return
    switched_off = named(edits.remove(profile, "score", "disabled", *_STRATEGIES), LEAST_ALLOCATED)
    configs = edits.take_config(profile, *_STRATEGIES)
    for config in configs:
        if config["name"] not in active:
            report.converted(config.place, f"left out: {config['name']} is not enabled")
    if active:
        plugin = active.pop()
        _become_strategy(profile, plugin, enabled, named(configs, plugin), report)
    elif switched_off and not _scoring(profile, FIT):
        edits.add(profile, "score", "disabled", FIT, switched_off.place)


def _become_strategy(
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
    return strategy if strategy.get("type") in SCORERS else None


def lower_scorers(profile: Map, context: Context) -> None:
    strategy = take_strategy(profile, context)
    plugin = SCORERS[strategy["type"]] if strategy else LEAST_ALLOCATED
    others, fit_on = _scoring(profile, *_STRATEGIES), _scoring(profile, FIT)
    fit_off = edits.remove(profile, "score", "disabled", FIT)
    if others and (origin := strategy or next(iter(fit_on), None)):
        message = f"cannot replace the several resource scorers that {others[0].place.owner} runs"
        context.report.inexpressible(origin.place, message, "Leave one of them enabled.")
        return
    for entry in fit_on:
        entry["name"] = plugin
    if fit_off:
        edits.add(profile, "score", "disabled", LEAST_ALLOCATED, fit_off[0].place)
    if strategy is None:
        return
    if not fit_on and (fit_off or named(edits.entries(profile, "score", "disabled"), EVERY)):
        message = f"has no effect, since {FIT} does not run at score"
        context.report.warn("no-effect", strategy.place, message, f"Enable {FIT} at score.")
        return
    _become_plugin(profile, plugin, strategy)
    message = f"{context.dialect.api} scores this way with the plugin {plugin}"
    context.report.converted(strategy.place, message)


def _become_plugin(profile: Map, plugin: str, strategy: Map) -> None:
    if plugin != LEAST_ALLOCATED:
        edits.add(profile, "score", "disabled", LEAST_ALLOCATED, strategy.place)
        edits.add(profile, "score", "enabled", plugin, strategy.place).setdefault("weight", 1)
    if "resources" in strategy:
        edits.set_argument(profile, plugin, "resources", strategy["resources"], strategy.at("resources"))
    if plugin == RATIO and (shape := strategy.dig("requestedToCapacityRatio", "shape")):
        edits.set_argument(profile, plugin, "shape", shape, strategy.at("requestedToCapacityRatio"))

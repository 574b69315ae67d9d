"""Give all profiles the same queueSort block, which the scheduler requires since they share one queue."""

from schedpatch.config.checks.context import Context
from schedpatch.config.checks.profiles import queue_of
from schedpatch.config.convert import edits
from schedpatch.config.documents import Map, clone, named, quote
from schedpatch.config.tables import plugins as in_tree
from schedpatch.config.tables.plugins import ALL, MULTI_POINT, listed

_POINT, _DEFAULT = "queueSort", ["PrioritySort"]


def unify_queue_sort(profiles: list[Map], context: Context) -> None:
    queues = [queue_of(profile, context.dialect) for profile in profiles]
    if all(queue == queues[0] for queue in queues):
        return
    custom = [profile for profile, queue in zip(profiles, queues, strict=True) if queue.plugins != _DEFAULT]
    if not custom:
        _drop_explicit_default(profiles, context)
    elif len(custom) == 1:
        _copy_to_others(custom[0], [each for each in profiles if each is not custom[0]], context)


def _drop_explicit_default(profiles: list[Map], context: Context) -> None:
    for profile in profiles:
        plugins = profile.child("plugins")
        defaults = in_tree.kept_defaults({MULTI_POINT: plugins.get(MULTI_POINT)}, context.dialect, _POINT)
        if _DEFAULT[0] in defaults and plugins.pop(_POINT, None):
            message = "left out: it is the default, which all profiles share"
            context.report.converted(plugins.at(_POINT), message)
            edits.tidy(profile)


def _copy_to_others(custom: Map, others: list[Map], context: Context) -> None:
    """Copy one profile's queueSort plugin to the others, unless any of them enables its own."""
    chosen = queue_of(custom, context.dialect).plugins
    if len(chosen) != 1 or any(listed(each.get("plugins", {}), _POINT, "enabled") for each in others):
        return
    plugins = custom["plugins"]
    place = plugins.at(_POINT if _POINT in plugins else MULTI_POINT)
    block = Map(place, enabled=[Map(place, name=chosen[0])], disabled=[Map(place, name=ALL)])
    arguments = named(custom.get("pluginConfig"), chosen[0])
    for profile in (custom, *others):
        profile.section("plugins").put(_POINT, clone(block), place)
        if arguments and not named(profile.get("pluginConfig"), chosen[0]):
            profile.setdefault("pluginConfig", []).append(clone(arguments))
    names = " and ".join(quote(each["schedulerName"]) for each in others[:3])
    message = f"profiles share one queue, so {chosen[0]} sorts the pods of {names} too; other plugins stay"
    remedy = "To leave their order alone, run this config as a second scheduler."
    context.report.warn("queue-shared", place, message, remedy)

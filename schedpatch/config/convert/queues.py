"""All profiles share one queue of pods, and the scheduler wants each of them to spell it out alike."""

from schedpatch.config.checks.context import Context
from schedpatch.config.checks.profiles import queue_of
from schedpatch.config.convert import edits
from schedpatch.config.documents import Map, clone, named, quote
from schedpatch.config.tables import plugins as in_tree
from schedpatch.config.tables.plugins import EVERY, MULTI_POINT, listed

POINT, STOCK = "queueSort", ["PrioritySort"]


def share(profiles: list[Map], context: Context) -> None:
    queues = [queue_of(profile, context.dialect) for profile in profiles]
    if all(queue == queues[0] for queue in queues):
        return
    custom = [profile for profile, queue in zip(profiles, queues, strict=True) if queue.plugins != STOCK]
    if not custom:
        _leave_out_the_default(profiles, context)
    elif len(custom) == 1:
        _extend_to_all(custom[0], [each for each in profiles if each is not custom[0]], context)


def _leave_out_the_default(profiles: list[Map], context: Context) -> None:
    for profile in profiles:
        plugins = profile.child("plugins")
        defaults = in_tree.kept_defaults({MULTI_POINT: plugins.get(MULTI_POINT)}, context.dialect, POINT)
        if STOCK[0] in defaults and plugins.pop(POINT, None):
            context.report.converted(
                plugins.at(POINT), "left out: it is the default, which all profiles share"
            )
            edits.tidy(profile)


def _extend_to_all(chooser: Map, others: list[Map], context: Context) -> None:
    """Unless one of the others has made a choice of its own, which is for the user to settle."""
    chosen = queue_of(chooser, context.dialect).plugins
    if len(chosen) != 1 or any(listed(each.get("plugins", {}), POINT, "enabled") for each in others):
        return
    plugins = chooser["plugins"]
    place = plugins.at(POINT if POINT in plugins else MULTI_POINT)
    block = Map(place, enabled=[Map(place, name=chosen[0])], disabled=[Map(place, name=EVERY)])
    arguments = named(chooser.get("pluginConfig"), chosen[0])
    for profile in (chooser, *others):
        profile.section("plugins").put(POINT, clone(block), place)
        if arguments and not named(profile.get("pluginConfig"), chosen[0]):
            profile.setdefault("pluginConfig", []).append(clone(arguments))
    names = " and ".join(quote(each["schedulerName"]) for each in others[:3])
    message = (
        f"profiles share one queue, so {chosen[0]} sorts the pods of {names} too; their other plugins stay"
    )
    remedy = "To leave their order alone, run this config as a second scheduler."
    context.report.warn("queue-shared", place, message, remedy)

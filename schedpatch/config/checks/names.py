"""Rules for plugin names, which depend on the scheduler's build as well as its version."""

from schedpatch.config.checks.context import Context
from schedpatch.config.documents import Map, closest, did_you_mean, quote
from schedpatch.config.tables import out_of_tree
from schedpatch.config.tables.plugins import EVERY, IN_TREE, MULTI_POINT, SCORERS
from schedpatch.config.tables.predicates import PREDICATES, PRIORITIES
from schedpatch.config.tables.versions import BINARY_JUDGES, is_stock, plugins_release

_KNOWN = (*IN_TREE, *out_of_tree.PLUGINS)

# Names that circulate in examples, or belong to a Policy, and the plugin that is meant.
_MISNOMERS = {
    "balancedallocation": "NodeResourcesBalancedAllocation",
    **{strategy.lower(): plugin for strategy, plugin in SCORERS.items()},
    **{name.lower(): old.plugins[0] for name, old in (PREDICATES | PRIORITIES).items() if old.plugins},
    **{name.lower(): name for name in _KNOWN},
}


def _meant(name: str) -> str | None:
    return _MISNOMERS.get(name.lower()) or closest(name, _KNOWN)


def _advise(name: str, context: Context) -> str:
    if name in out_of_tree.PLUGINS:
        image = out_of_tree.image_for(context.stands_in_for or context.minor)
        return f"It is part of scheduler-plugins: add --image {image or 'with a build of that project'}."
    meant = _meant(name)
    if meant in IN_TREE and context.dialect not in IN_TREE[meant].era and IN_TREE[meant].instead:
        return IN_TREE[meant].instead
    if meant and meant != name:
        return did_you_mean(name, meant)
    return "Remove it." if meant else "Check the name, or give the scheduler build that has it with --image."


def _absence(name: str, context: Context) -> str | None:
    """Why this scheduler certainly lacks the plugin."""
    if name in IN_TREE:
        era = IN_TREE[name].era
        return None if context.dialect in era else f"{name} does not exist in {context.dialect}, only {era}"
    if not name:
        return "needs a plugin's name"
    if is_stock(context.image) and not _may_be_new(name, context):
        return f"the stock scheduler has no plugin {quote(name)}"
    if release := plugins_release(context.image):
        known = out_of_tree.PLUGINS.get(name)
        if (release[0] not in known.minors) if known else (name.lower() in _MISNOMERS):
            return f"scheduler-plugins v0.{release[0]} has no plugin {quote(name)}"
    return None


def _may_be_new(name: str, context: Context) -> bool:
    return context.open_ended and _meant(name) is None


def check_enabled(entry: Map, point: str, context: Context) -> None:
    name, place = entry.name, entry.at("name")
    if absence := _absence(name, context):
        has_other_build = name in out_of_tree.PLUGINS and not is_stock(context.image)
        remedy = "Remove it." if has_other_build else _advise(name, context)
        image = out_of_tree.image_for(context.stands_in_for or context.minor)
        retry = f"--image={image}" if image and image in remedy else ""
        context.report.error("unknown-plugin", place, absence, remedy, retry)
    elif name in IN_TREE:
        points = IN_TREE[name].points_on(context.minor)
        if point not in (*points, MULTI_POINT):
            message = f"{name} does not run at {point} on Kubernetes 1.{context.minor}"
            if context.open_ended:
                context.report.warn(
                    "not-checked", place, f"{name} is not known to run at {point}", BINARY_JUDGES
                )
            else:
                context.report.error("wrong-point", place, message, f"Enable it at: {', '.join(points)}.")
    elif is_stock(context.image):
        context.report.warn(
            "not-checked", place, f"{quote(name)} is not a plugin that schedpatch knows", BINARY_JUDGES
        )
    elif name not in out_of_tree.PLUGINS and (meant := _meant(name)):
        message = f"{quote(name)} must be built into this image, or the scheduler will not start"
        context.report.warn("unknown-plugin", place, message, did_you_mean(name, meant))


def check_mentioned(entry: Map, consequence: str, context: Context) -> bool:
    """A name that is disabled or configured, which the scheduler lets pass. Returns whether it may exist."""
    name = entry.name
    absence = None if name == EVERY else _absence(name, context)
    if absence is None and name not in _KNOWN and closest(name, IN_TREE):
        absence = f"no plugin {quote(name)} is built in or enabled"
    if absence:
        message = f"{absence}, so {consequence}"
        context.report.doubt("unknown-plugin", entry.at("name"), message, _advise(name, context))
    return absence is None

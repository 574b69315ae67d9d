"""Rules for plugin names, which depend on the scheduler's build as well as its version."""

from collections.abc import Callable

from schedpatch.config.checks.context import Context
from schedpatch.config.documents import Map, Place, closest, did_you_mean, quote
from schedpatch.config.tables import out_of_tree
from schedpatch.config.tables.plugins import ALL, IN_TREE, MULTI_POINT, SCORERS, is_absent
from schedpatch.config.tables.predicates import PREDICATES, PRIORITIES
from schedpatch.config.tables.schema import ARGUMENTS
from schedpatch.config.tables.versions import UNKNOWN_NAME_REMEDY, is_stock, plugins_release
from schedpatch.model import Code

_KNOWN = (*IN_TREE, *out_of_tree.PLUGINS)

# Wrong names that are common in examples or come from a Policy, and the plugin that each one means.
_WRONG_NAMES = {
    "balancedallocation": "NodeResourcesBalancedAllocation",
    **{strategy.lower(): plugin for strategy, plugin in SCORERS.items()},
    **{name.lower(): old.plugins[0] for name, old in (PREDICATES | PRIORITIES).items() if old.plugins},
    **{name.lower(): name for name in _KNOWN},
}


def _intended_plugin(name: str) -> str | None:
    return _WRONG_NAMES.get(name.lower()) or closest(name, _KNOWN)


def _remedy(name: str, context: Context) -> str:
    if name in out_of_tree.PLUGINS:
        image = out_of_tree.image_for(context.node_minor or context.minor)
        return f"It is part of scheduler-plugins: add --image {image or 'with a build of that project'}."
    meant = _intended_plugin(name)
    if meant and is_absent(meant, context.dialect) and IN_TREE[meant].instead:
        return IN_TREE[meant].instead
    if meant and meant != name:
        return did_you_mean(name, meant)
    return "Remove it." if meant else "Check the name, or give the scheduler build that has it with --image."


def _why_absent(name: str, context: Context) -> str | None:
    """Return why this scheduler certainly lacks the plugin, or None if it may have it."""
    if is_absent(name, context.dialect):
        return f"{name} does not exist in {context.dialect}, only {IN_TREE[name].versions}"
    if name in IN_TREE:
        return None
    may_be_new = context.allow_unknown and _intended_plugin(name) is None
    if is_stock(context.image) and not may_be_new:
        return f"the stock scheduler has no plugin {quote(name)}"
    if release := plugins_release(context.image):
        known = out_of_tree.PLUGINS.get(name)
        if (release[0] not in known.minors) if known else (name.lower() in _WRONG_NAMES):
            return f"scheduler-plugins v0.{release[0]} has no plugin {quote(name)}"
    return None


def check_enabled(entry: Map, point: str, context: Context) -> None:
    name, place = entry.name, entry.at("name")
    if not name:
        _report_nameless(entry, context.report.error)
    elif reason := _why_absent(name, context):
        has_other_build = name in out_of_tree.PLUGINS and not is_stock(context.image)
        remedy = "Remove it." if has_other_build else _remedy(name, context)
        image = out_of_tree.image_for(context.node_minor or context.minor)
        retry = f"--image={image}" if image and image in remedy else ""
        context.report.error("unknown-plugin", place, reason, remedy, retry)
    elif name in IN_TREE:
        _check_gate(entry, context)
        points = IN_TREE[name].points_on(context.minor)
        if point not in (*points, MULTI_POINT):
            if context.allow_unknown:
                message = f"{name} is not known to run at {point}"
                context.report.warn("not-checked", place, message, UNKNOWN_NAME_REMEDY)
            else:
                message = f"{name} does not run at {point} on Kubernetes 1.{context.minor}"
                context.report.error("wrong-point", place, message, f"Enable it at: {', '.join(points)}.")
    elif is_stock(context.image):
        message = f"{quote(name)} is not a plugin that schedpatch knows"
        context.report.warn("not-checked", place, message, UNKNOWN_NAME_REMEDY)
    elif name not in out_of_tree.PLUGINS and (meant := _intended_plugin(name)):
        message = f"{quote(name)} must be built into this image, or the scheduler will not start"
        context.report.warn("unknown-plugin", place, message, did_you_mean(name, meant))


def _report_nameless(entry: Map, report: Callable[[Code, Place, str, str], None]) -> None:
    """Report an entry with no name, and say which plugin its arguments belong to."""
    given = entry.child("args").keys()
    owners = [name for name, fields in ARGUMENTS.items() if given and given <= fields.keys()]
    if (kind := str(entry.dig("args", "kind")).removesuffix("Args")) in IN_TREE:
        owners = [kind]
    remedy = "Give it the name of its plugin. If that is on the line above, remove the dash that parts them."
    if len(owners) == 1:
        remedy = f"By its arguments it is {owners[0]}: add `name: {owners[0]}`."
    report("unknown-plugin", entry.place, "has no name, so it belongs to no plugin", remedy)


def _check_gate(entry: Map, context: Context) -> None:
    for gate, minors in IN_TREE[entry.name].gates.items():
        if context.minor in minors and not context.gate_is_on(gate):
            message = f"{entry.name} does nothing without the feature gate {gate}"
            remedy = f"Turn it on for the API server, and add --scheduler-arg feature-gates={gate}=true."
            context.report.warn("feature-gate", entry.at("name"), message, remedy)


def check_referenced(entry: Map, consequence: str, context: Context) -> bool:
    """Report an unknown name, which the scheduler would ignore here. Return whether it may exist."""
    if not (name := entry.name):
        _report_nameless(entry, context.report.error_in_patch)
        return False
    reason = None if name == ALL else _why_absent(name, context)
    if reason is None and name not in _KNOWN and closest(name, IN_TREE):
        reason = f"no plugin {quote(name)} is built in or enabled"
    if reason:
        message = f"{reason}, so {consequence}"
        context.report.error_in_patch("unknown-plugin", entry.at("name"), message, _remedy(name, context))
    return reason is None

"""Rules for the arguments of in-tree plugins."""

import re
from collections.abc import Callable
from itertools import pairwise

from schedpatch.config.checks.context import Context, is_label_value
from schedpatch.config.documents import Map, parse_duration, quote
from schedpatch.config.documents.scalars import SECOND
from schedpatch.config.tables.plugins import FIT, RATIO, SCORERS

# Operators, and how many values each takes.
_OPERATORS = {
    "In": range(1, 2**31),
    "NotIn": range(1, 2**31),
    "Exists": range(1),
    "DoesNotExist": range(1),
    "Gt": range(1, 2),
    "Lt": range(1, 2),
}
_TIMEOUT_GATES = {
    "filterTimeout": ("DRASchedulerFilterTimeout",),
    "bindingTimeout": ("DRADeviceBindingConditions", "DRAResourceClaimDeviceStatus"),
}
ZERO_IS_ONE = "turns nothing off: the scheduler reads a weight of 0 as 1"
_ZERO_BIND_TIMEOUT_SINCE = 21
_CAPACITY_GATE_RENAMED_IN = 33
_RATIO_NEEDS_ITS_TYPE_SINCE = 36


def check_strategy(strategy: Map, context: Context) -> None:
    context.check_choice(strategy, "type", SCORERS)
    _check_weights(strategy, context)
    ratio, is_its_type = strategy.get("requestedToCapacityRatio"), strategy.get("type") == RATIO
    if ratio is not None and not is_its_type and context.minor >= _RATIO_NEEDS_ITS_TYPE_SINCE:
        message = f"is allowed only with the type {RATIO}"
        context.bad_value(strategy, "requestedToCapacityRatio", message, "Remove it, or set that type.")
    elif ratio is not None or is_its_type:
        check_shape(Map(strategy.at("type")) if ratio is None else ratio, context)


def check_shape(settings: Map, context: Context) -> None:
    points = settings.get("shape")
    if not points:
        remedy = "Give it a shape, such as [{utilization: 0, score: 0}, {utilization: 100, score: 10}]."
        message = f"{RATIO} needs a shape of at least one point"
        context.report.error("bad-value", settings.place, message, remedy)
        return
    for point in points:
        context.check_range(point, "utilization", 0, 100)
        context.check_range(point, "score", 0, 10)
    for before, after in pairwise(points):
        if before.get("utilization", 0) >= after.get("utilization", 0):
            message = "utilization must rise from one point to the next"
            context.bad_value(after, "utilization", message, "Sort the points.")


def _check_weights(settings: Map, context: Context, max_weight: int = 100) -> None:
    for resource in settings.get("resources", ()):
        if resource.get("weight"):
            context.check_range(resource, "weight", 1, max_weight)
        elif "weight" in resource:
            remedy = f"To stop counting {resource.name}, leave it out of the list."
            context.report.warn("no-effect", resource.at("weight"), ZERO_IS_ONE, remedy)


def _check_fit(args: Map, context: Context) -> None:
    for name in args.get("ignoredResources", ()):
        context.check_label_key(args, "ignoredResources", name)
    for group in args.get("ignoredResourceGroups", ()):
        if not group or not is_label_value(group):
            remedy = "Give the part of a resource's name before the /, such as example.com."
            message = f"{quote(group)} is not a resource group"
            context.bad_value(args, "ignoredResourceGroups", message, remedy)
    if "scoringStrategy" in args:
        check_strategy(args["scoringStrategy"], context)


def _check_ratio(args: Map, context: Context) -> None:
    check_shape(args, context)
    _check_weights(args, context)


def _check_scorer(args: Map, context: Context) -> None:
    for resource in args.get("resources", ()):
        context.check_range(resource, "weight", 1, 100, unset=0)


def _check_balance(args: Map, context: Context) -> None:
    context.check_unique(args.get("resources", ()), "the resource")
    _check_weights(args, context, max_weight=1)


def _check_spread(args: Map, context: Context) -> None:
    constraints = args.get("defaultConstraints", [])
    if args.get("defaultingType"):
        context.check_choice(args, "defaultingType", ("System", "List"))
    implied = "System" if context.dialect.api not in ("v1alpha2", "v1beta1") else "List"
    if constraints and (args.get("defaultingType") or implied) == "System":
        message = f"defaultConstraints from {constraints[0].place.owner} need defaultingType: List"
        context.bad_value(args, "defaultingType", message, "Set defaultingType: List.")
    context.check_unique(constraints, "the constraint", constraint_identity)
    for constraint in constraints:
        context.check_range(constraint, "maxSkew", 1, unset=0)
        context.check_label_key(constraint, "topologyKey", constraint.get("topologyKey", ""))
        context.check_choice(constraint, "whenUnsatisfiable", ("ScheduleAnyway", "DoNotSchedule"))
        if "labelSelector" in constraint:
            message = "is not allowed in a default constraint, whose selector comes from each pod's owner"
            context.bad_value(constraint, "labelSelector", message, "Remove it.")


def constraint_identity(constraint: Map) -> str:
    return f"{constraint.get('topologyKey', '')}, {constraint.get('whenUnsatisfiable', '')}"


def _check_preemption(args: Map, context: Context) -> None:
    context.check_range(args, "minCandidateNodesPercentage", 0, 100)
    lowest = 0 if args.get("minCandidateNodesPercentage", 10) else 1
    context.check_range(args, "minCandidateNodesAbsolute", lowest)


def _check_volume_binding(args: Map, context: Context) -> None:
    context.check_range(args, "bindTimeoutSeconds", 0 if context.minor >= _ZERO_BIND_TIMEOUT_SINCE else 1)
    if "shape" not in args:
        return
    renamed = context.minor >= _CAPACITY_GATE_RENAMED_IN
    name = "StorageCapacityScoring" if renamed else "VolumeCapacityPriority"
    if context.gate_is_on(name):
        check_shape(args, context)
    else:
        _needs_gate(args, "shape", name, context)


def _check_dynamic_resources(args: Map, context: Context) -> None:
    for key, gates in _TIMEOUT_GATES.items():
        for name in gates:
            if key in args and context.gate_is_on(name) is False:
                _needs_gate(args, key, name, context)
    if (parse_duration(args.get("filterTimeout", "0")) or 0) < 0:
        context.bad_value(args, "filterTimeout", "cannot be negative", "Use 0s for no limit.")
    if (parse_duration(args.get("bindingTimeout", "1s")) or 0) < SECOND:
        context.bad_value(args, "bindingTimeout", "must be at least 1s", "The default is 10m.")


def _needs_gate(args: Map, key: str, gate: str, context: Context) -> None:
    remedy = f"Remove it, or add --scheduler-arg feature-gates={gate}=true."
    context.report.error("feature-gate", args.at(key), f"needs the feature gate {gate}", remedy)


def _check_node_affinity(args: Map, context: Context) -> None:
    affinity = args.child("addedAffinity")
    required = affinity.child("requiredDuringSchedulingIgnoredDuringExecution").get("nodeSelectorTerms", ())
    preferred = affinity.get("preferredDuringSchedulingIgnoredDuringExecution", ())
    for term in (*required, *(entry.get("preference", {}) for entry in preferred)):
        for expression in term.get("matchExpressions", ()):
            context.check_label_key(expression, "key", expression.get("key", ""))
            _check_expression(expression, _OPERATORS, context)
            if not all(map(is_label_value, expression.get("values", ()))):
                remedy = "Use at most 63 letters, digits, - _ and . in each."
                context.bad_value(expression, "values", "must be label values", remedy)
        for expression in term.get("matchFields", ()):
            _check_expression(expression, dict.fromkeys(("In", "NotIn"), range(1, 2)), context)


def _check_expression(expression: Map, operators: dict[str, range], context: Context) -> None:
    context.check_choice(expression, "operator", operators)
    operator, values = expression.get("operator", ""), expression.get("values", [])
    is_numeric = operator not in ("Gt", "Lt") or all(re.fullmatch("[0-9]{1,18}", value) for value in values)
    if operator in operators and not (len(values) in operators[operator] and is_numeric):
        remedy = "In and NotIn take values, Gt and Lt one whole number, and the others none."
        context.bad_value(expression, "values", f"values do not suit {operator}", remedy)


def _check_node_label(args: Map, context: Context) -> None:
    for suffix in ("", "Preference"):
        present, absent = f"presentLabels{suffix}", f"absentLabels{suffix}"
        for label in sorted(set(args.get(present, ())) & set(args.get(absent, ()))):
            message = f"{quote(label)} is in {present} too"
            context.bad_value(args, absent, message, "Keep one of them.")


RULES: dict[str, Callable[[Map, Context], None]] = {
    FIT: _check_fit,
    RATIO: _check_ratio,
    "DefaultPreemption": _check_preemption,
    "DynamicResources": _check_dynamic_resources,
    "InterPodAffinity": lambda args, context: context.check_range(args, "hardPodAffinityWeight", 0, 100),
    "NodeAffinity": _check_node_affinity,
    "NodeLabel": _check_node_label,
    "NodeResourcesBalancedAllocation": _check_balance,
    "NodeResourcesLeastAllocated": _check_scorer,
    "NodeResourcesMostAllocated": _check_scorer,
    "PodTopologySpread": _check_spread,
    "VolumeBinding": _check_volume_binding,
}

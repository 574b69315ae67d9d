"""Label selectors, node selectors and taints, for what is worked out without a scheduler."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from schedpatch.config.documents import dig
from schedpatch.config.profiles import REQUIRED
from schedpatch.simulator.cluster import Object

Labels = Mapping[str, str]
NODE_NAME = "metadata.name"


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def is_met(self, labels: Labels) -> bool:
        value = labels.get(self.key)
        if self.operator in ("Gt", "Lt"):
            numbers = [int(each) for each in (value or "", *self.values) if each.lstrip("-").isdecimal()]
            return len(numbers) == 2 and (
                numbers[0] > numbers[1] if self.operator == "Gt" else numbers[0] < numbers[1]
            )
        is_found = value in self.values if self.operator in ("In", "NotIn") else value is not None
        return is_found == (self.operator in ("In", "Exists"))

    def why_unmet(self, labels: Labels) -> str:
        if self.key == NODE_NAME:
            return f"{'is not' if self.operator == 'In' else 'is'} the node {' or '.join(self.values)}"
        is_forbidden = self.operator in ("NotIn", "DoesNotExist")
        return f"has the label {self.key}={labels[self.key]}" if is_forbidden else f"no label {self}"

    def __str__(self) -> str:
        """Return it as kubectl's --selector takes it."""
        if self.values[1:]:
            return f"{self.key} {self.operator.lower()} ({', '.join(self.values)})"
        sign = {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}.get(self.operator, "")
        return f"{'!' * (self.operator == 'DoesNotExist')}{self.key}{sign}{''.join(self.values)}"


def requirements(selector: Object) -> list[Requirement]:
    """Return those of a label selector, or of one term of a node selector."""
    exact = [Requirement(key, "In", (value,)) for key, value in selector.get("matchLabels", {}).items()]
    listed = (*selector.get("matchExpressions", ()), *selector.get("matchFields", ()))
    return exact + [
        Requirement(each.get("key", ""), each.get("operator", ""), tuple(each.get("values", ())))
        for each in listed
    ]


def selects(selector: Object | None, labels: Labels) -> bool:
    return selector is not None and all(each.is_met(labels) for each in requirements(selector))


def why_not_selected(selector: Object | None, node: Object) -> list[str]:
    """Return what the node lacks for the nearest term of a node selector. None selects every node."""
    labels = node["metadata"].get("labels", {}) | {NODE_NAME: node["metadata"]["name"]}
    terms = filter(None, map(requirements, selector.get("nodeSelectorTerms", ()))) if selector else [[]]
    unmet = ([each.why_unmet(labels) for each in term if not each.is_met(labels)] for term in terms)
    return min(unmet, key=len, default=["the selector is empty"])


def is_allowed_on(spec: Object, node: Object) -> bool:
    """Return whether a pod's node selector, node affinity and tolerations allow this node."""
    affinity = dig(spec, "affinity", "nodeAffinity", REQUIRED)
    is_selected = spec.get("nodeSelector", {}).items() <= node["metadata"].get("labels", {}).items()
    return is_selected and not why_not_selected(affinity, node) and not any(untolerated_taints(spec, node))


def untolerated_taints(spec: Object, node: Object) -> Iterator[Object]:
    for taint in dig(node, "spec", "taints") or ():
        is_tolerated = any(_tolerates(each, taint) for each in spec.get("tolerations", ()))
        if taint.get("effect") in ("NoSchedule", "NoExecute") and not is_tolerated:
            yield taint


def _tolerates(toleration: Object, taint: Object) -> bool:
    has_value = toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get(
        "value", ""
    )
    return has_value and all(toleration.get(each, "") in ("", taint.get(each)) for each in ("key", "effect"))

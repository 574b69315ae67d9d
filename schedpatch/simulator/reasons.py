"""Saying why a filter turned a node down, with the names and numbers that the scheduler leaves out.

The verdict is always the scheduler's. Where nothing here accounts for it, its own phrase is given.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property

from schedpatch.config.documents import dig
from schedpatch.config.profiles import REQUIRED, Profile
from schedpatch.config.tables.plugins import FIT
from schedpatch.model.shortfall import Shortfall, describe
from schedpatch.simulator import resources, selectors, volumes
from schedpatch.simulator.cluster import Object, key_of
from schedpatch.simulator.fitting import ObjectLists
from schedpatch.simulator.owners import workload_of

_COUNTS = re.compile(r"^0/\d+ nodes are available: (?:\d+ )?|(?<=, )\d+ |node\(s\) |\.+$")


class Reasons:
    def __init__(self, pod: Object, profile: Profile, objects: ObjectLists) -> None:
        self._pod, self._spec, self._profile, self._objects = pod, pod["spec"], profile, objects
        self._nodes = {each["metadata"]["name"]: each for each in objects["nodes"]}
        self._pods_on: dict[str, list[Object]] = defaultdict(list)
        for each in objects["pods"]:
            self._pods_on[each["spec"]["nodeName"]].append(each)
        self._describers: dict[str, Callable[[Object], Iterator[str]]] = {
            "NodeUnschedulable": lambda node: iter(["cordoned"]),
            "TaintToleration": self._untolerated_taints,
            "NodeAffinity": self._missing_labels,
            "NodePorts": self._taken_ports,
            "PodTopologySpread": self._skews,
            "InterPodAffinity": self._neighbours,
            "VolumeBinding": self._volumes_elsewhere,
        }

    def why(self, plugin: str, node: str, message: str) -> str:
        """`message` is what the scheduler says of all the nodes that the plugin turns down."""
        found: list[str] = []
        if plugin == FIT:
            lacking = self.shortfalls(node, message)
            found = [describe([each]) for each in lacking]
        elif plugin in self._describers:
            found = list(dict.fromkeys(self._describers[plugin](self._nodes[node])))
        claims = [each.partition("/")[2] for each in volumes.claims_of(self._pod) if "Volume" in plugin]
        return "; ".join(found) or _COUNTS.sub("", message) + (
            f" (it claims {', '.join(claims)})" if claims else ""
        )

    def shortfalls(self, node: str, message: str) -> list[Shortfall]:
        room, pods = self._nodes[node]["status"]["allocatable"], self._pods_on[node]
        found = [Shortfall("pods", 1, 0)] if len(pods) >= resources.amount(room, "pods") else []
        for name in (each for each in resources.names_in(self._pod) if f"Insufficient {each}" in message):
            free = max(
                0, resources.amount(room, name) - sum(resources.requested(each, name) for each in pods)
            )
            if (needed := resources.requested(self._pod, name)) > free:
                found.append(Shortfall(name, needed, free))
        return found

    def _untolerated_taints(self, node: Object) -> Iterator[str]:
        for taint in selectors.untolerated_taints(self._spec, node):
            yield f"{taint.get('key')}={taint.get('value', '')}".removesuffix("=") + f":{taint['effect']}"

    def _missing_labels(self, node: Object) -> Iterator[str]:
        yield from self._own_missing_labels(node)
        yield from (
            f"{each}, by the profile's addedAffinity"
            for each in selectors.why_not_selected(self._profile.added_affinity, node)
        )

    def _own_missing_labels(self, node: Object) -> list[str]:
        exact = self._spec.get("nodeSelector")
        wanted = (
            exact and {"nodeSelectorTerms": [{"matchLabels": exact}]},
            dig(self._spec, "affinity", "nodeAffinity", REQUIRED),
        )
        return [reason for each in wanted for reason in selectors.why_not_selected(each, node)]

    def _taken_ports(self, node: Object) -> Iterator[str]:
        for other in self._pods_on[node["metadata"]["name"]]:
            for port, address in resources.host_ports(self._pod):
                addresses = {theirs for same, theirs in resources.host_ports(other) if same == port}
                if addresses and (
                    address == resources.ANY_ADDRESS or addresses & {address, resources.ANY_ADDRESS}
                ):
                    yield f"{workload_of(other)} has the port {port}"

    def _skews(self, node: Object) -> Iterator[str]:
        for constraint, counts, least in self._spread_counts:
            key, allowed = constraint["topologyKey"], constraint.get("maxSkew", 1)
            if key not in (labels := _labels(node)):
                yield f"no label {key}"
                continue
            is_counted = selectors.selects(constraint.get("labelSelector"), _labels(self._pod))
            if (skew := counts[labels[key]] + is_counted - least) > allowed:
                yield f"the skew over {key} would be {skew}, and maxSkew is {allowed}"

    @cached_property
    def _spread_counts(self) -> list[tuple[Object, Counter[str], int]]:
        """Each hard constraint, its pods in each domain, and the least that a domain has."""
        listed = self._spec.get("topologySpreadConstraints", ())
        hard = [each for each in listed if each.get("whenUnsatisfiable") == "DoNotSchedule"]
        found = []
        for constraint in hard:
            same = {
                key: _labels(self._pod)[key]
                for key in constraint.get("matchLabelKeys", ())
                if key in _labels(self._pod)
            }
            counts: Counter[str] = Counter()
            for name, node in self._nodes.items():
                if all(each["topologyKey"] in _labels(node) for each in hard) and self._is_domain(
                    constraint, node
                ):
                    pods = (
                        each for each in self._pods_on[name] if "deletionTimestamp" not in each["metadata"]
                    )
                    counts[_labels(node)[constraint["topologyKey"]]] += sum(
                        self._selects(constraint, self._pod, each) and same.items() <= _labels(each).items()
                        for each in pods
                    )
            found.append(
                (
                    constraint,
                    counts,
                    min(counts.values()) if len(counts) >= constraint.get("minDomains", 1) else 0,
                )
            )
        return found

    def _is_domain(self, constraint: Object, node: Object) -> bool:
        is_unselected = constraint.get("nodeAffinityPolicy") != "Ignore" and self._own_missing_labels(node)
        is_tainted = constraint.get("nodeTaintsPolicy") == "Honor" and any(self._untolerated_taints(node))
        return not (is_unselected or is_tainted)

    def _neighbours(self, node: Object) -> Iterator[str]:
        labels = _labels(node)
        for term, domains in self._wanted_domains:
            if labels.get(key := term["topologyKey"]) not in domains:
                wanted = (
                    ", ".join(map(str, selectors.requirements(term.get("labelSelector", {})))) or "any labels"
                )
                yield f"no pod with {wanted} in the same {key}" if key in labels else f"no label {key}"
        for key, residents in self._shunned_domains.items():
            if key in labels and (other := residents.get(labels[key])):
                yield f"must not share its {key} with {other}"

    @cached_property
    def _wanted_domains(self) -> list[tuple[Object, set[str]]]:
        terms = _terms(self._pod, "podAffinity")
        pods = [
            each
            for each in self._objects["pods"]
            if terms and all(self._selects(term, self._pod, each) for term in terms)
        ]
        if not pods and all(
            self._selects(term, self._pod, self._pod) for term in terms
        ):  # The first of its group.
            nodes = list(self._nodes.values())
        else:
            nodes = [self._nodes[each["spec"]["nodeName"]] for each in pods]
        return [
            (term, {_labels(each)[key] for each in nodes if (key := term["topologyKey"]) in _labels(each)})
            for term in terms
        ]

    @cached_property
    def _shunned_domains(self) -> dict[str, dict[str, str]]:
        """By label and value, a workload there that the pod is to avoid, or that is to avoid the pod."""
        found: dict[str, dict[str, str]] = defaultdict(dict)
        for other in self._objects["pods"]:
            labels = _labels(self._nodes[other["spec"]["nodeName"]])
            for one, two in ((self._pod, other), (other, self._pod)):
                for term in _terms(one, "podAntiAffinity"):
                    if (key := term["topologyKey"]) in labels and self._selects(term, one, two):
                        found[key][labels[key]] = workload_of(other)
        return found

    def _selects(self, term: Object, owner: Object, pod: Object) -> bool:
        """Return whether one of `owner`'s terms or spread constraints is about `pod`."""
        namespace, by_labels = pod["metadata"]["namespace"], term.get("namespaceSelector")
        named = term.get("namespaces") or ([owner["metadata"]["namespace"]] if by_labels is None else [])
        is_in_scope = namespace in named or selectors.selects(
            by_labels, self._namespace_labels.get(namespace, {})
        )
        return is_in_scope and selectors.selects(term.get("labelSelector"), _labels(pod))

    @cached_property
    def _namespace_labels(self) -> dict[str, selectors.Labels]:
        return {each["metadata"]["name"]: _labels(each) for each in self._objects["namespaces"]}

    def _volumes_elsewhere(self, node: Object) -> Iterator[str]:
        for claim, affinity in self._volume_affinities.items():
            if unmet := selectors.why_not_selected(affinity, node):
                yield f"{', '.join(unmet)}, where the volume of {claim} is"

    @cached_property
    def _volume_affinities(self) -> dict[str, Object]:
        keys = set(volumes.claims_of(self._pod))
        claims = (each for each in self._objects.get(volumes.CLAIMS, ()) if key_of(each) in keys)
        by_volume = {each["spec"].get("volumeName"): each["metadata"]["name"] for each in claims}
        return {
            by_volume[name]: dig(each, "spec", "nodeAffinity", "required")
            for each in self._objects.get(volumes.VOLUMES, ())
            if (name := each["metadata"]["name"]) in by_volume
        }


def _labels(item: Object) -> selectors.Labels:
    labels: selectors.Labels = item["metadata"].get("labels", {})
    return labels


def _terms(pod: Object, kind: str) -> list[Object]:
    return dig(pod["spec"], "affinity", kind, REQUIRED) or []

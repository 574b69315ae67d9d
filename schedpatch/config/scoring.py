"""The patches of `--scoring` and `--spread`, with the options that go with them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from schedpatch.config.checks.context import is_label_key
from schedpatch.config.documents import choose_from, dump, quote
from schedpatch.config.tables.plugins import FIT, RATIO
from schedpatch.config.tables.schema import DEFAULT_PROFILE
from schedpatch.config.tables.versions import GROUP, KIND
from schedpatch.model import Finding, Patch, advise, refusal

PACK = "pack"
STRATEGIES = {PACK: "MostAllocated", "most-allocated": "MostAllocated", "least-allocated": "LeastAllocated"}
NATIVE_RESOURCES = ("cpu", "memory", "ephemeral-storage")
MAX_WEIGHT = 100
_TOP_SCORE, _OVER_SCORE = 10, 1
"""A shape's scores at the ceiling and over it. A resource that scores 0 would be left out of the average."""
_SUBDOMAIN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_NOTES = {
    PACK: (
        "gives up default spreading and the balance of CPU against memory, so one node or zone may hold "
        "every replica of a workload",
        "Workloads keep their own spread constraints and anti-affinity, and --spread sets a default again.",
    ),
    "most-allocated": (
        "prefers fuller nodes, but default spreading outweighs that for a workload's replicas",
        "--scoring pack packs those too, and the simulate command shows where the pods would go.",
    ),
}


@dataclass(frozen=True)
class Scoring:
    """A strategy, and what modifies it. The methods raise `Refused`."""

    choice: str
    weights: Mapping[str, int] = field(default_factory=dict)
    fill_to: int = 100

    @classmethod
    def named(cls, value: str) -> "Scoring":
        choice = re.sub(r"[-_ ]?allocated$", "-allocated", value.strip().lower())
        if choice not in STRATEGIES:
            message = f"{quote(value)} is not a scoring strategy"
            raise refusal("bad-value", message, where="--scoring", remedy=choose_from(value, STRATEGIES))
        return cls(choice)

    def with_weight(self, spec: str) -> "Scoring":
        name, _, weight = (each.strip() for each in spec.partition("="))
        if not (name in NATIVE_RESOURCES or (is_label_key(name) and re.search("/|^hugepages-", name))):
            remedy = advise(
                "{} An extended resource has a prefix, as in nvidia.com/gpu.",
                choose_from(name, NATIVE_RESOURCES),
            )
            raise refusal("bad-value", f"{quote(name)} is not a resource", where="--weight", remedy=remedy)
        if not (re.fullmatch("[0-9]{1,3}", weight) and 1 <= int(weight) <= MAX_WEIGHT):
            message = f"the weight of {name} must be a whole number from 1 to {MAX_WEIGHT}"
            raise refusal("bad-value", message, where="--weight", remedy=f"Write it like {name}=10.")
        if self.weights.get(name, int(weight)) != int(weight):
            raise refusal(
                "conflict", f"gives {name} two weights", where="--weight", remedy="Keep one of them."
            )
        return replace(self, weights={**self.weights, name: int(weight)})

    def with_ceiling(self, value: str) -> "Scoring":
        if self.choice != PACK:
            raise refusal(
                "bad-option",
                "needs the scoring pack",
                where="--fill-to",
                remedy="Use that, or leave this out.",
                retry=f"--scoring={PACK}",
            )
        if not ((percent := re.fullmatch(r" *([0-9]{1,3}) *%? *", value)) and 1 <= int(percent[1]) <= 100):
            message = f"{quote(value)} is not a whole percentage from 1 to 100"
            raise refusal("bad-value", message, where="--fill-to", remedy="Write it like 75.")
        if self.fill_to not in (100, int(percent[1])):
            raise refusal("conflict", "is given twice", where="--fill-to", remedy="Keep one of them.")
        ceiled = replace(self, fill_to=int(percent[1]))
        if ceiled.fill_to < 100 and _empty_score(dict.fromkeys(ceiled._given_weights, 1)) is None:
            message = (
                f"cannot hold a ceiling on {len(ceiled._given_weights)} resources, whose scores are averaged"
            )
            raise refusal("inexpressible", message, where="--fill-to", remedy="Weigh fewer resources.")
        return ceiled

    @property
    def origin(self) -> str:
        weights = (f" --weight {name}={weight}" for name, weight in sorted(self.weights.items()))
        return f"--scoring {self.choice}{''.join(weights)}" + (
            f" --fill-to {self.fill_to}" if self.fill_to < 100 else ""
        )

    @property
    def _given_weights(self) -> dict[str, int]:
        return {"cpu": 1, "memory": 1, **dict(sorted(self.weights.items()))}

    @property
    def _written_weights(self) -> dict[str, int]:
        """The weights, with the lightest raised until one resource alone can hold a node to the ceiling."""
        weights = self._given_weights
        while self.fill_to < 100 and _empty_score(weights) is None:
            floor = min(weights.values()) + 1
            weights = {name: max(weight, floor) for name, weight in weights.items()}
        return weights

    def patch(self, profile: str = "") -> Patch:
        strategy: dict[str, Any] = {"type": STRATEGIES[self.choice]}
        weights, outweighing = self._written_weights, ["NodeResourcesBalancedAllocation"]
        if self.weights:
            strategy["resources"] = [{"name": name, "weight": weight} for name, weight in weights.items()]
        if self.fill_to < 100:
            points = {0: _empty_score(weights), self.fill_to: _TOP_SCORE, self.fill_to + 1: _OVER_SCORE}
            shape = [{"utilization": utilization, "score": score} for utilization, score in points.items()]
            strategy |= {"type": RATIO, "requestedToCapacityRatio": {"shape": shape}}
            outweighing.append("ImageLocality")  # It favours the nodes that are full already.
        settings: dict[str, Any] = {"pluginConfig": [{"name": FIT, "args": {"scoringStrategy": strategy}}]}
        if self.choice == PACK:
            settings["pluginConfig"].append({"name": "PodTopologySpread", "args": {"defaultingType": "List"}})
            settings = {
                "plugins": {"score": {"disabled": [{"name": name} for name in outweighing]}},
                **settings,
            }
        return _patch("scoring", self.origin, settings, profile)

    def notes(self, *, spreads_over_hosts: bool) -> list[Finding]:
        found, given, written = [], self._given_weights, self._written_weights
        if self.choice == PACK and spreads_over_hosts:
            found.append(
                (
                    "is outweighed by the spreading over hosts for a workload's replicas",
                    "To pack those too, spread over zones only.",
                )
            )
        elif self.choice in _NOTES:
            found.append(_NOTES[self.choice])
        notes = [Finding("note", "packing", message, self.origin, remedy) for message, remedy in found]
        if raised := [name for name in given if written[name] != given[name]]:
            message = (
                f"weighs {' and '.join(raised)} {written[raised[0]]}, since less would not hold the ceiling"
            )
            notes.append(Finding("note", "converted", message, self.origin))
        return notes


def _empty_score(weights: Mapping[str, int]) -> int | None:
    """Return the lowest score for an empty node that beats any node over the ceiling, if there is one.

    The best of those is over it on its lightest resource, and at it on the rest. The scheduler multiplies
    scores by ten, and rounds their weighted mean.
    """
    share = min(weights.values()) / sum(weights.values())
    best_over = 10 * (_TOP_SCORE - share * (_TOP_SCORE - _OVER_SCORE))
    return next((score for score in range(_TOP_SCORE) if 10 * score > best_over + 0.5), None)


def spread_patch(spec: str, profile: str = "") -> Patch:
    """Build a patch from `KEY` or `KEY:MAXSKEW`."""
    key, colon, skew = spec.strip().partition(":")
    remedy = "Write it like topology.kubernetes.io/zone:1."
    if not is_label_key(key):
        raise refusal("bad-value", f"{quote(key)} is not a node label's key", where="--spread", remedy=remedy)
    if colon and not (re.fullmatch("[0-9]{1,9}", skew) and int(skew) > 0):
        raise refusal("bad-value", "the skew must be a whole number above 0", where="--spread", remedy=remedy)
    constraint = {"maxSkew": int(skew or 1), "topologyKey": key, "whenUnsatisfiable": "ScheduleAnyway"}
    entry = {
        "name": "PodTopologySpread",
        "args": {"defaultConstraints": [constraint], "defaultingType": "List"},
    }
    return _patch(
        f"spread.{key}", f"--spread {key}:{constraint['maxSkew']}", {"pluginConfig": [entry]}, profile
    )


def profile_name(value: str) -> str:
    """Check a profile's name. The default one's is returned empty."""
    if len(name := value.strip()) > 253 or not _SUBDOMAIN.fullmatch(name):
        remedy = "Use lower-case letters, digits, - and ., as a pod's schedulerName must."
        raise refusal("bad-name", f"{quote(value)} cannot name a profile", where="--profile", remedy=remedy)
    return "" if name == DEFAULT_PROFILE else name


def _patch(name: str, origin: str, settings: dict[str, Any], profile: str) -> Patch:
    """Return a patch for one profile. One with no name is the node's default profile."""
    if profile:
        name, origin, settings = (
            f"{name}@{profile}",
            f"{origin} --profile {profile}",
            {"schedulerName": profile, **settings},
        )
    return Patch(name, origin, dump({"apiVersion": f"{GROUP}/v1", "kind": KIND, "profiles": [settings]}))

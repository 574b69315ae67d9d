"""What each profile of a rendered config enforces, as far as the tables can tell."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from schedpatch.config import filtering
from schedpatch.config.checks.extenders import ignored_resources
from schedpatch.config.checks.profiles import plugins_at
from schedpatch.config.checks.whole import take_v1alpha1_profile
from schedpatch.config.convert import edits
from schedpatch.config.documents import Map, Place, clone, named
from schedpatch.config.tables import placement_rules
from schedpatch.config.tables.placement_rules import PlacementRule
from schedpatch.config.tables.plugins import ALL, FIT, MULTI_POINT, defaults
from schedpatch.config.tables.schema import DEFAULT_PROFILE
from schedpatch.config.tables.versions import POLICY, Dialect
from schedpatch.model import CONFIG_FILE, POLICY_FILE, Rendering

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
FILTER_POINTS = ("preFilter", "filter")
_ENFORCING_POINTS = ("preEnqueue", *FILTER_POINTS, "postFilter", "reserve", "preBind")
_FILTERS_WITH_ARGUMENTS = ("NodeLabel", "ServiceAffinity")


@dataclass(frozen=True)
class Profile:
    name: str
    settings: Map
    dialect: Dialect
    ignored_by_extenders: frozenset[str] = frozenset()
    managed_by_extenders: frozenset[str] = frozenset()
    legacy_rules: str = ""
    """A Policy's predicates and `disablePreemption`, which only a scheduler can judge."""

    def at(self, point: str) -> list[str]:
        return plugins_at(self.settings.get("plugins", {}), self.dialect, point)

    @property
    def foreign_plugins(self) -> set[str]:
        return filtering.foreign_plugins(self.settings)

    @property
    def added_affinity(self) -> Any:
        return edits.arguments(self.settings, "NodeAffinity").dig("addedAffinity", REQUIRED)

    @property
    def dropped_rules(self) -> set[PlacementRule]:
        """The rules that this version's stock profile enforces, and this one does not."""
        return {
            rule
            for rule in placement_rules.ALL
            for point in rule.points
            if rule.plugin in defaults(self.dialect, point) and rule.plugin not in self.at(point)
        }

    def ignores(self, resource: str) -> bool:
        """Return whether nothing checks requests for it: neither the scheduler nor an extender."""
        is_exempt = not self.exemptions.isdisjoint((resource, resource.partition("/")[0]))
        return "/" in resource and is_exempt and resource not in self.managed_by_extenders

    def where_disabled(self, rule: PlacementRule) -> Place | None:
        lists = (edits.entries(self.settings, point, "disabled") for point in (*rule.points, MULTI_POINT))
        entries = (named(each, name) for each in lists for name in (rule.plugin, ALL))
        return next((entry.place for entry in entries if entry), None)

    def restores(self, before: "Profile") -> list[str]:
        """Return the stock filters that run here, and did not in `before`."""
        gained = set(self.at("filter")) - set(before.at("filter"))
        return [name for name in defaults(before.dialect, "filter") if name in gained]

    def may_enforce_less_than(self, other: "Profile") -> bool:
        lost = any(set(other.at(point)) - set(self.at(point)) for point in _ENFORCING_POINTS)
        return lost or self.legacy_rules != other.legacy_rules

    def may_refuse_more_than(self, other: "Profile") -> bool:
        return bool(self._limits() - other._limits() or other.exemptions - self.exemptions)

    def _limits(self) -> set[str]:
        """Return a word for each setting that can turn a node down."""
        prepared, configured = self.at("preFilter"), (*self.foreign_plugins, *_FILTERS_WITH_ARGUMENTS)
        limits = [
            *([name, name in prepared] for name in self.at("filter")),
            *prepared,
            *([name, edits.arguments(self.settings, name)] for name in configured),
            *filtering.hard_constraints(self.settings),
            self.added_affinity,
            self.legacy_rules,
        ]
        return {json.dumps(each, sort_keys=True) for each in limits if each}

    @property
    def exemptions(self) -> set[str]:
        """The resources, and groups of them, whose requests the scheduler does not check."""
        fit = edits.arguments(self.settings, FIT)
        ignored = self.ignored_by_extenders or fit.get("ignoredResources", ())
        return {*ignored, *fit.get("ignoredResourceGroups", ())}


Profiles = Mapping[str, Profile]


def profiles_of(rendering: Rendering, minor: int) -> Profiles:
    config = rendering.trees.get(CONFIG_FILE) or Map(Place(""))
    dialect = Dialect(minor, config.get("apiVersion", POLICY).rpartition("/")[2])
    policy = rendering.trees.get(POLICY_FILE) or {}
    legacy = [policy.get("predicates"), config.get("disablePreemption")]
    extenders = (policy or config).get("extenders", [])
    ignored = frozenset(each.name for each in ignored_resources(extenders))
    managed = frozenset(each.name for extender in extenders for each in extender.get("managedResources", ()))
    listed = config.get("profiles") or [take_v1alpha1_profile(clone(config))]
    by_name = {each.get("schedulerName") or DEFAULT_PROFILE: each for each in listed}
    return {
        name: Profile(name, each, dialect, ignored, managed, json.dumps(legacy) if any(legacy) else "")
        for name, each in by_name.items()
    }

"""Bring a document of any version into v1 form.

A Policy's `predicates` and `priorities` stay as they are, since the target may be a Policy too.
"""

from typing import Any

from schedpatch.config.checks.profiles import drop_ignored_multi_point
from schedpatch.config.checks.whole import PROFILE_KEYS, PROVIDERS, take_v1alpha1_profile
from schedpatch.config.convert import edits
from schedpatch.config.convert.scorers import lift_scorers, set_strategy
from schedpatch.config.documents import Map, Place, Report, choose_from, clone, mappings_in, quote
from schedpatch.config.documents.scalars import format_duration, nanoseconds_in
from schedpatch.config.documents.schema_reader import SchemaReader
from schedpatch.config.tables import schema
from schedpatch.config.tables.plugins import EARLY_APIS
from schedpatch.config.tables.versions import POLICY, Dialect

# Top-level fields that became a plugin's argument, and the value that is that argument's default.
_MOVED_TO_ARGUMENTS = {
    "hardPodAffinitySymmetricWeight": ("InterPodAffinity", "hardPodAffinityWeight", (0, 1)),
    "bindTimeoutSeconds": ("VolumeBinding", "bindTimeoutSeconds", (600,)),
}
LOCK_FIELDS = {"lockObjectName": "resourceName", "lockObjectNamespace": "resourceNamespace"}


def lift(
    document: Map, api: str | None, default_profile: str, report: Report, *, allow_unknown: bool = False
) -> None:
    """Convert the document to v1 form in place. An unnamed profile is named `default_profile`."""
    if api == "v1alpha1" and not document.place.patch:
        # Drop the fields that the node's scheduler ignores, so that conversion does not activate them.
        SchemaReader(report, Dialect(18, api), lenient=True).conform(document, schema.CONFIG)
    extenders = mappings_in(document.get("extenders"))
    old_spellings = [extender.at("enableHttps") for extender in extenders if "enableHttps" in extender]
    keeps_unknown = allow_unknown and api in (None, "v1")
    reader = SchemaReader(report, lenient=api in (POLICY, "v1alpha1"), allow_unknown=keeps_unknown)
    reader.conform(document, schema.POLICY_FILE if api == POLICY else schema.CONFIG)
    document.discard(*schema.TYPE_META)
    for place in old_spellings:
        report.note("spelling", place, "written as enableHTTPS")
    for extender in document.get("extenders", ()):
        _lift_timeout(extender, report)
    _lift_election(document.child("leaderElection"))
    _lift_profiles(document, api, default_profile, report)


def as_v1(extender: Map) -> dict[str, Any]:
    extender = clone(extender)
    _lift_timeout(extender, Report())
    return dict(schema.in_schema_order(extender, schema.EXTENDER))


def _lift_timeout(extender: Map, report: Report) -> None:
    timeout = extender.get("httpTimeout")
    if timeout is not None:
        extender["httpTimeout"] = format_duration(nanoseconds_in(timeout) or 0)
    if isinstance(timeout, int):
        message = f"{timeout} nanoseconds written as {extender['httpTimeout']}"
        report.note("spelling", extender.at("httpTimeout"), message)


def _lift_election(election: Map) -> None:
    election.discard(*(key for key, value in election.items() if value == ""))
    for old, new in LOCK_FIELDS.items():
        election.move(old, election, new)


def _lift_profiles(document: Map, api: str | None, default_profile: str, report: Report) -> None:
    profiles = document.pop("profiles", [])
    if any(key in document for key in PROFILE_KEYS):
        profiles.insert(0, take_v1alpha1_profile(document))
    shared = Map(document.place)
    for key in (*_MOVED_TO_ARGUMENTS, "disablePreemption"):
        document.move(key, shared)
    packing = _take_packing_provider(document, report)
    if not profiles and (shared or packing):
        profiles.append(Map(document.place))
    for profile in profiles:
        profile["schedulerName"] = profile.get("schedulerName") or default_profile
        for entry in profile.get("pluginConfig", ()):
            # --write-config-to puts apiVersion and kind in each `args`. They would be wrong after conversion.
            entry.child("args").discard(*schema.TYPE_META)
        if "plugins" in profile and not profile.place.patch:
            drop_ignored_multi_point(profile["plugins"], api, report)
        if packing:
            set_strategy(profile, "MostAllocated", packing)
        lift_scorers(profile, report, least_by_default=api in EARLY_APIS and not packing)
        _add_defaulting_type(profile, api, report)
        _apply_shared(shared, profile)
    if profiles:
        document["profiles"] = profiles


def _take_packing_provider(document: Map, report: Report) -> Place | None:
    """Remove `algorithmSource`, and return its place if it selects the bin-packing provider."""
    source: Map = document.pop("algorithmSource", Map(document.place))
    provider = source.get("provider", PROVIDERS[0])
    if "policy" in source and document.place.patch:
        message = "names a Policy elsewhere, but a patch must hold its own content"
        remedy = "Give the Policy too, with its own -f."
        report.inexpressible(source.at("policy"), message, remedy)
    elif provider not in PROVIDERS:
        message = f"{quote(provider)} is not an algorithm provider"
        report.error("bad-value", source.at("provider"), message, choose_from(provider, PROVIDERS))
    elif provider == PROVIDERS[1] and "policy" not in source:
        report.converted(source.at("provider"), f"{provider} is the scoring strategy MostAllocated")
        return source.at("provider")
    return None


def _add_defaulting_type(profile: Map, api: str | None, report: Report) -> None:
    args = edits.arguments(profile, "PodTopologySpread")
    if args.get("defaultConstraints") and not args.get("defaultingType") and api not in EARLY_APIS:
        args.put("defaultingType", "List", args.at("defaultConstraints"))
        message = "added defaultingType: List, which these need"
        report.note("completed", args.at("defaultConstraints"), message)


def _apply_shared(shared: Map, profile: Map) -> None:
    for key, (plugin, argument, defaults) in _MOVED_TO_ARGUMENTS.items():
        if key in shared and shared[key] not in defaults:
            edits.set_argument(profile, plugin, argument, shared[key], shared.at(key))
    if shared.get("disablePreemption"):
        edits.add(profile, "postFilter", "disabled", "DefaultPreemption", shared.at("disablePreemption"))

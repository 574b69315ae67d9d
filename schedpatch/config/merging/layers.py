"""Read the node's flags, its base and the patches, and merge them into one config in v1 form."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from schedpatch.config import extender_settings
from schedpatch.config.checks.confinement import check_allowed_fields
from schedpatch.config.convert.lift import lift
from schedpatch.config.documents import Map, Place, Report, mappings_in, quote
from schedpatch.config.documents.parser import Document
from schedpatch.config.documents.reading import identify, read_first, read_patch_documents
from schedpatch.config.documents.references import policy_in_config, policy_in_flags
from schedpatch.config.merging import node_settings, spreading
from schedpatch.config.merging.merge import merge
from schedpatch.config.resource_places import parts_of
from schedpatch.config.tables import launch_options, versions
from schedpatch.config.tables.schema import DEFAULT_PROFILE
from schedpatch.config.tables.versions import HAS_POLICY, KIND, POLICY
from schedpatch.model import Base, Patch, Refused, Source, Target, is_resource

_MAX_PROFILES_LISTED = 3


@dataclass(frozen=True)
class Layer:
    document: Map
    api: str | None
    """The apiVersion or `POLICY`, or None if the document states neither."""
    has_profiles: bool


@dataclass(frozen=True)
class Merged:
    config: Map
    default_profile: str
    layers: list[Layer]
    base_api: str | None


def merge_layers(target: Target, base: Base, patches: Sequence[Patch], report: Report) -> Merged:
    allow_unknown = target.version.minor > launch_options.newest_complete()
    config = _read_base(base.config, report) if base.config else None
    policy = _read_base(base.policy, report, POLICY) if base.policy else None
    policy = _policy_in_force(target, config, policy, report, unreadable=bool(base.policy or base.adoption))
    document = config.document if config else None
    flags = node_settings.settings_in_flags(target, report, base=document, has_policy=bool(policy))
    lift(flags, None, _default_profile_name(config.document) if config else DEFAULT_PROFILE, report)
    if config:
        lift(config.document, config.api, DEFAULT_PROFILE, report, allow_unknown=allow_unknown)
    node = merge([flags, config.document] if config else [flags], report)
    node.setdefault("profiles", [Map(node_settings.NODE_FLAGS, schedulerName=DEFAULT_PROFILE)])
    default_profile = _default_profile_name(node)
    if policy:
        lift(policy.document, POLICY, default_profile, report)
        if config and config.api in versions.accepted_apis(target.version.minor):
            _drop_overridden_by_policy(node, target.version.minor, report)
        node = merge([node, policy.document], report)
    set_by_flags = node_settings.apply_election_flags(node, target.flags, target.version.minor, report)
    if "leaderElect" not in node.section("leaderElection"):
        node["leaderElection"].put("leaderElect", True, node_settings.NODE_FLAGS)
    node_settings.set_kubeconfig(node, target, report, base=config.document.place if config else None)

    added = [layer for patch in patches if patch.text for layer in _read_patch(patch, report)]
    has_policy = any(layer and layer.api == POLICY for layer in (policy, *added))
    for layer in added:
        from_resource = is_resource(layer.document.place.patch)
        _note_kubeconfig(layer.document, target, report)
        if has_policy:
            _drop_policy_source(layer.document, report)
        keeps_unknown = allow_unknown and not from_resource
        lift(layer.document, layer.api, default_profile, report, allow_unknown=keeps_unknown)
        if from_resource:
            check_allowed_fields(layer.document, report)
        node_settings.keep_node_settings(layer.document, node, set_by_flags, target, report)
        _drop_empty_sections(layer.document)
    by_patch = groupby((layer.document for layer in added), lambda document: document.place.patch)
    documents = {name: list(each) for name, each in by_patch}
    for patch in patches:
        extender_settings.apply_settings(patch, documents.get(patch.name, ()), report)
        _note_affected_pods(documents.get(patch.name, []), default_profile, report)
    every_layer = [node, *(layer.document for layer in added)]
    own_lists = spreading.own_lists(every_layer)
    merged = merge(every_layer, report)
    spreading.keep_host_spreading(merged, except_in=own_lists)
    _drop_empty_sections(merged)
    layers = [layer for layer in (config, policy, *added) if layer]
    return Merged(merged, default_profile, layers, config.api if config else None)


def _drop_empty_sections(config: Map) -> None:
    """Drop sections that are empty. Empty `predicates` and `priorities` stay: they disable defaults."""
    for key in ("clientConnection", "leaderElection", "extenders"):
        if not config.get(key):
            config.discard(key)


def _default_profile_name(config: Map) -> str:
    """Return the profile that an unnamed one refers to: the node's only one, or default-scheduler."""
    profiles = mappings_in(config.get("profiles")) or [config]
    name = profiles[0].get("schedulerName") if len(profiles) == 1 else None
    return name if isinstance(name, str) and name else DEFAULT_PROFILE


def _read_base(source: Source, report: Report, expected: str | None = None) -> Layer | None:
    try:
        layer = _as_layer(read_first(source, expected), report)
    except Refused as refused:
        report.extend(refused.findings)
        return None
    if (layer.api == POLICY) != (expected == POLICY):
        message = f"is {'not ' if expected else ''}a Policy, which is not what the scheduler expects here"
        remedy = "Correct the flag that names this file."
        report.error("wrong-kind", layer.document.at("kind"), message, remedy)
        return None
    return layer


def _read_patch(patch: Patch, report: Report) -> list[Layer]:
    is_option = patch.origin.startswith("--")
    start = Place(patch.origin, 0 if is_option else 1, patch=patch.name)
    try:
        if is_resource(patch.name):
            return _read_resource(patch, report)
        documents, has_other_objects = read_patch_documents(Source(patch.origin, patch.text), start)
        if has_other_objects:
            message = "only the scheduler's configuration is taken from this file, and nothing else in it"
            report.note("other-objects", start._replace(line=0), message)
        return [_as_layer(document, report) for document in documents]
    except Refused as refused:
        report.extend(refused.findings)
        return []


def _read_resource(patch: Patch, report: Report) -> list[Layer]:
    layers = [_as_layer(Document(each, each.place), report) for each in parts_of(patch)]
    for policy in (each.document for each in layers if each.api == POLICY):
        message = f"is a Policy, and a SchedulerPatch takes only a {KIND}"
        remedy = "Save it in a file, and convert that with the render command."
        report.error("wrong-kind", policy.place, message, remedy)
    return [each for each in layers if each.api != POLICY]


def _as_layer(document: Document, report: Report) -> Layer:
    for place in document.duplicates:
        message = "is given twice, and only the last would count"
        report.error_in_patch("duplicate-key", place, message, "Keep one of them.")
    return Layer(document.value, identify(document.value, report), "profiles" in document.value)


def _policy_in_force(
    target: Target, config: Layer | None, policy: Layer | None, report: Report, *, unreadable: bool
) -> Layer | None:
    in_config = policy_in_config(config.document) if config else None
    flags_apply = config is None or target.version.minor in versions.POLICY_FLAGS_OVERRIDE_CONFIG
    in_flags = policy_in_flags(target.flags) if flags_apply else None
    if policy and not (flags_apply or in_config):
        message = "is left out: this version ignores the Policy flags once --config is given"
        report.warn("policy-ignored", policy.document.place, message, "Give it with -f to put it in force.")
        return None
    if policy or unreadable:
        return policy
    if config and in_config:
        message = f"names a Policy that could not be read: {in_config}"
        report.error("policy-missing", config.document.at("algorithmSource"), message, "Restore the Policy.")
    elif in_flags:
        message = f"name a Policy that was not read, so nothing is carried over from it: {in_flags}"
        report.warn("policy-missing", node_settings.NODE_FLAGS, message, "Give it with -f to keep it.")
    return None


def _drop_overridden_by_policy(node: Map, minor: int, report: Report) -> None:
    """Drop the config's extenders and plugins, which the scheduler ignores or rejects beside a Policy."""
    if minor not in HAS_POLICY or minor not in versions.POLICY_FLAGS_OVERRIDE_CONFIG:
        return
    remedy = "Give it with -f to put it in force."
    if node.pop("extenders", None):
        message = "is left out: beside a Policy the scheduler has been ignoring it"
        report.warn("policy-wins", node.at("extenders"), message, remedy)
    for profile in node["profiles"]:
        for key in ("plugins", "pluginConfig"):
            if not profile.pop(key, None):
                continue
            if minor in versions.POLICY_EXCLUDES_PLUGINS:
                message = f"cannot be set beside a Policy on Kubernetes 1.{minor}"
                report.error("policy-wins", profile.at(key), message, "Remove it, or the Policy flag.")
            else:
                message = "is left out: the Policy has been overriding it"
                report.warn("policy-wins", profile.at(key), message, remedy)


def _drop_policy_source(patch: Map, report: Report) -> None:
    if isinstance(source := patch.get("algorithmSource"), Map) and source.pop("policy", None):
        report.converted(source.at("policy"), "left out: the Policy that was given takes its place")


def _note_kubeconfig(patch: Map, target: Target, report: Report) -> None:
    """Note that the node's kubeconfig is added to a complete config that names none."""
    is_complete = patch.place.line and patch.get("kind") == KIND
    if is_complete and target.kubeconfig and not patch.dig("clientConnection", "kubeconfig"):
        message = f"names no kubeconfig; this node's is filled in: {target.kubeconfig}"
        report.note("kubeconfig", patch.place, message)


def _note_affected_pods(patch: list[Map], default: str, report: Report) -> None:
    """Report which pods a patch with extra profiles affects, since that often surprises its author."""
    profiles = [profile for document in patch for profile in document.get("profiles", ())]
    others = [profile for profile in profiles if profile["schedulerName"] != default]
    if not others:
        return
    names = " or ".join(quote(profile["schedulerName"]) for profile in others[:_MAX_PROFILES_LISTED])
    names += " and so on" if len(others) > _MAX_PROFILES_LISTED else ""
    message = f"a profile's settings apply only to pods whose schedulerName is {names}"
    report.note("other-profile", others[0].at("schedulerName"), message)
    if any(each["schedulerName"] == default and "schedulerName" in each.places for each in profiles):
        return
    report.note("default-profile", others[0].place, f"the profile {quote(default)} is kept beside these")
    for extender in (each for document in patch for each in document.get("extenders", ())):
        if not extender.get("managedResources"):
            verb = "waits for" if extender.get("ignorable") else "depends on"
            message = f"extenders are shared by all profiles, so every pod now {verb} this one"
            remedy = "Limit it with managedResources, or run this config as a second scheduler."
            report.warn("extender-widened", extender.place, message, remedy)

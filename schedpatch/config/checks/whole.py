"""Run every check on a complete config or Policy."""

from schedpatch.config.checks.arguments import check_shape
from schedpatch.config.checks.context import Context
from schedpatch.config.checks.extenders import check_extenders
from schedpatch.config.checks.profiles import check_profiles
from schedpatch.config.checks.settings import check_settings
from schedpatch.config.documents import Map, choose_from, clone, quote
from schedpatch.config.tables.predicates import NAMES, redundant
from schedpatch.config.tables.versions import Versions, is_stock

PROFILE_KEYS = ("schedulerName", "plugins", "pluginConfig")
PROVIDERS = ("DefaultProvider", "ClusterAutoscalerProvider")


def check_config(config: Map, context: Context) -> None:
    check_settings(config, context)
    extenders = config.get("extenders", [])
    check_extenders(extenders, context)
    is_v1alpha1 = context.dialect.api == "v1alpha1"
    profiles = [take_v1alpha1_profile(clone(config))] if is_v1alpha1 else config.get("profiles", [])
    check_profiles(profiles, extenders, context)
    if config.dig("algorithmSource", "provider"):
        context.check_choice(config["algorithmSource"], "provider", PROVIDERS)


def take_v1alpha1_profile(config: Map) -> Map:
    """Move a v1alpha1 config's profile fields into a profile, and return it."""
    profile = Map(config.place)
    for key in PROFILE_KEYS:
        config.move(key, profile)
    if not profile.get("schedulerName"):
        profile.pop("schedulerName", None)
    if "plugins" in profile:
        # v1alpha2 renamed this point, and v1beta1 gave its old name to a new one.
        profile["plugins"].move("postFilter", profile["plugins"], "preScore")
    return profile


def check_policy(policy: Map, context: Context) -> None:
    context.check_range(policy, "hardPodAffinitySymmetricWeight", 0, 100)
    check_extenders(policy.get("extenders", []), context)
    for entry in redundant(policy.get("predicates", []), context.minor):
        context.report.error("duplicate", entry.place, "is already part of GeneralPredicates", "Remove it.")
    for key in NAMES:
        for entry in policy.get(key, ()):
            check_policy_entry(key, entry, context)
            known = NAMES[key].get(entry.name)
            if known and "argument" not in entry and context.minor not in known.minors:
                message = f"{entry.name} does not exist in {context.dialect}, only {Versions(known.minors)}"
                context.report.error("unknown-plugin", entry.at("name"), message, "Remove it.")


def check_policy_entry(key: str, entry: Map, context: Context) -> None:
    """Check a predicate or priority against the rules that hold on every version."""
    name, argument = entry.name, entry.get("argument")
    if key == "priorities":
        context.check_range(entry, "weight", 1, 2**31 - 1, unset=0)
    if argument is None:
        if name not in NAMES[key] and is_stock(context.image):
            message = f"{quote(name)} is not among a Policy's {key}"
            context.report.error("unknown-plugin", entry.at("name"), message, choose_from(name, NAMES[key]))
    elif len(argument) != 1:
        context.bad_value(entry, "argument", "must have exactly one key", "Keep one.")
    elif "requestedToCapacityRatioArguments" in argument:
        check_shape(argument["requestedToCapacityRatioArguments"], context)

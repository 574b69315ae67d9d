"""Changes to a config's profiles, with which a trial scheduler is asked one thing at a time."""

import copy
from collections.abc import Iterator, Mapping

from schedpatch.config.profiles import FILTER_POINTS, Profile, Profiles
from schedpatch.config.tables.plugins import ALL, defaults
from schedpatch.config.tables.schema import DEFAULT_PROFILE
from schedpatch.simulator.cluster import Object
from schedpatch.simulator.isolation import ConfigEdit

_NARROWING_ARGUMENTS = ("addedAffinity", "defaultConstraints")


def try_every_node(config: Object) -> None:
    config["percentageOfNodesToScore"] = 100
    for profile in config.get("profiles", ()):
        profile.pop("percentageOfNodesToScore", None)


def drop_narrowing_arguments(config: Object) -> None:
    """Drop the settings that only the real nodes' labels could satisfy."""
    for entry in (each for profile in config.get("profiles", ()) for each in profile.get("pluginConfig", ())):
        for key in _NARROWING_ARGUMENTS:
            entry.get("args", {}).pop(key, None)


def restoring_rules(before: Profiles, after: Profiles) -> ConfigEdit:
    """Return the edit that gives `before` the stock filters that `after` turns back on."""

    def edit(config: Object) -> None:
        for name, settings in _profiles_in(config):
            for plugin in after[name].restores(before[name]) if name in after else ():
                for point in FILTER_POINTS:
                    if plugin in set(defaults(before[name].dialect, point)) - set(before[name].at(point)):
                        plugins = settings.setdefault("plugins", {}).setdefault(point, {})
                        plugins.setdefault("enabled", []).append({"name": plugin})

    return edit


def one_profile_each(profile: Profile, plugins_by_name: Mapping[str, str]) -> ConfigEdit:
    """Return the edit that leaves `profile`, and for each name a copy that filters with one plugin."""

    def only(plugin: str, point: str) -> Object:
        return {
            "disabled": [{"name": ALL}],
            "enabled": [{"name": plugin}] if plugin in profile.at(point) else [],
        }

    def edit(config: Object) -> None:
        whole = dict(_profiles_in(config))[profile.name]
        config["profiles"] = [whole]
        for name, plugin in plugins_by_name.items():
            single: Object = copy.deepcopy(whole) | {"schedulerName": name}
            single.setdefault("plugins", {}).update({point: only(plugin, point) for point in FILTER_POINTS})
            config["profiles"].append(single)

    return edit


def _profiles_in(config: Object) -> Iterator[tuple[str, Object]]:
    is_one_profile = config["apiVersion"].endswith("/v1alpha1")
    default = [{"schedulerName": DEFAULT_PROFILE}]
    for profile in [config] if is_one_profile else config.setdefault("profiles", default):
        yield profile.get("schedulerName") or DEFAULT_PROFILE, profile

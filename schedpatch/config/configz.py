"""Compare what was written with what a running scheduler's /configz says it loaded.

/configz shows Go's internal structs: keys in another case, defaults filled in, and on some versions lists
already merged with the defaults. So this checks that everything written is there, not equality.
"""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from schedpatch.config import urls
from schedpatch.config.checks.extenders import ignored_resources
from schedpatch.config.checks.profiles import runs_anywhere
from schedpatch.config.checks.settings import ELECTION_DURATIONS
from schedpatch.config.checks.whole import PROFILE_KEYS
from schedpatch.config.convert.lift import LOCK_FIELDS
from schedpatch.config.documents import dig, load, mappings_in, named, nanoseconds_in, plain, quote
from schedpatch.config.documents.schema_reader import reads_arguments
from schedpatch.config.tables.plugins import ALL, FIT, IN_TREE, MULTI_POINT, MULTI_POINT_APIS
from schedpatch.config.tables.schema import DEFAULT_PROFILE, EXTENDER, TLS_DATA
from schedpatch.config.tables.versions import Dialect
from schedpatch.model import CONFIG_FILE, POLICY_FILE, KubeVersion, Rendering, Source

_PROFILES_SINCE = 18
_DURATIONS = (*ELECTION_DURATIONS, "httpTimeout", "filterTimeout", "bindingTimeout")
# Fields whose empty or zero value the scheduler replaces with a default.
_DEFAULTED = re.compile(
    r"(clientConnection|leaderElection)\.\w+|\w+BindAddress|.*httpTimeout|.*\.args\..*(weight|resources|Type)"
)


def differences(rendering: Rendering, configz: dict[str, Any], version: KubeVersion) -> list[str]:
    """Return how the loaded config differs. `configz` is the reply's `componentconfig` object."""
    if CONFIG_FILE not in rendering.files:
        return []
    written = load(Source(CONFIG_FILE, rendering.files[CONFIG_FILE]))
    dialect = Dialect(version.minor, written.pop("apiVersion").rpartition("/")[2])
    del written["kind"]
    election = written.get("leaderElection", {})
    election.update({new: election.pop(old) for old, new in LOCK_FIELDS.items() if old in election})
    profile = {key: written.pop(key) for key in PROFILE_KEYS if key in written}
    profiles = written.pop("profiles", [{"schedulerName": DEFAULT_PROFILE, **profile}])
    extenders = written.pop("extenders", [])
    loaded = plain(configz, str.lower)
    loaded_profiles = mappings_in(loaded.get("profiles")) if version.minor >= _PROFILES_SINCE else [loaded]
    if ignored_resources(extenders):  # The scheduler overwrites this argument with the extenders' list.
        for fit in filter(None, (named(each.get("pluginConfig"), FIT) for each in profiles)):
            fit.get("args", {}).pop("ignoredResources", None)
    return [
        *_compare(written, loaded, ""),
        *_compare_extenders(extenders, mappings_in(loaded.get("extenders"))),
        *_compare_profiles(profiles, loaded_profiles, dialect),
    ]


def unverified_reason(rendering: Rendering, configz: dict[str, Any], version: KubeVersion) -> str | None:
    """Return why /configz cannot confirm the whole config, or None if it can."""
    if CONFIG_FILE not in rendering.files:
        return f"on Kubernetes 1.{version.minor} /configz does not show the Policy"
    if POLICY_FILE in rendering.files:
        return "/configz shows the Policy's path but not its content"
    loaded = {
        each.get("schedulername"): each for each in mappings_in(plain(configz, str.lower).get("profiles"))
    }
    for profile in load(Source(CONFIG_FILE, rendering.files[CONFIG_FILE])).get("profiles", ()):
        shown = mappings_in(dig(loaded.get(profile["schedulerName"]), "pluginconfig"))
        for entry in (each for each in profile.get("pluginConfig", ()) if each.get("name") not in IN_TREE):
            # Another build may rename or convert its arguments, so a difference proves nothing.
            actual = named(shown, entry.get("name", ""))
            if actual and (
                difference := next(_compare(entry.get("args", {}), actual.get("args"), "args"), None)
            ):
                return f"/configz shows the arguments of {entry['name']} in another form: {difference}"
    return None


def _compare(written: Any, loaded: Any, path: str) -> Iterator[str]:
    if isinstance(written, dict):
        for key, value in written.items():
            yield from _compare(value, dig(loaded, key.lower()), f"{path}.{key}" if path else key)
    elif written in ("", "0s", []) or (type(written) is int and written == 0):
        if loaded and loaded != written and not _DEFAULTED.fullmatch(path):
            yield f"{path} is set in the scheduler, but was written empty"
    elif isinstance(written, list):
        if not isinstance(loaded, list) or len(loaded) != len(written):
            yield f"{path} has {len(loaded) if isinstance(loaded, list) else 0} entries, not {len(written)}"
        else:
            for index, pair in enumerate(zip(written, loaded, strict=True)):
                yield from _compare(*pair, f"{path}[{index}]")
    elif not _same(written, loaded, key := path.rpartition(".")[2]):
        yield f"{path} differs" if key in TLS_DATA else f"{path} is {_show(loaded)}, not {_show(written)}"


def _same(written: Any, loaded: Any, key: str) -> bool:
    if key in _DURATIONS:
        return nanoseconds_in(written) == nanoseconds_in(loaded)
    if key in TLS_DATA:
        # Newer schedulers show a placeholder for a private key.
        return bool(loaded) and (key == "keyData" or loaded == "".join(written.split()))
    if key == "qps" and isinstance(loaded, int | float):
        return math.isclose(written, loaded, rel_tol=1e-6)
    if key.endswith("BindAddress") and isinstance(loaded, str):
        # The scheduler completes a bare host or port.
        return str(written) in loaded
    return bool(written == loaded or (written is False and loaded is None))


def _show(value: Any) -> str:
    if isinstance(value, dict | list):
        return "something else"
    return "unset" if value is None else urls.without_password(json.dumps(value))


def _compare_extenders(written: list[Any], loaded: list[Any]) -> Iterator[str]:
    wanted = [entry.get("urlPrefix", "") for entry in written]
    found = [str(entry.get("urlprefix", "")) for entry in loaded]
    if wanted != found:
        names = [[urls.without_password(url) for url in side] for side in (wanted, found)]
        yield from list(_compare_names("extender", *names)) or ["the extenders differ in order or number"]
        return
    for index, (expected, actual) in enumerate(zip(written, loaded, strict=True)):
        yield from _compare(expected, actual, f"extenders[{index}]")
        known = plain(expected, str.lower)
        # An extender has no defaults, so anything more is left over from an older config.
        for key in (key for key in EXTENDER if key.lower() not in known):
            if actual.get(key.lower()) not in (None, False, "", "0s", []) and key != "httpTimeout":
                yield f"extenders[{index}].{key} is set in the scheduler, but was not written"


def _compare_names(what: str, written: list[str], loaded: list[str]) -> Iterator[str]:
    for name in sorted(set(written) - set(loaded)):
        yield f"the {what} {quote(name)} is not loaded"
    for name in sorted(set(loaded) - set(written)):
        yield f"the {what} {quote(name)} is loaded, but was not written"


def _compare_profiles(written: list[Any], loaded: list[Any], dialect: Dialect) -> Iterator[str]:
    by_name = {str(profile.get("schedulername")): profile for profile in loaded}
    yield from _compare_names("profile", [profile["schedulerName"] for profile in written], list(by_name))
    for profile in written:
        actual, path = by_name.get(profile["schedulerName"]), f"profiles[{profile['schedulerName']}]"
        if actual is None:
            continue
        settings = {key: profile[key] for key in profile.keys() - {"plugins", "pluginConfig"}}
        yield from _compare(settings, actual, path)
        for point, plugin_set in profile.get("plugins", {}).items():
            shown, merged = dig(actual, "plugins", point.lower()), _shows_merged(actual, dialect, point)
            yield from _compare_plugins(plugin_set, shown, f"{path}.plugins.{point}", merged=merged)
        yield from _compare_arguments(profile, actual, path, dialect)


def _compare_arguments(written: Any, loaded: Any, path: str, dialect: Dialect) -> Iterator[str]:
    configs = {entry.get("name"): entry.get("args") for entry in mappings_in(loaded.get("pluginconfig"))}
    for entry in written.get("pluginConfig", ()):
        name, args = entry.get("name", ""), entry.get("args", {})
        # From --v=2 on, the scheduler forgets the arguments of plugins that it does not run.
        if name not in configs and runs_anywhere(name, written.get("plugins", {}), dialect):
            yield f"{path}.pluginConfig has no {quote(name)}"
        elif name in configs and reads_arguments(name, dialect):
            yield from _compare(args, configs[name], f"{path}.pluginConfig[{name}].args")


def _compare_plugins(written: Any, loaded: Any, path: str, *, merged: bool) -> Iterator[str]:
    enabled = {entry.get("name"): entry for entry in mappings_in(dig(loaded, "enabled"))}
    wanted = {entry["name"]: entry for entry in written.get("enabled", ())}
    for name, entry in wanted.items():
        if name not in enabled:
            yield f"{path} does not enable {quote(name)}"
        elif entry.get("weight"):
            yield from _compare(entry["weight"], enabled[name].get("weight"), f"{path}[{name}].weight")
    disabled = {entry.get("name", "") for entry in written.get("disabled", ())}
    for name in enabled:
        if name not in wanted and disabled & {name, ALL}:
            yield f"{path} still enables {quote(name)}"
    if not merged:
        shown = {entry.get("name", "") for entry in mappings_in(dig(loaded, "disabled"))}
        yield from (f"{path} does not disable {quote(name)}" for name in sorted(disabled - shown))


def _shows_merged(profile: Any, dialect: Dialect, point: str) -> bool:
    """Return whether /configz shows this extension point merged with the defaults."""
    if dialect.api in MULTI_POINT_APIS:
        return point == MULTI_POINT
    # Some versions merge only from --v=2 on. A merged profile always has queueSort and bind plugins.
    return all(dig(profile, "plugins", essential, "enabled") for essential in ("queuesort", "bind"))

"""Merge documents in v1 form. A patch overrides the node; two patches that disagree are refused.

Each value's `Place` decides which wins, so layers that are already merged can be merged again.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from schedpatch.config import presets, urls
from schedpatch.config.checks.arguments import constraint_identity
from schedpatch.config.documents import Map, Place, Report, quote
from schedpatch.config.tables.plugins import ALL, MULTI_POINT, listed
from schedpatch.model import advise, command

_Path = tuple[str, ...]
_PLUGINS = ("profiles", "plugins")
_ANY_POINT = "*"
_ARGS = ("profiles", "pluginConfig", "args")

# Lists that are merged entry by entry, and the key that identifies an entry.
_LIST_KEYS: dict[_Path, Callable[[Map], Hashable]] = {
    ("profiles",): lambda profile: profile.get("schedulerName"),
    ("profiles", "pluginConfig"): lambda entry: entry.get("name"),
    (*_PLUGINS, _ANY_POINT, "enabled"): lambda entry: entry.get("name"),
    (*_PLUGINS, _ANY_POINT, "disabled"): lambda entry: entry.get("name"),
    (*_ARGS, "defaultConstraints"): constraint_identity,
}
# Lists that are merged as sets. Any other list is treated as a single value.
_SET_LISTS = ((*_ARGS, "ignoredResources"), (*_ARGS, "ignoredResourceGroups"))


class _Setting(NamedTuple):
    value: Any
    place: Place


def merge(layers: Sequence[Map], report: Report) -> Map:
    """Merge the layers, which may be modified. Among the node's own layers, the later one wins."""
    return _merge_mappings(layers, (), report)


def conflict(first: Place, second: Place, subject: str, report: Report) -> None:
    message = f"{first.owner} and {second.owner} disagree about {subject}"
    remedy = "Make them agree, or remove one."
    if first.patch and not (first.part or second.part):
        remedy = advise("Make them agree, or remove one: {}", command("uninstall", first.patch))
    report.error("conflict", second, message, remedy)


def from_different_patches(first: Place, second: Place) -> bool:
    return bool(first.patch and second.patch and (first.patch, first.part) != (second.patch, second.part))


def _merge_mappings(mappings: Sequence[Map], path: _Path, report: Report) -> Map:
    if len(mappings) == 1:
        return mappings[0]
    if path == _PLUGINS:
        _apply_disabling(mappings, report)
    settings: dict[str, list[_Setting]] = defaultdict(list)
    for mapping in mappings:
        for key, value in mapping.items():
            settings[key].append(_Setting(value, mapping.at(key)))
    merged = Map(_winner([_Setting(mapping, mapping.place) for mapping in mappings]).place)
    for key, competing in settings.items():
        inner = (*path, _ANY_POINT if path == _PLUGINS else key)
        merged.put(key, _merge_values(competing, inner, report), _winner(competing).place)
    return merged


def _winner(settings: Sequence[_Setting]) -> _Setting:
    return next((setting for setting in settings if setting.place.patch), settings[-1])


def _merge_values(settings: list[_Setting], path: _Path, report: Report) -> Any:
    values = [setting.value for setting in settings]
    if len(values) == 1:
        return values[0]
    if all(isinstance(value, Map) for value in values):
        return _merge_mappings(values, path, report)
    if path == ("extenders",):
        return _merge_extenders(values, report)
    if path in _LIST_KEYS and all(_is_list_of(Map, value) for value in values):
        return [_merge_mappings(group, path, report) for group in _group(values, _LIST_KEYS[path])]
    if path in _SET_LISTS and all(_is_list_of(str, value) for value in values):
        return list(dict.fromkeys(name for value in values for name in value))
    return _pick_value(settings, path[-1], report)


def _is_list_of(kind: type, value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


def _pick_value(settings: list[_Setting], subject: str, report: Report) -> Any:
    winner = _winner(settings)
    for setting in settings:
        if setting.value == winner.value:
            continue
        if from_different_patches(winner.place, setting.place):
            conflict(winner.place, setting.place, subject, report)
        elif winner.place.patch and not setting.place.patch:
            report.overrides(winner.place, setting.place, f"overrides {subject} from {setting.place.owner}")
    return winner.value


def _group(lists: list[list[Map]], identity: Callable[[Map], Hashable]) -> list[list[Map]]:
    """Group entries by key. A duplicate within one list stays separate, so that validation finds it."""
    groups: dict[Hashable, list[Map]] = defaultdict(list)
    for entries in lists:
        repeats: Counter[Hashable] = Counter()
        for entry in entries:
            repeats[identity(entry)] += 1
            groups[identity(entry), repeats[identity(entry)]].append(entry)
    return list(groups.values())


def _merge_extenders(lists: list[list[Map]], report: Report) -> list[Map]:
    """Merge by URL, replacing each extender whole: a mix of two vendors' settings suits neither."""
    by_url: dict[str, list[list[Map]]] = defaultdict(list)
    moved_urls = _moved_urls([each for extenders in lists for each in extenders], report)
    for extenders in lists:
        own: dict[str, list[Map]] = defaultdict(list)
        for extender in extenders:
            own[moved_urls.get(_url(extender), _url(extender))].append(extender)
        for url, entries in own.items():
            by_url[url].append(entries)
    merged = []
    for url, competing in by_url.items():
        settings = [_Setting(_comparable(entries), entries[0].place) for entries in competing]
        winner = _pick_value(settings, f"the extender {quote(urls.without_password(url))}", report)
        merged += next(competing[index] for index, each in enumerate(settings) if each.value is winner)
    return merged


def _url(extender: Map) -> str:
    return urls.canonical(extender.get("urlPrefix", ""))


def _moved_urls(extenders: list[Map], report: Report) -> dict[str, str]:
    """Map the URL of a node's extender to that of the patch for the same preset, which replaces it."""
    managing = (each for each in extenders if each.get("managedResources"))
    known = [(name, each) for each in managing if (name := presets.recognise(each))]
    given = {name: each for name, each in known if each.place.patch}
    moved_urls = {}
    for name, old in known:
        if not old.place.patch and (new := given.get(name)) and _url(new) != _url(old):
            moved_urls[_url(old)] = _url(new)
            message = f"takes the place of {name}'s extender at {urls.without_password(_url(old))}"
            report.warn("extender-moved", new.place, f"{message}, from {old.place.owner}")
    return moved_urls


def _comparable(value: Any) -> Any:
    """Return the value without its URL and its false, zero or empty fields, which Go treats as unset."""
    if isinstance(value, dict):
        return {key: kept for key in value if key != "urlPrefix" and (kept := _comparable(value[key]))}
    return [_comparable(item) for item in value] if isinstance(value, list) else value


def _apply_disabling(layers: Sequence[Map], report: Report) -> None:
    """Remove plugins that the node enables and a patch disables. The scheduler removes only defaults."""
    disabled_at: dict[tuple[str, str], Place] = {}
    for plugins in layers:
        for point, plugin_set in plugins.items():
            enabled = set(listed(plugins, point, "enabled"))
            for entry in plugin_set.get("disabled", ()):
                if entry.place.patch and entry.get("name") not in enabled:
                    disabled_at[point, entry.name] = entry.place
    for plugins in layers:
        for point, plugin_set in plugins.items():
            if entries := plugin_set.get("enabled"):
                entries[:] = [entry for entry in entries if _stays_enabled(entry, point, disabled_at, report)]


def _stays_enabled(entry: Map, point: str, disabled_at: dict[tuple[str, str], Place], report: Report) -> bool:
    name = entry.name
    by_name = disabled_at.get((point, name)) or disabled_at.get((MULTI_POINT, name))
    if by_name and from_different_patches(by_name, entry.place):
        conflict(by_name, entry.place, f"whether {quote(name)} runs at {point}", report)
    disabler = by_name or disabled_at.get((point, ALL)) or disabled_at.get((MULTI_POINT, ALL))
    if disabler is None or entry.place.patch:
        return True
    report.overrides(disabler, entry.place, f"disables {quote(name)}, which {entry.place.owner} enables")
    return False

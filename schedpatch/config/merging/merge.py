"""Merge documents in v1 form. A patch overrides the node; two patches that disagree are refused.

Who wins is decided from each value's `Place`, so layers that are already merged can be merged again.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from schedpatch.config import presets, urls
from schedpatch.config.checks.arguments import constraint_identity
from schedpatch.config.documents import Map, Place, Report, quote
from schedpatch.config.tables.plugins import EVERY, MULTI_POINT, listed
from schedpatch.model import advise, command

_Path = tuple[str, ...]
_PLUGINS = ("profiles", "plugins")
_ANY_POINT = "*"
_ARGS = ("profiles", "pluginConfig", "args")

# Lists whose entries merge one by one, and what makes two entries the same.
_KEYED: dict[_Path, Callable[[Map], Hashable]] = {
    ("profiles",): lambda profile: profile.get("schedulerName"),
    ("profiles", "pluginConfig"): lambda entry: entry.get("name"),
    (*_PLUGINS, _ANY_POINT, "enabled"): lambda entry: entry.get("name"),
    (*_PLUGINS, _ANY_POINT, "disabled"): lambda entry: entry.get("name"),
    (*_ARGS, "defaultConstraints"): constraint_identity,
}
# Lists of names that add up. Any other list is one value.
_SETS = ((*_ARGS, "ignoredResources"), (*_ARGS, "ignoredResourceGroups"))


class _Claim(NamedTuple):
    value: Any
    place: Place


def merge(layers: Sequence[Map], report: Report) -> Map:
    """Among the node's own layers, the later wins. The layers are used up."""
    return _merge_mappings(layers, (), report)


def conflict(first: Place, second: Place, subject: str, report: Report) -> None:
    message = f"{first.owner} and {second.owner} disagree about {subject}"
    remedy = "Make them agree, or remove one."
    if first.patch and not (first.part or second.part):
        remedy = advise("Make them agree, or remove one: {}", command("uninstall", first.patch))
    report.error("conflict", second, message, remedy)


def are_rivals(first: Place, second: Place) -> bool:
    return bool(first.patch and second.patch and (first.patch, first.part) != (second.patch, second.part))


def _merge_mappings(mappings: Sequence[Map], path: _Path, report: Report) -> Map:
    if len(mappings) == 1:
        return mappings[0]
    if path == _PLUGINS:
        _apply_disabling(mappings, report)
    claims: dict[str, list[_Claim]] = defaultdict(list)
    for mapping in mappings:
        for key, value in mapping.items():
            claims[key].append(_Claim(value, mapping.at(key)))
    merged = Map(_strongest([_Claim(mapping, mapping.place) for mapping in mappings]).place)
    for key, rivals in claims.items():
        inner = (*path, _ANY_POINT if path == _PLUGINS else key)
        merged.put(key, _merge_values(rivals, inner, report), _strongest(rivals).place)
    return merged


def _strongest(claims: Sequence[_Claim]) -> _Claim:
    return next((claim for claim in claims if claim.place.patch), claims[-1])


def _merge_values(claims: list[_Claim], path: _Path, report: Report) -> Any:
    values = [claim.value for claim in claims]
    if len(values) == 1:
        return values[0]
    if all(isinstance(value, Map) for value in values):
        return _merge_mappings(values, path, report)
    if path == ("extenders",):
        return _merge_extenders(values, report)
    if path in _KEYED and all(_is_list_of(Map, value) for value in values):
        return [_merge_mappings(group, path, report) for group in _group(values, _KEYED[path])]
    if path in _SETS and all(_is_list_of(str, value) for value in values):
        return list(dict.fromkeys(name for value in values for name in value))
    return _settle(claims, path[-1], report)


def _is_list_of(kind: type, value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


def _settle(claims: list[_Claim], subject: str, report: Report) -> Any:
    winner = _strongest(claims)
    for claim in claims:
        if claim.value == winner.value:
            continue
        if are_rivals(winner.place, claim.place):
            conflict(winner.place, claim.place, subject, report)
        elif winner.place.patch and not claim.place.patch:
            report.overrides(winner.place, claim.place, f"overrides {subject} from {claim.place.owner}")
    return winner.value


def _group(lists: list[list[Map]], identity: Callable[[Map], Hashable]) -> list[list[Map]]:
    """A repeat within one list stays a separate entry, for validation to find."""
    groups: dict[Hashable, list[Map]] = defaultdict(list)
    for entries in lists:
        repeats: Counter[Hashable] = Counter()
        for entry in entries:
            repeats[identity(entry)] += 1
            groups[identity(entry), repeats[identity(entry)]].append(entry)
    return list(groups.values())


def _merge_extenders(lists: list[list[Map]], report: Report) -> list[Map]:
    """An extender is replaced whole: half of one vendor's settings and half of another's suit neither."""
    by_url: dict[str, list[list[Map]]] = defaultdict(list)
    moves = _moves([each for extenders in lists for each in extenders], report)
    for extenders in lists:
        own: dict[str, list[Map]] = defaultdict(list)
        for extender in extenders:
            own[moves.get(_url(extender), _url(extender))].append(extender)
        for url, entries in own.items():
            by_url[url].append(entries)
    merged = []
    for url, rivals in by_url.items():
        claims = [_Claim([_meaning(entry) for entry in entries], entries[0].place) for entries in rivals]
        winner = _settle(claims, f"the extender {quote(urls.without_password(url))}", report)
        merged += next(mine for mine, claim in zip(rivals, claims, strict=True) if claim.value is winner)
    return merged


def _url(extender: Map) -> str:
    return urls.canonical(extender.get("urlPrefix", ""))


def _moves(extenders: list[Map], report: Report) -> dict[str, str]:
    """The patch's URL for each of the node's extenders that is the same preset's, where two could not be."""
    known = [
        (name, each)
        for each in extenders
        if each.get("managedResources")
        if (name := presets.recognise(each))
    ]
    given = {name: each for name, each in known if each.place.patch}
    moves = {}
    for name, old in known:
        if not old.place.patch and (new := given.get(name)) and _url(new) != _url(old):
            moves[_url(old)] = _url(new)
            message = f"takes the place of {name}'s extender at {urls.without_password(_url(old))}"
            report.warn("extender-moved", new.place, f"{message}, from {old.place.owner}")
    return moves


def _meaning(value: Any) -> Any:
    """Go cannot tell a false, zero or empty field from a missing one."""
    if isinstance(value, dict):
        return {key: kept for key, item in value.items() if key != "urlPrefix" and (kept := _meaning(item))}
    return [_meaning(item) for item in value] if isinstance(value, list) else value


def _apply_disabling(layers: Sequence[Map], report: Report) -> None:
    """To the scheduler `disabled` removes only defaults. A patch's must also remove what the node enabled."""
    switched_off: dict[tuple[str, str], Place] = {}
    for plugins in layers:
        for point, plugin_set in plugins.items():
            enabled = set(listed(plugins, point, "enabled"))
            for entry in plugin_set.get("disabled", ()):
                if entry.place.patch and entry.get("name") not in enabled:
                    switched_off[point, entry.name] = entry.place
    for plugins in layers:
        for point, plugin_set in plugins.items():
            if entries := plugin_set.get("enabled"):
                entries[:] = [entry for entry in entries if _survives(entry, point, switched_off, report)]


def _survives(entry: Map, point: str, switched_off: dict[tuple[str, str], Place], report: Report) -> bool:
    name = entry.name
    by_name = switched_off.get((point, name)) or switched_off.get((MULTI_POINT, name))
    if by_name and are_rivals(by_name, entry.place):
        conflict(by_name, entry.place, f"whether {quote(name)} runs at {point}", report)
    disabler = by_name or switched_off.get((point, EVERY)) or switched_off.get((MULTI_POINT, EVERY))
    if disabler is None or entry.place.patch:
        return True
    report.overrides(disabler, entry.place, f"disables {quote(name)}, which {entry.place.owner} enables")
    return False

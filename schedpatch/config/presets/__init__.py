"""Presets: the settings of well-known extenders, each in a YAML file beside this one."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any
from urllib.parse import urlsplit

from schedpatch.config import urls
from schedpatch.config.documents import load
from schedpatch.model import Source


@dataclass(frozen=True)
class Preset:
    name: str
    summary: str
    notes: tuple[str, ...]
    extender: dict[str, Any]
    """The extender in v1 form. It has no `urlPrefix` if the extender has no standard address."""

    @classmethod
    def of(cls, name: str, data: Mapping[str, Any]) -> "Preset":
        return cls(name, data.get("summary", ""), tuple(data.get("notes", ())), data["extender"])


def catalog(own: Iterable[Preset] = ()) -> list[Preset]:
    """Return all presets, sorted by name. The user's `own` replace built-in ones of the same name."""
    by_name = {each.name: each for each in (*_built_in(), *own)}
    return copy.deepcopy([by_name[name] for name in sorted(by_name)])


def recognise(extender: Mapping[str, Any]) -> str | None:
    """Return the name of the built-in preset that this extender matches, whatever its host."""
    matching = [each for each in _built_in() if _matches(each.extender, extender)]
    if len(matching) > 1:
        host = urls.host_of(extender.get("urlPrefix", ""))
        matching = [each for each in matching if each.name in host]
    return matching[0].name if matching else None


def _matches(preset: Mapping[str, Any], extender: Mapping[str, Any]) -> bool:
    if any(preset.get(verb, "") != extender.get(verb, "") for verb in ("filterVerb", "bindVerb")):
        return False
    if managed := _managed_resources(preset):
        return not managed.isdisjoint(_managed_resources(extender))
    if urls.url_problem(url := extender.get("urlPrefix", "")):
        return False
    preset_url, extender_url = urlsplit(preset["urlPrefix"]), urlsplit(urls.canonical(url))
    return (preset_url.port, preset_url.path) == (extender_url.port, extender_url.path)


def _managed_resources(extender: Mapping[str, Any]) -> set[str]:
    return {each.get("name") for each in extender.get("managedResources", ())}


@cache
def _built_in() -> list[Preset]:
    files = (file for file in resources.files(__name__).iterdir() if file.name.endswith(".yaml"))
    sources = (Source(file.name, file.read_text(encoding="utf-8")) for file in files)
    return [Preset.of(each.name.removesuffix(".yaml"), load(each)) for each in sources]

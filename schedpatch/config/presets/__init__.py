"""Extenders known by name. Each is one YAML file beside this one."""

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
    """Spelt as in v1. Has no `urlPrefix` where there is no usual one."""

    @classmethod
    def of(cls, name: str, data: Mapping[str, Any]) -> "Preset":
        return cls(name, data.get("summary", ""), tuple(data.get("notes", ())), data["extender"])


def catalog(own: Iterable[Preset] = ()) -> list[Preset]:
    """One of the user's `own` takes the place of a built-in one of its name."""
    by_name = {each.name: each for each in (*_built_in(), *own)}
    return copy.deepcopy([by_name[name] for name in sorted(by_name)])


def recognise(extender: Mapping[str, Any]) -> str | None:
    """The built-in preset that this is the extender of, on whichever host."""
    alike = [each for each in _built_in() if _is_alike(each.extender, extender)]
    if len(alike) > 1:
        host = urls.host_of(extender.get("urlPrefix", ""))
        alike = [each for each in alike if each.name in host]
    return alike[0].name if alike else None


def _is_alike(preset: Mapping[str, Any], extender: Mapping[str, Any]) -> bool:
    if any(preset.get(verb, "") != extender.get(verb, "") for verb in ("filterVerb", "bindVerb")):
        return False
    if managed := _managed(preset):
        return not managed.isdisjoint(_managed(extender))
    if urls.url_problem(url := extender.get("urlPrefix", "")):
        return False
    ours, theirs = urlsplit(preset["urlPrefix"]), urlsplit(urls.canonical(url))
    return (ours.port, ours.path) == (theirs.port, theirs.path)


def _managed(extender: Mapping[str, Any]) -> set[str]:
    return {each.get("name") for each in extender.get("managedResources", ())}


@cache
def _built_in() -> list[Preset]:
    files = (file for file in resources.files(__name__).iterdir() if file.name.endswith(".yaml"))
    sources = (Source(file.name, file.read_text(encoding="utf-8")) for file in files)
    return [Preset.of(each.name.removesuffix(".yaml"), load(each)) for each in sources]

"""Extenders known by name. Each is one YAML file beside this one."""

import copy
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any

from schedpatch.config.documents import load
from schedpatch.model import Source


@dataclass(frozen=True)
class Preset:
    name: str
    summary: str
    notes: tuple[str, ...]
    extender: dict[str, Any]
    """Spelt as in v1. Has no `urlPrefix` where there is no usual one."""


def catalog() -> list[Preset]:
    return copy.deepcopy(_built_in())


@cache
def _built_in() -> list[Preset]:
    presets = []
    for file in resources.files(__name__).iterdir():
        if file.name.endswith(".yaml"):
            data = load(Source(file.name, file.read_text(encoding="utf-8")))
            name = file.name.removesuffix(".yaml")
            presets.append(Preset(name, data["summary"], tuple(data.get("notes", ())), data["extender"]))
    return sorted(presets, key=lambda preset: preset.name)

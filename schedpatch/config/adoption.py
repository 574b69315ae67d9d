"""Split the node's base config into ordinary patches and a stub with what a patch cannot set."""

import contextlib
import difflib
import itertools
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from schedpatch.config import presets, urls
from schedpatch.config.compose import compose
from schedpatch.config.convert.lift import LOCK_FIELDS, as_v1
from schedpatch.config.documents import Map, Place, Report, dump, load, mappings_in
from schedpatch.config.documents.reading import read_first
from schedpatch.config.documents.references import tls_files
from schedpatch.config.merging.layers import merge_layers
from schedpatch.config.merging.node_settings import NODE_FIELDS
from schedpatch.config.tables.schema import DEFAULT_PROFILE, TYPE_META
from schedpatch.config.tables.versions import POLICY
from schedpatch.model import Adoption, Base, Finding, Patch, Refused, Source, Target, refusal

Locate = Callable[[str], str]
"""Maps a path as the scheduler sees it to the path on the node."""
ORIGIN = "the adopted "
_LEFT_OUT_CODES = ("overridden", "duplicate-key", "policy-ignored", "policy-wins")
_GENERIC = ("localhost", "scheduler", "api")
_STUB_FIELDS = (*NODE_FIELDS, *(f"leaderElection.{key}" for key in LOCK_FIELDS), "schedulerName")


def split(
    target: Target, base: Base, others: Sequence[Patch], adoption: Adoption, locate: Locate
) -> tuple[Adoption, list[Patch], list[Finding]]:
    """Return the stub, the new patches, and warnings about what they leave out of the base.

    Refuses unless, together with the `others`, they render the same config as the base does.
    """
    wanted, report = _render(target, base, others), Report()
    merged = merge_layers(target, base, others, report)
    patches: list[Patch] = []

    def add(name: str, source: str, document: dict[str, Any], **more: Any) -> str:
        taken = {each.name for each in (*others, *patches)}
        names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
        name = next(each for each in names if each not in taken)
        patches.append(Patch(name, ORIGIN + source, dump(document), **more))
        return name

    order = []
    for each in merged.config.get("extenders", ()):
        mounts = mounts_for(Map(each.place, extenders=[each]), locate)
        document = {"extenders": [as_v1(each)]}
        order.append(each.place.patch or add(_patch_name(each), each.place.source, document, mounts=mounts))
    adoption, extender_count = replace(adoption, order=tuple(dict.fromkeys(order))), len(patches)

    if base.config:
        config = _without_extenders(base.config, None, report.overridden)
        adoption = replace(adoption, stub=dump(_take_stub(config)))
        add("config", base.config.name, config)
    if base.policy:
        policy = _without_extenders(base.policy, POLICY, report.overridden)
        add("policy", base.policy.name, policy | {"kind": POLICY})

    def differences(some: Sequence[Patch]) -> list[str]:
        lines = difflib.unified_diff(wanted, _render(target, adoption.as_base(), [*others, *some]), n=0)
        return [line.strip() for line in lines if not line.startswith(("---", "+++", "@@"))]

    for candidate in patches[extender_count:]:  # Drop those that change nothing.
        with contextlib.suppress(Refused):
            if not differences(without := [each for each in patches if each is not candidate]):
                patches = without
    if changed := differences(patches):
        message = f"cannot be split into patches that say the same ({'; '.join(changed[:4])})"
        remedy = "Leave it as the base, on top of which patches are merged."
        where = (base.config or base.policy or Source("", "")).name
        raise refusal("not-adoptable", message, where=where, remedy=remedy)
    left_out = [replace(each, severity="warning") for each in report.findings if each.code in _LEFT_OUT_CODES]
    return adoption, patches, left_out


def mounts_for(document: Map, locate: Locate) -> dict[str, str]:
    """Return the mounts needed for TLS files whose path in the pod differs from that on the node."""
    return {path: locate(path) for path, _ in tls_files(document) if locate(path) != path}


def _patch_name(extender: Map) -> str:
    """Name an extender after its preset, or else after the first distinctive word of its URL."""
    words = re.split(r"[/.:]+", urls.without_password(extender.get("urlPrefix", "")).lower())[1:]
    names = (word for word in words if re.fullmatch("[a-z][a-z0-9-]{2,62}", word) and word not in _GENERIC)
    return presets.recognise(extender) or next(names, "extender")


def _without_extenders(source: Source, expected: str | None, overridden: Collection[Place]) -> Map:
    document: Map = read_first(source, expected).value
    document.discard("extenders")
    if isinstance(algorithm := document.get("algorithmSource"), Map) and algorithm.pop("policy", None):
        document.discard("algorithmSource")
    _remove_overridden(document, overridden)
    return document


def _remove_overridden(value: Any, overridden: Collection[Place]) -> None:
    """Remove the values that a patch overrides, which would conflict once both are patches."""
    if isinstance(value, Map):
        value.discard(*[key for key in value if value.at(key) in overridden])
    elif isinstance(value, list):
        value[:] = [each for each in value if not (isinstance(each, Map) and each.place in overridden)]
    for each in value.values() if isinstance(value, Map) else value if isinstance(value, list) else ():
        _remove_overridden(each, overridden)


def _take_stub(config: Map) -> Map:
    """Move the format, kubeconfig, lease and any non-default profile names into a new mapping."""
    stub = Map(config.place, **{key: config[key] for key in TYPE_META if key in config})
    config.discard("kind")
    for *parents, key in (path.split(".") for path in _STUB_FIELDS):
        if config.dig(*parents, key) is not None:
            config.section(*parents).move(key, stub.section(*parents))
    config.discard(*[key for key, value in config.items() if value in (None, {})])
    names = [each.get("schedulerName") or DEFAULT_PROFILE for each in mappings_in(config.get("profiles"))]
    if names not in ([], [DEFAULT_PROFILE]) and names[0] != DEFAULT_PROFILE:
        stub["profiles"] = [{"schedulerName": name} for name in names]
    return stub


def _render(target: Target, base: Base, patches: Sequence[Patch]) -> list[str]:
    files = compose(target, base, patches).files
    return dump({name: load(Source(name, text)) for name, text in files.items()}).splitlines()

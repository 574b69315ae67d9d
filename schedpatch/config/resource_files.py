"""SchedulerPatches in a file, judged as the API server and then an agent would judge them."""

import contextlib
import re
from dataclasses import replace
from typing import Any

from schedpatch.config import resource
from schedpatch.config.documents import Map, Place, Report, choose_from, dig, dump, quote
from schedpatch.config.documents.parser import Document
from schedpatch.config.documents.reading import objects_in
from schedpatch.config.documents.tree import without_nulls
from schedpatch.config.resource_places import LINES, lines_in, nearest
from schedpatch.config.tables import schema
from schedpatch.config.tables.versions import KIND as CONFIG_KIND
from schedpatch.model import Finding, Patch, Refused, Source

API_VERSION, KIND = "schedpatch.io/v1alpha1", "SchedulerPatch"
_FIELDS = ("apiVersion", "kind", "metadata", "spec", "status")
_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_MENTION = re.compile(
    r"""(kind|apiVersion)["']?\s*:\s*["']?(SchedulerPatch|schedpatch\.io/)""", re.IGNORECASE
)


def read(source: Source) -> tuple[list[Patch], list[Finding]]:
    """Return a patch for each SchedulerPatch in the file, if it has any. Raises `Refused`.

    A CA in a ConfigMap that the file lacks is left out, with an error among the findings.
    """
    objects = objects_in(source, Place(source.name, 1)) if is_in(source) else []
    ours = [each for each in objects if _is_ours(each.value)]
    patches: list[Patch] = []
    findings: list[Finding] = []
    report = Report()
    for other in (each.value for each in objects if ours and dig(each.value, "kind") == CONFIG_KIND):
        message = "is a scheduler's config beside a SchedulerPatch"
        report.error(
            "second-document", other.place, message, "Put it under spec.config, or in a file of its own."
        )
    for document in ours:
        if _has_valid_header(document, report):
            patch, problem = _as_patch(document.value, objects, report)
            patches += filter(None, [patch])
            findings += filter(None, [problem])
            if patch and document.value.dig("spec", "preview"):
                place = str(document.value.child("spec").at("preview"))
                findings.append(Finding("note", "preview", "makes it a preview, which is not applied", place))
    report.raise_errors()
    return patches, findings


def is_in(source: Source) -> bool:
    """Return whether the text names the kind or its group, which it may do without being valid."""
    return bool(_MENTION.search(source.text))


def _is_ours(value: Any) -> bool:
    is_our_group = str(dig(value, "apiVersion")).startswith("schedpatch.io/")
    return is_our_group or str(dig(value, "kind")).lower() == KIND.lower()


def _has_valid_header(document: Document, report: Report) -> bool:
    item, earlier = document.value, len(report.errors)
    for place in document.duplicates:
        report.error(
            "duplicate-key", place, "is given twice, and only the last would count", "Keep one of them."
        )
    for key in (key for key in item if key not in _FIELDS):
        is_of_spec = key in resource.Spec.__struct_encode_fields__
        report.error(
            "unknown-field",
            item.at(key),
            "is not a known field",
            "Indent it under spec." if is_of_spec else choose_from(key, _FIELDS),
        )
    for key, expected in (("apiVersion", API_VERSION), ("kind", KIND)):
        if item.get(key) != expected:
            report.error("wrong-kind", item.at(key), f"{key} must be {expected}", "Correct it.")
    if not (isinstance(name := item.dig("metadata", "name"), str) and _NAME.fullmatch(name)):
        message = f"{quote(name)} cannot be its name" if name else "has no name"
        report.error(
            "bad-name",
            item.at("metadata"),
            message,
            "Give metadata.name lower-case letters, digits, - and dots.",
        )
    return len(report.errors) == earlier


def _as_patch(item: Map, objects: list[Document], report: Report) -> tuple[Patch | None, Finding | None]:
    name, spec, source, problem = (
        item["metadata"]["name"],
        without_nulls(item.get("spec") or {}),
        item.place.source,
        None,
    )
    prefix = len(item.place.path) and len(item.place.path) + 1  # An item of a list has a longer path.
    lines = {path[prefix:]: line for path, line in lines_in(item) if path[prefix:].startswith("spec")}

    def located(finding: Finding) -> Finding:
        path = finding.where.partition(": ")[2]
        return replace(finding, where=str(Place(source, nearest(path, lines)[1] or item.place.line, path)))

    def configmap(wanted: str, namespace: str) -> dict[str, str]:
        for each in (document.value for document in objects if dig(document.value, "kind") == "ConfigMap"):
            if dig(each, "metadata", "name") == wanted and dig(each, "metadata", "namespace") in (
                None,
                namespace,
            ):
                return (
                    {key: str(value) for key, value in each.child("data").items()}
                    if isinstance(each.get("data"), Map)
                    else {}
                )
        return {}

    try:
        try:
            spec = resource.inline_ca_bundle(name, spec, configmap)
        except Refused as refused:
            if not refused.has(resource.CA_MISSING):
                raise
            remedy = "Put that ConfigMap in this file, or give caBundle. An agent reads it from the cluster."
            problem, spec = located(replace(refused.findings[0], remedy=remedy)), _without_ca(spec)
        patch = resource.to_patch(name, spec)
    except Refused as refused:
        report.extend(map(located, refused.findings))
        return None, None
    _check_spelling(item.child("spec"), report)
    return replace(patch, origin=source, text=patch.text + dump({LINES: lines}), owner="cli"), problem


def _check_spelling(spec: Map, report: Report) -> None:
    """Report what an agent would understand, but the API server takes only in its exact spelling."""
    for (*parents, key), choices in resource.CHOICES.items():
        holder = spec.dig(*parents)
        given = holder.get(key, []) if isinstance(holder, Map) else []
        for value in (
            each for each in (given if isinstance(given, list) else [given]) if each not in choices()
        ):
            report.error(
                "bad-value", holder.at(key), f"cannot be {quote(value)}", choose_from(value, choices())
            )
    _check_keys(spec.dig("extender", "settings"), schema.EXTENDER, report)
    _check_keys(spec.get("config"), schema.CONFIG, report)


def _check_keys(value: Any, shape: schema.Shape, report: Report) -> None:
    shape = shape.shape if isinstance(shape, schema.Only) else shape
    if isinstance(value, list) and isinstance(shape, list):
        for item in value:
            _check_keys(item, shape[0], report)
    elif isinstance(value, Map) and isinstance(shape, dict):
        for key in value:
            if key in shape:
                _check_keys(value[key], shape[key], report)
            elif key.lower() in map(str.lower, shape):
                report.error("unknown-field", value.at(key), "is not a known field", choose_from(key, shape))


def _without_ca(spec: dict[str, Any]) -> dict[str, Any]:
    extender = {key: value for key, value in spec["extender"].items() if key != "caConfigMap"}
    settings = extender.get("settings", {})
    with contextlib.suppress(TypeError):  # A tlsConfig that is no mapping is refused later.
        settings = settings | {"tlsConfig": settings.get("tlsConfig", {}) | {"insecure": True}}
    return spec | {"extender": extender | {"settings": settings}}

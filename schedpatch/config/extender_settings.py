"""Parse and apply `--set`, which changes one field of a patch's extender without editing its text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from schedpatch.config import extender_defaults
from schedpatch.config.convert.lift import lift
from schedpatch.config.documents import Map, Place, Report, choose_from, quote
from schedpatch.config.documents.parser import parse
from schedpatch.config.tables import schema
from schedpatch.config.tables.schema import Only, Value
from schedpatch.model import Patch, Source, advise, command, refusal

OPTION = "--set"
_SPEC = re.compile(r"([^=]+?)\.((?:tlsConfig\.)?[^.=]+)=(.*)", re.IGNORECASE | re.DOTALL)


def _fields(shapes: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, shape in shapes.items():
        yield prefix + name, shape.shape if isinstance(shape, Only) else shape
        if isinstance(shape, dict):
            yield from _fields(shape, f"{name}.")


FIELDS = dict(_fields(schema.EXTENDER))


class Setting(NamedTuple):
    patch: str
    field: str
    value: str


def parse_setting(spec: str) -> Setting:
    """Parse `NAME.FIELD=VALUE`. An empty value removes the field."""
    if not (match := _SPEC.fullmatch(spec.strip())):
        remedy = "Write it like csi.httpTimeout=5s."
        raise refusal("bad-value", "must be NAME.FIELD=VALUE", where=OPTION, remedy=remedy)
    setting = Setting(*match.groups())
    if setting.field not in FIELDS:
        message = f"an extender has no field {quote(setting.field)}"
        raise refusal("unknown-field", message, where=OPTION, remedy=choose_from(setting.field, FIELDS))
    report = Report()
    _as_extender(setting, report)
    report.raise_errors()
    return setting


def apply_settings(patch: Patch, documents: Sequence[Map], report: Report) -> None:
    """Write the patch's settings into its one extender. `documents` must be in v1 form."""
    extenders = [each for document in documents for each in document.get("extenders", ())]
    if patch.settings and len(extenders) != 1:
        message = f"changes a patch that has one extender, and {patch.name} has {len(extenders)}"
        template = "Save what `{0}` prints as {1}.yaml, edit that, and give it with -f {1}={1}.yaml."
        remedy = advise(template, command("show", patch.name), patch.name)
        report.error("not-one-extender", Place(OPTION), message, remedy)
        return
    for field, value in patch.settings.items():
        *parents, key = field.split(".")
        parent = extenders[0].section(*parents)
        parent.discard(key)
        _as_extender(Setting(patch.name, field, value), report).section(*parents).move(key, parent)
        if parents and not parent:
            extenders[0].discard(*parents)
    for extender in extenders if patch.origin.startswith("--extender ") else ():
        extender_defaults.settle(extender, patch.settings)


def _as_extender(setting: Setting, report: Report) -> Map:
    """Return an extender that has only this setting, parsed and checked against the schema."""
    place = Place(f"{OPTION} {setting.patch}.{setting.field}", patch=setting.patch)
    extender, (*parents, key) = Map(place), setting.field.split(".")
    if setting.value:
        value: Any = setting.value
        if FIELDS[setting.field] not in (Value.TEXT, Value.BASE64):
            value = next((each.value for each in parse(Source(place.source, value), place)), value)
        extender.section(*parents).put(key, value, place)
    lift(Map(place, extenders=[extender]), None, schema.DEFAULT_PROFILE, report)
    return extender

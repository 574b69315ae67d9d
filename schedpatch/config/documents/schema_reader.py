"""Check a document against its schema. Invalid fields are reported and removed, so types can be trusted."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from schedpatch.config.documents.parser import slip_in
from schedpatch.config.documents.report import Report, choose_from, closest
from schedpatch.config.documents.scalars import format_duration, parse_duration
from schedpatch.config.documents.tree import Map, Place
from schedpatch.config.tables import schema
from schedpatch.config.tables.plugins import IN_TREE
from schedpatch.config.tables.schema import Only, Shape, Struct, Value
from schedpatch.config.tables.versions import GROUP, UNKNOWN_NAME_REMEDY, Dialect

_BASE64 = re.compile(r"[A-Za-z0-9+/]*={0,2}")


def _is_integer(value: Any, bits: int) -> bool:
    return type(value) is int and -(2 ** (bits - 1)) <= value < 2 ** (bits - 1)


def _is_duration(value: Any) -> bool:
    return isinstance(value, str) and parse_duration(value) is not None


def _is_base64(value: Any) -> bool:
    text = re.sub(r"[\r\n]", "", value) if isinstance(value, str) else "?"
    return len(text) % 4 == 0 and bool(_BASE64.fullmatch(text))


_TYPE_CHECKS: dict[Value, Callable[[Any], bool]] = {
    Value.TEXT: lambda value: isinstance(value, str),
    Value.BOOL: lambda value: isinstance(value, bool),
    Value.INT32: lambda value: _is_integer(value, 32),
    Value.INT64: lambda value: _is_integer(value, 64),
    Value.NUMBER: lambda value: type(value) in (int, float) and abs(value) < 1e38,
    Value.DURATION: _is_duration,
    Value.TIMEOUT: lambda value: _is_duration(value) or _is_integer(value, 64),
    Value.BASE64: _is_base64,
    Value.MAPPING: lambda value: isinstance(value, Map),
}
_BELONGS_UNDER = (
    ("a profile, under profiles", schema.PROFILE),
    ("an entry under extenders", schema.EXTENDER),
    ("clientConnection", schema.CONFIG["clientConnection"]),
    ("leaderElection", schema.CONFIG["leaderElection"]),
    ("a profile's plugins", schema.PLUGINS),
    ("the top level", schema.CONFIG),
)


@dataclass(frozen=True)
class SchemaReader:
    report: Report
    dialect: Dialect | None = None
    """The dialect to check against. None accepts the fields and spellings of every version."""
    lenient: bool = False
    """Whether the scheduler ignores unknown fields in this document, where it otherwise rejects them."""
    any_case: bool = False
    converting: bool = False
    """schedpatch generated the document, so a field that the format lacks is a setting that would be lost."""
    allow_unknown: bool = False
    """Keep unknown fields, which a scheduler newer than schedpatch's tables may accept."""

    def conform(self, mapping: Map, fields: Struct) -> None:
        reader = self
        if fields is schema.EXTENDER and self.dialect and self.dialect.api in schema.OLD_EXTENDER_APIS:
            reader = replace(self, lenient=True, any_case=True)
        for key in list(mapping):
            if reader._may_be_new_field(key, fields):
                reader._keep_new_field(mapping, key, fields)
                continue
            name = reader._field_name(mapping, key, fields)
            value = mapping.pop(key)
            if name is not None and value is not None:
                value = reader._read(value, fields[name], mapping.at(key))
                if value is not None:
                    mapping.put(name, value, mapping.at(key))
        if fields is schema.PLUGIN_CONFIG and "args" in mapping:
            self._conform_arguments(mapping.get("name", ""), mapping["args"])

    def _may_be_new_field(self, key: str, fields: Struct) -> bool:
        if not self.allow_unknown or key in fields or self.report.is_full("warning", "not-checked"):
            return False
        return not _typo_remedy(key, fields)

    def _keep_new_field(self, mapping: Map, key: str, fields: Struct) -> None:
        value, place = mapping.pop(key), mapping.at(key)
        self.report.warn("not-checked", place, "is not a field that schedpatch knows", UNKNOWN_NAME_REMEDY)
        if fields is schema.PLUGINS:
            value = self._read(value, schema.PLUGIN_SET, place)
        self._check_finite(value, place)
        if value is not None:
            mapping.put(key, value, place)

    def _conform_arguments(self, plugin: str, args: Map) -> None:
        dialect = self.dialect
        if plugin not in schema.ARGUMENTS or (dialect and not reads_arguments(plugin, dialect)):
            self._check_finite(args, args.place)
        elif dialect and dialect.api in ("v1alpha1", "v1alpha2"):
            replace(self, lenient=True, any_case=True).conform(args, schema.ARGUMENTS[plugin])
        else:
            self.conform(args, schema.ARGUMENTS[plugin])
            header = {"apiVersion": f"{GROUP}/{dialect and dialect.api}", "kind": f"{plugin}Args"}
            for key, expected in header.items():
                if dialect and args.get(key, expected) != expected:
                    self.report.error("wrong-type", args.at(key), f"must be {expected}", "Remove this line.")

    def _check_finite(self, value: Any, place: Place) -> None:
        """Reject infinity and NaN, since the scheduler converts YAML to JSON, which has neither."""
        if isinstance(value, Map):
            for key, item in value.items():
                self._check_finite(item, value.at(key))
        elif isinstance(value, list):
            for item in value:
                self._check_finite(item, place)
        elif isinstance(value, float) and not math.isfinite(value):
            message = "must be a finite number"
            self.report.error("wrong-type", place, message, "Put it in quotes if it is text.")

    def _field_name(self, mapping: Map, key: str, fields: Struct) -> str | None:
        """Return the schema's name for this key, or report why it has none and return None."""
        place = mapping.at(key)
        name = key if key in fields else self._match_ignoring_case(mapping, key, fields, place)
        if name is None:
            self._reject_unknown(place, key, fields)
            return None
        field = fields[name]
        if not isinstance(field, Only) or self.dialect is None or self.dialect in field.versions:
            return name
        message = f"does not exist in {self.dialect}, only {field.versions}"
        if not self.converting:
            self._reject(place, message, "Remove it, or let the render command convert it.")
        elif mapping[key] != field.default:
            self.report.inexpressible(place, message, "Remove it.")
        return None

    def _match_ignoring_case(self, mapping: Map, key: str, fields: Struct, place: Place) -> str | None:
        name = next((name for name in fields if name.lower() == key.lower()), None)
        if name is None or not (self.any_case or self.dialect is None):
            return None
        if name in mapping and self.dialect is None:
            self.report.error_in_patch("duplicate-key", place, f"repeats {name}", "Keep one of them.")
        elif self.dialect is None and key != "enableHttps":
            self.report.converted(place, f"written as {name}")
        return name

    def _reject_unknown(self, place: Place, key: str, fields: Struct) -> None:
        if self.report.is_full("error", "unknown-field"):  # Finding the closest name is slow.
            return
        typo_remedy = _typo_remedy(key, fields)
        if self.lenient and not typo_remedy and not self.report.is_full("warning", "unknown-field"):
            # Vendors' files often have such keys, and the schedulers that read this format ignore them.
            message = "is ignored by the scheduler: it is not a known field"
            self.report.warn("unknown-field", place, message, "Remove it.")
        elif fields is schema.CONFIG and not typo_remedy:
            remedy = (
                "Remove it. If this is another tool's file, save the config in it as a plain file of its own."
            )
            self._reject(place, "is not a known field", remedy)
        else:
            self._reject(place, "is not a known field", typo_remedy or choose_from(key, fields))

    def _reject(self, place: Place, message: str, remedy: str) -> None:
        if self.lenient:
            message = f"is ignored by the scheduler: it {message}"
            self.report.error_in_patch("unknown-field", place, message, remedy)
        else:
            self.report.error("unknown-field", place, message, remedy)

    def _read(self, value: Any, shape: Shape, place: Place) -> Any:
        if isinstance(shape, Only):
            return self._read(value, shape.shape, place)
        if isinstance(shape, list):
            return self._read_list(value, shape[0], place)
        if isinstance(shape, Value):
            return self._read_leaf(value, shape, place)
        if isinstance(value, Map):
            self.conform(value, shape)
            return value
        remedy = slip_in(value) or f"Write it as key: value lines, such as `{next(iter(shape))}: ...`."
        self.report.error("wrong-type", place, f"must be a mapping, not {_type_name(value)}", remedy)
        return None

    def _read_list(self, value: Any, shape: Shape, place: Place) -> list[Any]:
        if not isinstance(value, list):
            first = next(iter(value), "") if isinstance(value, Map) else value
            remedy = slip_in(first) or f"Start each entry with a dash:\n{_list_example(value, shape, place)}"
            self.report.error("wrong-type", place, f"must be a list, not {_type_name(value)}", remedy)
            value = [value] if isinstance(value, Map) and isinstance(shape, dict) else []
        items = []
        for index, item in enumerate(value):
            item_place = item.place if isinstance(item, Map) else place.item(index)
            # Go reads an empty entry as the zero value.
            zero = Map(item_place) if isinstance(shape, dict) else ""
            items.append(self._read(zero if item is None else item, shape, item_place))
        return [item for item in items if item is not None]

    def _read_leaf(self, value: Any, kind: Value, place: Place) -> Any:
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if kind is Value.TIMEOUT and self.dialect:
            kind = Value.INT64 if self.dialect.api in schema.OLD_EXTENDER_APIS else Value.DURATION
        if isinstance(value, str) and value.startswith(("\u201c", "\u2018")):
            message = "has typographic quotes, which YAML takes for a part of the value"
            self.report.error_in_patch("syntax", place, message, "Replace them with plain ones.")
        if _TYPE_CHECKS[kind](value):
            return value
        self.report.error("wrong-type", place, f"must be {kind.value}", _value_remedy(value, kind))
        return None


def reads_arguments(plugin: str, dialect: Dialect) -> bool:
    has_arguments = plugin in schema.ARGUMENTS and dialect.minor >= schema.ARGUMENTS_SINCE.get(plugin, 0)
    return has_arguments and dialect.minor in IN_TREE[plugin].versions.minors


def _type_name(value: Any) -> str:
    if isinstance(value, dict):
        return "a mapping"
    return "a list" if isinstance(value, list) else "a single value"


def _list_example(value: Any, shape: Shape, place: Place) -> str:
    """Return an example of the value written as a list. It shows only keys, as values may be secret."""
    given = value if isinstance(value, dict) else {}
    keys = [key for key in shape if key in given] if isinstance(shape, dict) else []
    lines = [f"{key}: ..." for key in keys] or ["..."]
    if shape is schema.PROFILE and "schedulerName" not in keys:
        lines.insert(0, "schedulerName: default-scheduler")
    return f"{place.path.rpartition('.')[2]}:\n- " + "\n  ".join(lines)


def _typo_remedy(key: str, fields: Struct) -> str | None:
    """Return a remedy if an unknown key looks like a misspelt or misplaced field."""
    if key == "metadata":
        return "Remove it: this is a file for the scheduler, not an API object."
    if slip := slip_in(key):
        return slip
    if meant := closest(key, fields):
        return f"Did you mean {meant}?"
    parents = (parent for parent, known in _BELONGS_UNDER if key in known and key not in schema.TYPE_META)
    return next((f"Check the indentation: it belongs in {parent}." for parent in parents), None)


def _value_remedy(value: Any, kind: Value) -> str:
    if kind is Value.DURATION and _is_integer(value, 64):
        return f"Give it a unit: {format_duration(value) if value >= 10**6 else f'{value}s'}."
    if kind is Value.INT64 and value != "0" and _is_duration(value):
        return f"This format counts in nanoseconds: {parse_duration(value)}."
    if kind is Value.TEXT and not isinstance(value, dict | list):
        return "Put it in quotes."
    if isinstance(value, str) and re.fullmatch(r"(?i)true|false|-?[0-9.]+", value):
        return "Give it a unit." if kind in (Value.DURATION, Value.TIMEOUT) else "Remove the quotes."
    return "Correct the value, or remove the field."

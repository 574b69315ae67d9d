"""What the checks need to know about the scheduler, and the helpers that several of them share."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from schedpatch.config.documents import Map, Report, choose_from, quote
from schedpatch.config.tables import launch_options
from schedpatch.config.tables.flags import GATES
from schedpatch.config.tables.versions import Dialect

_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_LABEL_REMEDY = "Use a name such as example.com/rack: letters, digits, - _ and ., at most 63 after the /."


def is_label_key(text: str) -> bool:
    prefix, slash, name = text.rpartition("/")
    has_good_prefix = len(prefix) <= 253 and re.fullmatch(rf"{_DNS_LABEL}(\.{_DNS_LABEL})*", prefix)
    return bool(re.fullmatch(_NAME, name) and (has_good_prefix or not slash))


def is_label_value(text: str) -> bool:
    return not text or bool(re.fullmatch(_NAME, text))


@dataclass(frozen=True)
class Context:
    report: Report
    dialect: Dialect
    flags: Mapping[str, str]
    image: str | None
    node_minor: int | None = None
    """The node's real minor version, when `dialect` uses another to parse an apiVersion that it lacks."""

    @property
    def minor(self) -> int:
        return self.dialect.minor

    @property
    def allow_unknown(self) -> bool:
        """Return whether the scheduler is newer than the tables, and so may accept names that they lack."""
        return self.minor > launch_options.newest_complete()

    def gate_is_on(self, name: str) -> bool | None:
        return launch_options.is_on(name, self.flags.get(GATES, ""), self.minor)

    def in_format(self, api: str) -> "Context":
        return replace(self, dialect=Dialect(self.minor, api))

    def bad_value(self, mapping: Map, key: str, message: str, remedy: str) -> None:
        self.report.error("bad-value", mapping.at(key), message, remedy)

    def check_range(
        self, mapping: Map, key: str, low: int, high: int | None = None, *, unset: int | None = None
    ) -> None:
        """Check a number's range. A missing field counts as `unset`, or passes if that is None."""
        value = mapping.get(key, unset)
        if value is not None and (value < low or (high is not None and value > high)):
            bounds = f"at least {low}" if high is None else f"from {low} to {high}"
            bounds = str(low) if low == high else bounds
            self.bad_value(mapping, key, f"{key} must be {bounds}", f"Correct the value of {key}.")

    def check_choice(self, mapping: Map, key: str, choices: Iterable[str]) -> None:
        value, choices = mapping.get(key, ""), list(choices)
        if value not in choices:
            message = f"{key} cannot be {quote(value)}" if value else f"needs {key}"
            self.bad_value(mapping, key, message, choose_from(value, choices))

    def check_label_key(self, mapping: Map, key: str, value: str) -> None:
        if not is_label_key(value):
            self.bad_value(mapping, key, f"{quote(value)} is not a valid {key}", _LABEL_REMEDY)

    def check_unique(
        self, entries: Iterable[Map], what: str, identity: Callable[[Map], str] | None = None
    ) -> None:
        """Report duplicate entries, comparing names unless `identity` gives another key."""
        seen: dict[str, Map] = {}
        for entry in entries:
            key = identity(entry) if identity else entry.name
            if (first := seen.setdefault(key, entry)) is not entry:
                message = f"repeats {what} {quote(key)} from {first.place.owner}"
                self.report.error("duplicate", entry.place, message, "Keep one of them.")

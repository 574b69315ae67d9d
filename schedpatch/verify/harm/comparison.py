"""Two configs for one node's scheduler, as the checks for harm receive them."""

import json
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from schedpatch.config.compose import compose
from schedpatch.config.profiles import Profiles, profiles_of
from schedpatch.config.tables.flags import GATES
from schedpatch.model import CONFIG_FILE, NO_BASE, KubeVersion, Patch, Rendering, Target
from schedpatch.simulator.binary import NoBinary
from schedpatch.simulator.isolation import SchedulerSetup
from schedpatch.wiring.protocol import Wiring

MAX_NAMED = 8


@dataclass(frozen=True)
class Config:
    version: KubeVersion
    rendering: Rendering
    flags: Mapping[str, str]
    """The scheduler's flags before the rendering's are applied."""

    @classmethod
    def stock(cls, version: KubeVersion, flags: Mapping[str, str], profiles: Iterable[str] = ()) -> "Config":
        """Return the stock config, with a stock profile of each name too. Raises `Refused`."""
        named = Patch(
            "profiles", "", json.dumps({"profiles": [{"schedulerName": each} for each in profiles]})
        )
        return cls(version, compose(Target(version, "/", None), NO_BASE, [named] if profiles else []), flags)

    @cached_property
    def profiles(self) -> Profiles:
        return profiles_of(self.rendering, self.version.minor)

    @property
    def gates(self) -> str | None:
        return self.rendering.needs.applied_to(self.flags).get(GATES)


@dataclass(frozen=True)
class ConfigPair:
    before: Config
    after: Config
    find_binary: Callable[[], str]
    """Raises `NoBinary`."""
    stop: threading.Event
    preface: str
    """What a message about `after` begins with."""

    @property
    def gates_differ(self) -> bool:
        return self.before.gates != self.after.gates

    def setup(self, config: Config) -> SchedulerSetup:
        """Return a setup that calls no extender. Raises `NoBinary`."""
        if CONFIG_FILE not in config.rendering.files:
            raise NoBinary("this version takes only a Policy")
        return SchedulerSetup.without_extenders(
            self.find_binary(), config.version, config.rendering, config.flags
        )


@dataclass(frozen=True)
class Comparison(ConfigPair):
    """The two configs, on a node whose cluster can be asked."""

    wiring: Wiring
    progress: Callable[[str], None]


def in_words(things: Iterable[object], last: str = "and") -> str:
    """Return the first few things as a phrase, such as `a, b and 3 more`."""
    words = list(map(str, things))
    if len(words) > MAX_NAMED:
        words, last = [*words[:MAX_NAMED], f"{len(words) - MAX_NAMED:,} more"], "and"
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if words[1:] else "".join(words)

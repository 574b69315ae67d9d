"""Control-plane nodes, and what each reports about itself."""

import contextlib
import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from typing import Literal

import msgspec

Condition = Literal["in-sync", "unpatched", "changing", "drifted", "stranded", "unknown"]
"""`unknown` is never sent. It stands for a report that this version cannot read."""


class ApiError(Exception):
    """The API server could not be reached, or refused."""


@dataclass(frozen=True)
class Report:
    condition: Condition
    patches: tuple[str, ...] = ()
    patches_digest: str = ""
    config_path: str = ""
    config_digest: str = ""
    agent_patches: tuple[str, ...] = ()
    agent_input: str = ""
    """The input that the node's agent last took up; empty if it has no patches."""
    failed_input: str = ""
    halted: bool = False
    """The failed input is what the agents are being asked for."""
    message: str = ""
    unproven_input: str = ""
    """The input of a change that was kept, though its scheduler could not be shown to work."""
    refused: bool = False
    """The agent's input is refused here, and `message` says why."""

    def encode(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def decode(cls, text: str) -> "Report | None":
        """Of a newer version's report, as much as can be read: it may hold a halt."""
        if not text:
            return None
        with contextlib.suppress(ValueError):
            return msgspec.convert(json.loads(text), cls)
        report = cls("unknown")
        with contextlib.suppress(ValueError, AttributeError):
            for key, value in json.loads(text).items():
                with contextlib.suppress(ValueError):
                    report = msgspec.convert(asdict(report) | {key: value, "condition": "unknown"}, cls)
        return report


@dataclass(frozen=True)
class Member:
    name: str
    ready: bool
    leader: bool
    report: Report | None
    pod_ready: bool | None = None
    """None where the scheduler is not a pod."""
    pod_words: tuple[str, ...] = ()

    @property
    def agent_input(self) -> str:
        return self.report.agent_input if self.report else ""

    @property
    def runs_its_config(self) -> bool:
        """A report from the command line is not renewed, so an upgrade may have overtaken it."""
        if not self.report or self.report.condition != "in-sync":
            return False
        folder = self.report.config_path.rpartition("/")[0]
        return self.pod_ready is None or any(f"{folder}/" in word for word in self.pod_words)


def holder_host(identity: str) -> str:
    """A scheduler holds its Lease as `<host name>_<uuid>`."""
    return identity.rpartition("_")[0].lower()


def node_of(host: str, host_names: Mapping[str, Collection[str]]) -> str | None:
    """Which node has this host name, given each one's names. Either side may leave out the domain."""
    exact = [node for node, names in host_names.items() if host in names]
    short = host.partition(".")[0]
    alike = [node for node, names in host_names.items() if short in (n.partition(".")[0] for n in names)]
    matches = exact or alike
    return matches[0] if len(matches) == 1 else None

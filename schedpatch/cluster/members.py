"""Control-plane nodes, and what each reports about itself."""

import contextlib
import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from typing import Literal

import msgspec

HEARTBEAT_SECONDS = 15
MISSED_HEARTBEATS = 3
Condition = Literal["in-sync", "unpatched", "changing", "drifted", "stranded", "unknown"]
"""`unknown` is never sent. It stands for a report that this version cannot read."""


@dataclass(frozen=True)
class Report:
    condition: Condition
    patches: tuple[str, ...] = ()
    patches_digest: str = ""
    config_path: str = ""
    config_digest: str = ""
    agent_patches: tuple[str, ...] = ()
    agent_input: str = ""
    """The digest of the input that the node's agent last applied. Empty if it has no patches."""
    failed_input: str = ""
    halted: bool = False
    """Whether the failed input is still the one that the agents are given."""
    message: str = ""
    unproven_input: str = ""
    """The input of a change that was kept, though its scheduler could not be shown to work."""
    refused: bool = False
    """Whether this node refuses the agent's input. `message` says why."""
    failing: str = ""
    """Why pods fail, or would under this node's scheduler."""
    can_lead: bool = False
    """Whether pods are failing that this node's scheduler could place."""
    resources: tuple[str, ...] = ()
    """The names of the cluster's SchedulerPatches that the node has."""

    def encode(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def decode(cls, text: str) -> "Report | None":
        """Parse a report. If a newer version wrote it, keep the known fields, which may halt a rollout."""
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
    """Whether the scheduler's pod is ready. None where the scheduler is not a pod."""
    pod_command: tuple[str, ...] = ()
    has_agent: bool | None = None
    """Whether its agent's heartbeat is fresh. None if it has never had one."""
    pod_is_new: bool = False
    """Whether the pod has just started and has not failed, so that being unready says nothing yet."""

    @property
    def has_lost_agent(self) -> bool:
        return self.ready and self.has_agent is False

    @property
    def is_active(self) -> bool:
        return self.ready and not self.has_lost_agent

    @property
    def agent_input(self) -> str:
        return self.report.agent_input if self.report else ""

    @property
    def runs_its_config(self) -> bool:
        """Whether the pod still uses the reported config. An upgrade can outdate a command's report."""
        if not self.report or self.report.condition != "in-sync":
            return False
        folder = self.report.config_path.rpartition("/")[0]
        return self.pod_ready is None or any(f"{folder}/" in word for word in self.pod_command)


def holder_host(identity: str) -> str:
    """Return the host in a scheduler's holder identity, which is `<host name>_<uuid>`."""
    return identity.rpartition("_")[0].lower()


def node_of(host: str, host_names: Mapping[str, Collection[str]]) -> str | None:
    """Return the one node that has this host name. Either name may lack the domain."""
    exact = [node for node, names in host_names.items() if host in names]
    short = host.partition(".")[0]
    alike = [node for node, names in host_names.items() if short in (n.partition(".")[0] for n in names)]
    matches = exact or alike
    return matches[0] if len(matches) == 1 else None

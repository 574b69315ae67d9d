"""What a simulation finds."""

from collections.abc import Callable
from dataclasses import dataclass, field

from schedpatch.model import Finding

Progress = Callable[[str, int, int | None], None]
"""Called with the step's name, how much of it is done, and its total if that is known."""


@dataclass(frozen=True)
class NodeLoad:
    pods: int
    """Not counting DaemonSet and static pods, whose requests do count."""
    cpu_requested: int
    cpu_allocatable: int
    """In millicores."""
    memory_requested: int
    memory_allocatable: int
    """In bytes."""


@dataclass(frozen=True)
class Unplaced:
    pod: str
    workload: str
    reason: str


@dataclass(frozen=True)
class Outcome:
    placed: int
    unplaced: int
    nodes_used: int
    nodes: dict[str, NodeLoad] = field(metadata={"masked": False})
    """A node's name is not the name of a secret, whatever it ends in."""
    unplaced_pods: list[Unplaced]


@dataclass(frozen=True)
class LostSpread:
    """How many hosts or zones a workload's pods are on."""

    workload: str
    pods: int
    over: str
    before: int
    after: int


@dataclass(frozen=True)
class SimulationResult:
    kube_version: str
    before: Outcome
    after: Outcome
    lost: list[Unplaced]
    """Pods that fit before and no longer do."""
    lost_spread: list[LostSpread]
    left_out: list[str]
    findings: list[Finding]

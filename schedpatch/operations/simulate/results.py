"""What a simulation finds."""

from collections.abc import Callable
from dataclasses import dataclass, field

from schedpatch.model import Finding

Progress = Callable[[str, int, int | None], None]
"""Called with the step's name, how much of it is done, and its total if that is known."""


@dataclass(frozen=True)
class ResourceLoad:
    requested: int
    allocatable: int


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
    resources: dict[str, ResourceLoad] = field(default_factory=dict)
    """The node's extended resources that any pod requests."""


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
    now: Outcome
    """Where the pods run today."""
    before: Outcome
    after: Outcome
    moved: int
    """How many running pods would have to move to get from `now` to `after`."""
    runs: int
    """How often the pods were placed on each side, to tell the change from ties."""
    pool: list[str] | None
    """The nodes that `only` chose."""
    lost: list[Unplaced]
    """Pods that fit before and no longer do."""
    lost_spread: list[LostSpread]
    left_out: list[str]
    findings: list[Finding]

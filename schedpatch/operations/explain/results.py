"""What `explain` finds."""

from dataclasses import dataclass, field

from schedpatch.model import Finding
from schedpatch.model.shortfall import Shortfall


@dataclass(frozen=True)
class NodeVerdict:
    fits: bool
    refused_by: list[str]
    reasons: list[str]
    """One for each of `refused_by`."""
    shortfalls: list[Shortfall]
    score: int | None
    scores: dict[str, int]
    """Each plugin's, with its weight."""


@dataclass(frozen=True)
class ExplainResult:
    pod: str
    profile: str
    node: str | None
    """Where it runs."""
    kube_version: str
    best: list[str]
    """The nodes with the top score. It is empty if the pod fits nowhere."""
    decided_by: str | None
    """The plugin that does most to put the first of those ahead of the next node."""
    nodes: dict[str, NodeVerdict] = field(metadata={"masked": False})
    findings: list[Finding]

"""The values that every layer shares: nodes, patches, plans, revisions, findings and errors."""

from schedpatch.model.codes import ALLOWABLE, Code
from schedpatch.model.errors import NotYet, Refused, RolledBack, SchedpatchError, Stranded, refusal
from schedpatch.model.findings import (
    SCHEDULING_PROOFS,
    AffectedWorkload,
    Finding,
    Gap,
    Proven,
    Result,
    Severity,
    errors_in,
)
from schedpatch.model.node import CONFIG_FILE, CONFIG_FILES, POLICY_FILE, ClusterDns, KubeVersion, Node
from schedpatch.model.patch import (
    NO_BASE,
    RESOURCE_PREFIX,
    Adoption,
    Base,
    BaseFiles,
    Owner,
    Patch,
    Source,
    is_resource,
)
from schedpatch.model.plan import (
    Displaced,
    Edit,
    EditKind,
    Original,
    Plan,
    RecordedBinary,
    State,
    Swap,
    digest,
)
from schedpatch.model.remedies import advise, command
from schedpatch.model.rendering import ExtenderHost, Image, LaunchRequirements, Rendering, Rule, Target
from schedpatch.model.revision import Checkpoint, Outcome, Revision, Supervision

__all__ = ["Code", "NotYet", "Refused", "RolledBack", "SchedpatchError", "Stranded", "refusal"]
__all__ += ["SCHEDULING_PROOFS", "Finding", "Gap", "Proven", "Result", "Severity", "errors_in"]
__all__ += ["CONFIG_FILE", "CONFIG_FILES", "NO_BASE", "POLICY_FILE", "ClusterDns", "KubeVersion", "Node"]
__all__ += ["RESOURCE_PREFIX", "Adoption", "Base", "BaseFiles", "Owner", "Patch", "Source", "is_resource"]
__all__ += ["Displaced", "Edit", "EditKind", "Original", "Plan", "State", "Swap", "advise", "digest"]
__all__ += ["ExtenderHost", "Image", "LaunchRequirements", "Rendering", "Rule", "Target", "command"]
__all__ += [
    "ALLOWABLE",
    "AffectedWorkload",
    "Checkpoint",
    "Outcome",
    "RecordedBinary",
    "Revision",
    "Supervision",
]

"""Configure kube-scheduler on a control-plane node, with proof and rollback.

The names here are the Python API. Everything in the package's modules is internal.
"""

__version__ = "0.2.0"

from schedpatch.api import (
    Patches,
    adopt,
    apply,
    diff,
    plan,
    render,
    restart,
    rollback,
    show,
    simulate,
    status,
    uninstall,
    validate,
)
from schedpatch.model import Finding, NotYet, Refused, RolledBack, SchedpatchError, Stranded
from schedpatch.operations.diff import DiffResult, PatchChange
from schedpatch.operations.render import RenderResult
from schedpatch.operations.results import (
    ChangeResult,
    FileChange,
    NodeReport,
    PlanResult,
    RecordedPatch,
    ResourceReport,
    StatusResult,
)
from schedpatch.operations.show import Setting, ShowResult
from schedpatch.operations.simulate.results import LostSpread, NodeLoad, Outcome, SimulationResult, Unplaced
from schedpatch.operations.validate import ValidationResult

__all__ = ["Patches", "apply", "plan", "render", "rollback", "simulate", "status", "uninstall", "validate"]
__all__ += ["ChangeResult", "Finding", "PlanResult", "RenderResult", "StatusResult", "ValidationResult"]
__all__ += ["DiffResult", "PatchChange", "Setting", "ShowResult", "adopt", "diff", "restart", "show"]
__all__ += ["FileChange", "NodeReport", "RecordedPatch", "ResourceReport"]
__all__ += ["LostSpread", "NodeLoad", "Outcome", "SimulationResult", "Unplaced"]
__all__ += ["NotYet", "Refused", "RolledBack", "SchedpatchError", "Stranded"]

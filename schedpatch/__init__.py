"""Configure kube-scheduler on a control-plane node, with proof and rollback.

The names here are the Python API. Everything in the package's modules is internal.
"""

from schedpatch.api import (
    adopt,
    apply,
    detect,
    diff,
    doctor,
    explain,
    history,
    plan,
    presets,
    render,
    rescue,
    restart,
    rollback,
    show,
    simulate,
    status,
    uninstall,
    validate,
    wait,
)
from schedpatch.config.presets import Preset
from schedpatch.model import AffectedWorkload, Finding, NotYet, Refused, RolledBack, SchedpatchError, Stranded
from schedpatch.model.release import VERSION
from schedpatch.model.shortfall import Shortfall
from schedpatch.operations.diagnose.detect import DetectResult
from schedpatch.operations.diagnose.doctor import DoctorResult
from schedpatch.operations.diff import DiffResult, PatchChange
from schedpatch.operations.explain.results import ExplainResult, NodeVerdict
from schedpatch.operations.history import HistoryResult, RevisionRecord
from schedpatch.operations.own_presets import PresetsResult
from schedpatch.operations.patch_options import Patches
from schedpatch.operations.remote.wait import ResourceOutcome, WaitResult
from schedpatch.operations.render import RenderResult
from schedpatch.operations.rescue import RescueResult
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
from schedpatch.operations.simulate.results import (
    LostSpread,
    NodeLoad,
    Outcome,
    ResourceLoad,
    SimulationResult,
    Unplaced,
)
from schedpatch.operations.validate import ValidationResult

__version__ = VERSION
__all__ = ["Patches", "adopt", "apply", "plan", "rescue", "restart", "rollback", "uninstall"]
__all__ += [
    "detect",
    "diff",
    "doctor",
    "history",
    "presets",
    "render",
    "show",
    "simulate",
    "status",
    "validate",
]
__all__ += ["ChangeResult", "FileChange", "Finding", "PlanResult", "RenderResult", "ValidationResult"]
__all__ += ["DetectResult", "DoctorResult", "NodeReport", "RecordedPatch", "ResourceReport", "StatusResult"]
__all__ += ["DiffResult", "HistoryResult", "PatchChange", "RevisionRecord", "Setting", "ShowResult"]
__all__ += ["LostSpread", "NodeLoad", "Outcome", "Preset", "PresetsResult", "SimulationResult", "Unplaced"]
__all__ += ["AffectedWorkload", "ExplainResult", "NodeVerdict", "ResourceLoad", "Shortfall", "explain"]
__all__ += ["NotYet", "Refused", "RescueResult", "RolledBack", "SchedpatchError", "Stranded"]
__all__ += ["ResourceOutcome", "WaitResult", "wait"]

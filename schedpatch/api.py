"""The Python API. Each function does what the command of its name does; see docs/reference/python-api.md.

Every one raises `Refused` for a bad value, with nothing changed. Secrets are masked in results and errors.
"""

import functools
import operator
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypedDict, TypeVar, overload

from typing_extensions import Unpack

import distros
from schedpatch.config import documents
from schedpatch.config.patches import from_file
from schedpatch.host.secrets import mask_all
from schedpatch.model import SchedpatchError, Source
from schedpatch.operations import adopt as adopting
from schedpatch.operations import diff as comparing
from schedpatch.operations import history, patch_folder, requests, results
from schedpatch.operations import render as rendering
from schedpatch.operations import show as showing
from schedpatch.operations import validate as validating
from schedpatch.operations.change import pipeline
from schedpatch.operations.diagnose.status import get_status
from schedpatch.operations.patch_options import PatchInput, PatchOptions
from schedpatch.operations.render import RenderResult
from schedpatch.operations.results import ChangeResult, PlanResult
from schedpatch.operations.session import Session, open_session, parse_version
from schedpatch.operations.simulate.results import SimulationResult
from schedpatch.operations.validate import ValidationResult

P = ParamSpec("P")
R = TypeVar("R")
Value = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Patches:
    """Each field takes what the command line's option of that name takes: one value, or several."""

    extender: str | Iterable[str] = ()
    file: Value | Iterable[Value] = ()
    scoring: str | Iterable[str] = ()
    spread: str | Iterable[str] = ()
    image: str | Iterable[str] = ()
    scheduler_arg: str | Iterable[str] = ()
    config: Mapping[str, str | dict[str, Any]] = field(default_factory=dict)
    """Like `file`, for a caller that has none: text or data, by the patch's name."""
    binary: str | Iterable[str] = ()
    mount: Value | Iterable[Value] = ()
    set: str | Iterable[str] = ()
    patch_dir: Value | None = None
    prune: bool = False

    def __post_init__(self) -> None:
        for name in vars(PatchOptions()):  # As tuples, since a generator could be read only once.
            given = getattr(self, name)
            several = [given] if isinstance(given, str | os.PathLike) else given or ()
            object.__setattr__(self, name, tuple(map(os.fspath, several)))

    def read(self, root: Value | None = None) -> PatchInput:
        options = PatchOptions(**{name: list(getattr(self, name)) for name in vars(PatchOptions())})
        texts = (
            (name, c if isinstance(c, str) else documents.dump(c)) for name, c in (self.config or {}).items()
        )
        also = (from_file(name, Source(f"config {name}", text)) for name, text in texts)
        folder = None if self.patch_dir is None else Path(self.patch_dir)
        return patch_folder.read(options, folder, *also, root=Path(root or "/"), prune=bool(self.prune))


class NodeOptions(TypedDict, total=False):
    root: str | os.PathLike[str]
    offline: bool
    distro: str | None
    kube_version: str | None


class ChangeOptions(NodeOptions, total=False):
    method: str | None
    timeout: float | None
    force: bool
    canary: bool
    standby: bool
    progress: Callable[[str], None]
    """Called with a line of text as each step begins."""
    stop: threading.Event
    """Setting it, from another thread or a signal handler, rolls the change back."""


def _masked(operation: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(operation)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            result: R = mask_all(operation(*args, **kwargs))
        except SchedpatchError as error:
            masked = type(error)(*mask_all(error.findings))
        else:
            return result
        raise masked  # Out here, it does not keep the unmasked one as its context.

    return call


def _session(options: Mapping[str, Any], known: type = ChangeOptions) -> Session:
    if unknown := options.keys() - known.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    return open_session(distros.ALL, **{name: value for name, value in options.items() if value is not None})


@_masked
def plan(patches: Patches | None = None, **options: Unpack[ChangeOptions]) -> PlanResult:
    """Run every check, and say what `apply` would change. Writes nothing; raises `Refused` as it would."""
    request = requests.apply((patches or Patches()).read(options.get("root")))
    return results.of_plan(pipeline.preview(_session(options), request))


@_masked
def apply(patches: Patches | None = None, **options: Unpack[ChangeOptions]) -> ChangeResult:
    """Add patches to the node, or with none, render what is recorded for the node as it is now.

    Raises `Refused` if nothing was changed, and its subclass `NotYet` if the reason passes by itself;
    `RolledBack` if the change failed and was undone; `Stranded` if the scheduler then did not recover.
    """
    request = requests.apply((patches or Patches()).read(options.get("root")))
    return results.of_change(pipeline.run(_session(options), request))


def _change(session: Session, request: requests.Request, dry_run: bool) -> ChangeResult | PlanResult:
    if dry_run:
        return results.of_plan(pipeline.preview(session, request))
    return results.of_change(pipeline.run(session, request))


@overload
def rollback(
    revision: int | None = None, *, dry_run: Literal[False] = False, **options: Unpack[ChangeOptions]
) -> ChangeResult: ...
@overload
def rollback(
    revision: int | None = None, *, dry_run: bool, **options: Unpack[ChangeOptions]
) -> ChangeResult | PlanResult: ...
@_masked
def rollback(
    revision: int | None = None, *, dry_run: bool = False, **options: Unpack[ChangeOptions]
) -> ChangeResult | PlanResult:
    """Go back to a revision's patches, by default the previous ones. Raises as `apply` does."""
    session = _session(options)
    number = None if revision is None else operator.index(revision)
    return _change(session, requests.rollback(lambda: history.chosen(session.store, number)), dry_run)


@overload
def uninstall(
    *names: str, dry_run: Literal[False] = False, **options: Unpack[ChangeOptions]
) -> ChangeResult: ...
@overload
def uninstall(*names: str, dry_run: bool, **options: Unpack[ChangeOptions]) -> ChangeResult | PlanResult: ...
@_masked
def uninstall(
    *names: str, dry_run: bool = False, **options: Unpack[ChangeOptions]
) -> ChangeResult | PlanResult:
    """Remove the named patches, or all of them. Raises as `apply` does."""
    return _change(_session(options), requests.uninstall(names), dry_run)


@_masked
def adopt(*, dry_run: bool = False, **options: Unpack[ChangeOptions]) -> ChangeResult | PlanResult:
    """Turn the base into patches. Raises as `apply` does."""
    session = _session(options)
    return _change(session, adopting.request(session), dry_run)


@_masked
def restart(**options: Unpack[ChangeOptions]) -> ChangeResult:
    """Restart the scheduler, checked and verified. Raises as `apply` does."""
    return results.of_change(pipeline.run(_session(options), requests.restart()))


@_masked
def show(patch: str | None = None, **options: Unpack[NodeOptions]) -> showing.ShowResult:
    """The config in force and the source of each setting, or one patch as it was given."""
    session = _session(options, NodeOptions)
    return showing.in_force(session) if patch is None else showing.one_patch(session, patch)


@_masked
def diff(
    before: int | None = None, after: int | None = None, **options: Unpack[NodeOptions]
) -> comparing.DiffResult:
    """How the patches and the config differ between two revisions. By default, the last change."""
    numbers = (None if each is None else operator.index(each) for each in (before, after))
    return comparing.between(_session(options, NodeOptions), *numbers)


@_masked
def status(
    *,
    cluster: bool = False,
    kubeconfig: Value | None = None,
    context: str | None = None,
    **options: Unpack[NodeOptions],
) -> results.StatusResult:
    """How the node stands. A problem is a finding; `Refused` means that the node could not be read.

    With `cluster`, it works away from a node too, through a kubeconfig.
    """
    now = get_status(
        lambda: _session(options, NodeOptions),
        cluster=cluster,
        names_a_node=any(options.values()),
        kubeconfig=kubeconfig,
        context=context,
    )
    return results.of_status(now)


@_masked
def simulate(
    patches: Patches | None = None,
    *,
    snapshot: Value | None = None,
    scheduler: Value | None = None,
    workload: Value | Iterable[Value] = (),
    stop: threading.Event | None = None,
    **options: Unpack[NodeOptions],
) -> SimulationResult:
    """Where pods would go without the patches and with them. Pods that no longer fit are in `lost`."""
    from schedpatch.operations.simulate import run  # Its parsers are slow to import.

    several = [workload] if isinstance(workload, str | os.PathLike) else workload
    inputs = run.Inputs(
        None if snapshot is None else os.fspath(snapshot),
        None if scheduler is None else os.fspath(scheduler),
        [os.fspath(each) for each in several],
    )
    options["offline"] = options.get("offline", False) or snapshot is not None
    session = open_session(distros.ALL, stop=stop or threading.Event(), **options)
    return run.simulate(session, (patches or Patches()).read(options.get("root")), inputs)


@_masked
def render(
    patches: Patches | None = None,
    *,
    kube_version: str | None = None,
    distro: str | None = None,
    format: str = "config",
    from_node: bool = False,
    root: Value = "/",
    offline: bool = False,
) -> RenderResult:
    """The config for a stock node or for this one, or a distro's own form of it. Raises `Refused`."""
    on_node = functools.partial(open_session, distros.ALL, root, offline, kube_version, distro=distro)
    given = (patches or Patches()).read(root)
    return rendering.asked_for(
        distros.ALL, on_node if from_node else None, given, kube_version, distro, format
    )


@_masked
def validate(file: Value, *, kube_version: str, image: str | None = None) -> ValidationResult:
    """Whether that scheduler would start with the file. Raises `Refused` if the file cannot be read."""
    return validating.validate(os.fspath(file), parse_version(kube_version), image)

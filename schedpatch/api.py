"""The Python API. Each function does what the command of its name does; see docs/reference/python-api.md.

Every one raises `Refused` for a bad value, with nothing changed. Secrets are masked in results and errors.
"""

import functools
import operator
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ParamSpec, TypedDict, TypeVar

from typing_extensions import Unpack

import distros
from schedpatch.config import documents
from schedpatch.config.patches import from_file
from schedpatch.host.secrets import mask_all
from schedpatch.model import SchedpatchError, Source
from schedpatch.operations import history, requests, results
from schedpatch.operations import render as rendering
from schedpatch.operations import validate as validating
from schedpatch.operations.change import pipeline
from schedpatch.operations.diagnose.status import look
from schedpatch.operations.patch_options import Given, PatchOptions
from schedpatch.operations.render import RenderResult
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

    def __post_init__(self) -> None:
        for name in vars(PatchOptions()):  # As tuples, since a generator could be read only once.
            given = getattr(self, name)
            several = [given] if isinstance(given, str | os.PathLike) else given or ()
            object.__setattr__(self, name, tuple(map(os.fspath, several)))

    def read(self) -> Given:
        options = PatchOptions(**{name: list(getattr(self, name)) for name in vars(PatchOptions())})
        texts = (
            (name, c if isinstance(c, str) else documents.dump(c)) for name, c in (self.config or {}).items()
        )
        return options.read(*(from_file(name, Source(f"config {name}", text)) for name, text in texts))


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
def plan(patches: Patches | None = None, **options: Unpack[ChangeOptions]) -> results.PlanResult:
    """Run every check, and say what `apply` would change. Writes nothing; raises `Refused` as it would."""
    request = requests.apply_given((patches or Patches()).read())
    return results.of_plan(pipeline.preview(_session(options), request))


@_masked
def apply(patches: Patches | None = None, **options: Unpack[ChangeOptions]) -> results.ChangeResult:
    """Add patches to the node, or with none, render what is recorded for the node as it is now.

    Raises `Refused` if nothing was changed, and its subclass `NotYet` if the reason passes by itself;
    `RolledBack` if the change failed and was undone; `Stranded` if the scheduler then did not recover.
    """
    request = requests.apply_given((patches or Patches()).read())
    return results.of_change(pipeline.run(_session(options), request))


@_masked
def rollback(revision: int | None = None, **options: Unpack[ChangeOptions]) -> results.ChangeResult:
    """Go back to a revision's patches, by default the previous ones. Raises as `apply` does."""
    session = _session(options)
    number = None if revision is None else operator.index(revision)
    request = requests.rollback(lambda: history.chosen(session.store, number))
    return results.of_change(pipeline.run(session, request))


@_masked
def uninstall(*names: str, **options: Unpack[ChangeOptions]) -> results.ChangeResult:
    """Remove the named patches, or all of them. Raises as `apply` does."""
    return results.of_change(pipeline.run(_session(options), requests.uninstall(names)))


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
    now = look(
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
    return run.simulate(session, (patches or Patches()).read(), inputs)


@_masked
def render(
    patches: Patches, *, kube_version: str, distro: str | None = None, format: str = "config"
) -> RenderResult:
    """The config for a stock node, or a distro's own form of it. Raises `Refused` if it cannot be written."""
    version, given = parse_version(kube_version), patches.read()
    text, findings = rendering.render(distros.ALL, given.patches, version, distro, format)
    return RenderResult(text, [*given.findings, *findings])


@_masked
def validate(file: Value, *, kube_version: str, image: str | None = None) -> ValidationResult:
    """Whether that scheduler would start with the file. Raises `Refused` if the file cannot be read."""
    return validating.validate(os.fspath(file), parse_version(kube_version), image)

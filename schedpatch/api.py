"""The Python API, which the command line calls too. See docs/reference/python-api.md.

Each function does what the command of its name does. Every one raises `Refused` for a bad argument, with
nothing changed. Secrets are masked in results, errors and callbacks.
"""

import functools
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypedDict, TypeVar, overload

from typing_extensions import Unpack

import distros
from schedpatch.host.secrets import mask_all
from schedpatch.model import Finding, SchedpatchError
from schedpatch.model.remedies import PATCHES
from schedpatch.operations import adopt as adopting
from schedpatch.operations import diff as comparing
from schedpatch.operations import history as revisions
from schedpatch.operations import own_presets, patch_folder, requests, results
from schedpatch.operations import prestart as prestarting
from schedpatch.operations import render as rendering
from schedpatch.operations import show as showing
from schedpatch.operations import validate as validating
from schedpatch.operations.arguments import checked
from schedpatch.operations.change import pipeline
from schedpatch.operations.diagnose import detect as detecting
from schedpatch.operations.diagnose import doctor as diagnosing
from schedpatch.operations.diagnose.status import get_status
from schedpatch.operations.patch_input import PatchInput
from schedpatch.operations.patch_options import OPTIONS, File, Files, Patches, as_words, each_of
from schedpatch.operations.results import ChangeResult, PlanResult
from schedpatch.operations.session import Session, open_session, parse_version
from schedpatch.operations.simulate.results import Progress, SimulationResult

PATCH_OPTIONS = OPTIONS
P = ParamSpec("P")
R = TypeVar("R")


class NodeOptions(TypedDict, total=False):
    root: File | None
    offline: bool | None
    distro: str | None
    kube_version: str | None


class ChangeOptions(NodeOptions, total=False):
    method: str | None
    timeout: float | None
    force: bool | None
    canary: bool | None
    standby: bool | None
    progress: Callable[[str], object] | None
    """Called with a line of text as each step begins."""
    on_findings: Callable[[Sequence[Finding]], object] | None
    """Called with what the checks found, before anything is changed."""
    stop: threading.Event | None
    """Setting it, from another thread or a signal handler, rolls the change back."""


def _public(operation: Callable[P, R]) -> Callable[P, R]:
    """Check the arguments, and on the way out fill in the remedies and mask secrets."""

    @functools.wraps(operation)
    def call(*args: Any, **keywords: Any) -> Any:
        patches = next((each for each in (*args, *keywords.values()) if isinstance(each, Patches)), Patches())
        words = [PATCHES] if patches.config else as_words(patches)

        def shown(findings: Sequence[Finding]) -> Any:
            return mask_all([each.filled(words, keywords.get("kube_version")) for each in findings])

        if tell := keywords.get("on_findings"):
            keywords["on_findings"] = lambda findings: tell(shown(findings))
        if progress := keywords.get("progress"):
            keywords["progress"] = lambda step: progress(mask_all(step))
        try:
            result: Any = operation(*args, **keywords)
        except SchedpatchError as error:
            masked = type(error)(*shown(error.findings))
        else:
            return replace(mask_all(result), findings=shown(result.findings))
        raise masked  # Out here, it does not keep the unmasked one as its context.

    return checked(call)


def _session(options: Mapping[str, Any]) -> Session:
    return open_session(distros.ALL, **{name: options[name] for name in options.keys() - {"on_findings"}})


def _read(patches: Patches | None, root: File | None) -> PatchInput:
    return patch_folder.read(patches or Patches(), Path(root or "/"))


def _preview(session: Session, request: requests.Request) -> PlanResult:
    return results.of_plan(pipeline.preview(session, request))


def _execute(session: Session, request: requests.Request, options: ChangeOptions) -> ChangeResult:
    return results.of_change(pipeline.execute(session, request, options.get("on_findings")))


@_public
def plan(patches: Patches | None = None, **options: Unpack[ChangeOptions]) -> PlanResult:
    """Run every check, and say what `apply` would change. Writes nothing; raises `Refused` as it would."""
    request = requests.apply(_read(patches, options.get("root")))
    return _preview(_session(options), request)


@_public
def apply(patches: Patches | None = None, **options: Unpack[ChangeOptions]) -> ChangeResult:
    """Add patches to the node, or with none, render what is recorded for the node as it is now.

    Raises `Refused` if nothing was changed, and its subclass `NotYet` if the reason passes by itself;
    `RolledBack` if the change failed and was undone; `Stranded` if the scheduler then did not recover.
    """
    request = requests.apply(_read(patches, options.get("root")))
    return _execute(_session(options), request, options)


@overload
def rollback(
    revision: int | None = None, *, dry_run: Literal[False] = False, **options: Unpack[ChangeOptions]
) -> ChangeResult: ...
@overload
def rollback(
    revision: int | None = None, *, dry_run: bool, **options: Unpack[ChangeOptions]
) -> ChangeResult | PlanResult: ...
@_public
def rollback(
    revision: int | None = None, *, dry_run: bool = False, **options: Unpack[ChangeOptions]
) -> ChangeResult | PlanResult:
    """Go back to a revision's patches, by default the previous ones. Raises as `apply` does."""
    session = _session(options)
    request = requests.rollback(lambda: revisions.chosen(session.store, revision))
    return _preview(session, request) if dry_run else _execute(session, request, options)


@overload
def uninstall(
    *names: str, dry_run: Literal[False] = False, **options: Unpack[ChangeOptions]
) -> ChangeResult: ...
@overload
def uninstall(*names: str, dry_run: bool, **options: Unpack[ChangeOptions]) -> ChangeResult | PlanResult: ...
@_public
def uninstall(
    *names: str, dry_run: bool = False, **options: Unpack[ChangeOptions]
) -> ChangeResult | PlanResult:
    """Remove the named patches, or all of them. Raises as `apply` does."""
    session, request = _session(options), requests.uninstall(names)
    return _preview(session, request) if dry_run else _execute(session, request, options)


@_public
def adopt(*, dry_run: bool = False, **options: Unpack[ChangeOptions]) -> ChangeResult | PlanResult:
    """Turn the base into patches. Raises as `apply` does."""
    session = _session(options)
    request = adopting.request(session)
    return _preview(session, request) if dry_run else _execute(session, request, options)


@_public
def restart(**options: Unpack[ChangeOptions]) -> ChangeResult:
    """Restart the scheduler, checked and verified. Raises as `apply` does."""
    return _execute(_session(options), requests.restart(), options)


@_public
def detect(**options: Unpack[NodeOptions]) -> detecting.DetectResult:
    """Return the distro, the version and the paths, and the evidence for them."""
    return detecting.detect(_session(options))


@_public
def show(patch: str | None = None, **options: Unpack[NodeOptions]) -> showing.ShowResult:
    """Return the config in force and the source of each setting, or one patch as it was given."""
    session = _session(options)
    return showing.in_force(session) if patch is None else showing.one_patch(session, patch)


@_public
def history(**options: Unpack[NodeOptions]) -> revisions.HistoryResult:
    """Return the node's revisions."""
    return revisions.read(_session(options).host)


@_public
def diff(
    before: int | None = None, after: int | None = None, **options: Unpack[NodeOptions]
) -> comparing.DiffResult:
    """Compare the patches and the config of two revisions. By default, show the last change."""
    return comparing.between(_session(options), before, after)


@_public
def status(
    *,
    cluster: bool = False,
    kubeconfig: File | None = None,
    context: str | None = None,
    **options: Unpack[NodeOptions],
) -> results.StatusResult:
    """Return the node's state. A problem is a finding; `Refused` means that the node could not be read.

    With `cluster`, it works away from a node too, through a kubeconfig.
    """
    names_a_node = any(options.values())
    now = get_status(
        lambda: _session(options),
        cluster=cluster,
        names_a_node=names_a_node,
        kubeconfig=kubeconfig,
        context=context,
    )
    return results.of_status(now)


@_public
def doctor(**options: Unpack[NodeOptions]) -> diagnosing.DoctorResult:
    """Find out why a scheduler is broken, or is not doing what its files say. A fault is a finding."""
    return diagnosing.examine(_session(options))


@_public
def simulate(
    patches: Patches | None = None,
    *,
    snapshot: File | None = None,
    scheduler: File | None = None,
    workload: Files = (),
    stop: threading.Event | None = None,
    on_progress: Progress = lambda step, done, total: None,
    **options: Unpack[NodeOptions],
) -> SimulationResult:
    """Return where pods would go without the patches and with them. Pods that no longer fit are in `lost`."""
    from schedpatch.operations.simulate import run  # Its parsers are slow to import.

    given = _read(patches, options.get("root"))
    files = (None if each is None else os.fspath(each) for each in (snapshot, scheduler))
    inputs = run.Inputs(next(files), next(files), each_of(workload))
    offline = bool(options.get("offline")) or snapshot is not None
    session = _session({**options, "offline": offline, "stop": stop or threading.Event()})
    return run.simulate(session, given, inputs, on_progress)


@_public
def render(
    patches: Patches | None = None,
    *,
    format: str = "config",
    from_node: bool = False,
    **options: Unpack[NodeOptions],
) -> rendering.RenderResult:
    """Return the config for a stock node or for this one, or a distro's own form of it."""
    given = _read(patches, options.get("root"))
    if from_node:
        return rendering.for_this_node(_session(options), given, format)
    return rendering.for_stock_node(
        distros.ALL, given, options.get("kube_version"), options.get("distro"), format
    )


@_public
def validate(file: File, *, kube_version: str, image: str | None = None) -> validating.ValidationResult:
    """Return whether that scheduler would start with the file. Raises `Refused` if it cannot be read."""
    return validating.validate(os.fspath(file), parse_version(kube_version), image)


@_public
def presets(*, root: File = "/") -> own_presets.PresetsResult:
    """Return the known extenders, with the user's own from the node at `root`."""
    return own_presets.with_built_in(Path(root))


def prestart(**options: Unpack[NodeOptions]) -> list[Finding]:
    """Render the config for a k3s or RKE2 server that is about to start. Only systemd's hook calls it."""
    return prestarting.prepare(_session(options))


def formats() -> list[str]:
    return rendering.format_names(distros.ALL)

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
from schedpatch.operations import own_presets, patch_folder, requests, results
from schedpatch.operations.adopt import request as adopt_request
from schedpatch.operations.arguments import checked
from schedpatch.operations.change import pipeline
from schedpatch.operations.diagnose.detect import DetectResult, detect_node
from schedpatch.operations.diagnose.doctor import DoctorResult, examine
from schedpatch.operations.diagnose.status import get_status
from schedpatch.operations.diff import DiffResult, diff_revisions
from schedpatch.operations.explain.results import ExplainResult
from schedpatch.operations.history import HistoryResult, kept_revision, list_revisions, previous_revision
from schedpatch.operations.patch_input import PatchInput
from schedpatch.operations.patch_options import (
    OPTIONS,
    File,
    Files,
    OneOrMore,
    Patches,
    allowed_codes,
    as_arguments,
    each_of,
)
from schedpatch.operations.prestart import run_prestart
from schedpatch.operations.render import RenderResult, for_stock_node, for_this_node, format_names
from schedpatch.operations.repair import run_repair
from schedpatch.operations.rescue import RescueResult, bind_own_pods
from schedpatch.operations.results import ChangeResult, PlanResult
from schedpatch.operations.session import Session, open_session, parse_version
from schedpatch.operations.show import ShowResult, show_config, show_patch
from schedpatch.operations.simulate.results import Progress, SimulationResult
from schedpatch.operations.validate import ValidationResult, validate_file
from schedpatch.simulator.binary import Binary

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
    scheduler: File | None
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
        arguments = [PATCHES] if patches.config else as_arguments(patches)

        def filled(findings: Sequence[Finding]) -> list[Finding]:
            return [each.filled(arguments, keywords.get("kube_version")) for each in findings]

        if on_findings := keywords.get("on_findings"):
            keywords["on_findings"] = lambda findings: on_findings(mask_all(filled(findings)))
        if progress := keywords.get("progress"):
            keywords["progress"] = lambda step: progress(mask_all(step))
        try:
            result: Any = operation(*args, **keywords)
        except SchedpatchError as error:
            masked = type(error)(*mask_all(filled(error.findings)))
        else:
            return mask_all(replace(result, findings=filled(result.findings)))
        raise masked  # Outside `except`, so that the unmasked error is not its context.

    return checked(call)


def _session(options: Mapping[str, Any]) -> Session:
    return open_session(distros.ALL, **{name: options[name] for name in options.keys() - {"on_findings"}})


def _read(patches: Patches | None, root: File | None, *, calls_extenders: bool = True) -> PatchInput:
    return patch_folder.read(patches or Patches(), Path(root or "/"), calls_extenders=calls_extenders)


def _simulating(
    options: NodeOptions, snapshot: File | None, scheduler: File | None, stop: threading.Event | None
) -> Session:
    offline = bool(options.get("offline")) or snapshot is not None
    return _session(
        {**options, "offline": offline, "scheduler": scheduler, "stop": stop or threading.Event()}
    )


def _path(file: File | None) -> str | None:
    return None if file is None else os.fspath(file)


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
    revision: int | None = None,
    *,
    allow: OneOrMore = (),
    dry_run: Literal[False] = False,
    **options: Unpack[ChangeOptions],
) -> ChangeResult: ...
@overload
def rollback(
    revision: int | None = None, *, allow: OneOrMore = (), dry_run: bool, **options: Unpack[ChangeOptions]
) -> ChangeResult | PlanResult: ...
@_public
def rollback(
    revision: int | None = None,
    *,
    allow: OneOrMore = (),
    dry_run: bool = False,
    **options: Unpack[ChangeOptions],
) -> ChangeResult | PlanResult:
    """Go back to a revision's patches, by default the previous ones. Raises as `apply` does."""
    session = _session(options)
    find = previous_revision if revision is None else functools.partial(kept_revision, number=revision)
    request = requests.rollback(lambda: find(session.store), allowed_codes(allow))
    return _preview(session, request) if dry_run else _execute(session, request, options)


@overload
def uninstall(
    *names: str, allow: OneOrMore = (), dry_run: Literal[False] = False, **options: Unpack[ChangeOptions]
) -> ChangeResult: ...
@overload
def uninstall(
    *names: str, allow: OneOrMore = (), dry_run: bool, **options: Unpack[ChangeOptions]
) -> ChangeResult | PlanResult: ...
@_public
def uninstall(
    *names: str, allow: OneOrMore = (), dry_run: bool = False, **options: Unpack[ChangeOptions]
) -> ChangeResult | PlanResult:
    """Remove the named patches, or all of them. Raises as `apply` does."""
    session, request = _session(options), requests.uninstall(names, allowed_codes(allow))
    return _preview(session, request) if dry_run else _execute(session, request, options)


@_public
def adopt(*, dry_run: bool = False, **options: Unpack[ChangeOptions]) -> ChangeResult | PlanResult:
    """Turn the base into patches. Raises as `apply` does."""
    session = _session(options)
    request = adopt_request(session)
    return _preview(session, request) if dry_run else _execute(session, request, options)


@_public
def restart(**options: Unpack[ChangeOptions]) -> ChangeResult:
    """Restart the scheduler, checked and verified. Raises as `apply` does."""
    return _execute(_session(options), requests.restart(), options)


@_public
def detect(**options: Unpack[NodeOptions]) -> DetectResult:
    """Return the distro, the version and the paths, and the evidence for them."""
    return detect_node(_session(options))


@_public
def show(patch: str | None = None, **options: Unpack[NodeOptions]) -> ShowResult:
    """Return the config in force and the source of each setting, or one patch as it was given."""
    session = _session(options)
    return show_config(session) if patch is None else show_patch(session, patch)


@_public
def history(**options: Unpack[NodeOptions]) -> HistoryResult:
    """Return the node's revisions."""
    return list_revisions(_session(options).host)


@_public
def diff(before: int | None = None, after: int | None = None, **options: Unpack[NodeOptions]) -> DiffResult:
    """Compare the patches and the config of two revisions. By default, show the last change."""
    return diff_revisions(_session(options), before, after)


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
    found = get_status(lambda: _session(options), cluster, any(options.values()), kubeconfig, context)
    return results.of_status(found)


@_public
def rescue(*, kubeconfig: File | None = None, context: str | None = None) -> RescueResult:
    """Bind the agents' pods and the uninstall Job without a scheduler. It needs only a kubeconfig."""
    return bind_own_pods(kubeconfig, context)


@_public
def doctor(**options: Unpack[NodeOptions]) -> DoctorResult:
    """Find out why a scheduler is broken, or is not doing what its files say. A fault is a finding."""
    return examine(_session(options))


@_public
def simulate(
    patches: Patches | None = None,
    *,
    snapshot: File | None = None,
    scheduler: File | None = None,
    workload: Files = (),
    without: OneOrMore = (),
    only: OneOrMore = (),
    stop: threading.Event | None = None,
    on_progress: Progress = lambda step, done, total: None,
    **options: Unpack[NodeOptions],
) -> SimulationResult:
    """Return where pods would go without the patches and with them. Pods that no longer fit are in `lost`."""
    from schedpatch.operations.simulate import run  # Its parsers are slow to import.

    given = _read(patches, options.get("root"), calls_extenders=False)
    session = _simulating(options, snapshot, scheduler, stop)
    asked = run.Question(_path(snapshot), each_of(workload), each_of(without), each_of(only))
    return run.simulate(session, given, asked, on_progress)


@_public
def explain(
    pod: str,
    patches: Patches | None = None,
    *,
    snapshot: File | None = None,
    scheduler: File | None = None,
    stop: threading.Event | None = None,
    **options: Unpack[NodeOptions],
) -> ExplainResult:
    """Return why each node turns `[NAMESPACE/]POD` down, or how it scores. `best` is empty if none fits."""
    from schedpatch.operations.explain import run  # Its parsers are slow to import.

    given = _read(patches, options.get("root"), calls_extenders=False)
    return run.explain(_simulating(options, snapshot, scheduler, stop), pod, given, _path(snapshot))


@_public
def render(
    patches: Patches | None = None,
    *,
    format: str = "config",
    from_node: bool = False,
    **options: Unpack[NodeOptions],
) -> RenderResult:
    """Return the config for a stock node or for this one, or a distro's own form of it."""
    given = _read(patches, options.get("root"))
    if from_node:
        return for_this_node(_session(options), given, format)
    return for_stock_node(distros.ALL, given, options.get("kube_version"), options.get("distro"), format)


@_public
def validate(
    file: File,
    *,
    kube_version: str,
    image: str | None = None,
    scheduler_arg: OneOrMore = (),
    scheduler: File | None = None,
) -> ValidationResult:
    """Return whether that scheduler would start with the file. Raises `Refused` if it cannot be read."""
    binary = None if scheduler is None else Binary.given(os.fspath(scheduler))
    return validate_file(os.fspath(file), parse_version(kube_version), image, each_of(scheduler_arg), binary)


@_public
def presets(*, root: File = "/") -> own_presets.PresetsResult:
    """Return the known extenders, with the user's own from the node at `root`."""
    return own_presets.list_presets(Path(root))


def prestart(**options: Unpack[NodeOptions]) -> list[Finding]:
    """Render the config for a k3s or RKE2 server that is about to start. Only systemd's hook calls it."""
    return run_prestart(_session(options))


def repair(**options: Unpack[ChangeOptions]) -> ChangeResult | None:
    """Put the recorded patches back, unless an agent will. Only systemd calls it."""
    change = run_repair(_session(options))
    result: ChangeResult | None = mask_all(results.of_change(change)) if change else None
    return result


def formats() -> list[str]:
    return format_names(distros.ALL)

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
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, TypedDict, TypeVar, overload

from typing_extensions import Unpack

import distros
from schedpatch.host.secrets import mask_all
from schedpatch.model import Finding, SchedpatchError
from schedpatch.model.remedies import PATCHES
from schedpatch.operations import own_presets, patch_folder, requests, results
from schedpatch.operations.adopt import request as adopt_request
from schedpatch.operations.arguments import checked
from schedpatch.operations.change import pipeline
from schedpatch.operations.diagnose import control_plane
from schedpatch.operations.diagnose import status as node_status
from schedpatch.operations.diagnose.detect import DetectResult, detect_node
from schedpatch.operations.diagnose.doctor import DoctorResult, examine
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
from schedpatch.operations.remote.access import Access, view_from
from schedpatch.operations.remote.wait import WaitResult, wait_for
from schedpatch.operations.render import RenderResult, for_stock_node, for_this_node, format_names
from schedpatch.operations.repair import run_repair
from schedpatch.operations.rescue import RescueResult, bind_own_pods
from schedpatch.operations.results import ChangeResult, PlanResult
from schedpatch.operations.session import Session, open_session, parse_version
from schedpatch.operations.show import ShowResult, show_config, show_patch
from schedpatch.operations.simulate.results import Progress, SimulationResult
from schedpatch.operations.validate import ValidationResult, validate_file
from schedpatch.simulator.binary import Binary

if TYPE_CHECKING:
    from schedpatch.cluster.view import View
    from schedpatch.operations.remote.published import Published
    from schedpatch.operations.simulate.sources import Source

PATCH_OPTIONS = OPTIONS
CLUSTER_OPTIONS = ("cluster", "kubeconfig", "context", "node")
P = ParamSpec("P")
R = TypeVar("R")


class NodeOptions(TypedDict, total=False):
    root: File | None
    offline: bool | None
    distro: str | None
    kube_version: str | None


class ClusterOptions(NodeOptions, total=False):
    cluster: bool | None
    """Read the cluster, by a kubeconfig unless this is one of its nodes. The next two imply it."""
    kubeconfig: File | None
    context: str | None


class ReadOptions(ClusterOptions, total=False):
    node: str | None
    """The node whose published config is read, in place of the leader. It implies `cluster`."""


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
    names = options.keys() - {"on_findings", *CLUSTER_OPTIONS}
    return open_session(distros.ALL, **{name: options[name] for name in names})


def _ask_cluster(options: Mapping[str, Any], on_node: Callable[[], R], elsewhere: Callable[["View"], R]) -> R:
    access = Access(options.get("kubeconfig"), options.get("context"))
    names_a_node = any(map(options.get, NodeOptions.__annotations__))
    return access.on_node_or_not(on_node, elsewhere, names_a_node=names_a_node)


def _is_for_cluster(options: Mapping[str, Any]) -> bool:
    return any(options.get(name) not in (None, False) for name in CLUSTER_OPTIONS)


def _from_cluster(options: ReadOptions, read: Callable[["View"], R]) -> R:
    def with_node_credentials() -> R:
        with view_from(_session(options)) as view:
            return read(view)

    return _ask_cluster(options, with_node_credentials, read)


def _published(view: "View", options: ReadOptions) -> "Published":
    from schedpatch.operations.remote.published import Published

    return Published.read(view, options.get("node"))


def _read(patches: Patches | None, root: File | None, *, calls_extenders: bool = True) -> PatchInput:
    return patch_folder.read(patches or Patches(), Path(root or "/"), calls_extenders=calls_extenders)


def _simulating(
    ask: Callable[["Source"], R],
    options: ReadOptions,
    snapshot: File | None,
    scheduler: File | None,
    stop: threading.Event | None,
) -> R:
    from schedpatch.operations.simulate.sources import Source

    def source(published: "Published | None" = None) -> Source:
        offline = bool(options.get("offline") or published) or snapshot is not None
        choices = {"offline": offline, "scheduler": scheduler, "stop": stop or threading.Event()}
        return Source(_session({**options, **choices}), _path(snapshot), published)

    def of_cluster(view: "View") -> R:
        return ask(source(_published(view, options)))

    if not _is_for_cluster(options):
        return ask(source())
    return _from_cluster(options, of_cluster)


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
    request = requests.apply(_read(patches, options.get("root")).without_previews())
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
def show(patch: str | None = None, **options: Unpack[ReadOptions]) -> ShowResult:
    """Return the config in force and the source of each setting, or one patch as it was given."""
    if _is_for_cluster(options):
        return _from_cluster(options, lambda view: _published(view, options).show(patch))
    session = _session(options)
    return show_config(session) if patch is None else show_patch(session.store.state().patches, patch)


@_public
def history(**options: Unpack[ReadOptions]) -> HistoryResult:
    """Return the node's revisions."""
    if _is_for_cluster(options):
        return _from_cluster(options, lambda view: _published(view, options).history())
    return list_revisions(_session(options).host)


@_public
def diff(before: int | None = None, after: int | None = None, **options: Unpack[ReadOptions]) -> DiffResult:
    """Compare the patches and the config of two revisions. By default, show the last change."""
    if _is_for_cluster(options):
        return _from_cluster(options, lambda view: _published(view, options).diff(before, after))
    return diff_revisions(_session(options), before, after)


@_public
def status(**options: Unpack[ClusterOptions]) -> results.StatusResult:
    """Return the node's or the cluster's state. A problem is a finding; `Refused` means it is not known."""
    if _is_for_cluster(options):
        return _ask_cluster(
            options,
            lambda: results.of_status(node_status.of_cluster(_session(options))),
            lambda view: results.of_status(control_plane.examine(view, view.members())),
        )
    return results.of_status(node_status.of_node(_session(options)))


@_public
def wait(
    *names: str,
    timeout: float = 300,
    kubeconfig: File | None = None,
    context: str | None = None,
    progress: Callable[[str], object] = lambda step: None,
) -> WaitResult:
    """Wait until the SchedulerPatches, by default all, are in force or previewed. A failure is a finding."""
    with Access(kubeconfig, context).view("cannot list SchedulerPatches") as view:
        return wait_for(view, names, timeout, progress)


@_public
def rescue(*, kubeconfig: File | None = None, context: str | None = None) -> RescueResult:
    """Bind the agents' pods and the uninstall Job without a scheduler. It needs only a kubeconfig."""
    return bind_own_pods(Access(kubeconfig, context))


@_public
def doctor(**options: Unpack[ReadOptions]) -> DoctorResult:
    """Find out why a scheduler is broken, or is not doing what its files say. A fault is a finding."""
    if _is_for_cluster(options):
        from schedpatch.operations.remote import doctor as of_cluster  # Its parsers are slow to import.

        return _from_cluster(options, lambda view: of_cluster.examine(view, options.get("node")))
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
    **options: Unpack[ReadOptions],
) -> SimulationResult:
    """Return where pods would go without the patches and with them. Pods that no longer fit are in `lost`."""
    from schedpatch.operations.simulate import run  # Its parsers are slow to import.

    given = _read(patches, options.get("root"), calls_extenders=False)
    asked = run.Question(each_of(workload), each_of(without), each_of(only))
    ask = functools.partial(run.simulate, given=given, asked=asked, progress=on_progress)
    return _simulating(ask, options, snapshot, scheduler, stop)


@_public
def explain(
    pod: str,
    patches: Patches | None = None,
    *,
    snapshot: File | None = None,
    scheduler: File | None = None,
    stop: threading.Event | None = None,
    **options: Unpack[ReadOptions],
) -> ExplainResult:
    """Return why each node turns `[NAMESPACE/]POD` down, or how it scores. `best` is empty if none fits."""
    from schedpatch.operations.explain import run  # Its parsers are slow to import.

    given = _read(patches, options.get("root"), calls_extenders=False)
    return _simulating(lambda source: run.explain(source, pod, given), options, snapshot, scheduler, stop)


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

"""Options that several commands share, and the decorator that every command has."""

import contextlib
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

import typer

from schedpatch import Patches, api
from schedpatch.cli import output, progress, remedies
from schedpatch.config import presets
from schedpatch.model import refusal


def option(metavar: str, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False, **more)


Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Log and time every step on stderr.")]
Method = Annotated[str | None, option("unit|drop-in", "How to wire k3s. Recorded, then reused.")]
Force = Annotated[bool, typer.Option("--force", help="Go ahead despite the refusals that can be forced.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the plan, and write nothing.")]
Scheduler = Annotated[
    str | None, option("BINARY", "A kube-scheduler to run where the node has none, as on k3s.")
]
Snapshot = Annotated[
    str | None, option("FILE", "Use this output of `kubectl get -o json` or `yaml`, and no node.")
]
Allow = Annotated[list[str] | None, option("CODE", api.PATCH_OPTIONS["allow"].help)]
Kubeconfig = Annotated[str | None, option("FILE", "The kubeconfig, if not the one that kubectl uses.")]
Context = Annotated[str | None, option("NAME", "The kubeconfig's context.")]
Root = Annotated[Path | None, option("DIR", "Where the node's / is mounted.", readable=False)]
_PatchDir = Annotated[
    list[Path] | None, option("DIR", "Also the *.yaml, *.json and patches.conf here.", readable=False)
]
_Prune = Annotated[bool, typer.Option("--prune", help="Remove the command line's other patches.")]


@dataclass
class NodeFlags:
    root: Root = None
    offline: Annotated[
        bool, typer.Option("--offline", help="Use files only: no restart, probe or command.")
    ] = False
    distro: Annotated[str | None, option("NAME", "The distro, where it is not the one detected.")] = None
    kube_version: Annotated[str | None, option("V", "The Kubernetes version, such as 1.34.")] = None


@dataclass
class ClusterFlags:
    cluster: Annotated[
        bool, typer.Option("--cluster", help="Read the cluster: by a kubeconfig, unless this is its node.")
    ] = False
    kubeconfig: Kubeconfig = None
    context: Context = None
    node: Annotated[
        str | None, option("NAME", "Read this node's config in the cluster, not the leader's.")
    ] = None


@dataclass
class RestartFlags:
    timeout: Annotated[
        float | None, option("SECONDS", "How long the scheduler may take to come back: 60, or 180 on k3s.")
    ] = None
    canary: Annotated[bool, typer.Option(help="Prove the new scheduler with a pod that never runs.")] = True
    standby: Annotated[bool, typer.Option(help="Have a second scheduler place pods meanwhile.")] = True


@dataclass
class ChangeFlags:
    force: Force = False
    as_json: Json = False


def command(
    *, changes: bool = False, logs_json: bool = False, without: tuple[str, ...] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Make a function a command: add --verbose, and turn an error into a message and an exit status.

    A parameter of type `Patches`, or one of the dataclasses above, stands for that group's options.
    """

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        own = inspect.signature(function).parameters.values()
        groups = {each: [m for m in _options_for(each) if m.name not in without] for each in own}

        @functools.wraps(function)
        def run(typer_context: typer.Context, verbose: bool, **values: Any) -> None:
            remedies.CURRENT.set(remedies.Invocation.of(typer_context))
            as_json = values.get("as_json", False)
            log = progress.verbose(as_json=as_json or logs_json) if verbose else contextlib.nullcontext()
            with log, output.handle_errors(as_json, changes=changes):
                function(**{each.name: _argument(each, options, values) for each, options in groups.items()})

        parameters = [
            _parameter("typer_context", typer.Context, None),
            *(each.replace(kind=each.KEYWORD_ONLY) for options in groups.values() for each in options),
            _parameter("verbose", Verbose, False),
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


def _options_for(parameter: Parameter) -> list[Parameter]:
    """Return the options that one of a command's parameters stands for."""
    if parameter.annotation in (NodeFlags, ClusterFlags, RestartFlags, ChangeFlags):
        return list(inspect.signature(parameter.annotation).parameters.values())
    if parameter.annotation is not Patches:
        return [parameter]
    options = []
    for name, each in api.PATCH_OPTIONS.items():
        names = ("--file", "-f") if name == "file" else ()
        complete = _preset_names if name == "extender" else None
        typed = option(each.metavar, each.help, *names, autocompletion=complete)
        options.append(_parameter(name, Annotated[list[str] | None, typed], None))
    return [*options, _parameter("patch_dir", _PatchDir, None), _parameter("prune", _Prune, False)]


def _argument(parameter: Parameter, options: list[Parameter], values: dict[str, Any]) -> Any:
    given = {each.name: values[each.name] for each in options}
    if parameter.annotation is Patches:
        # Accept a list so as to refuse a second folder, which would otherwise silently replace the first.
        given["patch_dir"], *more = given["patch_dir"] or [None]
        if more:
            remedy = "Give one folder, and any other files with -f."
            raise refusal("bad-option", "is given more than once", where="--patch-dir", remedy=remedy)
    return given[parameter.name] if options == [parameter] else parameter.annotation(**given)


def _parameter(name: str, annotation: object, default: object) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


def _preset_names(incomplete: str) -> list[str]:
    return [preset.name for preset in presets.catalog() if preset.name.startswith(incomplete)]

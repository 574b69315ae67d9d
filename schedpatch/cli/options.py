"""Options that several commands share, in groups that a command takes as one parameter."""

import contextlib
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

import typer

from schedpatch.cli import progress, remedies
from schedpatch.config import presets
from schedpatch.model import refusal
from schedpatch.operations import patch_folder
from schedpatch.operations.patch_options import PatchInput, PatchOptions
from schedpatch.operations.session import Session, open_session


def _preset_names(incomplete: str) -> list[str]:
    return [preset.name for preset in presets.catalog() if preset.name.startswith(incomplete)]


def _option(metavar: str, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False, **more)


LOG_JSON = ("agent", "await_retirement", "await_input")
Many = list[str] | None
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Log and time every step on stderr.")]
Method = Annotated[str | None, _option("unit|drop-in", "How to wire k3s. Recorded, then reused.")]
Force = Annotated[
    bool, typer.Option("--force", help="Go ahead despite the refusals that say they can be forced.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the plan, and write nothing.")]
Standby = Annotated[bool, typer.Option(help="Have a second scheduler place pods during the restart.")]
Canary = Annotated[bool, typer.Option(help="Prove the restarted scheduler with a real pod that never runs.")]
Timeout = Annotated[
    float | None, _option("SECONDS", "How long the scheduler may take to come back: 60, or 180 on k3s.")
]
Root = Annotated[Path, _option("DIR", "Where the node's / is mounted.", readable=False)]
Offline = Annotated[bool, typer.Option("--offline", help="Use files only: no restart, probe or command.")]
RequiredVersion = Annotated[str, _option("V", "The Kubernetes version, such as 1.34.")]


@dataclass
class Patches:
    extender: Annotated[
        Many,
        _option("NAME[=URL]", "Add a preset extender, or your own at URL.", autocompletion=_preset_names),
    ] = None
    file: Annotated[
        Many,
        _option(
            "[NAME=]FILE",
            "A whole or partial config of any version, or a Policy; - is standard input.",
            "--file",
            "-f",
        ),
    ] = None
    scoring: Annotated[Many, _option("STRATEGY", "pack, most-allocated or least-allocated.")] = None
    spread: Annotated[Many, _option("KEY[:MAXSKEW]", "Spread pods over this topology key by default.")] = None
    image: Annotated[Many, _option("REF", "Run another scheduler build.")] = None
    scheduler_arg: Annotated[Many, _option("FLAG=VALUE", "Give the scheduler an extra flag.")] = None
    binary: Annotated[Many, _option("PATH", "Where that image keeps its scheduler.")] = None
    mount: Annotated[
        Many, _option("PATH[:IN_POD]", "Let the scheduler read this file or folder of the node's.")
    ] = None
    set: Annotated[
        Many, _option("NAME.FIELD=VALUE", "Change one setting of an extender: csi.httpTimeout=5s.")
    ] = None

    @property
    def options(self) -> PatchOptions:
        return PatchOptions(**{name: values or [] for name, values in vars(self).items()})


@dataclass(frozen=True)
class Folder:
    patch_dir: Annotated[
        list[Path] | None, _option("DIR", "Also the *.yaml, *.json and patches.conf here.", readable=False)
    ] = None
    prune: Annotated[bool, typer.Option("--prune", help="Remove the command line's other patches.")] = False

    def read(self, patches: Patches, node: "OnNode") -> PatchInput:
        return patch_folder.read(patches.options, self.path, root=node.root, prune=self.prune)

    @property
    def path(self) -> Path | None:
        """A list is taken only to be refused, since the last would otherwise win and prune the others'."""
        if len(given := self.patch_dir or []) > 1:
            remedy = "Give one folder, and any other files with -f."
            raise refusal("bad-option", "is given more than once", where="--patch-dir", remedy=remedy)
        return given[0] if given else None


NO_FOLDER = Folder()


@dataclass
class OnNode:
    context: typer.Context
    root: Root = Path("/")
    offline: Offline = False
    distro: Annotated[str | None, _option("NAME", "Which distro, if the node has signs of two.")] = None
    kube_version: Annotated[
        str | None, _option("V", "Use this Kubernetes version, not the one detected.")
    ] = None

    @property
    def is_named(self) -> bool:
        return self != OnNode(self.context)

    def session(self, **choices: Any) -> Session:
        choices |= {name: value for name, value in vars(self).items() if name != "context"}
        return open_session(self.context.obj, **choices)


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer a group's fields as options, and hand them to the command as that group.

    Every command also gets --verbose here, and its arguments are kept for remedies to repeat.
    """
    groups = {
        name: hint for name, hint in command.__annotations__.items() if hint in (Patches, Folder, OnNode)
    }
    parameters = []
    for name, parameter in inspect.signature(command).parameters.items():
        members = inspect.signature(groups[name]).parameters.values() if name in groups else [parameter]
        parameters += [each.replace(kind=each.KEYWORD_ONLY) for each in members]
    parameters.append(Parameter("verbose", Parameter.KEYWORD_ONLY, default=False, annotation=Verbose))

    if not (takes_context := any(each.name == "context" for each in parameters)):
        parameters.append(
            Parameter("context", Parameter.KEYWORD_ONLY, default=None, annotation=typer.Context)
        )

    @functools.wraps(command)
    def flattened(verbose: bool = False, **values: Any) -> None:
        context: Any = values.get("context") if takes_context else values.pop("context", None)
        remedies.CURRENT.set(remedies.Invocation.of(context) if hasattr(context, "params") else None)
        built = {
            name: group(**{key: values.pop(key) for key in group.__annotations__})
            for name, group in groups.items()
        }
        as_json = values.get("as_json", command.__name__ in LOG_JSON)
        with progress.verbose(as_json=as_json) if verbose else contextlib.nullcontext():
            command(**values, **built)

    flattened.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flattened.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return flattened

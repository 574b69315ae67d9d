"""`render` and `presets`."""

from pathlib import Path
from typing import Annotated

import typer

from schedpatch.cli import output
from schedpatch.cli.options import (
    NO_FOLDER,
    Folder,
    Json,
    Offline,
    OnNode,
    Patches,
    Root,
    grouped,
)
from schedpatch.config import documents
from schedpatch.config.presets import catalog
from schedpatch.operations import own_presets
from schedpatch.operations import render as rendering


@grouped
def render(
    context: typer.Context,
    patches: Patches,
    kube_version: Annotated[
        str | None, typer.Option(metavar="V", help="The Kubernetes version, such as 1.34.")
    ] = None,
    distro: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose paths to use; kubeadm's by default.")
    ] = None,
    form: Annotated[
        str,
        typer.Option(
            "--format",
            metavar="F",
            help="config, policy, extenders, rbac, kubeadm, kubeadm-patches, kubespray, kops or openshift.",
        ),
    ] = "config",
    *,
    folder: Folder = NO_FOLDER,
    from_node: Annotated[
        bool, typer.Option("--from-node", help="Start from this node's base and recorded patches.")
    ] = False,
    root: Root = Path("/"),
    offline: Offline = False,
    as_json: Json = False,
) -> None:
    """Print the config, or a distro's own form of it, on standard output.

    \b
    Examples:
      schedpatch render --extender csi --kube-version 1.34
      schedpatch render --extender csi --kube-version 1.34 --format kubeadm
      schedpatch render -f old-policy.json --kube-version 1.34 --distro k3s
      sudo schedpatch render --from-node --format kubeadm-patches
    """
    with output.reporting(as_json):
        node = OnNode(context, root, offline, distro, kube_version)
        given, on_node = folder.read(patches, node), node.session if from_node else None
        result = rendering.asked_for(context.obj, on_node, given, kube_version, distro, form)
        if as_json:
            output.result(result)
        else:
            output.findings(result.findings)
            output.write(result.text.removesuffix("\n"))  # Not masked: this is the file itself.


@grouped
def presets(as_json: Json = False, root: Root = Path("/")) -> None:
    """List the known extenders and their settings, with your own from /etc/schedpatch/presets.

    \b
    Example:
      schedpatch presets
    """
    own = own_presets.read(root)
    known = catalog(own.usable.values())
    problems = [
        *own.warnings,
        *(each.as_warning() for error in own.broken.values() for each in error.findings),
    ]
    if as_json:
        output.document(problems, presets=[vars(preset) for preset in known])
        return
    output.findings(problems)
    for preset in known:
        output.say(f"{preset.name}: {preset.summary}", colour="cyan")
        for line in (*documents.dump(preset.extender).splitlines(), *(f"# {note}" for note in preset.notes)):
            output.say(f"  {line}")
        output.say()

"""`render` and `presets`, which need no node."""

from typing import Annotated

import typer

from schedpatch.cli import output
from schedpatch.cli.options import Json, Patches, RequiredVersion, grouped
from schedpatch.config import documents
from schedpatch.config.presets import catalog
from schedpatch.operations import render as rendering
from schedpatch.operations.session import parse_version


@grouped
def render(
    context: typer.Context,
    patches: Patches,
    kube_version: RequiredVersion,
    distro: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose paths to use; kubeadm's by default.")
    ] = None,
    form: Annotated[
        str,
        typer.Option(
            "--format",
            metavar="F",
            help="config, policy, extenders, rbac, kubeadm, kubespray, kops or openshift.",
        ),
    ] = "config",
) -> None:
    """Print the config, or a distro's own form of it, on standard output.

    \b
    Examples:
      schedpatch render --extender csi --kube-version 1.34
      schedpatch render --extender csi --kube-version 1.34 --format kubeadm
      schedpatch render -f old-policy.json --kube-version 1.34 --distro k3s
    """
    with output.reporting(patches=str(patches.options)):
        version, given = parse_version(kube_version), patches.options.read()
        text, findings = rendering.render(context.obj, given.patches, version, distro, form)
        output.findings([*given.findings, *findings])
        output.write(text.removesuffix("\n"))  # Not masked: this is the file itself.


@grouped
def presets(as_json: Json = False) -> None:
    """List the built-in extenders and their settings.

    \b
    Example:
      schedpatch presets
    """
    if as_json:
        output.document(presets=[vars(preset) for preset in catalog()])
        return
    for preset in catalog():
        output.say(f"{preset.name}: {preset.summary}", colour="cyan")
        for line in (*documents.dump(preset.extender).splitlines(), *(f"# {note}" for note in preset.notes)):
            output.say(f"  {line}")
        output.say()

"""`render`, `validate` and `presets`, which need no node."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from schedpatch.cli import output
from schedpatch.cli.options import Json, Patches, RequiredVersion, grouped, parse_version
from schedpatch.config import documents
from schedpatch.config.presets import catalog
from schedpatch.config.validate import validate as validate_source
from schedpatch.model import Refused, Source, errors_in
from schedpatch.operations import render as rendering
from schedpatch.operations.patch_options import read_source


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


def validate(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A config or a Policy; - is standard input.")],
    kube_version: RequiredVersion,
    image: Annotated[
        str | None, typer.Option(metavar="REF", help="The scheduler's image, if not the stock one.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Would that scheduler start with this file as it stands? Exits 1 if not. Converts nothing.

    \b
    Example:
      schedpatch validate scheduler-config.yaml --kube-version 1.34
    """

    def read_named(path: str) -> Source | None:
        try:
            return read_source(str(Path(file).parent / path))
        except Refused:
            return None

    with output.reporting(as_json):
        version = parse_version(kube_version)
        findings = validate_source(read_source(file), version, image=image, read=read_named)
        valid = not errors_in(findings)
        if as_json:
            output.document(findings, valid=valid, kubeVersion=str(version))
        else:
            output.findings(findings, as_result=True)
            verdict = "would start" if valid else "would not start"
            output.say(
                f"kube-scheduler 1.{version.minor} {verdict} with {file}.", colour="green" if valid else "red"
            )
        if not valid:
            raise typer.Exit(1)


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

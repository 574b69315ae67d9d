"""`validate`."""

from typing import Annotated

import typer

from schedpatch.cli import output
from schedpatch.cli.options import Json, RequiredVersion, grouped
from schedpatch.operations import validate as validating
from schedpatch.operations.session import parse_version


@grouped
def validate(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A config, a Policy or a patch; - is standard input.")
    ],
    kube_version: RequiredVersion,
    image: Annotated[
        str | None, typer.Option(metavar="REF", help="The scheduler's image, if not the stock one.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Would that scheduler start with this file as it stands? Exits 1 if not.

    A whole config is not converted. A partial one, or one in a ConfigMap, is judged as `apply -f` takes it.

    \b
    Example:
      schedpatch validate scheduler-config.yaml --kube-version 1.34
    """
    with output.reporting(as_json):
        version = parse_version(kube_version)
        result = validating.validate(file, version, image)
        if as_json:
            output.result(result)
        else:
            output.findings(result.findings, as_result=True)
            verdict, colour = ("would start", "green") if result.valid else ("would not start", "red")
            how = " as a patch" if any(each.code == "as-patch" for each in result.findings) else ""
            output.say(f"kube-scheduler 1.{version.minor} {verdict} with {file}{how}.", colour=colour)
        output.exit_on(result.findings)

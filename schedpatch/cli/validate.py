"""`validate`."""

from typing import Annotated

import typer

from schedpatch import api
from schedpatch.cli import output
from schedpatch.cli.options import Json, command, option


@command()
def validate(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A config, a Policy or a patch; - is standard input.")
    ],
    kube_version: Annotated[str, option("V", "The Kubernetes version, such as 1.34.")],
    image: Annotated[str | None, option("REF", "The scheduler's image, if not the stock one.")] = None,
    as_json: Json = False,
) -> None:
    """Check whether that version's scheduler would start with this file. Exits 1 if not.

    A whole config is not converted. A partial one, or one in a ConfigMap, is judged as `apply -f` takes it.

    \b
    Example:
      schedpatch validate scheduler-config.yaml --kube-version 1.34
    """
    result = api.validate(file, kube_version=kube_version, image=image)
    if as_json:
        output.print_json(result)
    else:
        output.findings(result.findings, as_result=True)
        verdict, colour = ("would start", "green") if result.valid else ("would not start", "red")
        how = " as a patch" if any(each.code == "as-patch" for each in result.findings) else ""
        minor = result.kube_version.rpartition(".")[0]
        output.say(f"kube-scheduler {minor} {verdict} with {file}{how}.", colour=colour)
    output.exit_if_errors(result.findings)

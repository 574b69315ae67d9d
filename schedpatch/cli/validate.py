"""`validate`."""

from typing import Annotated

import typer

from schedpatch import ValidationResult, api
from schedpatch.cli import output
from schedpatch.cli.options import Json, command, option


@command()
def validate(
    file: Annotated[
        str,
        typer.Argument(metavar="FILE", help="A config, a patch or SchedulerPatches; - is standard input."),
    ],
    kube_version: Annotated[str, option("V", "The Kubernetes version, such as 1.34.")],
    image: Annotated[str | None, option("REF", "The scheduler's image, if not the stock one.")] = None,
    scheduler_arg: Annotated[list[str] | None, option("FLAG=VALUE", "A flag that the scheduler has.")] = None,
    scheduler: Annotated[str | None, option("BINARY", "Have this kube-scheduler judge the file too.")] = None,
    as_json: Json = False,
) -> None:
    """Check whether that version's scheduler would start with this file. Exits 1 if not.

    A whole config is not converted, also inside another file. A partial one is judged as `apply -f` takes it.

    \b
    Example:
      schedpatch validate scheduler-config.yaml --kube-version 1.34
    """
    result = api.validate(
        file, kube_version=kube_version, image=image, scheduler_arg=scheduler_arg, scheduler=scheduler
    )
    if as_json:
        output.print_json(result)
    else:
        output.findings(result.findings, as_result=True)
        _print_verdict(result, file)
    output.exit_if_errors(result.findings)


def _print_verdict(result: ValidationResult, file: str) -> None:
    codes = {each.code for each in result.findings}
    scheduler = f"kube-scheduler {result.kube_version.rpartition('.')[0]}"
    subject = f"{file} as a patch" if "as-patch" in codes else file
    if result.valid is None:
        output.say(f"It is not known whether {scheduler} starts with {subject}.", colour="yellow")
    elif "as-resource" in codes:
        verdict, colour = ("accept", "green") if result.valid else ("refuse", "red")
        output.say(f"The agents of a stock {scheduler} would {verdict} {file}.", colour=colour)
    elif "no-config" not in codes:
        verdict, colour = ("would start", "green") if result.valid else ("would not start", "red")
        output.say(f"{scheduler} {verdict} with {subject}.", colour=colour)

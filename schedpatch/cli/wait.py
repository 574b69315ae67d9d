"""`wait`."""

from typing import Annotated

import typer

from schedpatch import api
from schedpatch.cli import output
from schedpatch.cli.options import Context, Json, Kubeconfig, command
from schedpatch.cli.progress import Steps


@command()
def wait(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="By default all, and deleted ones.")
    ] = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", min=0, help="When to give up.")] = 300,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    as_json: Json = False,
) -> None:
    """Wait until SchedulerPatches are in force, or print their previews. Exits 1 as soon as one is refused.

    \b
    Example:
      kubectl apply -f pack.yaml
      kubectl schedpatch wait pack
    """
    with Steps(as_json=as_json) as steps:
        result = api.wait(
            *names or (), timeout=timeout, kubeconfig=kubeconfig, context=context, progress=steps
        )
    if as_json:
        output.print_json(result)
    else:
        for each in result.resources:
            if each.diff:
                output.say(f"The preview of {each.name}:")
                output.diff(each.diff)
            output.workloads(each.workloads, "would lose")
            if each.state == "ready":
                output.say(f"{each.name} is in force.", colour="green")
            elif each.state == "previewed":
                effect = "be accepted" if each.diff else "leave the config as it is"
                output.say(
                    f"{each.name} would {effect}. It is a preview, so nothing was changed.", colour="green"
                )
        if result.ok and not result.resources:
            output.say("There is no SchedulerPatch, and no node has one.")
        output.findings(result.findings, as_result=True)
    output.exit_if_errors(result.findings)

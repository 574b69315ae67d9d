"""`rescue`."""

from pathlib import Path
from typing import Annotated

from schedpatch import api
from schedpatch.cli import output
from schedpatch.cli.options import Json, command, option


@command()
def rescue(
    kubeconfig: Annotated[Path | None, option("FILE", "By default, the one that kubectl uses.")] = None,
    context: Annotated[str | None, option("NAME", "The kubeconfig's context.")] = None,
    as_json: Json = False,
) -> None:
    """Start the agents' Pending pods without a scheduler, so that they can remove the patch that blocks it.

    \b
    Example:
      kubectl delete schedulerpatch acme-storage
      schedpatch rescue
    """
    result = api.rescue(kubeconfig=kubeconfig, context=context)
    if as_json:
        output.print_json(result)
        return
    for pod, node in result.bound.items():
        output.say(f"Bound {pod} to {node}.")
    if not result.bound:
        output.say("None of schedpatch's pods is waiting for a node.")

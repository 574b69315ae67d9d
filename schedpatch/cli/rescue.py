"""`rescue`."""

from schedpatch import api
from schedpatch.cli import output
from schedpatch.cli.options import Context, Json, Kubeconfig, command


@command()
def rescue(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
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

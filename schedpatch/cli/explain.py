"""`explain`."""

from typing import Annotated

import typer

from schedpatch import Patches, api
from schedpatch.cli import output
from schedpatch.cli.options import ClusterFlags, Json, NodeFlags, Scheduler, Snapshot, command, option


@command()
def explain(
    pod: Annotated[str, typer.Argument(metavar="[NAMESPACE/]POD", show_default=False)],
    patches: Patches,
    node: NodeFlags,
    remote: ClusterFlags,
    namespace: Annotated[str | None, option("NAME", "The pod's namespace.", "--namespace", "-n")] = None,
    snapshot: Snapshot = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Show why a pod is Pending, or why it goes where it does. Changes nothing.

    A real scheduler judges every node for it, with any patches that are given. Exits 1 if none fits.

    \b
    Examples:
      sudo schedpatch explain shop/db-0
      sudo schedpatch explain shop/db-0 --scoring pack
      kubectl schedpatch explain shop/db-0 --scheduler ./kube-scheduler
      schedpatch explain shop/db-0 --snapshot cluster.json --scheduler ./kube-scheduler
    """
    from schedpatch.cli import verdicts  # It is slow to import, and no other command needs it.

    name = f"{namespace}/{pod}" if namespace and "/" not in pod else pod
    result = api.explain(name, patches, snapshot=snapshot, scheduler=scheduler, **vars(node), **vars(remote))
    if as_json:
        output.print_json(result)
    else:
        verdicts.show(result)
        output.findings(result.findings)
    if not result.best:
        raise typer.Exit(1)

"""`simulate`."""

from typing import Annotated

import typer

from schedpatch import Patches, api
from schedpatch.cli import output, progress
from schedpatch.cli.options import ClusterFlags, Json, NodeFlags, Scheduler, Snapshot, command, option


@command()
def simulate(
    patches: Patches,
    node: NodeFlags,
    remote: ClusterFlags,
    snapshot: Snapshot = None,
    scheduler: Scheduler = None,
    workload: Annotated[
        list[str] | None,
        option("FILE", "Keep today's pods, and add the workloads in this file or folder."),
    ] = None,
    without: Annotated[
        list[str] | None, option("NODE|KEY=VALUE", "Take these nodes away, and place their pods elsewhere.")
    ] = None,
    only: Annotated[
        list[str] | None, option("KEY=VALUE", "Place only the pods of the nodes with this label.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show where pods would go, before and after the patches. Changes nothing.

    A real scheduler places the cluster's pods again, in memory. Exits 1 if some no longer fit.

    \b
    Examples:
      sudo schedpatch simulate --scoring pack
      sudo schedpatch simulate --scoring pack --workload web.yaml
      sudo schedpatch simulate --without topology.kubernetes.io/zone=eu-west-1a
      kubectl schedpatch simulate -f patch.yaml --scheduler ./kube-scheduler
      kubectl get nodes,pods,replicasets,statefulsets,services,pvc,pv,storageclasses -A -o json >cluster.json
      schedpatch simulate --scoring pack --snapshot cluster.json --scheduler ./kube-scheduler
    """
    from schedpatch.cli import picture  # It is slow to import, and no other command needs it.

    with progress.counted(as_json=as_json) as bar:
        result = api.simulate(
            patches,
            snapshot=snapshot,
            scheduler=scheduler,
            workload=workload,
            without=without,
            only=only,
            on_progress=bar,
            **vars(node),
            **vars(remote),
        )
    if as_json:
        output.print_json(result)
    else:
        output.findings(result.findings)
        picture.show(result)
    if result.lost:
        raise typer.Exit(1)

"""`simulate`."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Annotated

import typer

from schedpatch import Patches, api
from schedpatch.cli import output
from schedpatch.cli.options import Json, NodeFlags, Scheduler, Snapshot, command, option
from schedpatch.host import trace


@command()
def simulate(
    patches: Patches,
    node: NodeFlags,
    snapshot: Snapshot = None,
    scheduler: Scheduler = None,
    workload: Annotated[
        list[str] | None,
        option("FILE", "Keep today's pods, and add these Deployments, StatefulSets, Jobs or Pods."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show where pods would go, before and after the patches. Changes nothing.

    A real scheduler places the cluster's pods again, in memory. Exits 1 if some no longer fit.

    \b
    Examples:
      sudo schedpatch simulate --scoring pack
      sudo schedpatch simulate --scoring pack --workload web.yaml
      kubectl get nodes,pods,replicasets,statefulsets,services,pvc,pv,storageclasses -A -o json >cluster.json
      schedpatch simulate --scoring pack --snapshot cluster.json --scheduler ./kube-scheduler
    """
    from schedpatch.cli import picture  # It is slow to import, and no other command needs it.

    with _progress_bar() as bar:
        result = api.simulate(
            patches, snapshot=snapshot, scheduler=scheduler, workload=workload, on_progress=bar, **vars(node)
        )
    if as_json:
        output.print_json(result)
    else:
        output.findings(result.findings)
        picture.show(result)
    if result.lost:
        raise typer.Exit(1)


@contextlib.contextmanager
def _progress_bar() -> Iterator[Callable[[str, int, int | None], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TimeElapsedColumn

    if not sys.stderr.isatty() or trace.LOGGER.handlers:
        yield lambda step, done, total: None
        return
    count = TaskProgressColumn("{task.completed:,}/{task.total:,}")
    columns = ("{task.description}", BarColumn(), count, TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        steps: dict[str, TaskID] = {}

        def update(step: str, done: int, total: int | None) -> None:
            if step not in steps:
                for earlier in steps.values():
                    bar.update(earlier, visible=False)
                steps[step] = bar.add_task(step, total=total)
            bar.update(steps[step], completed=done)

        yield update

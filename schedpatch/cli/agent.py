"""`agent`, and the commands that systemd and Helm run."""

from pathlib import Path
from typing import Annotated

import typer

from schedpatch import Patches, api
from schedpatch.cli import output, progress
from schedpatch.cli.options import Method, NodeFlags, RestartFlags, Scheduler, command
from schedpatch.host.deadline import deferred_signals


@command(logs_json=True, without=("prune",))
def agent(
    patches: Patches,
    node: NodeFlags,
    how: RestartFlags,
    method: Method = None,
    scheduler: Scheduler = None,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="For /healthz, /readyz and /metrics; empty for none.")
    ] = "127.0.0.1:10269",
    node_name: Annotated[
        str | None, typer.Option(metavar="NAME", envvar="NODE_NAME", help="This node's name in the cluster.")
    ] = None,
    configmap: Annotated[
        str | None,
        typer.Option(
            metavar="NAMESPACE/NAME",
            envvar="SCHEDPATCH_CONFIGMAP",
            help="The ConfigMap that is mounted at --patch-dir. Its age tells a new install from a restart.",
        ),
    ] = None,
    cluster: Annotated[
        bool, typer.Option(help="Coordinate restarts with other nodes, and report to the cluster.")
    ] = True,
    resources: Annotated[
        bool, typer.Option(help="Apply the cluster's SchedulerPatches. If not, their patches are removed.")
    ] = True,
    restart_interval: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            min=0,
            max=86400,
            help="The time between restarts for new input: 60, or 180 on k3s.",
        ),
    ] = None,
) -> None:
    """Apply these patches and the cluster's SchedulerPatches, and repair drift, until stopped. Logs JSON.

    \b
    Examples:
      sudo schedpatch agent --extender csi
      sudo schedpatch agent --patch-dir /etc/schedpatch
    """
    from schedpatch.agent.main import serve  # Its libraries would slow every other command's start.

    with deferred_signals() as stop:
        options = vars(node) | vars(how) | {"method": method, "node_name": node_name, "uses_cluster": cluster}
        logger = progress.logger(as_json=True)
        serve(
            patches,
            logger,
            listen=listen,
            configmap=configmap,
            resources=resources,
            restart_interval=restart_interval,
            scheduler=scheduler,
            stop=stop,
            **options,
        )


@command()
def prestart(node: NodeFlags) -> None:
    """Render the config for the k3s or RKE2 binary that is about to start."""
    output.findings(api.prestart(**vars(node)))


@command(changes=True)
def repair(node: NodeFlags) -> None:
    """Put the recorded patches back after an upgrade, unless an agent is running."""
    with deferred_signals() as stop, progress.Steps(as_json=False) as steps:
        result = api.repair(progress=steps, stop=stop, **vars(node))
    if result and result.revision:
        output.findings(result.findings)
        output.say(f"Revision {result.revision} put the patches back: {', '.join(result.patches) or 'none'}.")


@command(logs_json=True)
def await_retirement() -> None:
    """Wait until no node has any of the agent's patches left. It runs in a pod."""
    from schedpatch.agent import helm_wait

    helm_wait.until_removed(progress.logger(as_json=True))


@command(logs_json=True)
def await_input(patch_dir: Annotated[Path, typer.Option(metavar="DIR")]) -> None:
    """Wait until every agent has applied the patches in this folder. It runs in a pod."""
    from schedpatch.agent import helm_wait

    helm_wait.until_applied(progress.logger(as_json=True), patch_dir)

"""`agent`, and the commands that systemd and Helm run."""

from pathlib import Path
from typing import Annotated

import typer

from schedpatch.cli import output, progress
from schedpatch.cli.options import Canary, Method, OnNode, Patches, Standby, Timeout, grouped
from schedpatch.host.deadline import deferred_signals
from schedpatch.operations import prestart as before_start
from schedpatch.operations.patch_options import PatchOptions


@grouped
def agent(
    patches: Patches,
    node: OnNode,
    patch_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A folder of patch files, such as a mounted ConfigMap.")
    ] = None,
    method: Method = None,
    timeout: Timeout = None,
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
        bool, typer.Option(help="Take turns with other nodes, and report to the cluster.")
    ] = True,
    resources: Annotated[
        bool, typer.Option(help="Apply the cluster's SchedulerPatches. If not, their patches are removed.")
    ] = True,
    canary: Canary = True,
    standby: Standby = True,
) -> None:
    """Apply these patches and the cluster's SchedulerPatches, and repair drift, until stopped. Logs JSON.

    \b
    Examples:
      sudo schedpatch agent --extender csi
      sudo schedpatch agent --patch-dir /etc/schedpatch
    """
    # Imported here, because its libraries would slow every other command's start.
    from schedpatch.agent.inputs import Input
    from schedpatch.agent.log import AgentLog
    from schedpatch.agent.loop import Loop
    from schedpatch.agent.monitoring import Monitor

    log = AgentLog(progress.logger(as_json=True))
    with output.reporting(patches=str(patches.options)), deferred_signals() as stop:
        session = node.session(method=method, timeout=timeout, node_name=node_name, uses_cluster=cluster)
        session.progress, session.stop = log.info, stop
        session.canary, session.standby = canary, standby
        source = Input(patches.options, patch_dir, configmap=configmap, resources=resources, root=node.root)
        monitor = Monitor()
        if listen:
            monitor.serve(listen)
        log.info("started", root=str(session.host.root), listen=listen)
        Loop(session, source, monitor, log).run()
        log.info("stopped")


@grouped
def prestart(node: OnNode) -> None:
    """Render the config for the k3s or RKE2 binary that is about to start."""
    with output.reporting():
        output.findings(before_start.prepare(node.session()))


@grouped
def await_retirement() -> None:
    """In a pod: wait until no node has patches of the agent's left."""
    from schedpatch.agent import awaiting

    with output.reporting():
        awaiting.retirement(progress.logger(as_json=True))


@grouped
def await_input(patch_dir: Annotated[Path, typer.Option(metavar="DIR")]) -> None:
    """In a pod: wait until every agent has taken up the patches in this folder."""
    from schedpatch.agent import awaiting
    from schedpatch.agent.inputs import Input

    with output.reporting():
        awaiting.uptake(progress.logger(as_json=True), Input(PatchOptions(), patch_dir))

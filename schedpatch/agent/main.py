"""The agent's entry point."""

import contextlib
from pathlib import Path
from typing import Any

from structlog.typing import FilteringBoundLogger

import distros
from schedpatch import memory
from schedpatch.agent.inputs import AgentInput
from schedpatch.agent.log import AgentLog
from schedpatch.agent.loop import Loop
from schedpatch.agent.monitoring import Monitor
from schedpatch.agent.pacing import Pace
from schedpatch.operations.patch_options import Patches, as_arguments
from schedpatch.operations.session import open_session
from schedpatch.store import lock


def serve(
    patches: Patches,
    logger: FilteringBoundLogger,
    *,
    listen: str,
    configmap: str | None,
    resources: bool,
    restart_interval: float | None,
    **options: Any,
) -> None:
    """Run until `options["stop"]` is set. The options are those of `open_session`."""
    memory.use_one_heap()
    log = AgentLog(logger, as_arguments(patches))
    session = open_session(distros.ALL, progress=log.info, **options)
    source = AgentInput(patches, configmap=configmap, resources=resources, root=Path(options["root"] or "/"))
    monitor = Monitor()
    if listen:
        monitor.serve(listen)
    log.info("started", root=str(session.host.root), listen=listen)
    loop = Loop(session, source, monitor, log, Pace(restart_interval))
    with lock.running(session.host, "agent") if session.host.live else contextlib.nullcontext():
        loop.run()
        monitor.close()  # The next pod needs the port.
        loop.cluster.leave()
    log.info("stopped")

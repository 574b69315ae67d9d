"""The agent's entry point."""

from pathlib import Path
from typing import Any

from structlog.typing import FilteringBoundLogger

import distros
from schedpatch.agent.inputs import AgentInput
from schedpatch.agent.log import AgentLog
from schedpatch.agent.loop import Loop
from schedpatch.agent.monitoring import Monitor
from schedpatch.operations.patch_options import Patches, as_arguments
from schedpatch.operations.session import open_session


def serve(
    patches: Patches,
    logger: FilteringBoundLogger,
    *,
    listen: str,
    configmap: str | None,
    resources: bool,
    **options: Any,
) -> None:
    """Run until `options["stop"]` is set. The options are those of `open_session`."""
    log = AgentLog(logger, as_arguments(patches))
    session = open_session(distros.ALL, progress=log.info, **options)
    source = AgentInput(patches, configmap=configmap, resources=resources, root=Path(options["root"] or "/"))
    monitor = Monitor()
    if listen:
        monitor.serve(listen)
    log.info("started", root=str(session.host.root), listen=listen)
    Loop(session, source, monitor, log).run()
    log.info("stopped")

"""Waiting, on Helm's behalf, for every agent to have removed its patches."""

from __future__ import annotations

import contextlib
import time
from typing import TYPE_CHECKING

from schedpatch.cluster import connect
from schedpatch.cluster.members import ApiError

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger


def wait(log: FilteringBoundLogger) -> None:
    """The Job that runs this sets the deadline."""
    said = None
    while True:
        try:
            with contextlib.closing(connect.from_pod()) as api:
                reports = {member.name: member.report for member in api.members() if member.report}
            left = [
                name
                for name, report in reports.items()
                if report.agent_patches or report.condition == "changing"
            ]
            if not left:
                log.info("no node has patches of the agent's")
                return
            news = f"waiting for {', '.join(left)}"
        except ApiError as error:  # On k3s each node's turn restarts an API server.
            news = f"waiting for the API server: {error}"
        if news != said:
            log.info(said := news)
        time.sleep(1)

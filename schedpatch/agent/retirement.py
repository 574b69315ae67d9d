"""Waiting, on Helm's behalf, for every agent to have removed its patches."""

import contextlib
import time

from structlog.typing import FilteringBoundLogger

from schedpatch.cluster import connect
from schedpatch.cluster.members import ApiError, Member

UNREPORTED_SECONDS = 120
"""A node with no report may have no agent, or one that has yet to see the marker."""


def wait(log: FilteringBoundLogger) -> None:
    """The Job that runs this sets the deadline."""
    began, said = time.monotonic(), None
    while True:
        try:
            with contextlib.closing(connect.from_pod()) as api:
                members = api.members()
            patient = time.monotonic() - began < UNREPORTED_SECONDS
            left = [each.name for each in members if _is_pending(each, patient)]
            if not left:
                log.info("no node has patches of the agent's")
                return
            news = f"waiting for {', '.join(left)}"
        except ApiError as error:  # On k3s each node's turn restarts an API server.
            news = f"waiting for the API server: {error}"
        if news != said:
            log.info(said := news)
        time.sleep(1)


def _is_pending(member: Member, patient: bool) -> bool:
    report = member.report
    if report is None:
        return member.ready and patient
    unrecorded = report.condition == "drifted" and not report.config_digest
    return bool(report.agent_patches) or report.condition in ("changing", "unknown") or unrecorded

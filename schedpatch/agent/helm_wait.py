"""Wait, for Helm, until every agent has applied its input or removed its patches."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path

from structlog.typing import FilteringBoundLogger

from schedpatch.agent.inputs import AgentInput
from schedpatch.cluster import connect, rescue
from schedpatch.cluster.connect import Api
from schedpatch.cluster.errors import ApiError
from schedpatch.cluster.members import Report
from schedpatch.operations import reports
from schedpatch.operations.patch_options import Patches
from schedpatch.operations.requests import digest_of_input

UNREPORTED_SECONDS = 120
"""How long to wait for a node with no report. It may have no agent, or one that is starting."""


def until_removed(log: FilteringBoundLogger) -> None:
    """Wait until no node has an agent's patches. The Job that runs this sets the deadline."""
    _wait(log, _is_removed, applying=False)
    log.info("no node has patches of the agent's")


def until_applied(log: FilteringBoundLogger, folder: Path) -> None:
    """Wait until every agent has applied the folder, or Helm gives up. Raises `Refused` on bad input."""
    wanted = reports.unless_empty(digest_of_input(AgentInput(Patches(patch_dir=folder)).read().patches))
    settled = ("in-sync", "unpatched")
    _wait(log, lambda report: report.agent_input == wanted and report.condition in settled, applying=True)
    log.info("every agent has taken up the patches")


def _wait(log: FilteringBoundLogger, is_done: Callable[[Report], bool], *, applying: bool) -> None:
    began, logged = time.monotonic(), None
    while True:
        try:
            with contextlib.closing(connect.from_pod()) as api:
                members = api.members()
                if not applying:
                    _bind_agents(api, log)
            needs_a_report = applying and not any(each.report for each in members)
            wait_for_unreported = needs_a_report or time.monotonic() - began < UNREPORTED_SECONDS
            pending = [
                f"{each.name} ({each.report.message})" if each.report and each.report.message else each.name
                for each in members
                if each.ready or not applying  # A node that is down applies later, but never removes.
                if (not is_done(each.report) if each.report else each.ready and wait_for_unreported)
            ]
            if not pending:
                return
            message = f"waiting for {', '.join(pending)}"
        except ApiError as error:  # On k3s, each node's change restarts an API server.
            message = f"waiting for the API server: {error}"
        if message != logged:
            log.info(logged := message)
        time.sleep(1)


def _bind_agents(api: Api, log: FilteringBoundLogger) -> None:
    """Bind the agents that have no node. Only they can remove the patch that may be blocking them."""
    with contextlib.suppress(ApiError, OSError):
        pods = rescue.waiting(api, (connect.SERVICE_ACCOUNT / "namespace").read_text())
        for pod, node in rescue.bind(api, pods, None).items():
            log.info(f"bound {pod} to {node}")


def _is_removed(report: Report) -> bool:
    unrecorded = report.condition == "drifted" and not report.config_digest
    return not (report.agent_patches or report.condition in ("changing", "unknown") or unrecorded)

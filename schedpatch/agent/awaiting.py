"""Waiting, on Helm's behalf, for every agent to have taken up its input or removed its patches."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path

from structlog.typing import FilteringBoundLogger

from schedpatch.agent.inputs import Input
from schedpatch.cluster import connect
from schedpatch.cluster.members import ApiError, Member, Report
from schedpatch.operations import reports
from schedpatch.operations.patch_options import Patches
from schedpatch.operations.requests import digest_of

UNREPORTED_SECONDS = 120
"""A node with no report may have no agent, or one that has yet to see its input."""


def retirement(log: FilteringBoundLogger) -> None:
    """The Job that runs this sets the deadline."""
    _wait(log, _is_retired, needs_one=False)
    log.info("no node has patches of the agent's")


def uptake(log: FilteringBoundLogger, folder: Path) -> None:
    """Helm sets the deadline. Raises `Refused` for an input that no agent could read either."""
    wanted = reports.unless_empty(digest_of(Input(Patches(patch_dir=folder)).read().patches))
    settled = ("in-sync", "unpatched")
    _wait(log, lambda report: report.agent_input == wanted and report.condition in settled, needs_one=True)
    log.info("every agent has taken up the patches")


def _wait(log: FilteringBoundLogger, is_done: Callable[[Report], bool], *, needs_one: bool) -> None:
    began, said = time.monotonic(), None
    while True:
        try:
            with contextlib.closing(connect.from_pod()) as api:
                members = api.members()
            is_unheard = needs_one and not any(each.report for each in members)
            patient = is_unheard or time.monotonic() - began < UNREPORTED_SECONDS
            # A node that is down takes its input up later, but would keep its patches for good.
            awaited = (each for each in members if each.ready or not needs_one)
            left = [_named(each) for each in awaited if _is_pending(each, is_done, patient)]
            if not left:
                return
            news = f"waiting for {', '.join(left)}"
        except ApiError as error:  # On k3s each node's turn restarts an API server.
            news = f"waiting for the API server: {error}"
        if news != said:
            log.info(said := news)
        time.sleep(1)


def _is_pending(member: Member, is_done: Callable[[Report], bool], patient: bool) -> bool:
    return not is_done(member.report) if member.report else member.ready and patient


def _named(member: Member) -> str:
    return (
        f"{member.name} ({member.report.message})" if member.report and member.report.message else member.name
    )


def _is_retired(report: Report) -> bool:
    unrecorded = report.condition == "drifted" and not report.config_digest
    return not (report.agent_patches or report.condition in ("changing", "unknown") or unrecorded)

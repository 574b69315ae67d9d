"""Have a scheduler binary say whether it accepts a config, without letting it schedule."""

import socket

from schedpatch.host.sandbox import Sandbox
from schedpatch.model import CONFIG_FILE
from schedpatch.simulator import isolation
from schedpatch.simulator.placement import SimulationUnavailable
from schedpatch.wiring import logs

TIMEOUT_SECONDS = 10
SETTLED_CODES = ("not-checked", "gate-unchecked")
"""The doubts about names that no table knows, which a binary's acceptance ends."""


def rejection(setup: isolation.SchedulerSetup) -> str | None:
    """Return the scheduler's error, or None if it accepts the config. Raises `SimulationUnavailable`."""
    if CONFIG_FILE not in setup.rendering.files:
        raise SimulationUnavailable("this version cannot check a Policy without running it")
    with Sandbox() as sandbox, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # Bound and not listening, so that connections fail at once.
        server = f"http://127.0.0.1:{closed.getsockname()[1]}"
        arguments = isolation.arguments(setup, sandbox, server, keep_election=True)
        result = sandbox.run(setup.binary, [*arguments, "--write-config-to=/dev/null"], TIMEOUT_SECONDS)
    if result.status not in (0, 1, 2, 255):
        raise SimulationUnavailable(result.last_error_line)
    return None if result.ok else logs.last_error(result.output.splitlines()) or "it gave no reason"

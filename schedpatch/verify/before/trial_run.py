"""Have the node's own scheduler binary validate a config before anything is changed."""

import re
import socket

from schedpatch.host.sandbox import Sandbox
from schedpatch.model import CONFIG_FILE, Finding
from schedpatch.simulator import isolation
from schedpatch.simulator.placement import SimulationUnavailable
from schedpatch.verify.before.proposal import Proposal
from schedpatch.wiring import logs

TIMEOUT_SECONDS = 10


def accepts_the_config(proposal: Proposal) -> list[Finding]:
    proposal.progress("Checking the config")
    try:
        error = _rejection(proposal)
    except SimulationUnavailable as reason:
        message = f"only schedpatch's own rules checked the config, not a scheduler binary: {reason}"
        return [Finding("note", "not-judged", message)]
    if not error:
        return []
    remedy, files = "Correct the patch.", proposal.rendering.needs.files
    if files and re.search(r"certificate|PEM|\btls:", error):
        remedy = f"Check that these hold what they should, as PEM: {', '.join(files)}"
    message = f"this node's scheduler rejects the result: {error}"
    return [Finding("error", "scheduler-rejects", message, remedy=remedy)]


def _rejection(proposal: Proposal) -> str | None:
    setup = proposal.setup(proposal.rendering, proposal.wiring.node.base_flags)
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

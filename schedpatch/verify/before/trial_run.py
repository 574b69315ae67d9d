"""Have the node's own scheduler binary validate a config before anything is changed."""

import re

from schedpatch.model import Finding
from schedpatch.simulator import trial
from schedpatch.simulator.placement import SimulationUnavailable
from schedpatch.verify.before.proposal import Proposal


def accepts_the_config(proposal: Proposal) -> list[Finding]:
    proposal.progress("Checking the config")
    try:
        error = trial.rejection(proposal.setup(proposal.rendering, proposal.wiring.node.base_flags))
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

"""Checks on the scheduler that runs now, and on what would restart it."""

import time

from schedpatch.config.tables.versions import same_image, version_in_image
from schedpatch.model import Finding, advise, errors_in
from schedpatch.model.remedies import DOCTOR
from schedpatch.simulator.binary import how_to_get
from schedpatch.verify import faults
from schedpatch.verify.before.proposal import Proposal
from schedpatch.wiring.protocol import Wiring
from schedpatch.wiring.staticpod.program import running_version

BETWEEN_PODS_SECONDS = 30
"""How long to allow for a new pod. After a manifest edit, there is no scheduler for up to 20 s."""


def has_the_given_version(proposal: Proposal) -> list[Finding]:
    given, wiring = proposal.given_version, proposal.wiring
    if proposal.dry_run or not (given and proposal.plan.rendering):
        return []
    origin, actual = "scheduler's image", version_in_image(wiring.node.base_image or "")
    if actual is None and wiring.node.image == wiring.node.base_image:
        origin, actual = "running scheduler", running_version(wiring.program)
    if actual is None or actual.minor == given.minor:
        return []
    message = f"--kube-version says {given}, but the {origin} is {actual}"
    remedy = "Leave it out."
    return [
        Finding("error", "wrong-version", message, remedy=remedy, forceable=True, retry="no --kube-version")
    ]


def given_one_suits(proposal: Proposal) -> list[Finding]:
    """Refuse new patches that `--scheduler` was meant to prove and cannot. A repair goes ahead."""
    given, version = proposal.given_scheduler, proposal.wiring.node.version
    if given is None or given.suits(version):
        return []
    message = f"is the scheduler of {given.version}, but this node runs {version}"
    finding = Finding("error", "bad-scheduler", message, given.path, how_to_get(version))
    return [finding if proposal.plan.adds_to(proposal.state) else finding.as_warning()]


def can_be_restarted(proposal: Proposal) -> list[Finding]:
    return [finding] if (finding := proposal.wiring.supervisor.why_cannot_restart()) else []


def is_healthy(proposal: Proposal) -> list[Finding]:
    if not (proposal.health and proposal.health.problem):
        return []
    if seconds_to_start(proposal.wiring):
        return [Finding("note", "between-pods", "the scheduler is still starting from its new manifest")]
    message = f"the scheduler is already unhealthy: {proposal.health.problem}"
    # Any fault in the files that the plan would keep has been refused by now.
    if fixed := errors_in(faults.in_files(proposal.wiring)):
        return [Finding("note", "repairs", f"{message}. This change removes the cause: {fixed[0]}")]
    remedy = advise("Run `{}` to find out why.", DOCTOR)
    return [Finding("error", "already-broken", message, remedy=remedy, forceable=True)]


def seconds_to_start(wiring: Wiring) -> float:
    """Return how much longer the kubelet may take to start a scheduler from a new manifest."""
    supervision = wiring.supervisor.supervision
    manifest = wiring.host.stat(supervision.target) if supervision.by == "kubelet" else None
    return max(0, BETWEEN_PODS_SECONDS - abs(time.time() - manifest.st_mtime)) if manifest else 0


def program_is_ready(proposal: Proposal) -> list[Finding]:
    needs = proposal.plan.goal.needs
    image = needs.image.ref if needs and needs.image else None
    if same_image(image, proposal.wiring.node.image):
        image = None
    if image:
        proposal.progress(f"Fetching {image}")
    return proposal.wiring.program.prepare(image, proposal.stop, pull=not proposal.dry_run)

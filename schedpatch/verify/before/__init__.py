"""What is checked before a change. Nothing here touches the node."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from schedpatch.host import trace
from schedpatch.model import Finding
from schedpatch.verify.before import dependencies, files, scheduler, trial_run
from schedpatch.verify.before.proposal import Proposal


@dataclass(frozen=True)
class Check:
    name: str
    run: Callable[[Proposal], list[Finding]]
    when: Callable[[Proposal], bool] = lambda proposal: True


# Quick ones first, so that a refusal does not wait for a probe.
CHECKS = (
    Check("files", files.can_be_written),
    Check("version", scheduler.has_the_given_version),
    Check("base", files.base_would_start, when=Proposal.removes),
    Check("supervisor", scheduler.can_be_restarted, when=Proposal.restarts),
    Check("health", scheduler.is_healthy, when=Proposal.reconfigures),
    Check("trial run", trial_run.accepts_the_config, when=Proposal.reconfigures),
    Check("extenders", dependencies.extenders_answer, when=Proposal.reconfigures),
    Check("access", dependencies.access_is_granted, when=Proposal.reconfigures),
    Check("program", scheduler.program_is_ready, when=Proposal.restarts),
)


def check(proposal: Proposal) -> Iterator[list[Finding]]:
    """Each check's findings. The next one runs only if the caller goes on."""
    for each in CHECKS:
        if each.when(proposal):
            with trace.timed("check", name=each.name):
                findings = each.run(proposal)
            yield findings

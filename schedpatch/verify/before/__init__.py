"""What is checked before a change. Nothing here touches the node."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from schedpatch.host import trace
from schedpatch.model import Result
from schedpatch.verify.before import dependencies, files, harm, late_failures, rehearsal, scheduler, trial_run
from schedpatch.verify.before.proposal import Proposal


@dataclass(frozen=True)
class Check:
    name: str
    run: Callable[[Proposal], Sequence[Result]]
    when: Callable[[Proposal], bool] = lambda proposal: True
    goes_on: bool = False
    """Whether the next check runs even after an error, so that one refusal names all the harm."""


# Quick ones first, so that a refusal does not wait for a probe.
CHECKS = (
    Check("files", files.can_be_written),
    Check("version", scheduler.has_the_given_version),
    Check("binary", scheduler.given_one_suits),
    Check("base", files.base_would_start, when=Proposal.removes_config),
    Check("settings", late_failures.settings_are_safe, when=Proposal.writes_config),
    Check("timeouts", late_failures.slow_extenders, when=Proposal.restarts_with_config),
    Check("supervisor", scheduler.can_be_restarted, when=Proposal.restarts),
    Check("health", scheduler.is_healthy, when=Proposal.restarts_with_config),
    Check("trial run", trial_run.accepts_the_config, when=Proposal.restarts_with_config),
    Check("TLS files", dependencies.tls_files_load, when=Proposal.restarts_unless_uninstalling),
    Check("port", late_failures.port_is_free, when=Proposal.restarts_with_config),
    Check("master", late_failures.master_answers, when=Proposal.restarts_with_config),
    Check("extenders", dependencies.extenders_answer, when=Proposal.needs_proof),
    Check("access", dependencies.access_is_granted, when=Proposal.restarts_with_config),
    Check("rules", harm.rules_are_kept, when=lambda proposal: proposal.plan.restart, goes_on=True),
    Check("rehearsal", rehearsal.places_pods, when=Proposal.needs_proof, goes_on=True),
    Check("names", harm.names_are_known, when=Proposal.restarts_with_config, goes_on=True),
    Check("workloads", harm.workloads_fit, when=Proposal.restarts),
    Check("program", scheduler.program_is_ready, when=Proposal.restarts),
)


def check(proposal: Proposal) -> Iterator[Sequence[Result]]:
    """Run the checks that apply, one at a time, and yield their results."""
    results: list[Result] = []
    for each in CHECKS:
        if each.when(proposal):
            with trace.timed("check", name=each.name):
                results += each.run(proposal)
        if not each.goes_on:
            yield results
            results = []

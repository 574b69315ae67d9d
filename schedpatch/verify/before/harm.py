"""The checks in `verify.harm`, for a planned change."""

import contextlib
from collections.abc import Callable, Sequence

from schedpatch.model import Finding, Result
from schedpatch.simulator.placement import SimulationUnavailable
from schedpatch.verify.before.proposal import Proposal
from schedpatch.verify.harm import dropped_rules, settings, workloads
from schedpatch.verify.harm.comparison import Comparison


def rules_are_kept(proposal: Proposal) -> Sequence[Result]:
    return [*_run(dropped_rules.check, proposal), *_run(settings.check_backoff, proposal)]


def names_are_known(proposal: Proposal) -> Sequence[Result]:
    return _run(settings.check_names, proposal)


def workloads_fit(proposal: Proposal) -> Sequence[Result]:
    """A scheduler that is down serves no workload, so then nothing here may stand in the way of its cure."""
    results, is_down = _run(workloads.check, proposal), proposal.health and proposal.health.problem
    return [each.as_warning() if is_down and isinstance(each, Finding) else each for each in results]


def _run(check: Callable[[Comparison], Sequence[Result]], proposal: Proposal) -> Sequence[Result]:
    with contextlib.suppress(SimulationUnavailable):  # The base cannot be read, which other checks report.
        return check(proposal.comparison)
    return []

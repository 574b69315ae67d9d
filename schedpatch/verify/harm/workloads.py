"""Can everything that runs today be placed again?"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from schedpatch.cluster.errors import ApiError
from schedpatch.model import Finding, Proven, Result
from schedpatch.simulator import config_edits, fitting
from schedpatch.simulator.binary import NoBinary
from schedpatch.simulator.census import Census, Shape
from schedpatch.simulator.cluster import key_of
from schedpatch.simulator.fitting import Fit, ObjectLists
from schedpatch.simulator.isolation import SchedulerSetup
from schedpatch.simulator.placement import SimulationUnavailable
from schedpatch.verify import access
from schedpatch.verify.harm.comparison import Comparison, in_words
from schedpatch.verify.harm.losses import Allowed, Losses

_PLAIN_NAME = re.compile(r"[\w.-]+")


def check(compared: Comparison) -> list[Result]:
    """Report the workloads that lose their profile or their nodes. Pods are listed only if any could."""
    before, after = compared.before.profiles, compared.after.profiles
    gone = before.keys() - after.keys()
    narrowed = {
        name
        for name in before.keys() & after.keys()
        if compared.gates_differ or after[name].may_refuse_more_than(before[name])
    }
    results: list[Result] = []
    try:
        setups = [compared.setup(each) for each in (compared.before, compared.after) if narrowed]
    except NoBinary as reason:
        results, narrowed = [replace(_unchecked(reason), severity="warning", remedy=reason.remedy)], set()
    if not (gone or narrowed):
        return results
    compared.progress("Checking the workloads")
    foreign = {plugin for name in narrowed for plugin in after[name].foreign_plugins}
    try:
        with access.as_scheduler(compared.wiring) as api:
            census = Census(api.items)
            cluster = census.read_surroundings() if narrowed else {}
            shapes = census.shapes(gone | narrowed, other_than(before.keys() - gone - narrowed))
        results += _profiles_in_use(compared, (each for each in shapes if each.profile in gone))
        if narrowed:
            found = _losses(compared, setups, cluster, [each for each in shapes if each.profile in narrowed])
            results += (_with_doubt(each, foreign) if isinstance(each, Finding) else each for each in found)
    except ApiError as error:
        results.append(_unchecked(error))
    except SimulationUnavailable as error:
        results.append(_with_doubt(_unchecked(error), foreign))
    return results


def other_than(profiles: Iterable[str]) -> str:
    """Return the field selector for pods that name none of these profiles."""
    return ",".join(f"spec.schedulerName!={each}" for each in sorted(profiles) if _PLAIN_NAME.fullmatch(each))


def _unchecked(reason: Exception) -> Finding:
    message = f"whether every workload can still be placed is not known: {reason}"
    return Finding("error", "workloads-unchecked", message, remedy="Try again.", forceable=True)


def _with_doubt(finding: Finding, foreign: Collection[str]) -> Finding:
    if not foreign:
        return finding
    message = (
        f"{finding.message.rstrip('.')}. {min(foreign)} may need more of the cluster than this check holds"
    )
    return replace(finding, severity="warning", message=message, remedy="")


def _profiles_in_use(compared: Comparison, shapes: Iterable[Shape]) -> Iterator[Finding]:
    users: dict[str, set[str]] = defaultdict(set)
    for shape in shapes:
        users[shape.profile].update(shape.workloads)
    for profile, names in sorted(users.items()):
        message = f"there is no profile {profile}, so new pods of {in_words(sorted(names))} stay Pending"
        remedy = "Give them another schedulerName first."
        yield Finding("error", "profile-in-use", compared.preface + message, remedy=remedy, forceable=True)


def _losses(
    compared: Comparison, setups: Sequence[SchedulerSetup], cluster: ObjectLists, shapes: list[Shape]
) -> list[Result]:
    def ask(setup: SchedulerSetup) -> dict[str, Fit]:
        return fitting.fits(setup, cluster, [each.probe for each in shapes], compared.stop)

    old_setup, new_setup = setups
    after, losses = ask(new_setup), Losses(cluster["nodes"], shapes)
    shapes = [each for each in shapes if after[key_of(each.probe)].mask.count(1) < len(cluster["nodes"])]
    before = lawful = ask(old_setup)
    old, new = compared.before.profiles, compared.after.profiles
    if any(new[each.profile].restores(old[each.profile]) for each in shapes):
        lawful = ask(old_setup.edited(config_edits.restoring_rules(old, new)))

    for shape in shapes:
        key = key_of(shape.probe)
        allowed = Allowed(before[key].nodes, lawful[key].nodes, after[key].nodes)
        for workload, members in shape.workloads.items() if allowed.lost else ():
            losses.add(workload, members, allowed, after[key].reason)
    return [*losses.findings(compared.preface), *losses.worst_first(), Proven("workloads")]

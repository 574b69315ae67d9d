"""What the config in force does to workloads, going by how the stock config would treat them."""

import contextlib
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from schedpatch.cluster.errors import ApiError
from schedpatch.cluster.pods import STALLED_SECONDS, Pod
from schedpatch.config.profiles import Profiles
from schedpatch.model import Finding, Patch, Refused, State
from schedpatch.operations.session import Session
from schedpatch.simulator import binary
from schedpatch.simulator.binary import NoBinary
from schedpatch.verify import access, in_force
from schedpatch.verify.harm import dropped_rules, settings, workloads
from schedpatch.verify.harm.comparison import Comparison, Config, in_words
from schedpatch.wiring.protocol import Wiring

if TYPE_CHECKING:
    from schedpatch.cluster.view import View


def find(session: Session, wiring: Wiring, state: State, *, is_live: bool) -> list[Finding]:
    """Run a change's checks for harm. Unless `is_live`, only those that need no scheduler or cluster."""
    node = wiring.node
    try:
        version = node.known_version()
        current = Config(version, in_force.rendering(wiring, node.flags, node.image), node.flags)
        stock = Config.stock(version, node.flags, current.profiles)
    except Refused:  # The faults in its files say why.
        return []
    find_binary = partial(binary.find, wiring, node.image, None, state.scheduler) if is_live else _offline
    compared = Comparison(stock, current, find_binary, session.stop, "", wiring, session.progress)
    results = [*dropped_rules.check(compared), *settings.check_backoff(compared)]
    if is_live:
        results += settings.check_names(compared)
        with contextlib.suppress(ApiError), access.as_scheduler(wiring) as api:  # `status` has said so.
            results += unserved(api, current.profiles)
        found = (each for each in workloads.check(compared) if isinstance(each, Finding))
        results += (each for each in found if each.code != "profile-in-use")
    return unless_allowed(results, state.patches)


def unless_allowed(findings: Iterable[Finding], patches: Iterable[Patch]) -> list[Finding]:
    """Make a warning of what one of the patches allows."""
    allowed = {"workloads-unchecked", *(code for patch in patches for code in patch.allow)}
    return [each.as_warning() if each.code in allowed else each for each in findings]


def _offline() -> str:
    raise NoBinary("an offline run starts no scheduler")


def unserved(view: "View", profiles: Profiles) -> Iterator[Finding]:
    """Report the pods that name no profile. Unless one waits untried, another scheduler may be theirs."""
    by_name: dict[str, list[Pod]] = {}
    fields = f"{workloads.other_than(profiles)},status.phase!=Succeeded,status.phase!=Failed"
    for pod in view.pods(None, fields=fields.lstrip(",")):
        by_name.setdefault(pod.spec.scheduler_name, []).append(pod)
    overdue = view.server_time() - STALLED_SECONDS
    for name in sorted(by_name.keys() - profiles.keys()):
        unbound = (pod for pod in by_name[name] if not (pod.spec.node_name or pod.decision))
        stuck = [
            pod for pod in unbound if (made := pod.metadata.creation_timestamp) and made.timestamp() < overdue
        ]
        message = (
            f"no profile is called {name}, which is the schedulerName of {in_words(stuck or by_name[name])}"
        )
        if stuck:
            remedy = "Add that profile, start that scheduler, or give the pods another schedulerName."
            yield Finding("error", "profile-in-use", f"{message}. No scheduler has tried them", remedy=remedy)
        else:
            remedy = "Unless another scheduler has that name, such pods stay Pending."
            yield Finding("warning", "profile-in-use", message, remedy=remedy)

"""What the config in force does to workloads, going by how the stock config would treat them."""

import contextlib
from collections.abc import Iterator
from functools import partial

from schedpatch.cluster.errors import ApiError
from schedpatch.cluster.pods import STALLED_SECONDS, Pod
from schedpatch.config.profiles import Profiles
from schedpatch.model import Finding, Refused, State
from schedpatch.operations.session import Session
from schedpatch.simulator import binary
from schedpatch.simulator.binary import NoBinary
from schedpatch.verify import access, in_force
from schedpatch.verify.harm import dropped_rules, settings, workloads
from schedpatch.verify.harm.comparison import Comparison, Config, in_words
from schedpatch.wiring.protocol import Wiring


def find(session: Session, wiring: Wiring, state: State) -> list[Finding]:
    """Run a change's checks for harm. What a recorded patch allows is only a warning."""
    node, is_live = wiring.node, session.has_live_scheduler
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
        results += [*settings.check_names(compared), *_unserved(wiring, current.profiles)]
        found = (each for each in workloads.check(compared) if isinstance(each, Finding))
        results += (each for each in found if each.code != "profile-in-use")
    allowed = {"workloads-unchecked", *(code for patch in state.patches for code in patch.allow)}
    return [each.as_warning() if each.code in allowed else each for each in results]


def _offline() -> str:
    raise NoBinary("an offline run starts no scheduler")


def _unserved(wiring: Wiring, profiles: Profiles) -> Iterator[Finding]:
    """Report the pods that name no profile. Unless one waits untried, another scheduler may be theirs."""
    by_name: dict[str, list[Pod]] = {}
    with contextlib.suppress(ApiError), access.as_scheduler(wiring) as api:  # `status` has said so.
        fields = f"{workloads.other_than(profiles)},status.phase!=Succeeded,status.phase!=Failed"
        for pod in api.pods(None, fields=fields.lstrip(",")):
            by_name.setdefault(pod.spec.scheduler_name, []).append(pod)
        overdue = api.server_time() - STALLED_SECONDS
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

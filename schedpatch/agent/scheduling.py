"""Whether pods are being placed, and if not, which extender or profile is to blame."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from time import monotonic

from schedpatch.agent.backoff import retry_delay
from schedpatch.agent.unbound_pods import UnboundPods
from schedpatch.cluster import rollout_lease
from schedpatch.cluster.errors import ApiError
from schedpatch.cluster.pods import Pod, describe_failure, stall
from schedpatch.cluster.resources import STOPS_PODS
from schedpatch.config import filtering
from schedpatch.config.tables.schema import DEFAULT_PROFILE
from schedpatch.model import Finding, NotYet, Refused
from schedpatch.operations.session import Session
from schedpatch.store import lock
from schedpatch.verify import access, client, extender_calls, extender_health, extenders, health, in_force
from schedpatch.verify.extender_calls import ExtenderFailed
from schedpatch.wiring.protocol import Wiring

TRIAL_SECONDS = 20
"""How often pods that fit nowhere may cause a look at whether an extender turns down every node."""


@dataclass(frozen=True)
class Scheduling:
    faults: Mapping[str, Finding | None] = field(default_factory=dict)
    """The fault of each extender in force, by URL."""
    profile_faults: Mapping[str, Finding] = field(default_factory=dict)
    """Why each profile that places none of its pods fails, by its name."""
    outage: Finding | None = None
    """Why ordinary pods are not placed, or would not be if this node led."""
    failing_pods: int = 0
    is_own_fault: bool = False
    """Whether pods wait, and this node is seen to be unable to place any."""
    can_lead: bool = False
    """Whether pods wait, and this node has shown that it could place them."""

    @property
    def failure(self) -> Finding | None:
        """The outage, or else why the pods of one extender or profile fail."""
        stopping = (each for each in self.faults.values() if each and each.code in STOPS_PODS)
        return self.outage or next(chain(stopping, self.profile_faults.values()), None)

    @property
    def summary(self) -> object:
        """What is worth a reconcile when it changes. Messages name pods, which come and go."""
        codes = {url: fault.code for url, fault in self.faults.items() if fault}
        return (
            codes,
            set(self.profile_faults),
            self.outage and self.outage.code,
            self.is_own_fault,
            self.can_lead,
        )


class SchedulingWatch:
    def __init__(self, session: Session, pods: UnboundPods) -> None:
        self._session, self.pods = session, pods
        self.latest: Scheduling | None = None
        """None until the first look."""
        self._profiles: Mapping[str, Mapping[str, object]] = {}
        self._trial_failure: ExtenderFailed | None = None
        self._had_pods = False
        self._looked_at = self._tried_at = self._failing_since = -math.inf

    def needs_watching(self) -> bool:
        return self.pods.need_watching(self._profiles) or self._is_following_up

    @property
    def _is_following_up(self) -> bool:
        """Whether a look will be due even if no pod changes."""
        latest = self.latest or Scheduling()
        has_suspect = latest.faults and self.pods.turned_down_at > self._tried_at
        return bool(latest.failure or self._had_pods or has_suspect)

    def is_due(self) -> bool:
        """Return whether the pods call for another look. This reads no file and sends no request."""
        elapsed, latest = monotonic() - self._looked_at, self.latest or Scheduling()
        if elapsed < 1:
            return False
        if self._had_pods != bool(self.pods.failing(self._profiles) or self._stalled()):
            return True
        if latest.failure or self._had_pods:
            return elapsed >= retry_delay(monotonic() - self._failing_since) / 2 + 2
        return self._is_following_up and monotonic() - self._tried_at >= TRIAL_SECONDS

    def look(self, wiring: Wiring) -> bool:
        """Probe the extenders and judge the pods. Return whether the outcome has changed."""
        earlier = self.latest or Scheduling()
        with contextlib.suppress(Refused):
            self.latest = self._examine(wiring) if self._session.has_live_scheduler else Scheduling()
        self._looked_at = monotonic()
        if not (earlier.failure or earlier.failing_pods):
            self._failing_since = monotonic()
        return (self.latest or earlier).summary != earlier.summary

    def _stalled(self) -> list[Pod]:
        # Another build's plugin may hold a pod for as long as it likes.
        if any(filtering.foreign_plugins(dict(each)) for each in self._profiles.values()):
            return []
        return self.pods.stalled(self._profiles)

    def _examine(self, wiring: Wiring) -> Scheduling:
        self._profiles, in_use = in_force.profiles(wiring), in_force.extenders(wiring)
        failing, stalled = self.pods.failing(self._profiles), self._stalled()
        self._had_pods, instance = bool(failing or stalled), wiring.supervisor.instance()
        faults = extender_health.check(wiring, instance, partial(self._session.api, wiring.node), failing)
        is_unanswered = any(each and each.code == "extender-blocks" for each in faults.values())
        if self._had_pods or self._trial_failure or self.pods.turned_down_at > self._tried_at:
            self._try_extenders(wiring, in_use, binds=bool(failing))
        if (failure := self._trial_failure) and not is_unanswered:
            blocks = Finding("error", "extender-blocks", f"no pod can be placed: {failure}")
            faults[failure.extender.get("urlPrefix", "")] = blocks
        profile_faults = _profile_faults(failing)
        outage = self._outage(in_use, faults, failing, stalled) or profile_faults.get(DEFAULT_PROFILE)
        is_blocked = is_unanswered or bool(failure)
        is_shut_out = DEFAULT_PROFILE in profile_faults
        can_lead = self._had_pods and not (is_blocked or is_shut_out or health.of(wiring).problem)
        is_own_fault = bool(stalled) or (self._had_pods and is_blocked)
        return Scheduling(faults, profile_faults, outage, len(failing) + len(stalled), is_own_fault, can_lead)

    def _outage(
        self,
        in_use: Sequence[extenders.Extender],
        faults: Mapping[str, Finding | None],
        failing: Sequence[Pod],
        stalled: Sequence[Pod],
    ) -> Finding | None:
        """Return what stops ordinary pods. An extender that fails some while others are placed does not."""
        is_total = not self.pods.is_placing_beside(failing)
        stopping = {url: each for url, each in faults.items() if each and each.code in STOPS_PODS}
        for extender in filter(extenders.sees_every_pod, in_use):
            fault = stopping.get(extender.get("urlPrefix", ""))
            if fault and (fault.code == "extender-blocks" or is_total):
                return fault
        if stalled:  # Pods are tried one at a time, so an extender that hangs for a few holds up all.
            return next(iter(stopping.values()), stall(stalled[0]))
        # The leader has an extender that this node lacks.
        if is_total and not stopping and (elsewhere := [pod for pod in failing if "://" in pod.message]):
            return Finding("error", "extender-failing", describe_failure(elsewhere))
        return None

    def _try_extenders(self, wiring: Wiring, in_use: Sequence[extenders.Extender], *, binds: bool) -> None:
        """Place a pod through this node's extenders. If that cannot be tried, the last outcome stands."""
        session, earlier, self._tried_at = self._session, self._trial_failure, monotonic()
        if earlier and earlier.extender not in in_use:
            self._trial_failure = earlier = None
        connect = partial(session.api, wiring.node)
        caller = client.of(wiring, wiring.supervisor.instance(), connect, wiring.node.cluster_dns)
        try:
            if (binds or earlier) and session.canary and any(map(extenders.binds_every_pod, in_use)):
                # The node's lock, because a command here would hold the Lease under the same name.
                with (
                    lock.hold(session.host, timeout=0),
                    connect() as api,
                    rollout_lease.hold(api, session.name_of(wiring.node)),
                ):
                    extender_calls.bind_canary(caller, in_use, connect, has_lease=True)
            elif extender_calls.filters(in_use):
                with access.as_scheduler(wiring) as api:
                    extender_calls.passing_nodes(caller, in_use, api.nodes)
            self._trial_failure = None
        except ExtenderFailed as failure:
            self._trial_failure = failure.with_traceback(None)
        except (ApiError, NotYet):
            pass


def _profile_faults(failing: Sequence[Pod]) -> dict[str, Finding]:
    shut_out: dict[str, list[Pod]] = {}
    for pod in (each for each in failing if each.fails_on_profile):
        shut_out.setdefault(pod.spec.scheduler_name, []).append(pod)
    return {name: Finding("error", "pods-failing", describe_failure(pods)) for name, pods in shut_out.items()}

"""The scheduler's leader election: whether it holds one, and which host is winning it."""

import contextlib
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field

from schedpatch.cluster.connect import Api
from schedpatch.cluster.members import ApiError
from schedpatch.config.documents import parse_bool, parse_duration, references
from schedpatch.config.merging.node_settings import ELECTION_FLAGS_WIN
from schedpatch.model import KubeVersion, Refused, Source
from schedpatch.verify import access, in_force
from schedpatch.wiring.protocol import Wiring

USUAL_DURATION = 15 * 10**9


@dataclass(frozen=True)
class Election:
    is_held: bool
    namespace: str
    lease: str
    duration: int = field(default=USUAL_DURATION, compare=False)
    """In nanoseconds."""

    def conflict_with(self, holder: "Election") -> str | None:
        """Why a scheduler in this election might act while one in the holder's still does."""
        if not (self.is_held and holder.is_held):
            return "leader election is off"
        if self != holder:
            return "the lease changes"
        # Older versions judge by their own duration whether another's lease has run out.
        return "the lease gets shorter" if self.duration < holder.duration else None

    def leader(self, api: Api) -> str | None:
        """The host whose scheduler places pods."""
        return api.leading_host(self.lease, self.namespace) if self.is_held else this_host()


def of(wiring: Wiring) -> Election:
    return given(wiring.node.flags, in_force.config(wiring), wiring.node.version)


def leader(wiring: Wiring) -> str | None:
    """Asked with the scheduler's own credentials, which may read its lease whatever that is called."""
    with access.as_scheduler(wiring) as api:
        return of(wiring).leader(api)


def leading_host(wiring: Wiring) -> str | None:
    """None if it cannot be told."""
    with contextlib.suppress(ApiError, Refused):
        return leader(wiring)
    return None


def given(flags: Mapping[str, str], config: Source | None, version: KubeVersion | None) -> Election:
    written = references.read_leniently(config).get("leaderElection", {}) if config else {}
    flags = flags if not (config and version) or version.minor in ELECTION_FLAGS_WIN else {}
    elects = parse_bool(flags.get("leader-elect", ""))
    duration = flags.get("leader-elect-lease-duration") or written.get("leaseDuration") or ""
    return Election(
        written.get("leaderElect", True) if elects is None else elects,
        flags.get("leader-elect-resource-namespace") or written.get("resourceNamespace") or "kube-system",
        flags.get("leader-elect-resource-name") or written.get("resourceName") or "kube-scheduler",
        parse_duration(duration) or USUAL_DURATION,
    )


def this_host() -> str:
    return socket.gethostname().lower()

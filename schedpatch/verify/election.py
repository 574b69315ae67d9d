"""The scheduler's leader election: its settings, and which host holds the lease."""

import contextlib
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field

from schedpatch.cluster.connect import Api
from schedpatch.cluster.errors import ApiError
from schedpatch.config.documents import parse_bool, parse_duration, references
from schedpatch.config.merging.node_settings import ELECTION_FLAGS_WIN
from schedpatch.model import KubeVersion, Refused, Source
from schedpatch.verify import access, in_force
from schedpatch.wiring.protocol import Wiring

DEFAULT_DURATION = 15 * 10**9


@dataclass(frozen=True)
class Election:
    enabled: bool
    namespace: str
    lease: str
    duration: int = field(default=DEFAULT_DURATION, compare=False)
    """In nanoseconds."""

    def conflict_with(self, holder: "Election") -> str | None:
        """Return why a scheduler with these settings could lead at the same time as `holder`, if so."""
        if not (self.enabled and holder.enabled):
            return "leader election is off"
        if self != holder:
            return "the lease changes"
        # Older versions use their own duration to decide whether another's lease has expired.
        return "the lease gets shorter" if self.duration < holder.duration else None

    def leader(self, api: Api) -> str | None:
        """Return the host whose scheduler places pods."""
        return api.leading_host(self.lease, self.namespace) if self.enabled else this_host()


def of(wiring: Wiring) -> Election:
    return from_settings(wiring.node.flags, in_force.config(wiring), wiring.node.version)


def leader(wiring: Wiring) -> str | None:
    """Return the leading host, asking as the scheduler, which may read its lease under any name."""
    with access.as_scheduler(wiring) as api:
        return of(wiring).leader(api)


def leading_host(wiring: Wiring) -> str | None:
    """Return the leading host, or None if the API server cannot be asked."""
    with contextlib.suppress(ApiError, Refused):
        return leader(wiring)
    return None


def from_settings(flags: Mapping[str, str], config: Source | None, version: KubeVersion | None) -> Election:
    written = references.read_leniently(config).get("leaderElection", {}) if config else {}
    flags = flags if not (config and version) or version.minor in ELECTION_FLAGS_WIN else {}
    elects = parse_bool(flags.get("leader-elect", ""))
    duration = flags.get("leader-elect-lease-duration") or written.get("leaseDuration") or ""
    return Election(
        written.get("leaderElect", True) if elects is None else elects,
        flags.get("leader-elect-resource-namespace") or written.get("resourceNamespace") or "kube-system",
        flags.get("leader-elect-resource-name") or written.get("resourceName") or "kube-scheduler",
        parse_duration(duration) or DEFAULT_DURATION,
    )


def this_host() -> str:
    return socket.gethostname().lower()

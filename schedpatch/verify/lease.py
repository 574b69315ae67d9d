"""Read the schedulers' leader lease, and release it for a dead holder, with their own credentials."""

import contextlib
import re
from collections.abc import Sequence

from schedpatch.cluster import connect
from schedpatch.cluster.errors import ApiError
from schedpatch.cluster.members import holder_host
from schedpatch.host import Host, Instance, http
from schedpatch.verify import access, election, health
from schedpatch.wiring.protocol import Launch

_LEADER_METRIC = re.compile(rb"^leader_election_master_status\{[^}]*\} ([01])$", re.MULTILINE)


def election_of(launch: Launch) -> election.Election:
    return election.from_settings(launch.flags, launch.config, launch.version)


class SchedulerLease(contextlib.ExitStack):
    def __init__(self, host: Host, launch: Launch, admin_kubeconfigs: Sequence[str]) -> None:
        """Connect to the lease that a scheduler with this launch competes for. Raises `ApiError`."""
        super().__init__()
        self._election, self._endpoint = election_of(launch), health.endpoint(launch)[0]
        self._admin = connect.first_usable(host, admin_kubeconfigs)
        self.api = access.with_kubeconfig(host, launch.kubeconfig, launch.flags.get("master"))
        self.callback(self.api.close)

    def holder(self) -> str | None:
        return self.api.lease_holder(self._election.lease, self._election.namespace)

    def is_held_elsewhere(self) -> bool:
        return holder_host(self.holder() or "") not in ("", election.this_host())

    def is_held_by(self, instance: Instance) -> bool | None:
        """Return whether the process leads, or None until its first try for the lease."""
        tls = http.tls_context(certificate=self._admin.certificate if self._admin else None)
        try:
            metrics = instance.get(f"{self._endpoint}/metrics", health.TIMEOUT_SECONDS, tls).body
        except http.Unreachable:
            return None
        return status[1] == b"1" if (status := _LEADER_METRIC.search(metrics)) else None

    def identity_of(self, instance: Instance) -> str | None:
        """Return the holder identity of the lease, if this process is known to hold it."""
        with contextlib.suppress(ApiError):
            holder = self.holder()
            # Asked second: a scheduler that loses the lease exits, so no earlier holder can be alive.
            if holder and holder_host(holder) == election.this_host() and self.is_held_by(instance):
                return holder
        return None

    def free(self, identity: str) -> None:
        """Release the lease, unless another holder has it by now."""
        self.api.free_lease(self._election.lease, self._election.namespace, identity)

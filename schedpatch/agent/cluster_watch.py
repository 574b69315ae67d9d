"""Watches on the API server. They only wake the loop, which then reads what it needs."""

import contextlib
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from time import monotonic

from schedpatch.agent.backoff import retry_delay
from schedpatch.agent.log import AgentLog
from schedpatch.cluster.connect import Api
from schedpatch.cluster.members import ApiError
from schedpatch.config import urls
from schedpatch.model import Finding, Node, Refused
from schedpatch.operations.session import Session

MAX_RECONNECT_SECONDS = 15


@dataclass
class ClusterWatch:
    session: Session
    wake: Callable[[], None]
    log: AgentLog
    has_changes: bool = False
    _node: Node | None = None
    _addresses: dict[tuple[str, str] | None, str] = field(default_factory=dict)
    _started: set[Callable[[Api], None]] = field(default_factory=set)

    def start(self, node: Node, addresses: Mapping[str, str], *, resources: bool) -> None:
        """Start the watches that are needed and not yet running."""
        self._node, self._addresses = node, {urls.service_in(host): ip for host, ip in addresses.items()}
        for watch, is_needed in ((self._watch_resources, resources), (self._watch_services, addresses)):
            if is_needed and watch not in self._started:
                self._started.add(watch)
                threading.Thread(target=self._run_forever, args=(watch,), daemon=True).start()

    def _watch_resources(self, api: Api) -> None:
        for _ in api.resource_changes():
            self._notify()

    def _watch_services(self, api: Api) -> None:
        for change in api.service_changes():
            if change is None or self._addresses.get(change[0], change[1]) != change[1]:
                self._notify()

    def _notify(self) -> None:
        self.has_changes = True
        self.wake()

    def _run_forever(self, watch: Callable[[Api], None]) -> None:
        last_good = monotonic()
        while self._node:
            began = monotonic()
            try:
                with contextlib.suppress(ApiError, Refused), self.session.api(self._node) as api:
                    watch(api)
            except Exception as bug:  # Nothing else would start this thread again.
                self.log.findings([Finding("warning", "bug", f"a watch failed, and starts again: {bug!r}")])
            if monotonic() - began > MAX_RECONNECT_SECONDS:
                last_good = monotonic()
            if self.session.stop.wait(min(retry_delay(monotonic() - last_good), MAX_RECONNECT_SECONDS)):
                return

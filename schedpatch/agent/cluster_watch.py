"""The agent's threads that talk to the API server: its watches, which wake the loop, and its heartbeat."""

import contextlib
import itertools
import threading
from collections.abc import Callable, Mapping
from contextlib import closing
from time import monotonic

from schedpatch.agent.backoff import retry_delay
from schedpatch.agent.log import AgentLog
from schedpatch.agent.own_pods import OwnPods
from schedpatch.agent.unbound_pods import UnboundPods
from schedpatch.cluster.connect import Api
from schedpatch.cluster.errors import ApiError
from schedpatch.cluster.members import HEARTBEAT_SECONDS
from schedpatch.config import urls
from schedpatch.model import Finding, Refused
from schedpatch.operations.session import Session
from schedpatch.verify import access
from schedpatch.wiring.protocol import Wiring

MAX_RECONNECT_SECONDS = 15
BEATS_BETWEEN_LISTS = 8
"""How often to list the control plane, for the nodes that have joined or left."""


class ClusterWatch:
    def __init__(
        self, session: Session, wake: Callable[[], None], log: AgentLog, namespace: str = ""
    ) -> None:
        """`namespace` is the chart's, if the agent runs in one of its pods."""
        self._session, self._wake, self._log = session, wake, log
        self.has_changes, self.pods = False, UnboundPods(wake)
        self._own_pods = OwnPods(self._as_scheduler, namespace, self._node_name, log) if namespace else None
        self.on_agents: Callable[[Mapping[str, bool]], None] = lambda running: None
        """Told whether each control-plane node's agent is running."""
        self._wiring: Wiring | None = None
        self._addresses: dict[tuple[str, str] | None, str] = {}
        self._started: set[Callable[[], None]] = set()
        self._ended, self._beating = threading.Event(), threading.Lock()

    def start(self, wiring: Wiring, addresses: Mapping[str, str], *, resources: bool) -> None:
        """Start the threads that are needed and not yet running."""
        self._wiring, self._addresses = wiring, {urls.service_in(host): ip for host, ip in addresses.items()}
        needed = {self._watch_resources: resources, self._watch_services: addresses}
        for watch in (self._beat, self._watch_pods, *(each for each in needed if needed[each])):
            if watch not in self._started:
                self._started.add(watch)
                threading.Thread(target=self._run_forever, args=(watch,), daemon=True).start()

    def leave(self) -> None:
        """Hand over to the next pod, or say that this node has no agent now."""
        self._ended.set()
        if self._wiring and self._own_pods:
            self._own_pods.hand_over()
        elif self._wiring:
            with contextlib.suppress(ApiError, Refused), self._beating, self._as_agent() as api:
                api.heartbeat(self._node_name(), alive=False)

    def _watch_resources(self) -> None:
        with self._as_agent() as api:
            for _ in api.resource_changes():
                self._notify()

    def _watch_services(self) -> None:
        with self._as_agent() as api:
            for change in api.service_changes():
                if change is None or self._addresses.get(change[0], change[1]) != change[1]:
                    self._notify()

    def _watch_pods(self) -> None:
        with self._as_scheduler() as api:
            while True:  # The API server ends each watch within an hour.
                began = monotonic()
                try:
                    for pod, is_unbound in api.unbound_pod_changes():
                        self.pods.update(pod, is_unbound)
                        if is_unbound and self._own_pods:
                            self._own_pods.notice(pod)
                finally:
                    self.pods.forget()
                if monotonic() - began < MAX_RECONNECT_SECONDS:
                    return

    def _beat(self) -> None:
        with self._as_agent() as api:
            agents = api.agents()  # This also tells the client the API server's time.
            for beat in itertools.count():
                with self._beating:
                    if self._ended.is_set():
                        return
                    earlier, agents = agents, api.heartbeat(self._node_name())
                if agents != earlier:
                    self._notify()
                if agents != earlier or beat % BEATS_BETWEEN_LISTS == 0:
                    with contextlib.suppress(ApiError):
                        self.on_agents({each.name: bool(each.has_agent) for each in api.members()})
                self._ended.wait(HEARTBEAT_SECONDS)

    def _as_agent(self) -> closing[Api]:
        assert self._wiring
        return self._session.api(self._wiring.node)

    def _as_scheduler(self) -> closing[Api]:
        assert self._wiring
        return access.as_scheduler(self._wiring)

    def _node_name(self) -> str:
        assert self._wiring
        return self._session.name_of(self._wiring.node)

    def _notify(self) -> None:
        self.has_changes = True
        self._wake()

    def _run_forever(self, watch: Callable[[], None]) -> None:
        last_good = monotonic()
        while True:
            began = monotonic()
            try:
                with contextlib.suppress(ApiError, Refused):
                    watch()
            except Exception as bug:  # Nothing else would start this thread again.
                self._log.findings([Finding("warning", "bug", f"a watch failed, and starts again: {bug!r}")])
            if monotonic() - began > MAX_RECONNECT_SECONDS:
                last_good = monotonic()
            if self._ended.wait(min(retry_delay(monotonic() - last_good), MAX_RECONNECT_SECONDS)):
                return

"""Binding the chart's own pods, so that an agent can be replaced while no scheduler works.

This uses the scheduler's credentials: a pod's own token ends with the pod.
"""

import contextlib
import threading
from collections.abc import Callable

from schedpatch.agent.log import AgentLog
from schedpatch.cluster import rescue
from schedpatch.cluster.connect import Connect
from schedpatch.cluster.errors import ApiError
from schedpatch.cluster.pods import Pod
from schedpatch.host import Deadline
from schedpatch.model import Refused

SCHEDULERS_TURN_SECONDS = 1
"""The scheduler gets the first try, since only it can make room for a pod."""
SUCCESSOR_SECONDS = 10


class OwnPods:
    def __init__(self, connect: Connect, namespace: str, node: Callable[[], str], log: AgentLog) -> None:
        self._connect, self._namespace, self._node, self._log = connect, namespace, node, log

    def notice(self, pod: Pod) -> None:
        """Bind the unbound pod soon, if it is one of the chart's."""
        if pod.metadata.namespace == self._namespace and rescue.is_ours(pod):
            timer = threading.Timer(0 if pod.decision else SCHEDULERS_TURN_SECONDS, self._bind, [pod])
            timer.daemon = True
            timer.start()

    def hand_over(self) -> None:
        """If this agent's pod is being deleted, see its successor bound."""
        with contextlib.suppress(ApiError, Refused), self._connect() as api:

            def on_this_node() -> list[Pod]:
                agents = (
                    pod for pod in api.pods(self._namespace, rescue.SELECTOR) if pod.owner == rescue.AGENT
                )
                return [pod for pod in agents if pod.daemon_node == self._node()]

            def has_successor() -> bool:
                new = [pod for pod in on_this_node() if not pod.metadata.deletion_timestamp]
                rescue.bind(api, (pod for pod in new if not pod.spec.node_name), None)
                return bool(new)

            # A DaemonSet makes the next pod only once this one is gone, and then nobody would be left.
            for pod in on_this_node():
                if pod.metadata.deletion_timestamp:
                    api.delete_pod(pod)
            Deadline(SUCCESSOR_SECONDS).until(has_successor)

    def _bind(self, pod: Pod) -> None:
        with contextlib.suppress(ApiError, Refused), self._connect() as api:
            for name, node in rescue.bind(api, [pod], self._node()).items():
                self._log.info("bound a pod that no scheduler had", pod=name, node=node)

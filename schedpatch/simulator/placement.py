"""Run a scheduler binary against a cluster in memory, and collect where it places pods."""

import contextlib
import re
import subprocess
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sized
from dataclasses import dataclass

from schedpatch.host import sandbox
from schedpatch.simulator import isolation
from schedpatch.simulator.cluster import Cluster, serving
from schedpatch.wiring import logs

POLL_SECONDS = 0.05
DECISION_TIMEOUT_SECONDS = 120
IDLE_SECONDS = 0.03
BYTES_PER_OBJECT = 64 * 1024
_DECODE_ERROR = re.compile(
    r"(?:[Ff]ailed to list \*|unable to decode an event from the watch stream: )(.{1,400})"
)
_UNSERVED_KIND = re.compile(r'[Ff]ailed to list ([\w./-]+, Resource=\w+)|no matches for kind \\*"(\w+)')
_PREEMPTION_DETAILS = re.compile(
    r",? (?:no new claims to deallocate|preemption:).*|(?<=\.) not found$", re.DOTALL
)
_NODES_SEEN = re.compile(r"no nodes available|\b0/(\d+) nodes are available")


class SimulationUnavailable(Exception):
    """The scheduler could not be run, so nothing was learnt about the config."""


class SchedulerCrashed(SimulationUnavailable):
    pass


class UndecodableObject(SimulationUnavailable):
    """The scheduler cannot decode one of the objects."""


@dataclass(frozen=True)
class Placement:
    nodes: dict[str, str]
    """The node of each pod that was placed."""
    reasons: dict[str, str]
    """Why each other pod was not placed."""


@dataclass(frozen=True)
class Scheduler:
    process: subprocess.Popen[bytes]
    box: sandbox.Sandbox
    cluster: Cluster
    stop: threading.Event

    def check(self) -> None:
        """Raise `SimulationUnavailable` if the run was interrupted or the scheduler has exited."""
        if self.stop.is_set():
            raise SimulationUnavailable("interrupted")
        if self.process.poll() is not None:
            error = logs.last_error(self.box.output().splitlines())
            raise SchedulerCrashed(f"the simulated scheduler exited: {error}")

    def check_lists(self) -> None:
        """Raise `SimulationUnavailable` if the log shows a list that the scheduler would wait for in vain."""
        output = self.box.output()
        if kind := _UNSERVED_KIND.search(output):
            raise SimulationUnavailable(
                f"a plugin needs {kind[1] or kind[2]}, which the API server in memory does not serve"
            )
        if error := _DECODE_ERROR.search(output):
            reason = re.split(r'\\?"(?:\)| logger=| reflector=|$)', error[1])[0]
            raise UndecodableObject(reason.replace("\\", ""))

    def is_ready(self) -> bool:
        """Return whether its caches are full. Before 1.28, it may try a pod while they are not."""
        watching = self.cluster.watching
        has_lists = {"nodes", "pods"} <= watching.keys() and all(list(watching.values()))
        return has_lists and sandbox.is_idle(self.process.pid, IDLE_SECONDS)

    def wait_until(
        self,
        is_done: Callable[[], object],
        on_poll: Callable[[], None] = lambda: None,
        timeout: float = DECISION_TIMEOUT_SECONDS,
    ) -> None:
        """Wait for as long as it goes on deciding. Raises `SimulationUnavailable`."""
        seen, deadline = self.cluster.decisions, time.monotonic() + timeout
        while not is_done():
            time.sleep(POLL_SECONDS)
            self.check()
            on_poll()
            if self.cluster.decisions != seen:
                seen, deadline = self.cluster.decisions, time.monotonic() + timeout
                continue
            self.check_lists()
            if time.monotonic() > deadline:
                raise SimulationUnavailable(f"the scheduler came to no decision within {timeout:g} s")


def memory_for(objects: Mapping[str, Sized], more_pods: int) -> int:
    return sandbox.MEMORY_BYTES + BYTES_PER_OBJECT * (more_pods + sum(map(len, objects.values())))


def without_preemption(reason: str) -> str:
    return _PREEMPTION_DETAILS.sub("", reason)


@contextlib.contextmanager
def running(
    setup: isolation.SchedulerSetup,
    cluster: Cluster,
    stop: threading.Event,
    memory_bytes: int = sandbox.MEMORY_BYTES,
) -> Iterator[Scheduler]:
    """Serve the cluster, and run a sandboxed scheduler against it. Raises `SimulationUnavailable`."""
    with serving(cluster) as server, sandbox.Sandbox() as box:
        roots = {"SSL_CERT_FILE": box.file(setup.roots), "SSL_CERT_DIR": "/dev/null"} if setup.roots else {}
        arguments = isolation.arguments(setup, box, server)
        try:
            process = box.start(setup.binary, arguments, {**setup.environment, **roots}, memory_bytes)
        except OSError as error:
            raise SimulationUnavailable(sandbox.cannot_start(error)) from error
        yield Scheduler(process, box, cluster, stop)


def place(
    setup: isolation.SchedulerSetup,
    cluster: Cluster,
    pods: Collection[str],
    timeout: float,
    stop: threading.Event,
) -> Placement:
    """Place the pods, giving up after `timeout` seconds with no decision. Raises `SimulationUnavailable`."""
    with running(setup, cluster, stop) as scheduler:
        waiting, deadline = set(pods), time.monotonic() + timeout
        while waiting and time.monotonic() < deadline:
            cluster.decided.wait(POLL_SECONDS)
            cluster.decided.clear()
            scheduler.check()
            if decided := {pod for pod in waiting if pod in cluster.bound or _is_unschedulable(cluster, pod)}:
                waiting, deadline = waiting - decided, time.monotonic() + timeout
            else:
                scheduler.check_lists()
        if not cluster.nodes_listed.is_set():
            raise SimulationUnavailable(f"the simulated scheduler did not start within {timeout:g} s")
    undecided = f"the scheduler came to no decision within {timeout:g} s"
    reasons = {pod: cluster.reasons.get(pod, undecided) for pod in pods if pod not in cluster.bound}
    return Placement({pod: cluster.bound[pod] for pod in pods if pod in cluster.bound}, reasons)


def _is_unschedulable(cluster: Cluster, pod: str) -> bool:
    """Return whether the pod failed on all nodes. Before 1.28 a first try may see only some."""
    if pod not in cluster.reasons:
        return False
    seen = _NODES_SEEN.search(cluster.reasons[pod])
    return not seen or int(seen[1] or 0) >= len(cluster.objects.get("nodes", ()))

"""Having a scheduler binary place pods on a cluster in memory."""

import contextlib
import re
import subprocess
import threading
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from schedpatch.host import sandbox
from schedpatch.simulator import isolation
from schedpatch.simulator.cluster import Cluster, serving
from schedpatch.wiring import logs

POLL_SECONDS = 0.05
_NODES_SEEN = re.compile(r"no nodes available|\b0/(\d+) nodes are available")


class SimulationUnavailable(Exception):
    """The scheduler could not be run, so nothing was learnt about the config."""


class SchedulerCrashed(SimulationUnavailable):
    pass


@dataclass(frozen=True)
class Placement:
    nodes: dict[str, str]
    """By pod, for those that were placed."""
    reasons: dict[str, str]
    """By pod, for the rest."""


@dataclass(frozen=True)
class Scheduler:
    process: subprocess.Popen[bytes]
    box: sandbox.Sandbox
    stop: threading.Event

    def check(self) -> None:
        """Raises `SimulationUnavailable` if there is no use in waiting for it."""
        if self.stop.is_set():
            raise SimulationUnavailable("interrupted")
        if self.process.poll() is not None:
            raise SchedulerCrashed(
                f"the simulated scheduler exited: {logs.last_error(self.box.output().splitlines())}"
            )


@contextlib.contextmanager
def running(
    setup: isolation.SchedulerSetup,
    cluster: Cluster,
    stop: threading.Event,
    memory_bytes: int = sandbox.MEMORY_BYTES,
) -> Iterator[Scheduler]:
    """Raises `SimulationUnavailable`."""
    with serving(cluster) as server, sandbox.Sandbox() as box:
        roots = {"SSL_CERT_FILE": box.file(setup.roots), "SSL_CERT_DIR": "/dev/null"} if setup.roots else {}
        arguments = isolation.arguments(setup, box, server)
        try:
            process = box.start(setup.binary, arguments, {**setup.environment, **roots}, memory_bytes)
        except OSError as error:
            raise SimulationUnavailable(sandbox.cannot_start(error)) from error
        yield Scheduler(process, box, stop)


def place(
    setup: isolation.SchedulerSetup,
    cluster: Cluster,
    pods: Collection[str],
    patience: float,
    stop: threading.Event,
) -> Placement:
    """Place the pods, giving up after `patience` seconds of silence. Raises `SimulationUnavailable`."""
    with running(setup, cluster, stop) as scheduler:
        waiting, deadline = set(pods), time.monotonic() + patience
        while waiting and time.monotonic() < deadline:
            cluster.news.wait(POLL_SECONDS)
            cluster.news.clear()
            scheduler.check()
            if decided := {pod for pod in waiting if pod in cluster.bound or _is_turned_down(cluster, pod)}:
                waiting, deadline = waiting - decided, time.monotonic() + patience
        if not cluster.listed.is_set():
            raise SimulationUnavailable(f"the simulated scheduler did not start within {patience:g} s")
    silence = f"the scheduler came to no decision within {patience:g} s"
    reasons = {pod: cluster.reasons.get(pod, silence) for pod in pods if pod not in cluster.bound}
    return Placement({pod: cluster.bound[pod] for pod in pods if pod in cluster.bound}, reasons)


def _is_turned_down(cluster: Cluster, pod: str) -> bool:
    """Before 1.28 a scheduler may try a pod while its cache is still filling. It then tries again."""
    if pod not in cluster.reasons:
        return False
    seen = _NODES_SEEN.search(cluster.reasons[pod])
    return not seen or int(seen[1] or 0) >= len(cluster.objects.get("nodes", ()))

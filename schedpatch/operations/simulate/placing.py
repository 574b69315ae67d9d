"""Having the scheduler of each side place its pods, side by side where the machine can spare it."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass

import psutil

from schedpatch.host import trace
from schedpatch.model import refusal
from schedpatch.simulator import feeding
from schedpatch.simulator.cluster import key_of
from schedpatch.simulator.isolation import SchedulerSetup
from schedpatch.simulator.placement import POLL_SECONDS, Placement, SimulationUnavailable, UndecodableObject
from schedpatch.simulator.scenario import Scenario

_CONTROL_PLANE = ("kube-apiserver", "k3s-server", "kubelite", "etcd")


@dataclass
class Side:
    name: str
    setup: SchedulerSetup
    scene: Scenario
    done: int = 0


def has_room_for_two() -> bool:
    """Return whether this machine has a second core, and no control plane that needs it."""
    names = (each.info["name"] for each in psutil.process_iter(["name"]))
    return (os.cpu_count() or 1) > 1 and not any(name in _CONTROL_PLANE for name in names)


def place(
    sides: Sequence[Side],
    times: int,
    progress: Callable[[int, int], None],
    stop: threading.Event,
    *,
    at_once: bool,
) -> list[list[Placement]]:
    """Return `times` placements for each side. Raises `Refused` or `UndecodableObject`."""
    total, abort = times * sum(len(side.scene.pods) for side in sides), threading.Event()
    for side in sides:
        side.done = 0
    with ThreadPoolExecutor(len(sides) if at_once else 1) as pool:
        futures = [pool.submit(_place, side, times, abort) for side in sides]
        try:
            while True:
                if stop.is_set():
                    abort.set()
                finished, running = wait(futures, POLL_SECONDS, FIRST_EXCEPTION)
                progress(sum(side.done for side in sides), total)
                for each in finished:
                    each.result()
                if not running:
                    return [each.result() for each in futures]
        finally:
            abort.set()


def _place(side: Side, times: int, stop: threading.Event) -> list[Placement]:
    (objects, pods), profiles = side.scene.for_scheduler(), side.setup.profiles
    served = [pod for pod in pods if pod["spec"]["schedulerName"] in profiles]
    unserved = [pod for pod in pods if pod["spec"]["schedulerName"] not in profiles]
    reasons = {key_of(pod): f"no profile is called {pod['spec']['schedulerName']}" for pod in unserved}

    def on_placed(done: int) -> None:
        side.done = done

    try:
        with trace.timed("place", side=side.name, pods=len(served)):
            placements = feeding.place_in_order(side.setup, objects, served, on_placed, stop, times)
    except UndecodableObject:
        raise
    except SimulationUnavailable as error:
        config = "the patched config" if side.name == "after" else "the config as it is"
        remedy = "On a node, the plan command checks a config against its scheduler."
        raise refusal("not-simulated", f"{config} could not be simulated: {error}", remedy=remedy) from error
    side.done = times * len(pods)
    return [Placement(each.nodes, each.reasons | reasons) for each in placements]

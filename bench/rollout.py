"""How long pods wait while agents roll a change across a control plane."""

from bench.waits import PodWaits
from tests.support.agents import LiveAgent

SCORINGS = ("--scoring most-allocated", "--scoring least-allocated")


def measure(cluster, runs):
    """On a booted cluster with schedpatch installed on every node. It is left unpatched."""
    agents, longest = [LiveAgent(node) for node in cluster.nodes], []
    try:
        for agent in agents:
            agent.forget()
            agent.start()
        for agent in agents:
            agent.wait_for("in sync")
        for run in range(runs):
            with PodWaits(cluster.first) as waits:
                _roll_out(agents, SCORINGS[run % 2])
            longest.append(waits.longest)
        _roll_out(agents)
    finally:
        for agent in agents:
            agent.kill()
    return {"three-node rollout: longest wait (s)": longest}


def _roll_out(agents, *options):
    for agent in agents:
        agent.forget()
        agent.ask(*options)
    for agent in agents:
        agent.wait_for("change kept")

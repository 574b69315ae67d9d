"""The handover on a cluster of 5,000 nodes, where a scheduler takes a while to fill its caches."""

from bench.rehearsal import register_nodes
from bench.restarts import changes


def measure(node, runs):
    """Leaves the node unfit for anything else."""
    register_nodes(node)
    waits, seconds = changes(node, runs)
    return {
        "apply or uninstall: longest wait (s)": waits,
        "--no-standby: longest wait (s)": changes(node, 2, "--no-standby")[0],
        "apply: start to verified (s)": seconds,
    }

"""Run the benchmarks on lab nodes, and print the median and the worst of each figure. Needs root."""

import argparse
import os
import statistics

from bench import (
    agent,
    commands,
    explain,
    large,
    outage,
    rehearsal,
    resources,
    restarts,
    rollout,
    simulate,
    workloads,
)
from tests.lab import LabCluster, LabNode, sandbox
from tests.lab.node import NODE_VERSIONS

# Each part, and how many runs it has by default.
PARTS = {
    **dict.fromkeys(("1.34", "1.29", "1.25"), 20),
    **dict.fromkeys(("rollout", "outage", "commands", "agent", "resources", "resources-3"), 10),
    **dict.fromkeys(("large", "rehearsal", "workloads", "simulate", "explain"), 5),
    "simulate-large": 1,
    "changes": 50,
}
VERSIONS = {version.rpartition(".")[0]: version for version in NODE_VERSIONS}


def measure(part, runs):
    if offline := {
        "simulate": simulate.measure,
        "simulate-large": simulate.measure_large,
        "explain": explain.measure,
    }.get(part):
        return offline(runs)
    if part in ("rollout", "outage", "resources-3"):
        with LabCluster() as cluster:
            cluster.on_each(LabNode.install_schedpatch)
            if part == "resources-3":
                return resources.time_to_ready(cluster, cluster.nodes, runs) | resources.time_for_many(
                    cluster
                )
            return (outage if part == "outage" else rollout).measure(cluster, runs)
    with LabNode(VERSIONS.get(part, VERSIONS["1.34"])) as node:
        node.install_schedpatch()
        node.start_extender()
        if part == "resources":
            return resources.time_to_ready(node, [node], runs) | resources.idle_cost(node, runs)
        if part == "changes":
            return resources.memory_over_changes(node, runs)
        modules = {
            "commands": commands,
            "agent": agent,
            "large": large,
            "rehearsal": rehearsal,
            "workloads": workloads,
        }
        return modules.get(part, restarts).measure(node, runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--runs", type=int, help="in place of each part's own number")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    sandbox.ENVIRONMENT.update(GOGC="100", GOMAXPROCS=str(os.cpu_count()))  # Go's own defaults.
    for part in arguments.parts or PARTS:
        print(f"\n{part:60} {'median':>8} {'worst':>8}  runs", flush=True)
        for name, values in measure(part, arguments.runs or PARTS[part]).items():
            print(
                f"  {name:58} {statistics.median(values):8.3g} {max(values):8.3g}  {len(values)}", flush=True
            )


main()

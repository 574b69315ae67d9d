"""Run the benchmarks on lab nodes, and print the median and the worst of each figure. Needs root."""

import argparse
import statistics

from bench import agent, commands, rehearsal, restarts, rollout, simulate
from tests.lab import LabCluster, LabNode

PARTS = ("restarts", "commands", "rehearsal", "agent", "rollout", "simulate", "1.29", "1.25")
OLDER = {"1.29": "1.29.4", "1.25": "1.25.3"}


def measure(part, runs):
    if part == "simulate":
        return simulate.measure(runs)
    if part == "rollout":
        with LabCluster() as cluster:
            cluster.on_each(LabNode.install_schedpatch)
            return rollout.measure(cluster, runs)
    with LabNode(OLDER.get(part, "1.34.3")) as node:
        node.install_schedpatch()
        node.start_extender()
        if part in OLDER:
            return restarts.measure(node, runs, crashes=False)
        modules = {"restarts": restarts, "commands": commands, "rehearsal": rehearsal, "agent": agent}
        return modules[part].measure(node, runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--runs", type=int, default=10)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    for part in arguments.parts or PARTS:
        print(f"\n{part:60} {'median':>8} {'worst':>8}  runs", flush=True)
        for name, values in measure(part, arguments.runs).items():
            print(
                f"  {name:58} {statistics.median(values):8.3g} {max(values):8.3g}  {len(values)}", flush=True
            )


main()

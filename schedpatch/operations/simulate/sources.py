"""The cluster and the scheduler that a question is asked of: a snapshot and a stock one, or this node's."""

from schedpatch.model import Finding, refusal
from schedpatch.operations.patch_input import PatchInput
from schedpatch.operations.session import Session
from schedpatch.operations.simulate import live, schedulers
from schedpatch.operations.simulate.schedulers import SetupPair
from schedpatch.simulator.snapshot import files
from schedpatch.simulator.snapshot.objects import Objects
from schedpatch.simulator.snapshot.shapes import CLUSTER_KINDS
from schedpatch.verify.harm.settings import unknown_names


def read(
    session: Session, given: PatchInput, snapshot: str | None, *, for_new_pods: bool = False
) -> tuple[SetupPair, Objects, list[Finding]]:
    findings: list[Finding] = []
    if snapshot is not None:
        setups, cluster = schedulers.stock(session, given), files.read(snapshot, CLUSTER_KINDS)
    elif session.has_cluster:
        wiring = session.detect(session.store.state())
        setups = schedulers.of_node(session, wiring, given)
        cluster, findings = live.snapshot(session, wiring, for_new_pods=for_new_pods)
    else:
        remedy = "Give --snapshot FILE and --scheduler BINARY."
        raise refusal("no-cluster", "an offline run cannot read the cluster", remedy=remedy)
    if not cluster["nodes"]:
        remedy = "Take a snapshot with `kubectl get nodes,pods,replicasets -A -o json`."
        raise refusal("no-nodes", "has no nodes", where=cluster.source, remedy=remedy)
    unknown = unknown_names(setups.before.profiles, setups.after.profiles, cluster["nodes"].values())
    return (
        setups,
        cluster,
        [*given.findings, *setups.findings, *findings, *cluster.findings, *map(Finding.as_warning, unknown)],
    )

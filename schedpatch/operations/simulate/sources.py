"""The cluster and the scheduler that a question is asked of."""

from dataclasses import dataclass

from schedpatch.model import Finding, refusal
from schedpatch.operations.patch_input import PatchInput
from schedpatch.operations.remote.published import Published
from schedpatch.operations.session import Session
from schedpatch.operations.simulate import live, schedulers
from schedpatch.operations.simulate.schedulers import SetupPair
from schedpatch.simulator.snapshot import files
from schedpatch.simulator.snapshot.objects import Objects
from schedpatch.simulator.snapshot.shapes import CLUSTER_KINDS
from schedpatch.verify.harm.settings import unknown_names


@dataclass(frozen=True)
class Source:
    """With neither a snapshot nor a record, it is the session's node and its cluster."""

    session: Session
    snapshot: str | None = None
    published: Published | None = None

    @property
    def is_stock(self) -> bool:
        return self.snapshot is not None and self.published is None

    def read(
        self, given: PatchInput, *, for_new_pods: bool = False
    ) -> tuple[SetupPair, Objects, list[Finding]]:
        session = self.session
        findings: list[Finding] = []
        if self.snapshot is not None:
            setups = (
                schedulers.of_record(session, self.published, given)
                if self.published
                else schedulers.stock(session, given)
            )
            cluster = files.read(self.snapshot, CLUSTER_KINDS)
        elif self.published:
            setups = schedulers.of_record(session, self.published, given)
            cluster, findings = live.read(self.published.view, setups.after.version, for_new_pods)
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
        findings = [*given.findings, *setups.findings, *findings, *cluster.findings]
        return setups, cluster, [*findings, *map(Finding.as_warning, unknown)]

"""Scheduling stops on three real nodes with the chart, and comes back with kubectl alone."""

import pytest

from tests.lab import LabNode, wait_until
from tests.lab.kubeadm import LAB_KUBECONFIG
from tests.lab.sandbox import CHECKOUT
from tests.support import admission, outages, resources
from tests.support.live import schedpatch
from tests.support.outages import BINDER, MANDATORY, PATIENCE, PORT
from tests.support.samples import CONFIG

RUNBOOK = CHECKOUT / "docs/how-to/end-an-outage.md"


@pytest.fixture(autouse=True)
def charted(cluster):
    outages.install_chart(cluster)
    yield
    print(outages.agent_logs(cluster))  # pytest shows it only for a test that failed.
    cluster.kubectl("delete", "schedulerpatches", "--all")


def start_extenders(cluster, *mode, **options):
    cluster.on_each(lambda node: node.start_extender(PORT, *mode, **options))


def lose_every_agent(cluster):
    cluster.on_each(lambda node: outages.signal_agent(node, "STOP"))
    cluster.on_each(lambda node: outages.lose_agent_pod(cluster, node))

    def are_pending():
        return outages.status_from_afar(cluster).codes.count("agent-pending") == 3

    wait_until(are_pending, "status to ask for a rescue", PATIENCE, interval=2)


def test_what_cannot_be_proven_or_parsed_restarts_nothing(cluster):
    before, nested = cluster.on_each(LabNode.scheduler_pid), '{"a":' * 1000 + "1" + "}" * 1000
    # The API server takes any fields in a plugin's arguments.
    deep = f'{{"profiles": [{{"pluginConfig": [{{"name": "Mine", "args": {nested}}}]}}]}}'
    start_extenders(cluster, "cannot-bind")
    head = '"apiVersion": "schedpatch.io/v1alpha1", "kind": "SchedulerPatch", "metadata": {"name": "deep"}'
    path = "--raw=/apis/schedpatch.io/v1alpha1/schedulerpatches"
    cluster.kubectl("create", path, "--filename=-", input=f'{{{head}, "spec": {{"config": {deep}}}}}')

    resources.apply(cluster, binder=BINDER)
    resources.wait_for_states(cluster, "binder", *["Waiting"] * 3)
    assert "pods/binding is forbidden" in resources.wait(cluster, "binder", "Degraded")["message"]
    cluster.kubectl("wait", "schedulerpatch/deep", "--for=condition=Accepted=False")

    def is_unprovable():
        return "no canaries here" in resources.wait(cluster, "binder", "Degraded")["message"]

    with admission.pods_must(
        cluster.first, "object.metadata.name != 'schedpatch-canary'", "no canaries here"
    ):
        wait_until(is_unprovable, "the next try", PATIENCE, interval=2)
    assert cluster.on_each(LabNode.scheduler_pid) == before


def test_a_leader_gives_way_and_with_no_agent_left_rescue_ends_an_outage(cluster):
    start_extenders(cluster)
    resources.apply(cluster, mine=MANDATORY)
    resources.wait(cluster, "mine")

    leader = cluster.leader()
    leader.stop_extender(PORT)
    cluster.bind_pod(timeout=PATIENCE)
    assert cluster.leader() is not leader
    wait_until(lambda: resources.events(cluster, "SchedulerGaveWay"), "the Event", PATIENCE, interval=1)

    cluster.on_each(lambda node: node.stop_extender(PORT))
    lose_every_agent(cluster)
    (script,) = (each for each in RUNBOOK.read_text().split("```") if "kind: Binding" in each)
    by_hand = cluster.first.run(f"export KUBECONFIG={LAB_KUBECONFIG}{script.removeprefix('sh')}")
    assert by_hand.stdout.count("created") == 3
    wait_until(lambda: all(cluster.on_each(outages.metrics)), "the agents to start", PATIENCE, interval=1)

    lose_every_agent(cluster)
    cluster.kubectl("delete", "schedulerpatch/mine")
    assert all(node.exists(CONFIG) for node in cluster.nodes)
    assert (
        len(schedpatch(cluster.first, "rescue", f"--kubeconfig={LAB_KUBECONFIG}", "--json").json["bound"])
        == 3
    )
    cluster.bind_pod(timeout=PATIENCE)

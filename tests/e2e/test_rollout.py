"""Three real nodes taking turns. Each test starts from whatever patches the last one left."""

import pytest

from tests.lab.errors import wait_until
from tests.support import admission, presets, resources
from tests.support.agents import LiveAgent
from tests.support.live import each_alone, outages, schedpatch, uninstall_quickly

CSI = "--extender csi"
BINDER = ("--extender=b=http://127.0.0.1:8890", "--set=b.bindVerb=bind", "--set=b.ignorable=false")


@pytest.fixture(scope="module")
def agents(cluster):
    agents = [LiveAgent(node) for node in cluster.nodes]
    try:
        for agent in agents:
            agent.start()
        for agent in agents:
            agent.wait_for("in sync")
        yield agents
    finally:
        for agent in agents:
            agent.kill()


def ask(agents, *options):
    for agent in agents:
        agent.forget()
        agent.ask(*options)


def first_to_log(agents, event):
    return wait_until(lambda: next((each for each in agents if each.logged(event)), None), event, 240)


def events(cluster, reason):
    """The node of each."""
    return [event["involvedObject"]["name"] for event in resources.events(cluster, reason)]


def cluster_status(cluster, status=0):
    return schedpatch(cluster.first, "status", "--cluster", "--json", status=status)


def test_a_patched_follower_is_not_in_effect_and_status_says_why(cluster):
    leader = cluster.leader()
    follower = next(node for node in cluster.nodes if node is not leader)
    run = schedpatch(follower, "apply", "--scoring", "most-allocated", "--json")
    try:
        assert f"unproven by a canary pod: {leader.name} leads" in run.stdout
        assert ("rehearsal" in run.json["proofs"], "canary" in run.json["proofs"]) == (True, False)

        alone = schedpatch(follower, "status", status=1).stdout
        assert f"not in effect: {leader.name} holds the scheduler's lease, and its scheduler is not" in alone
        table = schedpatch(follower, "status", "--cluster", status=1).stdout
        assert f"{leader.name}: its scheduler is not patched; it leads, so the patches are not in" in table

        from_kubeconfig = schedpatch(leader, "status", "--cluster", "--json", status=1).json
        assert (from_kubeconfig["inEffect"], from_kubeconfig["leader"]) == (False, leader.name)
        assert [each["name"] for each in from_kubeconfig["nodes"] if each["patches"]] == [follower.name]
    finally:
        schedpatch(follower, "uninstall")
    assert events(cluster, "SchedulerUnpatched") == [follower.name]


def test_a_binder_that_cannot_bind_is_refused_on_every_node(cluster):
    before = [node.scheduler_pid() for node in cluster.nodes]
    for node in cluster.nodes:
        node.start_extender(8890, "cannot-bind")
        run = schedpatch(node, "apply", *BINDER, "--json", status=2)
        assert "bind-failed" in run.codes and "pods/binding is forbidden" in run.json["error"]
    assert [node.scheduler_pid() for node in cluster.nodes] == before


def test_on_a_follower_in_a_strict_cluster_every_preset_and_a_binder_are_verified(cluster):
    follower = next(node for node in cluster.nodes if node is not cluster.leader())
    follower.start_extender(8890)
    with admission.strict(cluster.first):
        for options in (*presets.in_groups(follower), ["--prune", *BINDER]):
            change = schedpatch(follower, "apply", *options, "--no-standby", "--json").json
            assert change["verified"], change
    assert "binding" in change["proofs"] and "canary" not in change["proofs"]
    uninstall_quickly(follower)
    cluster.kubectl("delete", "events", "--field-selector=source=schedpatch")


def test_a_rollout_restarts_one_scheduler_at_a_time_and_the_leader_last(cluster, agents):
    leader, names = cluster.leader(), {node.name for node in cluster.nodes}
    with outages(cluster) as down:
        # The leader hears first, as it may from a ConfigMap.
        (leading,) = (agent for agent in agents if agent.node is leader)
        ask([leading], CSI)
        leading.wait_for("standbys-first")
        ask([agent for agent in agents if agent is not leading], CSI)
        kept = {agent.node.name: agent.wait_for("change kept") for agent in agents}

    assert down == each_alone(cluster)
    assert max(kept, key=lambda name: kept[name]["timestamp"]) == leader.name
    assert all(entry["verified"] and "standby" in entry["proofs"] for entry in kept.values())
    assert set(events(cluster, "SchedulerPatched")) == names
    assert cluster_status(cluster).json["inEffect"]
    assert cluster.bind_pod() in cluster.leader().extender_calls()


def test_a_crashing_input_is_tried_on_one_node_only(cluster, agents):
    leader = cluster.leader()
    with outages(cluster) as down:
        ask(agents, CSI, "--scheduler-arg tls-cert-file=/etc/hostname")
        tried = first_to_log(agents, "input-failed")
        for agent in agents:
            if agent is not tried:
                assert tried.node.name in agent.wait_for("rollout-halted")["event"]
        halted = cluster_status(cluster, status=1)
        ask(agents, CSI)
        for agent in agents:
            agent.wait_for("in sync")

    assert not down  # It failed in the standby.
    assert tried.node is not leader
    assert events(cluster, "SchedulerChangeFailed") == [tried.node.name]
    assert "rollout-halted" in halted.codes
    assert halted.json["inEffect"]
    wait_until(lambda: cluster_status(cluster, status=None).status == 0, "the halt to end", interval=1)


def test_killing_the_holder_of_the_lease_does_not_wedge_a_rollout(cluster, agents):
    with outages(cluster) as down:
        ask(agents, CSI, "--spread kubernetes.io/os")
        holder = first_to_log(agents, "Restarting")
        holder.kill()
        query = ("get", "-n=kube-system", "lease/schedpatch-rollout", "-ojsonpath={.spec.holderIdentity}")
        assert cluster.kubectl(*query).stdout == holder.node.name

        first_to_log([agent for agent in agents if agent is not holder], "change kept")
        holder.start()
        for agent in agents:
            assert agent.wait_for("change kept")["patches"] == ["csi", "spread.kubernetes.io/os"]

    assert down == each_alone(cluster)
    assert cluster_status(cluster).json["inEffect"]

"""Taking a patch off that was deleted or has failed elsewhere, even with no scheduler; and pacing."""

import pytest

from schedpatch import api
from schedpatch.agent.own_pods import OwnPods
from schedpatch.agent.resources.applier import LEADERS_TURN_SECONDS
from schedpatch.operations.diagnose import status
from schedpatch.store import lock
from tests.support.samples import MANIFEST
from tests.unit.live.kubectl import PACKING, PEER, SPREADING, spread
from tests.unit.live.support import PACK, PACKS, SPREAD, SPREADS, Agent, finding, input_of


@pytest.fixture
def follower(node):
    node.api.member("cp-2", report=PEER)
    node.api.elect("cp-2")


@pytest.mark.usefixtures("follower")
class TestWhatFailedElsewhere:
    def test_a_new_resource_comes_off_and_stays_off(self, node, cluster):
        stock = node.files()
        cluster.apply(mine=PACKING)

        cluster.peer_says("mine", "RolledBack", message="no pod was bound")
        cluster.agent.run_for(4000)

        assert node.files() == stock and cluster.restarts == ["kept"] * 2
        assert cluster.entry("mine")["reason"] == "rollout-halted"

    def test_an_edit_goes_back_to_the_last_good_form(self, node, cluster):
        cluster.apply(mine=PACKING)
        cluster.peer_says("mine", "Applied")
        cluster.apply(mine=SPREADING)

        cluster.peer_says("mine", "RolledBack")

        assert PACKS in node.scheduler.config and "Ready" not in cluster.standing("mine")

    def test_a_resource_that_every_node_had_stays_when_a_new_node_fails(self, node, cluster):
        cluster.apply(mine=PACKING)
        cluster.peer_says("mine", "Applied")
        node.api.member("cp-3", report=PEER)

        cluster.peer_says("mine", "RolledBack", peer="cp-3")

        assert cluster.restarts == ["kept"] and cluster.entry("mine")["state"] == "Applied"

    def test_an_input_goes_back_to_the_previous_one(self, node, agent):
        agent.ask(PACK)
        agent.ask(SPREAD)
        node.api.member("cp-2", report=PEER | {"failed_input": input_of(SPREAD)})

        agent.run_for(600)

        assert PACKS in node.scheduler.config and node.outcomes == ["kept"] * 3
        assert "failed on cp-2" in agent.monitor.problem

    def test_an_input_that_every_node_had_stays_even_for_a_restarted_agent(self, node, agent):
        agent.ask(PACK)
        node.api.member("cp-2", report={"condition": "in-sync", "agent_input": input_of(PACK)})
        agent.run_for(10)
        node.api.member("cp-3", report=PEER | {"failed_input": input_of(PACK)})

        assert Agent(node, agent._folder).reconcile() is None and node.outcomes == ["kept"]

    def test_status_does_not_advise_applying_it_where_it_failed(self, node):
        node.apply(PACK)
        node.api.member("cp-2", report=PEER | {"failed_input": input_of(PACK)})
        assert "take them off" in finding(status.of_cluster(node.session()), "not-in-effect").remedy


@pytest.mark.parametrize(
    ("sample_name", "behaviour"), [("kubeadm-1.34", {"turns_down": "no"}), ("k3s", {"crash": "out of order"})]
)
def test_what_stopped_pods_or_a_server_is_not_tried_again_unchanged(node, cluster, agent, behaviour):
    node.schedulers(PACKS, **behaviour)
    cluster.apply(mine=PACKING)

    agent.run_for(4000)
    Agent(node, agent._folder).run_for(4000)

    assert cluster.restarts == ["rolled-back"] and cluster.entry("mine")["state"] == "RolledBack"


def test_a_failure_that_only_the_leader_sees_is_not_bisected_by_a_follower(node, cluster):
    node.schedulers(PACKS, turns_down="no")
    node.events.before("say Rolling back", lambda: node.api.elect("cp-2"))

    cluster.apply(bad=PACKING, good=spread("zone"))
    cluster.agent.run_for(600)

    assert cluster.patches == [] and cluster.entry("bad")["state"] == "RolledBack"


def stranded_peer(node):
    node.api.member("cp-2", report={"condition": "stranded"}, pod_ready=False)


def unreadable_peer(node):
    node.api.member("cp-2", report={"condition": "from the future"})


@pytest.mark.parametrize(
    "obstacle", [stranded_peer, unreadable_peer, lambda node: node.api.hold_rollout("cp-2")]
)
def test_no_other_node_holds_a_deletion_up_for_long(node, cluster, obstacle):
    cluster.apply(mine=PACKING)
    obstacle(node)
    began = node.clock.now

    cluster.delete("mine")

    assert cluster.patches == [] and node.clock.now - began < 50


def test_nor_does_a_back_off_or_a_resource_that_waits(node, cluster, agent, dead_extender):
    stock = node.read(MANIFEST)
    cluster.apply(mine=PACKING, other=spread("zone"))
    for _ in range(4):
        node.write(MANIFEST, stock)
        node.clock.sleep(15)
        agent.reconcile()
    assert "backing-off" in agent.codes
    node.api.apply_resource("waiting", {"extender": {"url": dead_extender}})

    del cluster.stored["mine"]
    agent.reconcile()

    assert cluster.patches == ["other"]


def test_followers_leave_a_deletion_to_the_leader_first_but_not_for_long(node, cluster, follower):
    cluster.apply(mine=PACKING)
    node.api.member("cp-2", report={"condition": "in-sync", "patches": ["schedulerpatch/mine"]})
    node.api.heartbeat("cp-2")

    cluster.delete("mine")
    assert cluster.patches == ["mine"]
    cluster.agent.run_for(LEADERS_TURN_SECONDS + 3)
    assert cluster.patches == []


@pytest.mark.parametrize(("sample_name", "most"), [("kubeadm-1.34", 3), ("k3s", 2)])
def test_thirteen_edits_in_seventy_seconds_cost_few_restarts_and_the_last_wins(node, cluster, most):
    cluster.agent = Agent(node, cluster.agent._folder, restart_interval=None)
    began = node.clock.now
    for edit in range(13):
        node.clock.sleep(max(0, began + edit * 70 / 13 - node.clock.now))
        cluster.apply(mine=spread(f"key{edit}"))
    assert len(cluster.restarts) <= most and cluster.entry("mine")["reason"] == "rate-limited"

    cluster.agent.run_for(300)
    assert "key12" in node.scheduler.config

    cluster.delete("mine")
    assert cluster.patches == []


def test_commands_beside_the_agent_cause_no_back_off(node, agent, monkeypatch):
    hold = lock.hold
    for option in (PACK, SPREAD) * 3:
        node.die("say Watching", lambda option=option: node.apply(option))

        def hold_once_the_command_has_finished(*args, **options):
            monkeypatch.setattr(lock, "hold", hold)
            node.apply(option)  # noqa: B023
            return hold(*args, **options)

        monkeypatch.setattr(lock, "hold", hold_once_the_command_has_finished)
        agent.reconcile()

    agent.ask("--spread=zone")
    assert (
        "backing-off" not in agent.codes
        and SPREADS in node.scheduler.config
        and "zone" in node.scheduler.config
    )


class TestOwnPods:
    @staticmethod
    def pend(node, name, owner="DaemonSet/schedpatch", on="cp-1", **metadata):
        kind, owner_name = owner.split("/")
        metadata |= {
            "namespace": "kube-system",
            "uid": name,
            "labels": {"app.kubernetes.io/name": "schedpatch"},
        }
        terms = {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "values": [on]}]}]}
        affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
        refused = {"type": "PodScheduled", "reason": "SchedulerError", "message": "Post http://a: refused"}
        return node.api.put(
            "pods",
            name,
            metadata | {"ownerReferences": [{"kind": kind, "name": owner_name}]},
            spec={"containers": [], "affinity": affinity},
            status={"phase": "Pending", "conditions": [refused]},
        )["spec"]

    def test_status_says_to_rescue_them_and_that_binds_them_and_no_other(self, patched):
        self.pend(patched, "agent", on="cp-2")
        self.pend(patched, "job", "Job/schedpatch-retire")
        theirs = self.pend(patched, "theirs", "DaemonSet/another")
        pending = [
            each for each in status.of_cluster(patched.session()).findings if each.code == "agent-pending"
        ]
        assert [each.remedy for each in pending] == ["Run `schedpatch rescue`."] * 2

        kubeconfig = patched.path("/etc/kubernetes/admin.conf")
        assert api.rescue(kubeconfig=kubeconfig).bound == {
            "kube-system/agent": "cp-2",
            "kube-system/job": "cp-1",
        }
        assert "nodeName" not in theirs and api.rescue(kubeconfig=kubeconfig).bound == {}

    @pytest.mark.parametrize("is_deleted", [True, False])
    def test_an_agent_whose_pod_is_deleted_binds_its_successor(self, node, agent, is_deleted):
        self.pend(node, "old", **({"deletionTimestamp": "now"} if is_deleted else {}))["nodeName"] = "cp-1"
        self.pend(node, "sibling", on="cp-2", deletionTimestamp="now")["nodeName"] = "cp-2"
        node.events.before("api DELETE pods/old", lambda: node.clock.after(2, lambda: self.pend(node, "new")))
        wiring = agent.session.detect(agent.session.store.state())

        OwnPods(lambda: agent.session.api(wiring.node), "kube-system", lambda: "cp-1", None).hand_over()

        nodes = {name: pod["spec"].get("nodeName") for name, pod in node.api.objects["pods"].items()}
        assert nodes == {"new" if is_deleted else "old": "cp-1", "sibling": "cp-2"}

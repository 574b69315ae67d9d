"""The agent and the cluster's SchedulerPatches, on a fake live node."""

import base64
import itertools
import json

import pytest

from schedpatch.cluster.rollout import FOLLOWER_WAIT_SECONDS
from schedpatch.verify import extenders
from tests.support.fakes.api import CRDS, RESOURCES
from tests.support.fakes.loopback import serving
from tests.support.samples import MANIFEST
from tests.unit.config.test_resource import PEM
from tests.unit.live.kubectl import PACKING, PEER, SPREADING, binder, spread
from tests.unit.live.support import PACK, PACKS, SPREADS, Agent


@pytest.mark.parametrize("sample_name", ["kubeadm-1.34", "k3s"])
def test_a_resource_is_applied_and_deleting_it_takes_it_away(node, cluster):
    stock = node.files()
    cluster.apply(mine=PACKING)

    assert PACKS in node.scheduler.config and cluster.standing("mine") == {"Accepted", "Ready"}
    assert (cluster.entry("mine")["state"], cluster.entry("mine")["revision"]) == ("Applied", 1)
    assert ("Normal", "Applied") in node.api.announced

    cluster.delete("mine")
    assert node.files() == stock


def test_it_is_ready_only_for_its_present_spec_and_on_every_node(node, cluster):
    node.api.member("cp-2", ready=False)
    cluster.apply(mine=PACKING)
    assert cluster.conditions("mine")["Ready"]["message"] == "not yet on cp-2"
    cluster.peer_says("mine", "Applied")
    assert "Ready" in cluster.standing("mine")

    cluster.apply(mine=SPREADING)
    assert SPREADS in node.scheduler.config and "Ready" not in cluster.standing("mine")

    del node.api.objects["nodes"]["cp-2"]
    cluster.agent.run_for(2)
    assert "Ready" in cluster.standing("mine") and len(cluster.stored["mine"]["status"]["nodes"]) == 1


def test_those_that_arrive_together_cost_one_restart_and_a_bad_one_harms_no_other(node, cluster, agent):
    node.api.apply_resource("a", PACKING)
    node.clock.after(0.9, lambda: node.api.apply_resource("bad", {"config": {"profile": []}}))
    assert agent.reconcile()
    node.clock.sleep(0.9)
    node.api.apply_resource("b", spread("b"))
    agent.run_for(2)

    assert (cluster.patches, cluster.restarts) == (["a", "b"], ["kept"])
    assert cluster.standing("bad") == {"Degraded", "Stalled"}
    assert "Did you mean profiles?" in cluster.conditions("bad")["Accepted"]["message"]
    assert agent.monitor.problem is None


def test_one_that_is_edited_without_a_pause_holds_no_other_up_for_long(node, cluster, agent):
    node.api.apply_resource("calm", PACKING)
    for second in range(12):
        node.api.apply_resource("restless", {"scoring": f"wrong-{second}"})
        agent.reconcile()
        node.clock.sleep(1)
    assert cluster.patches == ["calm"]


def test_with_nothing_to_do_nothing_is_written(node, cluster, agent):
    cluster.apply(a=PACKING, bad={"scoring": "most"})
    before = json.dumps(node.api.objects)

    assert agent.reconcile() is None
    Agent(node, agent._folder).run_for(60)

    assert json.dumps(node.api.objects) == before


def test_of_two_that_conflict_the_older_wins_whatever_their_names(node, cluster, working):
    cluster.apply(z=binder(f"{working.url}/z"), a=binder(f"{working.url}/a"))
    assert cluster.patches == ["z"]
    assert "from SchedulerPatch z" in cluster.conditions("a")["Accepted"]["message"]

    cluster.delete("z")
    assert cluster.patches == ["a"] and cluster.restarts == ["kept"] * 3


def test_the_nodes_other_patches_win_and_are_left_alone(node, cluster, agent):
    node.apply("--spread=zone")
    agent.ask(PACK)
    cluster.apply(rival=SPREADING, fine=spread("rack"))
    assert cluster.patches == ["fine", "scoring", "spread.zone"]
    assert "patch scoring" in cluster.conditions("rival")["Accepted"]["message"]

    agent.ask()
    assert cluster.patches == ["fine", "rival", "spread.zone"]


def test_a_bad_edit_keeps_the_last_good_form(node, cluster):
    cluster.apply(mine=PACKING)
    cluster.apply(mine={"scoring": "most"}, other=spread("zone"))

    assert PACKS in node.scheduler.config and cluster.patches == ["mine", "other"]
    assert (
        cluster.standing("mine") == {"Degraded", "Stalled"}
        and cluster.stored["mine"]["status"]["lastGood"] == PACKING
    )


@pytest.mark.parametrize(
    "settings", [{}, {"ignorable": False, "managedResources": [{"name": "a.example/b"}]}]
)
def test_an_extender_that_does_not_answer_is_never_ready_and_replaces_none_that_does(
    node, cluster, extender, dead_extender, settings
):
    good, bad = ({"extender": {"url": url, "settings": settings}} for url in (extender, dead_extender))
    cluster.apply(mine=bad)
    assert (cluster.patches, cluster.entry("mine")["state"]) == ([], "Waiting")

    cluster.apply(mine=good)
    cluster.apply(mine=bad)
    assert cluster.standing("mine") == {"Accepted", "Degraded"} and cluster.restarts == ["kept"]
    assert extender in node.scheduler.config and cluster.stored["mine"]["status"]["lastGood"] == good


def test_an_extender_that_has_gone_down_can_still_be_made_ignorable(node, cluster):
    with serving(lambda *request: (200, {})) as url:
        cluster.apply(mine={"extender": {"url": url, "settings": {"ignorable": False}}})
    cluster.apply(mine={"extender": {"url": url}})
    assert "ignorable: true" in node.scheduler.config


def test_an_edit_that_has_to_wait_shuts_no_newer_resource_out(node, cluster, dead_extender):
    cluster.apply(old=spread("zone"), new=spread("rack"))
    cluster.apply(old=SPREADING | {"extender": {"url": dead_extender}})
    assert cluster.entry("old")["state"] == "Waiting" and cluster.standing("new") == {"Accepted", "Ready"}

    cluster.apply(new=PACKING)
    assert PACKS in node.scheduler.config


def test_an_edit_never_displaces_another_that_is_in_force(node, cluster, working):
    mandatory = {"extender": {"url": working.url, "settings": {"ignorable": False}}}
    cluster.apply(old=spread("zone"))
    cluster.apply(new=PACKING | mandatory)
    running = node.scheduler

    cluster.apply(old=SPREADING)

    assert node.scheduler is running and cluster.standing("new") == {"Accepted", "Ready"}
    assert "SchedulerPatch new" in cluster.conditions("old")["Accepted"]["message"]

    cluster.delete("new")
    assert SPREADS in node.scheduler.config


@pytest.mark.parametrize("depth", [70, 1000, 9000])
def test_one_that_is_nested_too_deeply_is_refused_and_freezes_no_other(node, cluster, monkeypatch, depth):
    answer, deep = node.api.answer, b'{"a":' * depth + b'"[\\"{"' + b"}" * depth

    def with_deep_config(*request):
        status, body = answer(*request)
        return status, json.dumps(body).encode().replace(b'"DEEP"', deep)

    cluster.apply(doomed=PACKING)
    monkeypatch.setattr(node.api, "answer", with_deep_config)
    cluster.apply(deep={"config": "DEEP"}, other=spread("zone"))
    cluster.delete("doomed")

    assert cluster.patches == ["other"] and cluster.conditions("deep")["Accepted"]["reason"] == "TooDeep"


def test_a_node_that_joins_takes_the_last_good_form(node, cluster):
    node.api.apply_resource("mine", {"scoring": "most"})
    cluster.stored["mine"]["status"] = {"lastGood": PACKING}
    cluster.apply()
    assert PACKS in node.scheduler.config and cluster.entry("mine")["state"] == "Refused"


def test_a_last_good_form_is_confined_like_any_other(node, cluster):
    node.api.apply_resource("mine", {"scoring": "most"})
    cluster.stored["mine"]["status"] = {"lastGood": {"config": {"leaderElection": {"leaseDuration": "1h"}}}}
    cluster.apply(other=PACKING)
    assert cluster.patches == ["other"]


@pytest.mark.parametrize(
    "fault",
    [
        lambda api: setattr(api, "down", True),
        lambda api: api.forbidden.add(RESOURCES),
        lambda api: api.unserved.add(RESOURCES),
        lambda api: api.objects[RESOURCES]["mine"].update(status={"nodes": "none"}),
    ],
    ids=["down", "forbidden", "not-yet-served", "unreadable"],
)
def test_a_list_that_failed_is_not_an_empty_list(node, cluster, agent, fault):
    cluster.apply(mine=PACKING)
    fault(node.api)

    restarted = Agent(node, agent._folder)
    restarted.run_for(60)

    assert cluster.patches == ["mine"] and restarted.codes.count("resources-unlisted") == 1


def test_deleting_the_crd_deletes_them_all(node, cluster):
    cluster.apply(mine=PACKING)
    node.api.objects[CRDS].clear()
    cluster.delete("mine")
    assert cluster.patches == [] and "resources-unlisted" not in cluster.agent.codes


def test_one_that_comes_before_what_it_needs_is_tried_again_and_delays_no_other(node, cluster, agent):
    calls, is_up = [], False

    def answer(*request):
        calls.append(node.clock.now)
        return (200, {}) if is_up else None

    with serving(answer) as url:
        service = {"namespace": "acme", "name": "extender", "port": int(url.rpartition(":")[2])}
        cluster.apply(
            early={"extender": {"service": service, "settings": {"ignorable": False}}}, other=PACKING
        )
        assert (cluster.patches, cluster.entry("early")["reason"]) == (["other"], "service-missing")

        node.api.put("services", "extender", spec={"clusterIP": "127.0.0.1"})
        agent.run_for(300)
        assert cluster.standing("early") == {"Accepted", "Degraded"}
        assert cluster.entry("early")["reason"] == "extender-blocks"
        assert calls[1] - calls[0] == 2 and calls[-1] - calls[-2] > 30

        is_up = True
        agent.run_for(60)
    assert cluster.standing("early") == {"Accepted", "Ready"} and url in node.scheduler.config


def test_a_ca_is_awaited_and_followed(node, cluster, agent, monkeypatch):
    monkeypatch.setattr(extenders, "problems", lambda client, called: [None] * len(called))

    def has_news():
        return agent.reconciler.resources.has_changes(agent.session.detect(agent.session.store.state()))

    source = {"namespace": "acme", "name": "ca"}
    cluster.apply(mine={"extender": {"url": "https://127.0.0.1:1", "caConfigMap": source}})
    assert cluster.standing("mine") == {"Accepted", "Degraded"} and not has_news()

    for pem in (PEM, PEM * 2):
        node.api.put("configmaps", "ca", data={"ca.crt": pem})
        assert has_news()
        agent.run_for(2)
        assert base64.b64encode(pem.encode()).decode() in node.scheduler.config

    del node.api.objects["configmaps"]["ca"]
    agent.run_for(60)
    assert cluster.restarts == ["kept"] * 2 and cluster.entry("mine")["reason"] == "ca-missing"


def test_one_that_fails_its_rehearsal_is_marked_and_the_rest_go_in_together(node, cluster):
    node.binary.turns_down("0/1 nodes are available", having='"topologyKey": "c"')
    cluster.apply(**{name: spread(name) for name in "abcd"})

    assert (cluster.patches, cluster.restarts) == (["a", "b", "d"], ["kept"])
    assert "0/1 nodes are available" in cluster.conditions("c")["Degraded"]["message"]


class TestARollback:
    @pytest.fixture(autouse=True)
    def crashing(self, node):
        node.schedulers("topologyKey: c", crash="out of order")

    def test_of_several_is_narrowed_down_to_the_one_at_fault(self, node, cluster, agent):
        cluster.apply(**{name: spread(name) for name in "abcde"})

        assert cluster.patches == ["a", "b", "d", "e"]
        assert [cluster.entry(name)["state"] for name in "bcd"] == ["Applied", "RolledBack", "Applied"]
        assert ("Warning", "RolledBack") in node.api.announced
        assert not agent.report["failed_input"] and agent.monitor.problem is None

    def test_is_tried_again_three_times_even_if_the_agent_restarts(self, node, cluster, agent):
        cluster.apply(c=spread("c"))
        agent.run_for(55)
        assert cluster.restarts == ["rolled-back"]
        agent.run_for(60)
        assert cluster.restarts == ["rolled-back"] * 2

        for _ in range(2):
            Agent(node, agent._folder).run_for(4000)
        assert cluster.restarts == ["rolled-back"] * 4
        assert cluster.entry("c")["message"].endswith("It is not tried again until it changes.")

        cluster.apply(c=spread("mended"))
        assert "Ready" in cluster.standing("c")

    def test_elsewhere_keeps_this_node_from_trying_it_and_from_nothing_else(self, node, cluster):
        node.api.member("cp-2", report=PEER)
        node.api.elect("cp-2")
        node.api.hold_rollout("cp-2")
        cluster.apply(c=spread("c"), d=spread("d"))
        assert cluster.entry("d")["reason"] == "rollout-busy"

        node.api.release_rollout()
        cluster.peer_says("c", "RolledBack", message="it crashed")

        assert (cluster.patches, cluster.restarts) == (["d"], ["kept"])
        assert cluster.conditions("c")["Ready"]["message"] == "on cp-2: it crashed"


@pytest.mark.parametrize(
    ("moment", "interrupt"),
    [
        ("say Waiting for it to be", lambda node: node.write(MANIFEST, node.read(MANIFEST) + "# mine\n")),
        ("say Starting a standby", lambda node: node.api.hold_rollout("cp-2")),
    ],
    ids=["an edit", "a lost lease"],
)
def test_an_interruption_is_not_its_fault_and_it_is_tried_again(node, cluster, moment, interrupt):
    node.events.before(moment, lambda: interrupt(node))
    node.events.before("say Rolling back", lambda: node.api.release_rollout())

    cluster.apply(mine=PACKING)
    cluster.agent.run_for(10)

    assert cluster.restarts == ["interrupted", "kept"] and cluster.standing("mine") == {"Accepted", "Ready"}
    assert ("Warning", "RolledBack") not in node.api.announced


class TestTheLeader:
    @pytest.fixture(autouse=True)
    def follower(self, node, cluster):
        node.api.member("cp-2", report=PEER)
        cluster.apply(a=spread("a"), b=spread("b"))

    def test_goes_last(self, cluster):
        cluster.peer_says("a", "Applied")
        assert cluster.patches == [] and cluster.entry("a")["reason"] == "standbys-first"
        cluster.peer_says("b", "Applied")
        assert cluster.restarts == ["kept"] and "Ready" in cluster.standing("a")

    def test_leaves_out_what_a_follower_cannot_have(self, cluster):
        cluster.peer_says("a", "Waiting", reason="extender-blocks")
        cluster.peer_says("b", "Applied")
        assert cluster.patches == ["b"]

    def test_waits_only_so_long_for_a_silent_follower_and_not_at_all_to_remove(self, cluster, agent):
        agent.run_for(FOLLOWER_WAIT_SECONDS - 10)
        assert cluster.patches == []
        agent.run_for(70)
        assert cluster.patches == ["a", "b"]
        cluster.delete("a")
        assert cluster.patches == ["b"]


@pytest.mark.parametrize("by_hand", [lambda node: node.uninstall(), lambda node: node.rollback(1)])
def test_what_is_undone_by_hand_stays_so_until_the_resource_changes(node, cluster, agent, by_hand):
    cluster.apply(mine=PACKING)
    cluster.apply(mine=SPREADING)
    by_hand(node)

    Agent(node, agent._folder).run_for(60)
    agent.ask("--spread zone")
    node.apply("--spread=rack")
    agent.run_for(60)
    assert SPREADS not in node.scheduler.config and cluster.entry("mine")["state"] == "Held"

    cluster.apply(mine=SPREADING | spread("row"))
    assert SPREADS in node.scheduler.config and agent.session.store.state().held == ()


def test_an_upgrade_that_unwires_the_node_is_repaired_with_the_api_down(node, cluster, agent):
    stock = node.read(MANIFEST)
    cluster.apply(mine=PACKING)
    node.write(MANIFEST, stock)
    node.api.down = True
    agent.run_for(10)
    assert "schedpatch" in node.read(MANIFEST)

    node.api.down = False
    agent.run_for(10)
    assert node.api.announced.count(("Warning", "SchedulerDrifted")) == 1


def test_retiring_removes_both_kinds_of_patch_in_one_restart(node, cluster, agent):
    agent.ask("--spread zone")
    cluster.apply(mine=PACKING)
    (agent._folder / "retire").touch()
    agent.run_for(10)

    assert (cluster.patches, cluster.restarts) == ([], ["kept"] * 3)
    assert cluster.standing("mine") == set() and agent.report["agent_patches"] == []


def test_an_agent_that_is_told_to_leave_them_out_removes_them(node, cluster, agent):
    cluster.apply(mine=PACKING)
    Agent(node, agent._folder, resources=False).run_for(10)
    assert cluster.patches == []


def test_one_that_was_applied_from_a_file_is_not_the_clusters_to_remove(node, cluster, tmp_path):
    header = {"apiVersion": "schedpatch.io/v1alpha1", "kind": "SchedulerPatch", "metadata": {"name": "filed"}}
    (tmp_path / "a.json").write_text(json.dumps(header | {"spec": {"config": {"parallelism": 3}}}))
    node.apply(f"--file={tmp_path}/a.json")
    cluster.apply(other=PACKING)
    assert cluster.patches == ["filed", "other"] and "parallelism: 3" in node.scheduler.config
    cluster.apply(filed={"config": {"parallelism": 5}})
    assert "parallelism: 5" in node.scheduler.config


def test_those_that_are_deleted_together_cost_one_restart(node, cluster):
    cluster.apply(a=PACKING, b=spread("b"), c=spread("c"))
    lists = itertools.count()

    def delete_b_after_the_first_list(method, plural, name):
        if (method, plural) == ("GET", RESOURCES) and next(lists) == 1:
            del cluster.stored["b"]

    node.api.fails = delete_b_after_the_first_list
    cluster.delete("a")
    assert (cluster.patches, cluster.restarts) == (["c"], ["kept", "kept"])

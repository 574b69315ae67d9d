"""`status` on a live node, and across its control plane."""

import pytest

from schedpatch.model import RolledBack
from schedpatch.operations.diagnose import status
from tests.support.samples import CONFIG, MANIFEST
from tests.unit.live.support import FORBIDDEN, PACK, PACKS, codes, finding, raised

WIRED = {"pod_ready": True, "pod_command": [f"--config={CONFIG}"]}


def of_node(node, **choices):
    return status.of_node(node.session(**choices))


def of_cluster(node):
    return status.of_cluster(node.session())


def test_a_patched_leader_has_its_patches_in_effect(patched):
    found = of_node(patched)

    assert (found.in_sync, found.healthy, found.loaded, found.in_effect) == (True, True, True, True)
    assert (found.leader, found.pid, codes(found)) == ("cp-1", patched.scheduler.pid, [])
    assert not patched.events.like("write", "api PATCH", "api PUT")


def test_an_unpatched_node_is_only_healthy(node):
    found = of_node(node)

    assert (found.healthy, found.loaded, found.in_effect, codes(found)) == (True, None, None, [])


def test_a_scheduler_that_holds_no_election_leads(k3s):
    k3s.apply(PACK)
    k3s.api.elect("cp-2")

    assert (of_node(k3s).leader, of_node(k3s).in_effect) == ("cp-1", True)


def test_a_dead_scheduler_is_unhealthy(patched):
    patched.scheduler.end()

    found = of_node(patched)

    assert (found.healthy, found.pid, codes(found)) == (False, None, ["unhealthy"])


def test_a_process_without_the_patches_is_noticed(patched):
    patched.scheduler.behaviour.shows = {}

    for found in (of_node(patched), of_cluster(patched)):
        assert (found.in_sync, found.loaded, found.in_effect) == (True, False, False)
        assert codes(found) == ["not-loaded"]


def test_without_configz_the_files_age_is_all_there_is_to_go_by(patched):
    patched.scheduler.behaviour.configz_from = 99
    assert (of_node(patched).loaded, codes(of_node(patched))) == (None, ["unverified"])

    patched.scheduler.started -= 60
    assert f"{CONFIG} changed after it started" in finding(of_node(patched), "not-loaded").message


def test_a_refusal_in_the_log_is_shown_while_it_holds(node):
    node.schedulers(PACKS, logs=FORBIDDEN)
    node.apply(PACK)
    assert codes(of_node(node)) == []

    node.api.denied.add("widgets")
    assert "may not list widgets.a.io" in finding(of_node(node), "rbac-missing").message


def test_an_api_server_that_is_away_is_an_error(patched):
    patched.api.down = True

    assert codes(of_node(patched)) == ["api-unreachable"]
    assert "cannot list the control plane" in of_cluster(patched).findings[-1].message


def test_a_change_under_way_is_told_from_a_dead_one(node):
    seen = []
    node.events.before("say Checking its /configz", lambda: seen.extend(codes(of_node(node))))

    node.die("say Watching", lambda: node.apply(PACK))

    assert seen[0] == "in-progress" and codes(of_node(node))[0] == "unfinished"


@pytest.mark.parametrize(
    ("differences", "pod", "shortfall"),
    [
        ({"condition": "unpatched"}, WIRED, "its scheduler is not patched"),
        ({"patches_digest": "other", "patches": ["csi"]}, WIRED, "its patches differ (csi)"),
        ({"condition": "drifted"}, WIRED, "it reports that it is drifted"),
        ({}, {"pod_ready": True}, "its scheduler pod has lost schedpatch's config"),
    ],
)
def test_a_peer_that_is_behind_matters_most_when_it_leads(patched, differences, pod, shortfall):
    patched.api.member("cp-2", report=patched.api.published[-1] | differences, **pod)

    assert codes(of_node(patched)) == [] and of_cluster(patched).in_effect
    assert finding(of_cluster(patched), "node-behind").message.startswith(shortfall)

    patched.api.elect("cp-2")
    for found in (of_node(patched), of_cluster(patched)):
        assert (found.leader, found.in_effect) == ("cp-2", False)
        assert shortfall in finding(found, "not-in-effect").message


def test_a_leader_with_the_same_patches_puts_them_in_effect(patched):
    patched.api.member("cp-2", report=patched.api.published[-1], **WIRED)
    patched.api.elect("cp-2.example.test")

    for found in (of_node(patched), of_cluster(patched)):
        assert found.in_effect and codes(found) == []


def test_a_leader_that_cannot_be_looked_up_is_a_warning(patched):
    patched.api.elect("stranger")

    assert "no such node is listed" in finding(of_node(patched), "leader-unknown").message
    assert "--no-cluster" in finding(of_node(patched, uses_cluster=False), "leader-unknown").message
    assert of_cluster(patched).in_effect is None


def test_an_unpatched_node_is_compared_with_its_peers(node):
    assert codes(of_cluster(node)) == []

    node.api.member("cp-2", report={"condition": "in-sync", "patches_digest": "a", "config_digest": "b"})
    assert finding(of_cluster(node), "not-in-effect").where == "cp-1"


def test_this_node_is_taken_as_found_and_not_as_last_reported(patched):
    patched.write(MANIFEST, patched.record(1)["edits"][-1]["before"])

    found = of_cluster(patched)

    assert [member.report.condition for member in found.cluster.members] == ["drifted"]
    assert {"drift", "not-in-effect"} <= set(codes(found))


def test_a_halted_rollout_is_shown_with_its_cause(node):
    node.api.member("cp-2", report={"condition": "unpatched", "halted": True, "message": "it crashed"})

    halt = finding(of_cluster(node), "rollout-halted")

    assert halt.where == "cp-2" and halt.message.endswith("it crashed")


def test_a_failure_by_hand_halts_nothing(node):
    node.schedulers(PACKS, crash="bad")
    raised(RolledBack, node.apply, PACK)

    assert codes(of_cluster(node)) == []

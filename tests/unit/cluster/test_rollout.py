"""Who may restart, and when."""

import contextlib
from dataclasses import replace

import pytest

from schedpatch.cluster import rollout, rollout_lease
from schedpatch.cluster.members import Member, Report, holder_host, node_of
from schedpatch.cluster.resources import Entry
from schedpatch.cluster.rollout import Peer, RolloutGate, Rules
from schedpatch.cluster.rollout_lease import RolloutRequest
from schedpatch.model import NotYet, Refused

TURN = RolloutRequest("a", "new", Rules(leader_last=True))
K3S = replace(TURN, restarts_api_server=True, outage_seconds=360)


def member(name, condition="in-sync", *, leader=False, ready=True, pod_ready=True, **said):
    report = condition and Report(condition, **{"agent_input": "old"} | said)
    return Member(name, ready, leader, report, pod_ready)


FOLLOWER, LEADER = member("a"), member("a", leader=True)
FAILED = member("b", failed_input="new", message="it crashed")

RULES = {
    "a follower goes first": (FOLLOWER, member("b", leader=True), TURN, None),
    "the leader waits for a follower": (LEADER, member("b"), TURN, "standbys-first"),
    "and for one yet to report": (LEADER, member("b", None), TURN, "standbys-first"),
    "but not for one that is done": (LEADER, member("b", agent_input="new"), TURN, None),
    "nor for a node that is away": (LEADER, member("b", ready=False), TURN, None),
    "nor in a command": (LEADER, member("b"), replace(TURN, rules=Rules()), None),
    "retiring, it waits for a patched follower": (
        LEADER,
        member("b"),
        replace(TURN, input=""),
        "standbys-first",
    ),
    "but not for one never patched": (LEADER, member("b", None), replace(TURN, input=""), None),
    "a failure halts the rest": (FOLLOWER, FAILED, TURN, "rollout-halted"),
    "unless forced": (FOLLOWER, FAILED, replace(TURN, rules=Rules(force=True)), None),
    "another input is not halted": (FOLLOWER, FAILED, replace(TURN, input="newer"), None),
    "nor is a repair": (FOLLOWER, member("b"), RolloutRequest("a", ""), None),
    "a peer left down in mid-change": (FOLLOWER, member("b", "changing", pod_ready=False), TURN, "peer-down"),
    "or left with no pod": (FOLLOWER, member("b", "changing", pod_ready=None), TURN, "peer-down"),
    "a stranded peer": (FOLLOWER, member("b", "stranded", pod_ready=False), TURN, "peer-down"),
    "a dead agent's running scheduler": (FOLLOWER, member("b", "changing"), TURN, None),
    "a verified peer whose pod status lags": (FOLLOWER, member("b", pod_ready=False), TURN, None),
    "k3s keeps its quorum": (FOLLOWER, member("b", ready=False, pod_ready=None), K3S, "peer-down"),
    "k3s has no pod to ask": (FOLLOWER, member("b", "changing", pod_ready=None), K3S, None),
    "an unproven change keeps the rest waiting": (
        FOLLOWER,
        member("b", unproven_input="new"),
        TURN,
        "peer-unproven",
    ),
    "but not another input": (FOLLOWER, member("b", unproven_input="old"), TURN, None),
    "an unknown report is not a healthy one": (FOLLOWER, member("b", "unknown"), TURN, "peer-unproven"),
    "a server that is down may be mended": (
        FOLLOWER,
        member("b", ready=False),
        replace(K3S, already_down=True),
        None,
    ),
}


def blocker(members, request):
    try:
        rollout_lease.recheck(Cluster(members), replace(request, gate=RolloutGate()))
    except Refused as refused:
        return refused
    return None


@pytest.mark.parametrize(
    ("entry", "code", "after_waiting"),
    [
        (None, "standbys-first", None),
        (Entry("b", "Applied", digest="old"), "standbys-first", None),
        (Entry("b", "Pending", digest="new"), "standbys-first", None),
        (Entry("b", "Applied", digest="new"), None, None),
        (Entry("b", "Waiting", "extender-blocks", digest="new"), "standbys-first", "standbys-first"),
        (Entry("b", "Waiting", "rollout-halted", digest="new"), None, None),
        (Entry("b", "RolledBack", digest="new"), "rollout-halted", "rollout-halted"),
    ],
)
def test_a_resources_status_is_judged_by_the_same_rules(entry, code, after_waiting):
    peers = [rollout.peer_from_status(Member("b", True, False, None), entry, "new")]
    decisions = (rollout.decide(Peer("a", leads=True), peers, TURN.rules, each) for each in (179, 180))
    assert [each and each.findings[0].code for each in decisions] == [code, after_waiting]


def test_the_leaders_wait_starts_again_when_a_follower_progresses(monkeypatch):
    def may_go(now, *progress):
        monkeypatch.setattr(rollout, "monotonic", lambda: now)
        with contextlib.suppress(NotYet):
            gate.check(Peer("a", leads=True), list(map(Peer, "bc", progress)), TURN.rules)
            return True
        return False

    gate = RolloutGate()
    assert not any(may_go(now, "behind", "behind") for now in (1000, 1170))
    assert [may_go(now, "done", "behind") for now in (1175, 1350, 1355)] == [False, False, True]


@pytest.mark.parametrize(("own", "other", "turn", "code"), RULES.values(), ids=RULES)
def test_rules(own, other, turn, code):
    refused = blocker([own, other], turn)
    assert (refused and refused.findings[0].code) == code
    assert isinstance(refused, NotYet) == (code in ("standbys-first", "peer-down", "peer-unproven"))


class Cluster:
    """Answers with each list of members in turn."""

    def __init__(self, *views, holder=None):
        self._views, self.holder, self.seconds = list(views), holder, None

    def members(self, leading_host=None):
        return self._views.pop(0)

    def etcd_nodes_down(self):
        return []

    def rollout_holder(self):
        return self.holder

    def claim_rollout(self, node, seconds):
        self.holder, self.seconds = self.holder or node, seconds
        return self.holder

    def release_rollout(self, node):
        self.holder = None


def refusal_of(cluster):
    with pytest.raises(Refused) as refused, rollout_lease.take(cluster, TURN):
        pass
    return refused.value.findings[0].code


def test_a_halt_lasts_until_some_node_has_succeeded():
    halt = blocker([FOLLOWER, FAILED], TURN)
    moved_on, succeeded = ([FOLLOWER, member("b", agent_input=taken)] for taken in ("newer", "new"))
    cluster = Cluster(moved_on, succeeded, succeeded)
    with pytest.raises(Refused, match="failed on b and were rolled back: it crashed"):
        rollout_lease.recheck(cluster, replace(TURN, gate=RolloutGate(halt)))
    rollout_lease.recheck(cluster, replace(TURN, gate=RolloutGate(halt)))


def test_a_peer_that_is_down_for_its_turn_is_waited_for_as_busy():
    cluster = Cluster([FOLLOWER, member("b", "changing", pod_ready=False)], holder="b")
    assert (refusal_of(cluster), cluster.holder) == ("rollout-busy", "b")


def test_a_failure_just_before_the_lease_came_free_is_seen():
    cluster = Cluster([FOLLOWER, member("b")], [FOLLOWER, FAILED])
    assert (refusal_of(cluster), cluster.holder) == ("rollout-halted", None)


def test_a_waiting_leader_keeps_off_the_lease():
    cluster = Cluster([LEADER, member("b")])
    assert (refusal_of(cluster), cluster.seconds) == ("standbys-first", None)


def test_on_k3s_the_lease_outlasts_the_api_servers_restart():
    cluster = Cluster([FOLLOWER], [FOLLOWER])
    with rollout_lease.take(cluster, K3S):
        assert cluster.holder == "a"
        assert cluster.seconds > K3S.outage_seconds
    assert cluster.holder is None


@pytest.mark.parametrize(
    ("identity", "node"),
    [("CP-1_7d3e", "one"), ("cp.west_7d3e", "west"), ("cp_7d3e", None), ("cp-2_7d3e", None), ("", None)],
)
def test_the_leader_is_found_by_its_host_name(identity, node):
    names = {"one": {"one", "cp-1.example"}, "east": {"cp.east"}, "west": {"cp.west"}}
    assert node_of(holder_host(identity), names) == node


def test_a_report_survives_the_configmap_and_a_newer_writer():
    report = Report("in-sync", patches=("csi",), halted=True)
    assert Report.decode(report.encode()) == report
    assert Report.decode('{"condition": "drifted", "future": 1}') == Report("drifted")


def test_a_condition_from_a_newer_version_does_not_hide_its_halt():
    report = Report.decode('{"condition": "resting", "patches": 3, "failed_input": "new", "halted": true}')
    assert report == Report("unknown", failed_input="new", halted=True)
    assert blocker([FOLLOWER, Member("b", True, False, report)], TURN).findings[0].code == "rollout-halted"


@pytest.mark.parametrize("text", ["{", "[]", "null", '{"condition": 3}'])
def test_a_garbled_report_is_unknown_and_an_empty_one_is_none(text):
    assert (Report.decode(text), Report.decode("")) == (Report("unknown"), None)

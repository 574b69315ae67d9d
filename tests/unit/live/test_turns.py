"""How a command takes its turn among the control-plane nodes, and what it tells them."""

import threading
from datetime import datetime, timedelta, timezone

import pytest

from schedpatch.cluster import rollout_lease
from schedpatch.model import NotYet, Refused, RolledBack
from tests.support.fakes.api import ROLLOUT
from tests.support.samples import CONFIG, MANIFEST
from tests.unit.live.support import (
    PACK,
    PACKS,
    SPREAD,
    SPREADS,
    codes,
    errors,
    finding,
    input_of,
    raised,
    recording,
)

CHANGING = {"report": {"condition": "changing"}, "pod_ready": False}


def failed_on_peer(node, option):
    report = {"condition": "unpatched", "failed_input": input_of(option), "message": "it crashed"}
    node.api.member("cp-2", report=report)


def test_the_lease_is_held_for_the_change_and_the_outcome_is_published(node):
    held = []
    node.events.before("say Watching", lambda: held.append(node.api.rollout["holderIdentity"]))

    node.apply(PACK)

    assert held == ["cp-1"] and node.api.rollout == {}
    assert node.api.conditions == ["changing", "in-sync"]
    assert node.api.published[-1]["patches"] == ["scoring"]
    assert node.api.announced == [("Normal", "SchedulerPatched")]


def test_the_lease_is_renewed_during_the_change(node, monkeypatch):
    monkeypatch.setattr(rollout_lease, "RENEW_SECONDS", 0.02)  # Its thread keeps real time.
    renewed = threading.Event()
    node.events.before("api PUT leases", renewed.set, skip=1)
    node.events.before("say Watching", lambda: renewed.wait(30))

    node.apply(PACK)

    node.events.assert_in_order("api PUT leases", recording(1), "api PUT leases")
    assert node.api.rollout == {}


def test_a_failure_is_published_before_the_lease_is_let_go(node):
    node.schedulers(PACKS, crash="cannot call https://user:hunter2@example.test")
    known = []
    node.events.before("api PUT leases", lambda: known.append(node.api.published[-1]), times=99)

    raised(RolledBack, node.apply, PACK)

    report = known[-1]
    assert (report["condition"], report["failed_input"]) == ("unpatched", input_of(PACK))
    assert "the scheduler crashed" in report["message"] and "hunter2" not in str(node.api.objects)
    assert node.api.announced == [("Warning", "SchedulerChangeFailed")]


def test_a_failure_is_withdrawn_by_the_next_change_that_is_kept(node):
    node.schedulers(PACKS, crash="bad")
    raised(RolledBack, node.apply, PACK)

    node.apply(SPREAD)

    assert (node.api.published[-1]["failed_input"], node.api.published[-1]["message"]) == ("", "")


def test_apply_waits_for_another_nodes_restart(node):
    node.api.hold_rollout("cp-2")
    node.clock.after(10, lambda: node.api.hold_rollout("cp-2", expired=True))

    assert node.apply(PACK).verified
    node.events.assert_in_order("say Waiting: cp-2 is restarting its scheduler", "api PUT leases", "write")


def test_apply_gives_up_after_a_minute_even_with_force(node):
    node.api.hold_rollout("cp-2")
    began = node.clock.now

    assert codes(raised(NotYet, node.apply, PACK, force=True)) == ["rollout-busy"]
    assert node.clock.now - began == pytest.approx(60, abs=1)
    assert not node.events.like("write") and node.api.rollout["holderIdentity"] == "cp-2"


def test_a_signal_ends_the_wait(node):
    node.api.hold_rollout("cp-2")
    node.clock.after(2, node.stop.set)
    began = node.clock.now

    assert codes(raised(NotYet, node.apply, PACK)) == ["rollout-busy"]
    assert node.clock.now - began < 3


def test_a_lost_race_for_the_lease_is_waited_out(node):
    node.events.before("api POST leases", lambda: node.api.hold_rollout("cp-2"))
    node.clock.after(2, lambda: node.api.hold_rollout("cp-2", expired=True))

    assert node.apply(PACK).verified
    node.events.assert_in_order("say Waiting: another node", "say Waiting: cp-2", "write")


def test_patches_that_failed_elsewhere_are_refused_unless_forced(node):
    failed_on_peer(node, PACK)

    error = raised(Refused, node.apply, PACK)

    assert str(error) == "these patches failed on cp-2 and were rolled back: it crashed"
    assert not node.events.like("write", "api POST leases")
    assert node.apply(SPREAD).verified and node.apply(PACK, force=True).verified


def test_a_failure_that_is_published_just_before_our_turn_counts(node):
    node.events.before("api POST leases", lambda: failed_on_peer(node, PACK))

    assert codes(raised(Refused, node.apply, PACK)) == ["rollout-halted"]
    assert not node.events.like("write") and node.api.rollout == {}


def test_apply_does_not_restart_while_a_peer_is_down(node):
    node.api.member("cp-2", **CHANGING)

    assert codes(raised(NotYet, node.apply, PACK)) == ["peer-down"]
    assert node.apply(PACK, force=True).verified


def test_a_node_that_is_down_itself_need_not_wait_for_a_peer(node):
    node.api.member("cp-2", **CHANGING)
    node.scheduler.end()
    node.path(MANIFEST).touch()

    assert node.apply(PACK).verified


def test_a_server_is_not_restarted_while_another_is_not_ready(k3s):
    k3s.api.member("cp-2", ready=False)

    assert codes(raised(NotYet, k3s.apply, PACK))[-1] == "peer-down"


def test_apply_does_not_wait_for_followers(node):
    node.api.member("cp-2")

    assert node.apply(PACK).verified


def test_an_undo_overrides_a_peer_that_is_down_and_still_takes_the_lease(patched):
    patched.api.member("cp-2", **CHANGING)

    assert finding(patched.uninstall(), "peer-down").severity == "warning"
    patched.events.assert_in_order("api PUT leases", "end scheduler", "api PUT leases")


def test_an_undo_outwaits_a_dead_holders_lease_and_then_goes_without(patched):
    patched.api.hold_rollout("cp-2")
    began, started = patched.clock.now, []
    patched.events.before("write", lambda: started.append(patched.clock.now))

    assert finding(patched.uninstall(), "rollout-busy").severity == "warning"
    assert started[0] - began > 30 and patched.api.rollout["holderIdentity"] == "cp-2"


def test_a_rollback_is_not_halted_by_a_failure_elsewhere(patched):
    patched.apply(SPREAD)
    failed_on_peer(patched, PACK)

    assert codes(patched.rollback(1)) == [] and SPREADS not in patched.scheduler.config


def test_a_dead_holders_lease_expires_whatever_its_clock_said(node):
    spec = {"holderIdentity": "cp-2", "leaseDurationSeconds": 30}
    for hours in (1, -1):
        renewed = datetime.now(timezone.utc) + timedelta(hours=hours)
        node.api.put("leases", ROLLOUT, spec=spec | {"renewTime": f"{renewed:%Y-%m-%dT%H:%M:%S.%fZ}"})
        began, taken = node.clock.now, []
        node.events.before("api PUT leases", lambda taken=taken: taken.append(node.clock.now))

        assert node.apply(f"--spread=key{hours % 13}").verified and 30 <= taken[0] - began < 32


def test_a_holder_whose_clock_is_behind_keeps_the_lease_while_it_renews(node):
    def renew():
        renewed = datetime.now(timezone.utc) - timedelta(hours=1)
        spec = {"holderIdentity": "cp-2", "leaseDurationSeconds": 30}
        node.api.put("leases", ROLLOUT, spec=spec | {"renewTime": f"{renewed:%Y-%m-%dT%H:%M:%S.%fZ}"})
        node.clock.after(5, renew)

    renew()
    assert errors(raised(NotYet, node.apply, PACK)) == ["rollout-busy"]


@pytest.mark.parametrize("status", [403, 429, 503])
def test_a_server_that_answers_is_not_absent_so_only_an_undo_goes_without_a_turn(patched, status):
    patched.api.fails = lambda method, plural, name: name == ROLLOUT and (status, "not now")
    patched.write(CONFIG, patched.read(CONFIG).replace(PACKS, "LeastAllocated"))

    for options in ([SPREAD], []):
        assert "not now" in str(raised(NotYet, patched.apply, *options))
    assert "not now" in finding(patched.uninstall(), "uncoordinated").message


def test_a_node_that_may_not_use_leases_goes_alone_if_forced(node):
    node.api.forbidden.add("leases")

    assert "leases is forbidden" in finding(node.apply(PACK, force=True), "uncoordinated").message


def test_a_report_that_cannot_be_published_does_not_fail_the_change(node):
    node.events.before("api PATCH configmaps", lambda: node.api.forbidden.add("configmaps"))

    assert node.apply(PACK).verified and node.api.published == [] and node.api.rollout == {}


def test_no_cluster_neither_waits_nor_reports(node):
    node.api.hold_rollout("cp-2")

    assert node.apply(PACK, uses_cluster=False).verified
    assert node.api.published == [] and node.api.announced == []


@pytest.mark.parametrize("operation", [lambda node: node.apply(SPREAD), lambda node: node.uninstall()])
def test_once_told_to_wait_a_command_stops_if_it_loses_the_api_server(patched, operation):
    patched.api.hold_rollout("cp-2")
    patched.clock.after(5, lambda: setattr(patched.api, "down", True))

    assert errors(raised(NotYet, operation, patched)) == ["api-unreachable"]
    assert patched.outcomes == ["kept"]


@pytest.mark.parametrize(
    "loss",
    [lambda api: api.hold_rollout("cp-2"), lambda api: api.forbidden.add("leases")],
    ids=["taken", "away"],
)
def test_a_holder_that_cannot_renew_stops_before_the_restart(node, loss):
    before, running = node.files(), node.scheduler
    node.events.before("say Starting a standby", lambda: loss(node.api))

    assert "could not be renewed" in str(raised(RolledBack, node.apply, PACK))
    assert node.files() == before and node.scheduler is running and node.outcomes == ["interrupted"]


def test_an_etcd_only_server_that_is_down_counts_against_the_quorum(k3s):
    def etcd_only(ready):
        status = {"conditions": [{"type": "Ready", "status": ready}]}
        k3s.api.put("nodes", "etcd-1", {"labels": {"node-role.kubernetes.io/etcd": "true"}}, status=status)

    etcd_only("Unknown")
    assert "etcd-1" in finding(raised(NotYet, k3s.apply, PACK), "peer-down").message
    etcd_only("True")
    assert k3s.apply(PACK).verified


def test_an_unproven_change_is_reported_until_a_later_look_proves_it(node):
    node.schedulers(PACKS, ready=False)

    assert not node.apply(PACK).verified
    assert node.api.published[-1]["unproven_input"] == input_of(PACK)

    node.scheduler.behaviour.ready = True
    node.apply()
    assert node.api.published[-1]["unproven_input"] == ""


def test_a_follower_that_no_canary_can_prove_keeps_nobody_waiting(k3s):
    k3s.write("/etc/rancher/k3s/config.yaml", "cluster-init: true")
    k3s.api.elect("cp-2")

    assert not k3s.apply(PACK).verified and k3s.api.published[-1]["unproven_input"] == ""

"""The agent's passes on a live node: the rollout's rules, failures, repairs and reports."""

import errno

import pytest

from schedpatch.host import http
from schedpatch.store import lock
from schedpatch.verify import health
from tests.support.fakes.system import Process
from tests.support.samples import CONFIG, MANIFEST
from tests.unit.live.support import (
    DISK_FULL,
    IN_STANDBY,
    PACK,
    PACKS,
    SPREAD,
    SPREADS,
    Agent,
    input_of,
    recording,
)


def test_an_input_is_applied_and_reported(node, agent):
    assert agent.ask(PACK) is None

    assert PACKS in node.scheduler.config and agent.monitor.problem is None
    assert (agent.report["condition"], agent.report["agent_patches"]) == ("in-sync", ["scoring"])
    assert agent.report["agent_input"] == input_of(PACK)

    agent.ask()
    assert (agent.report["condition"], agent.report["agent_input"]) == ("unpatched", "")


def test_it_logs_its_proofs_and_seeks_none_while_nothing_changes(node, agent):
    agent.ask(PACK)
    assert agent.logged("proofs") == [
        ["rehearsal", "standby", "health", "access", "configz", "canary", "stability"]
    ]
    sent = len(node.api.canaries), len(node.binary.rehearsals)

    agent.reconcile()

    assert (len(node.api.canaries), len(node.binary.rehearsals)) == sent


def test_it_says_which_access_and_capabilities_it_lacks_and_goes_on(node, agent):
    node.api.forbidden.add("jobs")
    node.binary.refusal = OSError(errno.EPERM, "Operation not permitted")

    agent.ask(PACK)

    said = " ".join(agent.logged("event"))
    assert "needs CAP_SETUID and CAP_SETGID" in said and "jobs is forbidden" in said
    assert agent.logged("verified") == [False] and PACKS in node.scheduler.config


def test_a_failed_input_is_tried_once_and_halts_the_rollout_until_it_is_withdrawn(node, agent):
    node.schedulers(PACKS, crash="bad")

    agent.ask(PACK)
    agent.reconcile()

    assert node.outcomes == ["rolled-back"] and "input-failed" in agent.codes
    assert agent.report["halted"] and agent.report["failed_input"] == input_of(PACK)
    assert agent.report["message"] == f"{IN_STANDBY}the scheduler crashed: bad"

    agent.ask()
    assert not agent.report["halted"] and agent.report["failed_input"] == ""


def test_it_comes_back_for_a_busy_lease_instead_of_waiting(node, agent):
    node.api.hold_rollout("cp-2")
    began = node.clock.now

    assert agent.ask(PACK) == 2
    assert node.clock.now == began and agent.monitor.problem == "cp-2 is restarting its scheduler"

    node.events.forget()
    node.clock.sleep(40)
    assert agent.reconcile() == 10
    assert not node.events.like("say Checking")

    node.api.release_rollout()
    assert agent.reconcile() is None and PACKS in node.scheduler.config


def test_the_leader_goes_after_its_followers(node, agent):
    node.api.member("cp-2")

    agent.ask(PACK)
    assert agent.codes == ["packing", "standbys-first"] and node.outcomes == []

    node.api.member("cp-2", report={"condition": "in-sync", "agent_input": input_of(PACK)})
    agent.reconcile()
    assert node.outcomes == ["kept"]


def test_the_leader_waits_three_minutes_for_a_follower_without_an_agent(node, agent):
    node.api.member("cp-2")
    agent.ask(PACK)

    node.clock.sleep(179)
    agent.reconcile()
    assert node.outcomes == []

    node.clock.sleep(2)
    agent.reconcile()
    assert node.outcomes == ["kept"]


def test_a_follower_goes_at_once(node, agent):
    node.api.member("cp-2")
    node.api.elect("cp-2")

    agent.ask(PACK)
    assert node.outcomes == ["kept"]


@pytest.mark.parametrize("waited_first", [False, True])
def test_a_halt_outlasts_the_report_behind_it(node, agent, waited_first):
    if waited_first:
        node.api.hold_rollout("cp-2")
        agent.ask(PACK)
        node.api.release_rollout()
    node.api.member("cp-2", report={"condition": "unpatched", "failed_input": input_of(PACK)})
    agent.ask(PACK)
    node.api.member("cp-2", report={"condition": "in-sync", "agent_input": input_of(SPREAD)})

    agent.reconcile()
    assert "failed on cp-2" in agent.monitor.problem and node.outcomes == []

    agent.ask(SPREAD)
    assert SPREADS in node.scheduler.config


def test_retiring_keeps_to_the_rollouts_rules(node, agent):
    agent.ask(PACK)
    node.api.member("cp-2", report={"condition": "stranded"}, pod_ready=False)

    agent.ask()
    assert agent.codes == ["packing", "peer-down"] and PACKS in node.scheduler.config

    node.api.member("cp-2", pod_ready=True)
    agent.reconcile()
    assert node.scheduler.config == ""


@pytest.mark.parametrize("moment", ["api GET leases", "say Checking the config"])
def test_once_told_to_wait_it_does_not_go_alone(node, agent, moment):
    node.api.hold_rollout("cp-2")
    agent.ask(PACK)
    node.api.release_rollout()
    node.events.before(moment, lambda: node.api.forbidden.add("leases"))

    agent.reconcile()

    assert agent.monitor.problem.startswith("cannot ask for the rollout Lease") and node.outcomes == []


def test_without_the_api_server_it_repairs_alone_but_takes_no_new_input(node, agent):
    stock = node.read(MANIFEST)
    agent.ask(PACK)
    node.api.down = True
    node.write(MANIFEST, stock)

    assert agent.ask(SPREAD) == 2
    assert {"api-unreachable", "uncoordinated", "unreported"} <= set(agent.codes)
    assert PACKS in node.scheduler.config and node.outcomes == ["kept"] * 2

    node.api.down = False
    agent.run_for(10)
    assert SPREADS in node.scheduler.config and agent.report["condition"] == "in-sync"


def test_it_leaves_reporting_to_a_command_that_holds_the_node(node, agent):
    with lock.hold(node.session().host):
        assert agent.reconcile() == 2

    assert node.api.published == []


def test_an_upgrade_is_waited_for_and_then_repaired(node, agent):
    upgraded = node.read(MANIFEST).replace("v1.34.0", "v1.34.1")
    agent.ask(PACK)
    kubeadm = node.system.spawn(Process("kubeadm", "upgrade", "node"))
    node.write(MANIFEST, upgraded)
    node.clock.sleep(15)

    agent.reconcile()
    assert node.read(MANIFEST) == upgraded and agent.report["condition"] == "drifted"

    kubeadm.end()
    assert agent.reconcile() is None
    assert PACKS in node.scheduler.config and agent.report["condition"] == "in-sync"


def test_a_repair_that_failed_is_not_tried_again(node, agent):
    stock = node.read(MANIFEST)
    agent.ask(PACK)
    node.write(MANIFEST, stock)
    node.clock.sleep(15)
    node.schedulers(PACKS, crash="bad")

    agent.reconcile()
    agent.reconcile()

    assert node.outcomes == ["kept", "rolled-back"] and "repair-failed" in agent.codes
    assert agent.report["condition"] == "drifted" and not agent.report["halted"]


def test_a_node_that_cannot_be_read_is_reported_as_drifted(node, agent):
    agent.ask(PACK)
    node.path(MANIFEST).unlink()

    agent.reconcile()

    assert agent.report["condition"] == "drifted" and "manifest is missing" in agent.report["message"]


def test_a_dead_change_is_undone_only_under_the_lease(node, agent):
    node.die("say Watching", lambda: node.apply(PACK))
    node.api.hold_rollout("cp-2")

    agent.reconcile()
    assert node.outcomes == ["pending"] and agent.report["condition"] == "changing"

    node.api.release_rollout()
    agent.reconcile()
    assert node.outcomes == ["interrupted"] and agent.report["condition"] == "unpatched"
    node.events.assert_in_order("api PUT leases", "end scheduler", "api PUT leases")


def test_a_dead_change_is_undone_without_the_api_server(node, agent):
    node.die("say Watching", lambda: node.apply(PACK))
    node.api.down = True

    agent.reconcile()

    assert node.outcomes == ["interrupted"] and node.scheduler.config == ""


def test_with_no_cluster_a_dead_change_is_undone_whoever_holds_the_lease(node, tmp_path):
    node.die("say Watching", lambda: node.apply(PACK))
    node.api.hold_rollout("cp-2")

    assert Agent(node, tmp_path / "input", uses_cluster=False).reconcile() is None
    assert node.outcomes == ["interrupted"] and not node.events.like("api")


def test_an_undo_that_cannot_be_recorded_does_not_make_it_spin(node, agent):
    node.die("say Watching", lambda: node.apply(PACK))
    node.events.fail(recording(1), DISK_FULL, times=99)

    assert agent.reconcile() == 2 and "state-unwritable" in agent.codes


def test_the_leader_is_found_under_a_lease_of_another_name(node, agent):
    node.replace(MANIFEST, "--leader-elect=true", "--leader-elect-resource-name=ours")
    node.clock.sleep(15)
    node.api.member("cp-2")
    node.api.elect("cp-2")
    node.api.elect("cp-1", lease="ours")

    agent.ask(PACK)

    assert "standbys-first" in agent.codes and node.outcomes == []


def test_it_goes_on_looking_at_an_unproven_change(node, agent):
    node.schedulers(PACKS, ready=False)

    assert agent.ask(PACK) == 2 and "not proven: /readyz" in agent.monitor.problem
    assert agent.report["unproven_input"] == input_of(PACK)

    node.scheduler.behaviour.ready = True
    assert agent.reconcile() is None and agent.report["unproven_input"] == ""


@pytest.mark.parametrize("standby", [True, False])
@pytest.mark.parametrize("in_force", [True, False])
def test_it_backs_off_after_three_restarts_from_a_tool_that_keeps_restoring_the_manifest(
    node, tmp_path, in_force, standby
):
    agent, stock = Agent(node, tmp_path / "input", standby=standby), node.read(MANIFEST)
    if in_force:
        agent.ask(PACK)
    earlier = len(node.outcomes) if in_force else 0
    node.clock.on_tick(lambda: node.read(MANIFEST) != stock and node.write(MANIFEST, stock))
    node.clock.sleep(15)

    agent.ask(PACK)
    for _ in range(5):
        node.clock.sleep(2)
        agent.reconcile()

    assert len(node.outcomes) - earlier == 3 and "backing-off" in agent.codes


def test_it_backs_off_from_a_recovery_that_keeps_failing(node, agent):
    node.die("say Watching", lambda: node.apply(PACK))
    node.events.fail(f"write {MANIFEST}", DISK_FULL, times=99)

    for _ in range(6):
        agent.reconcile()

    assert len(node.events.like("say Rolling back")) == 3 and "backing-off" in agent.codes


def test_a_recovery_that_waits_for_the_rollout_lease_is_no_reason_to_back_off(node, agent):
    node.die("say Watching", lambda: node.apply(PACK))
    node.api.hold_rollout("cp-2")
    for _ in range(6):
        agent.reconcile()
    assert node.outcomes == ["pending"]

    node.api.release_rollout()
    agent.reconcile()
    assert node.outcomes == ["interrupted"] and "backing-off" not in agent.codes


def test_a_patch_that_was_removed_by_hand_stays_out_until_a_new_install(node, tmp_path):
    def start(installed):
        node.api.put("configmaps", "schedpatch", {"creationTimestamp": installed})
        agent = Agent(node, tmp_path / "input", configmap="kube-system/schedpatch")
        agent.ask(PACK)
        return agent

    start("2020-01-01T00:00:00Z")
    node.uninstall()

    restarted = start("2020-01-01T00:00:00Z")
    assert node.scheduler.config == "" and restarted.monitor.problem == "removed or replaced by hand: scoring"

    reinstalled = start("2999-01-01T00:00:00Z")
    assert PACKS in node.scheduler.config and reinstalled.monitor.problem is None


@pytest.mark.parametrize(("by_hand", "in_sync"), [(SPREAD, False), (PACK, True)])
def test_an_overridden_patch_is_not_in_sync_unless_it_is_the_same(node, agent, by_hand, in_sync):
    node.apply(by_hand)
    assert agent.ask(PACK) is None and (agent.monitor.problem is None) == in_sync


def test_a_config_that_is_edited_after_the_plan_is_repaired_and_never_started(node, agent, monkeypatch):
    """With /configz unreadable, only the file's time says that the scheduler is behind."""

    def edit_while_unreadable(*_):
        monkeypatch.setattr(health, "running_config", read)
        node.replace(CONFIG, PACKS, SPREADS)
        node.scheduler.started -= 10
        raise http.Unreachable("no answer")

    agent.ask(PACK)
    config, read = node.read(CONFIG), health.running_config
    monkeypatch.setattr(health, "running_config", edit_while_unreadable)

    agent.run_for(10)

    assert node.read(CONFIG) == config and node.outcomes == ["kept", "kept"]

"""What somebody with only kubectl is told about the agent's own input, and told once."""

import pytest

from tests.support.samples import MANIFEST
from tests.unit.live.support import PACK, PACKS, SPREAD, input_of


def warnings(node):
    return [reason for kind, reason in node.api.announced if kind == "Warning"]


@pytest.mark.parametrize("option", ["--scoring=most-alocated", "--scheduler-arg=no-such-flag=1"])
def test_a_refusal_is_one_event_with_the_reason(node, agent, option):
    agent.ask(option)
    agent.run_for(300)

    [event] = node.api.objects["events"].values()
    assert (event["reason"], event["involvedObject"]["name"]) == ("SchedulerChangeRefused", "cp-1")
    assert option.split("=")[1] in event["message"] and agent.report["refused"]

    agent.ask(PACK)
    assert not agent.report.get("refused")
    agent.ask(option)
    assert warnings(node) == ["SchedulerChangeRefused"] * 2


def test_a_refusal_is_sent_when_the_api_server_is_back(node, agent):
    node.api.down = True
    agent.ask("--scoring=most-alocated")
    node.api.down = False
    agent.run_for(10)
    assert warnings(node) == ["SchedulerChangeRefused"]


def test_a_rollback_is_followed_by_a_halt(node, agent):
    node.schedulers(PACKS, crash="bad")
    agent.ask(PACK)
    agent.run_for(300)
    assert warnings(node) == ["SchedulerChangeFailed", "SchedulerRolloutHalted"]


def test_a_halt_from_another_node_is_told_but_a_routine_wait_is_not(node, agent):
    node.api.hold_rollout("cp-2")
    agent.ask(SPREAD)
    assert "rollout-busy" in agent.codes and warnings(node) == []

    node.api.hold_rollout("cp-2", expired=True)
    node.api.member("cp-2", report={"condition": "unpatched", "failed_input": input_of(PACK), "halted": True})
    agent.ask(PACK)
    agent.run_for(300)
    assert warnings(node) == ["SchedulerRolloutHalted"]


def test_drift_is_told_whether_or_not_it_can_be_repaired(node, agent):
    stock = node.read(MANIFEST)
    agent.ask(PACK)
    node.write(MANIFEST, stock)
    agent.run_for(60)
    assert warnings(node) == ["SchedulerDrifted"]

    node.path(MANIFEST).unlink()
    agent.run_for(300)
    assert warnings(node) == ["SchedulerDrifted"] * 2

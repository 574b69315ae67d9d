"""What each kind of change does about harm to workloads. Real schedulers test what counts as harm."""

import json

import pytest

from schedpatch.model import Refused
from schedpatch.simulator.binary import Binary
from tests.support import clusters
from tests.support.samples import MANIFEST
from tests.unit.live.kubectl import PACKING
from tests.unit.live.support import PACK, codes, errors, finding, raised, refused

POOL, BATCH = clusters.added_affinity("pool", "general"), {"profiles": [{"schedulerName": "batch"}]}
STRANDED = "workload-stranded"


@pytest.fixture
def node(node):
    node.binary.shuts_out = "general"
    for name, profile in (("db", "default-scheduler"), ("job", "batch")):
        node.api.put("pods", name, **clusters.pod(name, "cp-1", schedulerName=profile))
    return node


@pytest.fixture
def option(tmp_path):
    def option(config, name="mine"):
        (tmp_path / f"{name}.json").write_text(json.dumps(config))
        return f"--file={tmp_path}/{name}.json"

    return option


def listings(node):
    return len(node.events.like("api GET replicasets/"))


def test_it_is_refused_until_allowed_and_is_then_announced(node, option):
    assert errors(refused(node, option(POOL))) == [STRANDED]

    change = node.apply(option(POOL), f"--allow={STRANDED}")

    assert change.verified and "workloads" in change.proofs
    assert [each.workload for each in change.workloads] == ["Pod default/db"]
    assert ("Warning", "SchedulerAffectsWorkloads") in node.api.announced


def test_pods_that_cannot_be_listed_excuse_nothing_but_hold_up_no_way_back(node, option):
    node.apply(option(BATCH))
    node.api.forbidden.add("statefulsets")

    assert errors(refused(node, option(POOL, "pool"))) == ["workloads-unchecked"]
    assert finding(node.uninstall("mine"), "workloads-unchecked").severity == "warning"


def test_a_rollback_keeps_a_profile_in_use_unless_the_scheduler_is_down(node, option):
    node.apply(PACK)
    node.apply(option(BATCH))
    assert errors(raised(Refused, node.rollback, 1)) == ["profile-in-use"]

    node.schedulers(having="batch", crash="no")
    node.scheduler.end()

    assert finding(node.rollback(1), "profile-in-use").severity == "warning"


def test_a_repair_is_never_refused(node, agent, option):
    stock = node.read(MANIFEST)
    node.apply(option(POOL), force=True)
    node.write(MANIFEST, stock)
    agent.run_for(120)
    assert "general" in node.scheduler.config


def test_the_agent_checks_a_refused_folder_seldom_and_takes_an_allow_at_once(node, agent):
    (agent._folder / "pool.json").write_text(json.dumps(POOL))
    agent.run_for(600)
    assert STRANDED in agent.codes and 2 <= listings(node) <= 8 and not node.scheduler.config

    agent.ask(f"--allow {STRANDED}")
    agent.run_for(2)

    assert "general" in node.scheduler.config


def test_a_file_that_leaves_the_folder_goes_and_names_what_it_strands(node, agent):
    (agent._folder / "batch.json").write_text(json.dumps(BATCH))
    (agent._folder / "other.json").write_text(json.dumps({"percentageOfNodesToScore": 50}))
    agent.run_for(120)
    assert "batch" in node.scheduler.config

    (agent._folder / "batch.json").unlink()
    agent.run_for(2)

    assert "batch" not in node.scheduler.config and "percentageOfNodesToScore" in node.scheduler.config
    assert "profile-in-use" in agent.codes


def test_what_was_allowed_for_a_file_stays_allowed_when_it_is_applied_again(node, option):
    node.apply(option(POOL), f"--allow={STRANDED}")
    assert not node.apply(option(POOL)).revision


def test_resources_that_arrive_together_do_not_share_an_allow(node, cluster):
    no_ports = {"config": clusters.disabling("NodePorts")}
    cluster.apply(
        a={"config": clusters.disabling("TaintToleration"), "allow": ["rule-dropped"]}, b=no_ports, c=PACKING
    )
    cluster.agent.run_for(10)

    assert cluster.patches == ["a", "c"] and cluster.conditions("b")["Accepted"]["reason"] == "RuleDropped"
    assert "taints" not in cluster.entry("b")["message"] and "spec.allow" in cluster.entry("b")["message"]


def test_a_refused_resource_goes_in_once_the_workload_has_gone(node, cluster):
    cluster.apply(pool={"config": POOL})
    assert cluster.entry("pool")["reason"] == STRANDED

    del node.api.objects["pods"]["db"]
    cluster.agent.run_for(300)

    assert "Ready" in cluster.standing("pool")


def test_a_deleted_resource_goes_and_names_what_it_strands(node, cluster):
    cluster.apply(batch={"config": BATCH})
    cluster.delete("batch")
    assert cluster.patches == [] and "profile-in-use" in cluster.agent.codes


@pytest.mark.parametrize("sample_name", ["k3s"])
class TestOnK3s:
    @pytest.fixture
    def binary(self, node, tmp_path):
        """At one path on this machine and on the node, as where --root is not given."""
        path = tmp_path / "kube-scheduler"
        path.write_text("v1")
        path.chmod(0o755)
        return Binary.given(str(path))

    def test_without_a_binary_it_says_how_to_get_one_and_still_keeps_profiles(self, node, option):
        unchecked = finding(node.plan(option(POOL)), "workloads-unchecked")
        assert unchecked.severity == "warning" and "/v1.33.5/bin/linux/" in unchecked.remedy
        node.apply(option(BATCH))
        assert errors(raised(Refused, node.uninstall, "mine")) == ["profile-in-use"]

    def test_a_given_binary_rehearses_and_one_of_another_minor_is_refused(self, node, option, binary):
        assert "rehearsal" in node.plan(PACK, scheduler=binary).proofs
        assert errors(refused(node, option(POOL), scheduler=binary)) == [STRANDED]
        node.version = "1.32.0"
        older = Binary.given(binary.path)
        node.version = "1.33.5"
        assert errors(refused(node, PACK, scheduler=older)) == ["bad-scheduler"]

    def test_a_recorded_binary_is_run_only_while_it_is_the_same_file(self, node, binary):
        node.run("apply", PACK, "--scheduler", binary.path)
        node.write(binary.path, "v1")
        assert "not-rehearsed" not in codes(node.plan("--scoring=pack", force=True))

        node.write(binary.path, "somebody else's")

        assert (
            "not the binary that was given"
            in finding(node.plan("--scoring=pack", force=True), "not-rehearsed").message
        )

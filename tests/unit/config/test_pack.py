"""`--scoring pack`, as it is rendered for each version."""

import pytest

import schedpatch
from schedpatch.config.scoring import Scoring, spread_patch
from schedpatch.config.tables.versions import OLDEST_KNOWN
from schedpatch.operations.patch_options import Patches
from tests.unit.config.support import args_of, policy_of, profile_of, render

PACK = Scoring.named("pack").patch()


@pytest.mark.parametrize("minor", range(OLDEST_KNOWN, 18))
def test_a_policy_loses_the_priorities_that_work_against_it(minor):
    names = {each["name"] for each in policy_of(render(minor, PACK))["priorities"]}
    assert "MostRequestedPriority" in names
    assert not names & {"LeastRequestedPriority", "SelectorSpreadPriority", "BalancedResourceAllocation"}


@pytest.mark.parametrize("minor", range(18, 38))
def test_a_profile_loses_default_spreading_and_the_balance_score(minor):
    rendering = render(minor, PACK)
    disabled = {each["name"] for each in profile_of(rendering)["plugins"]["score"]["disabled"]}
    assert "NodeResourcesBalancedAllocation" in disabled
    if minor < 20:
        assert disabled & {"DefaultPodTopologySpread", "SelectorSpread"}
    else:
        assert args_of(rendering, "PodTopologySpread") == {"defaultingType": "List"}


def test_spread_is_the_only_default_beside_it():
    args = args_of(render(34, PACK, spread_patch("rack:2")), "PodTopologySpread")
    assert [(each["topologyKey"], each["maxSkew"]) for each in args["defaultConstraints"]] == [("rack", 2)]


def test_the_note_reaches_the_user(sample):
    assert "packing" in sample("kubeadm-1.34").run("plan", "--scoring", "most-allocated", "--json").codes


def test_each_strategy_says_what_it_does_not_do():
    def said(strategy):
        return " ".join(
            f"{each} {each.remedy}"
            for each in schedpatch.render(Patches(scoring=strategy), kube_version="1.34").findings
        )

    assert "gives up default spreading" in said("pack")
    assert "--scoring pack" in said("most-allocated") and "simulate" in said("most-allocated")
    assert said("least-allocated") == ""

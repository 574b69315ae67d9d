"""SchedulerPatches with `spec.preview`, on a fake live node."""

import json

import pytest

from tests.support.samples import schedpatch
from tests.unit.live.kubectl import PACKING, PEER, SPREADING, spread
from tests.unit.live.support import PACKS, SPREADS

PREVIEW = {"preview": True}


def preview_of(cluster, name):
    return cluster.stored[name]["status"]["preview"]


def test_it_shows_the_diff_and_changes_nothing_until_the_line_is_removed(node, cluster):
    stock = node.files()
    cluster.apply(mine=PACKING | PREVIEW)

    assert PACKS in preview_of(cluster, "mine")["diff"]
    assert cluster.standing("mine") == {"Accepted", "Previewed"} and "Ready" not in cluster.conditions("mine")
    assert (node.files(), cluster.restarts) == (stock, [])
    assert "lastGood" not in cluster.stored["mine"]["status"]
    written = json.dumps(node.api.objects)
    assert cluster.agent.reconcile() is None and json.dumps(node.api.objects) == written

    cluster.apply(mine=PACKING)
    assert (
        cluster.standing("mine") == {"Accepted", "Ready"}
        and "preview" not in cluster.stored["mine"]["status"]
    )


def test_what_is_in_force_stays_and_is_what_the_diff_starts_from(node, cluster):
    cluster.apply(mine=PACKING)
    cluster.apply(mine=SPREADING | PREVIEW, other=spread("zone"))

    assert PACKS in node.scheduler.config and cluster.stored["mine"]["status"]["lastGood"] == PACKING
    changed = [line for line in preview_of(cluster, "mine")["diff"].splitlines() if line.startswith("-  ")]
    assert any(PACKS in line for line in changed)
    assert "+" not in {line[0] for line in preview_of(cluster, "mine")["diff"].splitlines() if "zone" in line}

    cluster.delete("mine")
    assert cluster.patches == ["other"]


def test_a_conflict_is_refused_until_its_cause_is_gone_and_displaces_nothing(cluster):
    cluster.apply(mine=SPREADING | PREVIEW)
    cluster.apply(newer=PACKING)

    assert cluster.patches == ["newer"] and cluster.standing("mine") == {"Degraded", "Previewed", "Stalled"}
    assert [each["code"] for each in preview_of(cluster, "mine")["findings"]] == ["conflict"]

    cluster.delete("newer")
    assert cluster.patches == [] and cluster.standing("mine") == {"Accepted", "Previewed"}


def test_a_harmful_one_has_its_refusal_and_its_diff(cluster):
    cluster.apply(mine=spread("no-such-label") | PREVIEW)
    preview = preview_of(cluster, "mine")
    assert (preview["findings"][0]["severity"], preview["findings"][0]["code"]) == ("error", "unknown-label")
    assert "no-such-label" in preview["diff"] and cluster.conditions("mine")["Accepted"]["status"] == "False"


def test_it_is_previewed_only_once_every_node_has_checked_it(node, cluster):
    node.api.member("cp-2", report=PEER)
    cluster.apply(mine=PACKING | PREVIEW)
    assert cluster.conditions("mine")["Ready"]["message"] == "not yet previewed on cp-2"
    cluster.peer_says("mine", "Previewed")
    assert cluster.standing("mine") == {"Accepted", "Previewed"}


def test_it_does_not_hide_that_the_spec_in_force_stops_pods(cluster, working):
    mandatory = {"extender": {"url": working.url, "settings": {"ignorable": False}}}
    cluster.apply(mine=mandatory)
    cluster.apply(mine=PACKING | PREVIEW)
    cluster.agent.look()
    working.replies["filter"] = None
    cluster.pend("web", f'Post "{working.url}/filter": connection refused')
    cluster.watch_for(5)
    assert (
        cluster.entry("mine")["state"] == "Failing"
        and cluster.conditions("mine")["Ready"]["status"] == "False"
    )
    assert cluster.stored["mine"]["status"]["lastGood"] == mandatory


@pytest.mark.parametrize(("command", "status"), [("plan", 0), ("render", 0), ("apply", 2)])
def test_in_a_file_it_is_checked_but_never_applied(sample, tmp_path, command, status):
    head = {"apiVersion": "schedpatch.io/v1alpha1", "kind": "SchedulerPatch", "metadata": {"name": "mine"}}
    (tmp_path / "mine.json").write_text(json.dumps(head | {"spec": PACKING | PREVIEW}))
    node = sample("kubeadm-1.34")
    before, where = node.snapshot(), ("--root", node.root, "--offline", "--kube-version=1.34")
    run = schedpatch(command, "-f", tmp_path / "mine.json", *where, "--json", status=status)
    assert "preview" in run.codes and node.snapshot() == before


def test_one_that_cuts_a_rollout_short_changes_no_node_and_says_so(node, cluster):
    cluster.apply(mine=PACKING)
    node.api.member("cp-2", report=PEER)
    node.api.elect("cp-2")
    cluster.apply(mine=SPREADING)
    cluster.apply(mine=spread("zone") | PREVIEW)

    assert SPREADS in node.scheduler.config and "Degraded" in cluster.standing("mine")
    assert cluster.entry("mine")["reason"] == "rollout-unfinished"


def test_putting_preview_back_says_that_it_undoes_nothing(cluster):
    cluster.apply(mine=PACKING)
    cluster.apply(mine=PACKING | PREVIEW)
    assert "this same spec is in force" in preview_of(cluster, "mine")["findings"][0]["message"]

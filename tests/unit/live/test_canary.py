"""The real pod that proves a restart, and what `verified` needs."""

import json

import pytest

from schedpatch.model import RolledBack
from tests.support.fakes.api import CANARY, ROLLOUT
from tests.support.fakes.binary import unschedulable
from tests.support.samples import MANIFEST
from tests.unit.live.support import HEAD, PACK, PACKS, SPREAD, SPREADS, codes, errors, finding, raised

SENDING = "say Scheduling a canary pod"
NO_POD = "no pod was seen to be scheduled, either in a rehearsal or as a canary"


def excuse(change):
    assert "canary" not in change.proofs
    return finding(change, "canary-unproven").message.removeprefix(
        "this scheduler is unproven by a canary pod: "
    )


def left_behind(node):
    return [*node.api.objects["pods"], *node.api.objects["jobs"]]


def test_one_is_bound_before_the_restart_and_one_after_it_and_neither_stays(node):
    change = node.apply(PACK)

    assert change.proofs == ["rehearsal", "standby", "health", "access", "configz", "canary", "stability"]
    assert change.verified and node.record(1)["verified"] and node.record(1)["proofs"] == change.proofs
    made, gone = f"api PATCH pods/{CANARY}", f"api DELETE pods/{CANARY}"
    node.events.assert_in_order(made, gone, "write", "start scheduler", SENDING, made, gone)
    assert len(node.api.canaries) == 2 and left_behind(node) == []


def test_it_cannot_run_and_its_owner_ends_by_itself(node):
    jobs = []
    node.api.admit = lambda pod: jobs.append(node.api.objects["jobs"][CANARY])
    node.api.put("pods", CANARY, spec={"nodeName": "left-by-a-dead-run"})
    node.api.put("jobs", CANARY)

    assert "canary" in node.apply(PACK).proofs

    pod, job = node.api.canaries[-1], jobs[-1]
    (container,), (owner,) = pod["spec"]["containers"], pod["metadata"]["ownerReferences"]
    assert container["image"].startswith("schedpatch.invalid/") and container["imagePullPolicy"] == "Never"
    assert "resources" not in container and pod["spec"]["automountServiceAccountToken"] is False
    assert pod["spec"]["tolerations"] == [{"operator": "Exists"}]
    assert (owner["kind"], owner["uid"]) == ("Job", job["metadata"]["uid"])
    ending = [job["spec"][key] for key in ("parallelism", "activeDeadlineSeconds", "ttlSecondsAfterFinished")]
    assert ending == [0, 60, 0]


@pytest.mark.parametrize(
    ("reason", "quoted", "tries"),
    [("binding rejected", "binding rejected", 3), ("", "the scheduler came to no decision in time", 1)],
)
def test_one_that_is_no_longer_bound_rolls_the_change_back_even_if_forced(node, reason, quoted, tries):
    before = node.files()
    node.schedulers(PACKS, turns_down=reason)

    error = raised(RolledBack, node.apply, PACK, force=True)

    assert str(error) == f"a canary pod was bound before the change, but not after it: {quoted}"
    assert node.files() == before and node.outcomes == ["rolled-back"]
    assert len(node.api.canaries) == 1 + tries and left_behind(node) == []


def test_a_passing_fault_gets_a_fresh_pod(node):
    node.schedulers(PACKS, turns_down="cache is filling")
    made = f"api PATCH pods/{CANARY}"
    node.events.before(made, lambda: setattr(node.scheduler.behaviour, "turns_down", None), skip=2)

    assert "canary" in node.apply(PACK).proofs and len(node.api.canaries) == 3


def test_a_cluster_that_took_none_before_is_not_the_changes_fault(node):
    node.scheduler.behaviour.turns_down = "Too many pods"
    node.schedulers(turns_down="Too many pods")
    node.binary.turns_down("Too many pods")

    change = node.apply(PACK)

    assert excuse(change) == "it was not bound, and nor was one before the change (Too many pods)"
    assert change.gaps == [NO_POD] and not change.verified and len(node.api.canaries) == 2
    assert (node.record(1)["outcome"], node.record(1)["verified"]) == ("kept", False)


def test_a_scheduler_that_was_unhealthy_is_not_asked_first(node):
    node.scheduler.behaviour.healthy_until = 0

    assert "canary" in node.apply(PACK, force=True).proofs and len(node.api.canaries) == 1


def test_an_undo_is_not_blocked_by_one_that_is_not_bound(patched):
    patched.apply(SPREAD)
    patched.schedulers(lacking=SPREADS, turns_down="no")
    lost = ["a canary pod was bound before the change, but not after it: no"]

    back = patched.rollback(1)
    assert (back.gaps, back.verified) == (lost, False) and PACKS in patched.scheduler.config

    patched.scheduler.behaviour.turns_down = None
    gone = patched.uninstall()
    assert (gone.gaps, gone.verified) == (lost, False) and patched.outcomes == ["kept"] * 4


def delete_it(node):
    node.events.before(f"api GET pods/{CANARY}", node.api.objects["pods"].clear, times=2)


def replace_it(node):
    def swap():
        node.api.put("pods", CANARY, {"uid": "another"}, spec={"containers": [], "nodeName": "cp-1"})

    node.events.before(f"api GET pods/{CANARY}", swap, times=2)


def leading_once_sent(host):
    return lambda node: node.events.before(f"api GET pods/{CANARY}", lambda: node.api.elect(host), skip=1)


@pytest.mark.parametrize(
    ("scene", "reason"),
    [
        (lambda node: node.api.elect("cp-2"), "cp-2 leads, so this scheduler places no pods yet"),
        (leading_once_sent("cp-2"), "cp-2 leads, so this scheduler places no pods yet"),
        (leading_once_sent(None), "another node leads, so this scheduler places no pods yet"),
        (lambda node: setattr(node.api, "admit", lambda pod: "denied by policy"), "denied by policy"),
        (
            lambda node: setattr(node.api, "admit", lambda pod: pod["spec"].update(nodeName="cp-1")),
            "admission gave it a node, so no scheduler saw it",
        ),
        (delete_it, "something else deleted it"),
    ],
)
def test_one_that_says_nothing_of_this_scheduler_leaves_the_proof_to_the_rehearsal(node, scene, reason):
    scene(node)

    change = node.apply(PACK)

    assert excuse(change) == reason and change.verified and left_behind(node) == []


def test_a_scheduler_that_never_takes_the_free_lease_is_rolled_back(node):
    node.schedulers(PACKS, turns_down="")
    node.events.before(SENDING, lambda: node.api.elect(None))

    assert "came to no decision" in str(raised(RolledBack, node.apply, PACK))


def test_a_signal_while_it_waits_takes_it_away(node):
    node.schedulers(PACKS, turns_down="")
    node.events.before(f"api GET pods/{CANARY}", node.stop.set, skip=2)

    raised(RolledBack, node.apply, PACK)

    assert node.outcomes == ["interrupted"] and left_behind(node) == []


def test_it_asks_for_a_profile_that_the_scheduler_has(node):
    base = "/etc/kubernetes/base.yaml"
    node.write(base, f"{HEAD}profiles: [{{schedulerName: batch}}]\n")
    node.replace(
        MANIFEST, "    - --leader-elect=true\n", f"    - --leader-elect=true\n    - --config={base}\n"
    )
    node.replace(
        MANIFEST, "    volumeMounts:\n", f"    volumeMounts:\n    - {{mountPath: {base}, name: base}}\n"
    )
    node.replace(MANIFEST, "  volumes:\n", f"  volumes:\n  - {{hostPath: {{path: {base}}}, name: base}}\n")
    node.clock.sleep(15)

    node.apply("--scheduler-arg=v=3", force=True)

    assert [pod["spec"]["schedulerName"] for pod in node.api.canaries] == ["batch", "batch"]


def test_on_k3s_it_is_the_only_proof_with_or_without_a_restart(k3s):
    first, again = k3s.apply(PACK), k3s.apply(PACK)

    assert first.verified and "canary" in first.proofs and "rehearsal" not in first.proofs
    assert again.verified and again.proofs == ["health", "configz", "canary"] and not again.restarted

    k3s.scheduler.behaviour.turns_down = "no"
    stuck = k3s.apply(PACK)
    assert stuck.gaps == ["a canary pod was not bound: no", NO_POD] and not stuck.verified


def test_no_canary_sends_none_and_so_verifies_nothing_on_k3s(k3s):
    first, again = k3s.apply(PACK, canary=False), k3s.apply(PACK, canary=False)

    assert excuse(first) == "--no-canary was given" and "canary-unproven" not in codes(again)
    assert [(each.verified, each.gaps) for each in (first, again)] == [(False, [NO_POD])] * 2
    assert not [event for event in k3s.events if CANARY in event]


def test_a_leader_elsewhere_that_turns_it_down_after_the_change_fails_the_change(node):
    def hand_over():
        node.api.elect("cp-2")
        node.api.schedule = lambda pod: pod.update(status=unschedulable("the binder answered 500"))

    node.events.before(SENDING, hand_over)
    assert "cp-2, which leads, says: the binder answered 500" in str(raised(RolledBack, node.apply, PACK))


def test_it_asks_for_the_hard_spread_that_a_deployments_pod_would_be_given(node, tmp_path):
    hard, soft = (
        {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": how}
        for key, how in (("rack", "DoNotSchedule"), ("zone", "ScheduleAnyway"))
    )
    entry = {
        "name": "PodTopologySpread",
        "args": {"defaultingType": "List", "defaultConstraints": [hard, soft]},
    }
    (tmp_path / "spread.json").write_text(json.dumps({"profiles": [{"pluginConfig": [entry]}]}))
    node.apply(f"--file={tmp_path}/spread.json")
    before, after = node.api.canaries
    assert not before["spec"].get("topologySpreadConstraints")
    selector = {"matchLabels": after["metadata"]["labels"]}
    assert after["spec"]["topologySpreadConstraints"] == [hard | {"labelSelector": selector}]


@pytest.mark.parametrize("canary", [True, False])
def test_an_extender_that_binds_every_pod_is_not_verified_without_one(node, tmp_path, working, canary):
    (tmp_path / "binder.json").write_text(
        json.dumps({"extenders": [{"urlPrefix": working.url, "bindVerb": "bind"}]})
    )
    change = node.apply(f"--file={tmp_path}/binder.json", canary=canary)
    assert "rehearsal" in change.proofs and change.verified == canary


def test_it_has_its_own_time_however_little_is_left_of_the_timeout(node):
    node.schedulers(PACKS, turns_down="")

    def bind_after_forty_seconds():
        node.clock.after(40, lambda: setattr(node.scheduler.behaviour, "turns_down", None))

    node.events.before(SENDING, bind_after_forty_seconds)
    assert "canary" in node.apply(PACK, timeout=30).proofs


def test_with_nothing_to_change_it_is_sent_under_the_rollout_lease(k3s):
    k3s.apply(PACK)
    holders = []
    k3s.api.admit = lambda pod: holders.append(k3s.api.rollout.get("holderIdentity"))

    assert k3s.apply(PACK).verified and holders == ["cp-1"] and k3s.api.rollout == {}


@pytest.mark.parametrize("operation", [lambda node: node.apply(PACK), lambda node: node.uninstall()])
def test_another_nodes_is_left_alone_while_that_node_holds_the_lease(k3s, operation):
    k3s.apply(PACK)
    k3s.api.hold_rollout("cp-2")
    theirs = k3s.api.put("pods", CANARY, {"uid": "theirs"}, spec={"containers": []})

    change = operation(k3s)

    assert k3s.api.objects["pods"][CANARY] is theirs and not change.verified
    assert "cp-2 is restarting its scheduler" in excuse(change)


def test_one_that_has_taken_its_place_is_not_deleted(node):
    replace_it(node)

    assert excuse(node.apply(PACK)) == "something else deleted it"
    assert node.api.objects["pods"][CANARY]["metadata"]["uid"] == "another"


def test_a_node_that_is_forced_past_a_forbidden_lease_still_sends_one_unless_the_name_is_taken(node):
    node.events.before(f"api GET leases/{ROLLOUT}", lambda: node.api.forbidden.add("leases"), times=99)
    node.events.before(f"api GET pods/{CANARY}", node.api.forbidden.clear, times=99)
    node.schedulers(PACKS, turns_down="no")
    assert errors(raised(RolledBack, node.apply, PACK, force=True)) == ["change-failed"]

    theirs = node.api.put("pods", CANARY, {"uid": "theirs"}, spec={"containers": []})
    assert excuse(node.apply(SPREAD, force=True)) == "another node's canary is in the way"
    assert node.api.objects["pods"][CANARY] is theirs

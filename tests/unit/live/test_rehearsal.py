"""What a rehearsal is given, what it refuses, and why there is sometimes none."""

import errno
import json

import pytest

from schedpatch.model import Refused
from schedpatch.verify.before.rehearsal import FIRST_NODES
from tests.support.fakes.dns import cluster_dns
from tests.support.fakes.system import output
from tests.support.samples import CONFIG, MANIFEST
from tests.unit.live.support import PACK, PACKS, SPREAD, codes, finding, raised, refused

FULL = "0/1 nodes are available: 1 Too many pods."
PROFILES = """
profiles:
- schedulerName: default-scheduler
- {schedulerName: twin}
- {schedulerName: batch, percentageOfNodesToScore: 7}
"""


def excuse(change):
    assert "rehearsal" not in change.proofs
    note = finding(change, "not-rehearsed")
    assert note.severity == "note"
    return note.message.removeprefix("the config was not rehearsed: ")


def test_four_pods_are_placed_by_a_scheduler_that_is_cut_off_from_the_cluster(node):
    change = node.plan(PACK)

    (run,) = node.binary.rehearsals
    assert change.proofs == ["rehearsal"] and codes(change) == [] and not change.verified
    assert PACKS in json.dumps(run.config) and run.config["leaderElection"] == {"leaderElect": False}
    assert run.flags.keys() == {"config", "secure-port"} and run.flags["secure-port"] == "0"
    assert [each["metadata"]["name"] for each in run.nodes] == ["cp-1"]
    kinds = [(bool(pod["metadata"]["ownerReferences"]), bool(pod["spec"]["tolerations"])) for pod in run.pods]
    assert sorted(kinds) == [(False, False), (False, True), (True, False), (True, True)]
    assert not node.events.like("api PATCH", "api PUT", "api DELETE", "api POST pods")


def test_a_pod_that_only_the_config_in_force_places_is_refused_unless_forced(node):
    node.binary.turns_down("no node has the label", having=PACKS)

    fault = finding(refused(node, PACK), "unschedulable")

    assert fault.message == (
        "in a rehearsal, a plain pod is placed today but not with this change: no node has the label"
    )
    forced = node.plan(PACK, force=True)
    assert finding(forced, "unschedulable").severity == "warning" and forced.proofs == []


def test_one_lost_kind_of_pod_is_enough_and_is_named(node):
    def objection(run, pod):
        return "no zone" if PACKS in json.dumps(run.config) and pod["metadata"]["ownerReferences"] else None

    node.binary.objection = objection

    assert "a Deployment's pod is placed today" in str(raised(Refused, node.plan, PACK))
    assert [len(run.pods) for run in node.binary.rehearsals] == [4, 2]


def test_a_scheduler_that_never_decides_is_refused(node):
    node.binary.turns_down("", having=PACKS)

    assert "came to no decision within 10 s" in str(raised(Refused, node.plan, PACK))


def test_a_verdict_on_a_cache_that_is_still_filling_is_waited_out(node):
    node.api.member("cp-2")
    node.binary.turns_down(FULL)
    began = node.clock.now

    node.plan(PACK)

    assert node.clock.now - began >= 20


def test_a_full_cluster_is_no_obstacle_and_no_proof(node):
    node.binary.turns_down(FULL)

    change = node.plan(PACK)

    assert finding(change, "nothing-placed").message.endswith(FULL) and change.proofs == []


def test_a_tainted_cluster_is_proven_by_the_pods_that_tolerate_it(node):
    node.binary.objection = lambda run, pod: None if pod["spec"]["tolerations"] else "untolerated taint"

    change = node.plan(PACK)

    assert (change.proofs, codes(change)) == (["rehearsal"], [])


def test_a_large_cluster_is_fetched_whole_only_if_its_first_nodes_will_not_do(node):
    for number in range(FIRST_NODES):
        node.api.put("nodes", f"worker-{number}", {"managedFields": [{}]}, status={"images": [{}]})
    node.plan(PACK)

    node.binary.objection = lambda run, pod: None if len(run.nodes) > FIRST_NODES else "full"

    assert node.plan(PACK).proofs == ["rehearsal"]
    assert [len(run.nodes) for run in node.binary.rehearsals] == [FIRST_NODES, FIRST_NODES, FIRST_NODES + 1]
    last = node.binary.rehearsals[-1].nodes[-1]
    assert "managedFields" not in last["metadata"] and "images" not in last["status"]


def test_each_distinct_profile_is_rehearsed_and_only_one_that_exists_today_can_be_refused(node, patch_file):
    node.binary.objection = lambda run, pod: "no" if pod["spec"]["schedulerName"] == "batch" else None

    assert node.apply(patch_file(PROFILES)).verified
    rehearsed = {pod["spec"]["schedulerName"] for pod in node.binary.rehearsals[0].pods}
    assert rehearsed == {"default-scheduler", "batch"}

    node.binary.turns_down("no", having=PACKS)
    messages = [each.message for each in raised(Refused, node.plan, PACK).findings]
    assert sum("of the profile batch" in each for each in messages) == 1
    assert sum("of the profile default-scheduler" in each for each in messages) == 1


def test_another_builds_plugin_gets_the_benefit_of_the_doubt(node, patch_file):
    node.write("/usr/bin/crictl", "")
    node.system.programs["crictl"] = lambda *args: output()
    node.apply("--image=example.test/own-scheduler:v1.34.0")
    node.binary.turns_down("no such Widget", having="Widgets")

    change = node.plan(patch_file("profiles: [{plugins: {filter: {enabled: [{name: Widgets}]}}}]"))

    doubt = finding(change, "unschedulable")
    assert doubt.severity == "warning" and "Widgets may need more of the cluster" in doubt.message


def test_an_extender_is_never_asked_to_bind_or_preempt_and_an_optional_one_gets_a_second(
    node, patch_file, extender
):
    needed = {"urlPrefix": f"{extender}/a", "filterVerb": "filter", "httpTimeout": "30s"}
    optional = needed | {"urlPrefix": f"{extender}/b", "ignorable": True}
    effects = {"bindVerb": "bind", "preemptVerb": "preempt"}

    node.plan(patch_file(f"extenders: {json.dumps([needed | effects, optional])}"))

    assert node.binary.rehearsals[0].config["extenders"] == [needed, optional | {"httpTimeout": "1s"}]


def test_the_trial_gets_only_the_pods_proxies_and_the_addresses_that_it_would_resolve(
    node, extender, monkeypatch, dead_extender
):
    node.scheduler.variables = {"http_proxy": dead_extender, "NO_PROXY": ".svc", "TOKEN": "secret"}
    node.api.put("services", "csi", spec={"clusterIP": "127.0.0.1"})
    with cluster_dns(node, monkeypatch) as records:
        records["csi.storage.svc.cluster.local"] = "127.0.0.1"
        change = node.plan(f"--extender=csi={extender.replace('127.0.0.1', 'csi.storage.svc')}")

    (run,) = node.binary.rehearsals
    assert run.environment == {"HTTP_PROXY": dead_extender, "NO_PROXY": ".svc,127.0.0.1"}
    assert run.config["extenders"][0]["urlPrefix"] == extender and "extender-down" not in codes(change)


def test_an_apply_with_nothing_to_do_is_still_proven(patched):
    sent = len(patched.api.canaries)

    change = patched.apply(PACK)

    assert change.verified and change.proofs == ["health", "configz", "rehearsal"]
    assert len(patched.api.canaries) == sent and not patched.events.like("write", "end")


def test_an_undo_that_loses_pods_only_warns(patched):
    patched.binary.turns_down("no", lacking=PACKS)

    assert finding(patched.uninstall(), "unschedulable").severity == "warning"
    assert patched.scheduler.config == ""


def test_a_config_in_force_that_cannot_be_read_refuses_nothing(patched):
    patched.write(CONFIG, "profiles: [")
    patched.binary.turns_down("no")

    assert "nothing-placed" in codes(patched.plan(SPREAD)) and len(patched.binary.rehearsals) == 2


def in_another_container(node):
    node.scheduler.files["/dev/termination-log"] = node.path(MANIFEST)


@pytest.mark.parametrize(
    ("scene", "reason"),
    [
        (lambda node: node.scheduler.end(), "no scheduler is running"),
        (lambda node: node.scheduler.files.clear(), "no scheduler is running"),
        (in_another_container, "no scheduler is running"),
        (lambda node: setattr(node, "version", "1.33.2"), "the running one is 1.33.2"),
        (
            lambda node: setattr(node.binary, "refusal", OSError(errno.EPERM, "Not permitted")),
            "its binary cannot be run unprivileged (Not permitted); that needs CAP_SETUID and CAP_SETGID",
        ),
    ],
)
def test_only_the_static_pods_own_binary_is_run(node, scene, reason):
    scene(node)

    change = node.plan(PACK, force=True)

    assert excuse(change) == reason and finding(change, "not-judged").message.endswith(reason)
    assert node.binary.rehearsals == []


@pytest.mark.parametrize(
    ("scene", "reason"),
    [
        (lambda node: node.api.objects["nodes"].clear(), "the cluster has no nodes"),
        (
            lambda node: node.api.forbidden.add("nodes"),
            "the API server could not be asked for the nodes (nodes is forbidden)",
        ),
        (
            lambda node: setattr(node.binary, "crash", "no CRD"),
            "the simulated scheduler exited: Error: no CRD",
        ),
        (
            lambda node: setattr(node.binary, "hangs", True),
            "the simulated scheduler did not start within 10 s",
        ),
        (lambda node: node.events.before("say Rehearsing", node.stop.set), "interrupted"),
    ],
)
def test_a_rehearsal_that_cannot_be_held_says_why(node, scene, reason):
    scene(node)

    assert excuse(node.plan(PACK)) == reason


def test_a_new_image_is_not_rehearsed(node):
    assert excuse(node.plan("--image=example.test/kube-scheduler:v1.34.1", force=True)) == "the image changes"


def test_k3s_is_not_rehearsed(k3s):
    assert excuse(k3s.plan(PACK)) == "k3s has no scheduler binary to ask"


def test_an_undo_is_not_rehearsed_if_the_version_is_not_known(patched):
    patched.version = "unheard-of"
    patched.replace(MANIFEST, "v1.34.0", "own")
    patched.clock.sleep(15)

    assert excuse(patched.uninstall()) == "its version is not known"


def test_an_undo_is_not_rehearsed_if_the_base_cannot_be_read(node):
    base = "/etc/kubernetes/scheduler.conf"  # A file that the pod has, and that is no config.
    node.apply(PACK)
    node.replace(MANIFEST, f"    - --config={CONFIG}\n", f"    - --config={base}\n")
    node.clock.sleep(15)

    assert excuse(node.uninstall()).startswith("the base cannot be read (")


def test_a_version_that_takes_only_a_policy_is_not_rehearsed(live, extender):
    node = live("kubeadm-1.17")
    node.version = "1.11.0"
    node.replace(MANIFEST, "v1.17.", "v1.11.")
    node.clock.sleep(15)

    change = node.plan(f"--extender=csi={extender}", force=True)

    assert excuse(change) == "this version takes only a Policy"
    assert finding(change, "not-judged").message.endswith("cannot check a Policy without running it")


def test_a_pod_that_neither_config_places_is_a_warning_unless_a_taint_may_be_why(node):
    node.binary.objection = lambda run, pod: None if pod["spec"]["tolerations"] else "untolerated taint"
    assert codes(node.plan(PACK)) == []
    node.binary.objection = lambda run, pod: "missing label" if pod["metadata"]["ownerReferences"] else None
    assert finding(node.plan(PACK), "partly-placed").message.endswith("with this change: missing label")


def test_a_crash_that_the_config_in_force_does_not_have_is_refused_unless_forced(node):
    node.binary.crash, node.binary.crashes_on = "index out of range", PACKS

    crashed = finding(refused(node, PACK), "rehearsal-crashed")

    assert "index out of range" in crashed.message and crashed.forceable
    assert finding(node.apply(PACK, force=True), "rehearsal-crashed").severity == "warning"

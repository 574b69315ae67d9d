"""`explain` on snapshots, with real schedulers."""

import json
import random

import pytest

import schedpatch as api
from schedpatch.simulator.reasons import Reasons
from tests.lab.binaries import DEFAULT_VERSION, scheduler_binary
from tests.support import random_clusters
from tests.support.clusters import HOST, ZONE, disabling, item, node, nodes, pod, saved, using
from tests.support.fakes.extender import FakeExtender
from tests.support.fakes.loopback import serving
from tests.support.samples import FIXTURES, schedpatch

SHOP = FIXTURES / "snapshots/shop.yaml"


@pytest.fixture
def explain(tmp_path):
    def explain(name, cluster, *options, config=None, version=DEFAULT_VERSION, status=0):
        snapshot = saved(tmp_path / "cluster.json", cluster) if isinstance(cluster, list) else cluster
        options += (
            "--snapshot",
            snapshot,
            "--scheduler",
            scheduler_binary(version),
            *(("-f", "-") if config else ()),
        )
        return schedpatch("explain", name, *options, stdin=json.dumps(config), status=status)

    return explain


@pytest.mark.parametrize("version", ["1.25.3", "1.29.4", "1.30.3", "1.32.3", DEFAULT_VERSION])
def test_the_readme_shows_what_is_printed(explain, version):
    readme = (FIXTURES.parents[1] / "README.md").read_text()
    assert explain("shop/db-0", SHOP, version=version, status=1).stdout in readme
    scored = explain("web-2", SHOP, "-n", "shop", version=version).stdout
    assert scored in readme if version == DEFAULT_VERSION else "PodTopologySpread" in scored


def test_json_has_every_reason_and_every_score(explain):
    cluster = [
        node("both", cpu="1", taints=[{"key": "gpu", "value": "a", "effect": "NoSchedule"}]),
        node("only"),
        pod("mine", "only", cpu="2"),
    ]

    said = explain("mine", cluster, "--json").json

    assert (said["pod"], said["profile"], said["node"]) == ("default/mine", "default-scheduler", "only")
    assert said["nodes"]["both"] == {
        "fits": False,
        "refusedBy": ["TaintToleration", "NodeResourcesFit"],
        "reasons": ["gpu=a:NoSchedule", "needs 2 CPUs, and 1 is free"],
        "shortfalls": [{"resource": "cpu", "requested": 2000, "free": 1000}],
        "score": None,
        "scores": {},
    }
    only = said["nodes"]["only"]
    assert only["scores"]["TaintToleration"] == 300 and only["score"] == sum(only["scores"].values())


def test_it_answers_as_if_the_patches_were_applied(explain):
    cluster = [*nodes(2), pod("other", "worker-1"), pod("mine", phase="Pending")]
    assert explain("mine", cluster, "--json").json["best"] == ["worker-0"]
    packed = explain("mine", cluster, "--json", "--scoring", "pack").json
    assert (packed["best"], packed["decidedBy"]) == (["worker-1"], "NodeResourcesFit")
    cordoned = [node("closed", unschedulable=True), pod("mine")]
    assert explain("mine", cordoned, "--json", config=disabling("NodeUnschedulable")).json["best"] == [
        "closed"
    ]


def test_finished_pods_hold_no_room_and_terminating_ones_do(explain):
    leaving = pod("leaving", "worker-1", cpu="8")
    leaving["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    cluster = [*nodes(2), pod("done", "worker-0", phase="Succeeded", cpu="8"), leaving, pod("mine")]
    said = explain("mine", cluster, "--json").json["nodes"]
    assert said["worker-0"]["fits"] and said["worker-1"]["reasons"] == ["needs 0.5 CPUs, and none is free"]


def test_a_gate_a_missing_claim_and_a_profile_that_nobody_serves_are_named(explain):
    cluster = [
        *nodes(2),
        pod("gated", schedulingGates=[{"name": "acme.io/quota"}]),
        pod("claimless", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "gone"}}]),
        pod("lost", schedulerName="bacth"),
    ]
    assert "SchedulingGates: held by acme.io/quota" in explain("gated", cluster, status=1).stdout
    assert (
        "VolumeBinding: found no PersistentVolumeClaim default/gone"
        in explain("claimless", cluster, status=1).stdout
    )
    lost = explain("lost", cluster, config={"profiles": [{"schedulerName": "batch"}]}, status=1).stderr
    assert "no profile is called bacth" in lost and "Did you mean batch?" in lost


def test_an_ephemeral_volume_ties_its_pod_too(explain):
    volume, claim = random_clusters.bound_volume("mine-scratch", {HOST: "worker-1"})
    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}
    said = explain("mine", [*nodes(2), volume, claim, pod("mine", volumes=[scratch])], "--json").json
    assert said["best"] == ["worker-1"] and said["nodes"]["worker-0"]["refusedBy"] == ["VolumeBinding"]


def test_an_extender_is_named_and_never_sees_the_pod(explain):
    extender = FakeExtender(None)
    with serving(extender.answer) as url:
        said = explain("mine", [*nodes(2), pod("mine")], "--extender", f"csi={url}", "--extender", "topolvm")
    assert f"the extender at {url} was not asked" in said.stderr and "9251" not in said.stderr
    assert extender.calls == []


def test_five_thousand_nodes_take_a_few_lines(explain):
    cluster = [
        node(f"ip-{index}.internal", cpu=str(1 + index % 8), labels={ZONE: "ab"[index % 2]})
        for index in range(5000)
    ]
    said = explain("mine", [*cluster, pod("mine", cpu="4", nodeSelector={ZONE: "a"})])
    assert "fits on 1,250 of 5,000 nodes" in said.stdout and len(said.stdout.splitlines()) < 20
    assert "needs 4 CPUs, and at most 3 are free" in said.stdout and "only a sample" in said.stderr


@pytest.mark.parametrize(
    ("name", "cluster", "code", "words"),
    [
        ("db-0", SHOP, "no-such-pod", "Did you mean shop/db-0?"),
        ("shop/web", SHOP, "no-such-pod", "Did you mean shop/web-0?"),
        ("shop/bd-0", SHOP, "no-such-pod", "Did you mean shop/db-0?"),
        ("a/b/c", SHOP, "bad-name", "Write it like shop/db-0"),
        ("mine", [pod("mine")], "no-nodes", "has no nodes"),
        ("mine", [*nodes(1), item("Pod", "mine", spec={"containers": 3})], "bad-objects", "is not valid"),
        (
            "mine",
            [*nodes(1), pod("mine", affinity={"nodeAffinity": {random_clusters.REQUIRED: 3}})],
            "bad-objects",
            "cannot read",
        ),
        ("mine", FIXTURES / "absent.json", "unreadable", "absent.json"),
    ],
)
def test_bad_input_is_refused_with_the_way_on(explain, name, cluster, code, words):
    run = explain(name, cluster, "--json", status=2)
    assert run.codes == [code] and words in run.stdout


def test_an_older_scheduler_is_refused_by_name(explain):
    assert "only from Kubernetes 1.25" in explain("shop/db-0", SHOP, version="1.24.3", status=2).stderr


@pytest.mark.parametrize("seed", range(3))
def test_our_words_account_for_exactly_the_nodes_that_the_scheduler_turns_down(tmp_path, monkeypatch, seed):
    chance, made, original = random.Random(seed), [], Reasons.__init__
    monkeypatch.setattr(
        Reasons, "__init__", lambda self, *args: (original(self, *args), made.append(self))[0]
    )
    cluster = random_clusters.surroundings(chance)
    for index in range(14):
        cluster.append(resident := random_clusters.new_pod(chance, f"pod-{index}"))
        resident["spec"]["nodeName"] = f"random-{chance.randrange(7)}"
    snapshot = saved(tmp_path / "cluster.json", cluster)

    for index in range(8):
        said = api.explain(f"pod-{index}", snapshot=snapshot, scheduler=scheduler_binary(DEFAULT_VERSION))
        stock = "Insufficient cpu, Insufficient memory"
        for name, verdict in said.nodes.items():
            filters = random_clusters.FILTERS - {"NodeUnschedulable"}
            accounted = {each for each in filters if not made[-1].why(each, name, stock).startswith(stock)}
            assert accounted == set(verdict.refused_by) - {"NodeUnschedulable"}, (index, name, verdict)


def test_a_preemptors_room_is_held_against_lesser_pods(explain):
    high = pod("high", phase="Pending", cpu="7", priority=1000)
    high["status"]["nominatedNodeName"] = "only"
    cluster = [node("only"), pod("victim", "only", cpu="2"), high, pod("small", phase="Pending", cpu="1")]

    assert "needs 1 CPU, and none is free" in explain("small", cluster, status=1).stdout
    assert "it has evicted pods from only" in explain("high", cluster, status=1).stderr
    explain("top", [*cluster, pod("top", phase="Pending", cpu="1", priority=1001)])


@pytest.mark.parametrize("version", ["1.25.3", "1.29.4", DEFAULT_VERSION])
def test_a_claim_that_is_missing_or_has_no_volume_is_named_once(explain, version):
    def reasons(*objects):
        cluster = [node("only"), pod("mine", phase="Pending", volumes=using("data")), *objects]
        return explain("mine", cluster, "--json", version=version, status=1).json["nodes"]["only"]["reasons"]

    assert reasons() == ["found no PersistentVolumeClaim default/data"]
    late = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    claim = item("PersistentVolumeClaim", "data", spec={"storageClassName": "local"})
    assert reasons(claim, item("StorageClass", "local", "storage.k8s.io/v1", **late)) == [
        "didn't find available persistent volumes to bind (it claims data)"
    ]


def test_a_pod_that_a_plugin_cannot_score_goes_nowhere_unless_one_node_fits(explain):
    wish = {
        "weight": 1,
        "preference": {"matchExpressions": [{"key": "a", "operator": "Gt", "values": ["b"]}]},
    }
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [wish]}}
    mine = pod("mine", phase="Pending", affinity=affinity)

    assert "must be an integer" in " ".join(explain("mine", [*nodes(2), mine], status=1).stdout.split())
    assert "Only worker-0 fits" in explain("mine", [*nodes(1), mine]).stdout


@pytest.mark.parametrize(
    "spec",
    [
        {"topologySpreadConstraints": [{"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]},
        {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{}]}}},
        {"topologySpreadConstraints": [{"topologyKey": HOST, "labelSelector": {"matchExpressions": [{}]}}]},
    ],
)
def test_a_pod_that_lacks_a_required_field_is_refused_by_name(explain, spec):
    said = explain("mine", [node("only"), pod("mine", phase="Pending", **spec)], status=2).stderr
    assert 'the Pod "mine" is not valid' in said and "missing required field" in said


def test_a_pod_that_has_ended_runs_nowhere(explain):
    assert (
        explain("done", [node("only"), pod("done", "only", phase="Succeeded")], "--json").json["node"] is None
    )

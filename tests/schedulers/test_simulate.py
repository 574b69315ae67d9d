"""`simulate` on snapshots, with real schedulers."""

import itertools
import socket
import time

import pytest

import schedpatch as api
from schedpatch.model import KubeVersion
from schedpatch.simulator import feeding
from tests.lab.binaries import DEFAULT_VERSION, SCHEDULER_VERSIONS, kubectl_binary, scheduler_binary
from tests.schedulers.simulating import counts, used
from tests.support.clusters import HOST, ZONE, arguments, deployment, item, node, nodes, pod, saved
from tests.support.samples import schedpatch

PACK = ("--scoring", "pack")
SOME_VERSIONS = ("1.20.3", "1.25.3", DEFAULT_VERSION)
STORAGE = "storage.k8s.io/v1"


def only_on(key, *values):
    return {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": values}]}]}


def near(app, kind="podAffinity"):
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": HOST}
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def storage_class(name, provisioner, mode="WaitForFirstConsumer"):
    return item("StorageClass", name, STORAGE, provisioner=provisioner, volumeBindingMode=mode)


def claim_spec(storage):
    return {
        "storageClassName": storage,
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    }


def local_volume(name, host, phase="Available"):
    spec = {
        "storageClassName": "local",
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "local": {"path": "/data"},
        "nodeAffinity": {"required": only_on(HOST, host)},
    }
    return item("PersistentVolume", name, spec=spec, status={"phase": phase})


def database(replicas, storage):
    made = deployment("db", replicas, "StatefulSet")
    made["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim_spec(storage)}]
    return made


@pytest.mark.parametrize("version", SCHEDULER_VERSIONS)
def test_pack_puts_nine_replicas_on_one_node_of_three(simulate, version):
    result = simulate(
        nodes(3), *PACK, workload=[deployment("web", 9, cpu="100m", memory="128Mi")], version=version
    )
    assert KubeVersion.parse(result["kubeVersion"]) == KubeVersion.parse(version)
    assert (counts(result["before"]), counts(result["after"])) == ([3, 3, 3], [9, 0, 0])
    assert result["lostSpread"] == [
        {"workload": "Deployment default/web", "pods": 9, "over": "hosts", "before": 3, "after": 1}
    ]


@pytest.mark.parametrize("version", SOME_VERSIONS)
def test_pack_packs_pods_that_ask_for_one_resource_only(simulate, version):
    result = simulate(nodes(3), *PACK, workload=[deployment("web", 7, cpu="1", memory=None)], version=version)
    assert counts(result["after"]) == [7, 0, 0]


def test_most_allocated_leaves_them_spread_and_says_what_packs(simulate):
    workload = [deployment("web", 9, cpu="250m", memory="1Gi")]
    result = simulate(nodes(3), "--scoring", "most-allocated", workload=workload)
    assert counts(result["after"]) == [3, 3, 3]
    assert ["--scoring pack" in each["remedy"] for each in result["findings"]] == [True]


@pytest.mark.parametrize("version", SOME_VERSIONS)
def test_beside_spread_pack_fills_one_node_in_each_zone(simulate, version):
    workload = [deployment("web", 9, cpu="250m", memory="1Gi")]
    result = simulate(nodes(9, zones=3), *PACK, "--spread", ZONE, workload=workload, version=version)
    assert sorted(int(name[-1]) % 3 for name in used(result["after"])) == [0, 1, 2]


def test_todays_pods_are_placed_afresh_but_for_those_that_cannot_move(simulate):
    static = pod("static", "worker-1", cpu="2")
    static["metadata"]["annotations"] = {"kubernetes.io/config.mirror": "x"}
    cluster = [
        *nodes(3),
        node("tainted", taints=[{"key": "gpu", "effect": "NoSchedule"}]),
        *(pod(f"web-{index}", "tainted", "ReplicaSet/web") for index in range(6)),
        pod("logs", "worker-0", "DaemonSet/logs", cpu="1"),
        static,
        pod("done", "worker-2", phase="Succeeded", cpu="8"),
        pod("theirs", "tainted", schedulerName="volcano"),
        pod("gated", phase="Pending", schedulingGates=[{"name": "quota"}]),
        item("Node", "replica", "longhorn.io/v1beta2", spec=[]),
    ]
    result = simulate(cluster, *PACK)
    assert used(result["after"]) == {"tainted": 1, "worker-1": 6}
    assert (result["before"]["nodesUsed"], result["after"]["placed"], result["after"]["unplaced"]) == (
        4,
        6,
        0,
    )
    cpu = {name: load["cpuRequested"] for name, load in result["after"]["nodes"].items()}
    assert cpu == {"tainted": 500, "worker-0": 1000, "worker-1": 5000, "worker-2": 0}


@pytest.mark.parametrize("version", SOME_VERSIONS)
def test_pods_that_no_longer_fit_exit_1_with_the_reason_and_evict_nobody(simulate, version):
    affinity = {
        "addedAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": only_on(HOST, "worker-0")}
    }
    config = {"profiles": [{"pluginConfig": [{"name": "NodeAffinity", "args": affinity}]}]}
    workload = [deployment("web", 3, cpu="3", priority=100), deployment("huge", 1, cpu="9")]
    cluster = [*nodes(2), pod("lowly", "worker-0", cpu="4")]
    result = simulate(cluster, workload=workload, config=config, version=version, status=1)
    assert [(result[side]["placed"], result[side]["unplaced"]) for side in ("before", "after")] == [
        (3, 1),
        (1, 3),
    ]
    assert [each["workload"] for each in result["lost"]] == ["Deployment default/web"] * 2
    reason = result["lost"][0]["reason"]
    assert reason.startswith("0/2 nodes are available: 1 Insufficient cpu")
    assert "preempt" not in reason


@pytest.mark.parametrize("version", SOME_VERSIONS)
def test_a_pod_that_needs_a_later_one_is_placed_beside_it(simulate, version, monkeypatch):
    monkeypatch.setattr(feeding, "WINDOW", 1)
    workload = [
        deployment("sidekick", 2, affinity=near("cache")),
        deployment("cache", 1, affinity=near("db")),
        deployment("db", 1, nodeSelector={HOST: "worker-2"}),
        deployment("loner", 4, affinity=near("loner", "podAntiAffinity")),
    ]
    result = simulate(nodes(3), *PACK, workload=workload, version=version)
    for side in (result["before"], result["after"]):
        assert used(side) == {"worker-0": 1, "worker-1": 1, "worker-2": 5}
        assert [each["workload"] for each in side["unplacedPods"]] == ["Deployment default/loner"]


@pytest.mark.parametrize("version", ["1.20.3", "1.25.3"])
def test_an_old_scheduler_sees_the_whole_cluster_before_its_first_pod(simulate, version):
    names = [f"n{index:04}" for index in range(1500)]
    taken = [pod(f"{name}-{slot}", name, cpu="2") for name in names[:-1] for slot in range(4)]
    result = simulate([*map(node, names), *taken], workload=[deployment("web", 9, cpu="1")], version=version)
    assert (result["before"]["nodes"][names[-1]]["pods"], result["before"]["unplaced"]) == (8, 1)


def test_a_long_run_does_not_forget_where_it_put_pods(simulate, monkeypatch):
    """1.20 forgets a binding that is not confirmed within 30 s."""
    offer, pauses = feeding._Feed.offer, itertools.chain([0, 33], itertools.repeat(0))

    def slowly(feed, pods):
        time.sleep(next(pauses))
        offer(feed, pods)

    monkeypatch.setattr(feeding._Feed, "offer", slowly)
    result = simulate(nodes(1), workload=[deployment("web", 3, cpu="4")], version="1.20.3")
    assert (result["before"]["placed"], result["before"]["unplaced"]) == (2, 1)


@pytest.mark.parametrize("version", SOME_VERSIONS)
def test_a_bound_volume_holds_its_pod_and_new_claims_get_free_volumes(simulate, version):
    claim = item("PersistentVolumeClaim", "old", spec=claim_spec("local") | {"volumeName": "taken"})
    claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    cluster = [
        *nodes(4),
        storage_class("local", "kubernetes.io/no-provisioner"),
        *(local_volume(f"free-{index}", f"worker-{index}") for index in (0, 1)),
        local_volume("taken", "worker-3", "Bound"),
        claim,
        pod("keeper", "worker-3", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "old"}}]),
    ]
    afresh = simulate(cluster, version=version)["after"]
    assert (afresh["placed"], used(afresh)) == (1, {"worker-3": 1})
    added = simulate(cluster, workload=[database(3, "local")], version=version)["after"]
    assert used(added) == {"worker-0": 1, "worker-1": 1, "worker-3": 1}
    assert ["volumes to bind" in each["reason"] for each in added["unplacedPods"]] == [True]


@pytest.mark.parametrize("version", SOME_VERSIONS)
@pytest.mark.parametrize("mode", ["WaitForFirstConsumer", "Immediate"])
def test_volumes_are_provisioned(simulate, version, mode):
    cluster = [*nodes(3), storage_class("disks", "csi.example.test", mode)]
    assert counts(simulate(cluster, *PACK, workload=[database(3, "disks")], version=version)["after"]) == [
        3,
        0,
        0,
    ]


def test_an_ephemeral_volume_is_provisioned(simulate):
    volume = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec("disks")}}}
    cluster = [*nodes(1), storage_class("disks", "csi.example.test")]
    assert simulate(cluster, workload=[deployment("web", 2, volumes=[volume])])["after"]["placed"] == 2


@pytest.mark.parametrize("version", ["1.18.8", *SOME_VERSIONS])
def test_no_extender_is_called_and_its_resources_are_still_ignored(simulate, version):
    workload = deployment("train", 2)
    workload["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = {"example.test/gpu": 1}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        extender = {
            "urlPrefix": f"http://127.0.0.1:{listener.getsockname()[1]}",
            **{f"{verb}Verb": verb for verb in ("filter", "prioritize", "bind", "preempt")},
            "weight": 1,
            "managedResources": [{"name": "example.test/gpu", "ignoredByScheduler": True}],
        }
        result = simulate(nodes(2), workload=[workload], config={"extenders": [extender]}, version=version)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert (result["before"]["placed"], result["after"]["placed"]) == (0, 2)


def test_a_new_profile_places_its_pods(simulate):
    workload = [deployment("batch", 2, schedulerName="batch")]
    result = simulate(nodes(1), workload=workload, config={"profiles": [{"schedulerName": "batch"}]})
    assert (result["before"]["unplaced"], result["after"]["placed"]) == (2, 2)


@pytest.mark.parametrize("version", SOME_VERSIONS)
@pytest.mark.parametrize("on", [None, "worker-0"])
def test_an_object_that_only_the_scheduler_finds_fault_with_is_refused(simulate, version, on):
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": []}}
    odd = pod("odd", on, on and "DaemonSet/odd", affinity=affinity)
    result = simulate([*nodes(1), odd, pod("plain")], version=version, status=2)
    assert [each["code"] for each in result["findings"]] == ["bad-objects"]
    assert "scheduler cannot read" in result["error"]


def test_the_binary_must_be_a_scheduler_of_the_given_version(simulate, tmp_path):
    assert "is 1.34.3, but" in simulate(nodes(1), "--kube-version", "1.29", status=2)["error"]
    options = ("--snapshot", tmp_path / "cluster.json", "--scheduler", kubectl_binary())
    assert "is not a kube-scheduler" in schedpatch("simulate", *options, status=2).stderr


def test_the_python_api(tmp_path):
    result = api.simulate(
        api.Patches(scoring="pack"),
        snapshot=saved(tmp_path / "cluster.json", [*nodes(9), node("top-secret")]),
        scheduler=scheduler_binary(DEFAULT_VERSION),
        workload=saved(tmp_path / "web.json", [deployment("web", 40)]),
    )
    assert (result.before.nodes_used, result.after.nodes_used, result.lost) == (10, 3, [])
    assert result.before.nodes["top-secret"].cpu_allocatable == 8000


def test_spread_over_zones_keeps_replicas_on_their_own_hosts(simulate):
    said = simulate(nodes(6, zones=3), "--spread", ZONE, workload=[deployment("web", 6)])
    assert counts(said["after"]) == [1] * 6


def test_a_spread_key_or_a_resource_that_no_node_has_is_named(simulate):
    strategy = {"type": "MostAllocated", "resources": [{"name": "memroy", "weight": 5}]}
    config = arguments("NodeResourcesFit", scoringStrategy=strategy)
    said = simulate(nodes(3, zones=3), "--spread", f"{ZONE}s", config=config, workload=[deployment("web", 6)])
    remedies = {each["code"]: each["remedy"] for each in said["findings"] if each["severity"] == "warning"}
    assert remedies["unknown-resource"] == "Did you mean memory?"
    assert remedies["unknown-label"].startswith(f"Did you mean {ZONE}?")

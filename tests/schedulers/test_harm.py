"""The checks for harm to workloads, with each real scheduler as the node's binary."""

import contextlib
import json
import re
import threading
import time
from types import SimpleNamespace

import pytest

import distros
from schedpatch import AffectedWorkload, Finding, Patches
from schedpatch.host import Host
from schedpatch.model import KubeVersion, Proven
from schedpatch.operations import patch_folder, requests
from schedpatch.operations.change import pipeline
from schedpatch.operations.session import Session
from schedpatch.simulator.snapshot.shapes import CLUSTER_KINDS
from schedpatch.verify.before import harm
from schedpatch.verify.before.proposal import Proposal
from schedpatch.verify.health import Health
from tests.lab.binaries import DEFAULT_VERSION, SCHEDULER_VERSIONS, scheduler_binary
from tests.support.clusters import (
    HOST,
    ZONE,
    added_affinity,
    arguments,
    bound_volume,
    daemon_pod,
    deployment,
    disabling,
    item,
    node,
    pod,
    using,
)
from tests.support.fakes.api import FakeApi
from tests.support.fakes.events import Events
from tests.support.fakes.extender import FakeExtender
from tests.support.fakes.loopback import serving
from tests.support.fakes.node import kubeconfig_for
from tests.support.samples import MANIFEST

FORMATS = ["1.20.3", "1.22.4", "1.23.6", "1.25.3", DEFAULT_VERSION]
"""A scheduler for each config format that has profiles, and the newest."""
GENERAL = added_affinity("pool", "general")
NODES = [
    node("general-0", labels={"pool": "general", ZONE: "a"}),
    node("general-1", labels={"pool": "general"}),
    node("fast-0", labels={"pool": "fast", "disk": "ssd", ZONE: "b"}),
]
DB = pod("db-0", "fast-0", "StatefulSet/db", nodeSelector={"disk": "ssd"})
WEB = [pod(f"web-{index}", on, "ReplicaSet/web") for index, on in enumerate(("general-0", "fast-0"))]
BATCH = {"profiles": [{"schedulerName": "batch"}]}


@pytest.fixture
def check(sample):
    """Returns what the checks say of a patch. It takes the place of `replacing`, which is in force."""
    api = FakeApi(events := Events())

    def check(config, objects=NODES, *, replacing=None, version=DEFAULT_VERSION, **options):
        made = sample("kubeadm-1.34")
        made.write(MANIFEST, re.sub(r":v1\.34\.\d+", f":v{version}", made.read(MANIFEST)))
        made.write("/etc/kubernetes/scheduler.conf", json.dumps(kubeconfig_for(url)))
        if replacing:
            made.run("apply", "-f", "mine=-", "--force", stdin=json.dumps(replacing))
        for each in objects:
            api.objects[CLUSTER_KINDS[each["kind"]].resource][each["metadata"]["name"]] = each
        given = patch_folder.read(Patches(config={"mine": config} if config else {}, **options), made.root)
        session = Session(Host(made.root, live=False), distros.ALL, force=True)
        change = pipeline.preview(session, requests.apply(given))
        change.wiring.program = SimpleNamespace(binary=lambda: str(scheduler_binary(version)))
        facts = (change.wiring, change.state, change.plan, Health(None, None), None, None, False, False)
        proposal = Proposal(*facts, print, threading.Event())
        checks = (harm.rules_are_kept, harm.names_are_known, harm.workloads_fit)
        results = [result for each in checks for result in each(proposal)]
        findings = [each for each in results if isinstance(each, Finding)]
        return SimpleNamespace(
            errors={each.code: each for each in findings if each.severity == "error"},
            warnings={each.code: each for each in findings if each.severity == "warning"},
            affected={each.workload: each for each in results if isinstance(each, AffectedWorkload)},
            is_proven=Proven("workloads") in results,
            listed=events.like("api GET"),
        )

    with contextlib.ExitStack() as stack:
        url = stack.enter_context(serving(api.answer))
        yield check


def dropped(found):
    assert found.errors.keys() == {"rule-dropped"}, found
    return set(re.findall(r"\((\w+)\)", found.errors["rule-dropped"].message))


@pytest.mark.parametrize(
    "version", [each for each in SCHEDULER_VERSIONS if KubeVersion.parse(each).minor >= 20]
)
def test_a_database_that_is_shut_out_of_its_nodes_is_named_in_the_schedulers_words(check, version):
    found = check(GENERAL, [*NODES, DB, *WEB], version=version)

    assert found.errors.keys() == {"workload-stranded"} and not found.warnings
    said = found.errors["workload-stranded"].message
    assert "no node is left for StatefulSet default/db. The scheduler says: 0/3 nodes are available" in said
    assert list(found.affected.values()) == [
        AffectedWorkload("StatefulSet default/db", 1, 0, ["fast-0"], ["default/db-0"]),
        AffectedWorkload("ReplicaSet default/web", 3, 2, ["fast-0"], ["default/web-1"]),
    ]


def idle(name, revision, **spec):
    made = deployment(f"{name}-h{revision}", 0, "ReplicaSet", **spec)
    made["spec"]["template"]["metadata"] |= {
        "creationTimestamp": None,
        "labels": {"pod-template-hash": f"h{revision}"},
    }
    made["metadata"] |= {
        "namespace": "default",
        "ownerReferences": [{"kind": "Deployment", "name": name, "controller": True}],
        "annotations": {"deployment.kubernetes.io/revision": str(revision)},
    }
    return made


def test_whatever_ties_a_workload_to_the_lost_nodes_is_seen(check):
    ssd, minute = {"nodeSelector": {"disk": "ssd"}}, int(time.time() / 60)
    gpu = node("gpu-0", labels={"pool": "gpu"})
    gpu["status"]["allocatable"] |= {"nvidia.com/gpu": "1"}
    trainer = pod("trainer", "gpu-0")
    trainer["spec"]["containers"][0]["resources"]["limits"] = {"nvidia.com/gpu": "1"}
    near_db = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "db"}}}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [near_db]}}
    objects = [
        *(*NODES, gpu, trainer),
        node("drained", labels={"drain": "me"}, unschedulable=True),
        pod("on-cordoned", "drained", nodeSelector={"drain": "me"}),
        *bound_volume("data-0", {ZONE: "b"}),
        *bound_volume("data-1", {ZONE: "a"}),
        pod("ledger-0", "fast-0", "StatefulSet/ledger", volumes=using("data-0")),
        pod("ledger-1", "general-0", "StatefulSet/ledger", volumes=using("data-1")),
        pod("follower", "fast-0", affinity=affinity, **ssd),
        pod("backup", "fast-0", f"Job/backup-{minute}", "Succeeded", **ssd),
        idle("asleep", 9),
        idle("asleep", 10, **ssd),
    ]

    found = check(GENERAL, objects)

    stranded = {name for name, each in found.affected.items() if not each.nodes_after}
    assert stranded == {
        *("Pod default/trainer", "Pod default/on-cordoned", "StatefulSet default/ledger"),
        *("Pod default/follower", "CronJob default/backup", "Deployment default/asleep"),
    }
    assert all(name in found.errors["workload-stranded"].message for name in stranded)


def test_a_hard_default_constraint_strands_only_pods_that_it_applies_to(check):
    hard = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    there = {"on": "general-1", "nodeSelector": {"kubernetes.io/hostname": "general-1"}}
    service = item("Service", "front", namespace="default", spec={"selector": {"tier": "front"}})
    pods = [
        pod("bare", **there),
        pod("served", labels={"tier": "front"}, **there),
        pod("a", owner="ReplicaSet/a", **there),
    ]

    found = check(arguments("PodTopologySpread", defaultConstraints=[hard]), [*NODES, service, *pods])

    assert found.affected.keys() == {"Pod default/served", "ReplicaSet default/a"}


def test_what_does_not_run_by_this_scheduler_today_is_no_obstacle(check):
    ssd = {"nodeSelector": {"disk": "ssd"}}
    static = pod("etcd", "fast-0", "Node/fast-0", **ssd)
    full = [pod(f"filler-{index}", f"general-{index}", cpu="8") for index in range(2)]
    objects = [
        *(*NODES, *full, static, *WEB),
        *(daemon_pod("proxy", each["metadata"]["name"]) for each in NODES),
        pod("never-fitted", phase="Pending", nodeSelector={"disk": "tape"}),
        pod("waits-for-room", phase="Pending", **ssd),
        pod("theirs", "fast-0", schedulerName="volcano", **ssd),
        pod("done", "fast-0", "Job/migrate-20200101", "Succeeded", **ssd),
        idle("moved", 9, **ssd),
        idle("moved", 10),
    ]

    found = check(GENERAL, objects)

    assert found.is_proven and not found.errors
    assert "DaemonSet default/proxy and Pod default/waits-for-room" in found.warnings["nodes-lost"].message
    assert found.affected["DaemonSet default/proxy"].misplaced_pods == ["default/proxy-fast-0"]


@pytest.mark.parametrize("version", FORMATS)
def test_a_restored_rule_is_shown_and_not_refused_but_excuses_nothing_else(check, version):
    tainted = node("tainted", labels={"own": "yes"}, taints=[{"key": "keep-out", "effect": "NoSchedule"}])
    objects = [*NODES, tainted, DB, pod("squatter", "tainted", nodeSelector={"own": "yes"})]

    found = check(GENERAL, objects, replacing=disabling("TaintToleration"), version=version)

    assert "squatter" not in found.errors["workload-stranded"].message
    assert found.errors.keys() == {"workload-stranded"} and "squatter" in found.warnings["nodes-lost"].message


def test_a_profile_that_pods_name_may_not_go(check):
    found = check(
        {"parallelism": 4}, [*NODES, *WEB, pod("job", "fast-0", schedulerName="batch")], replacing=BATCH
    )

    assert found.errors.keys() == {"profile-in-use"}
    assert "no profile batch, so new pods of Pod default/job stay" in found.errors["profile-in-use"].message
    assert "api GET pods/" in found.listed and "api GET nodes/" not in found.listed


def test_a_resource_that_only_an_extender_knows_strands_its_pods_when_that_goes(check):
    seen = FakeExtender(None)
    user = pod("shared", "fast-0")
    user["spec"]["containers"][0]["resources"]["requests"]["acme.io/slice"] = "1"
    with serving(seen.answer) as url:
        managed = [{"name": "acme.io/slice", "ignoredByScheduler": True}]
        extenders = [{"urlPrefix": url, "filterVerb": "filter", "managedResources": managed}]
        found = check({"parallelism": 4}, [*NODES, user], replacing={"extenders": extenders})

    assert "Insufficient acme.io/slice" in found.errors["workload-stranded"].message
    assert seen.calls == []


@pytest.mark.parametrize(
    "options",
    [
        *({"scoring": each} for each in ("pack", "most-allocated", "least-allocated")),
        *({"extender": each} for each in ("csi", "topolvm", "gpushare")),
        {"config": BATCH},
        {"config": disabling("TaintToleration", "NodeAffinity", point="score")},
        {
            "config": {
                "profiles": [
                    {"plugins": {"multiPoint": {"enabled": [{"name": "NodeAffinity", "weight": 9}]}}}
                ]
            }
        },
        {"config": {"parallelism": 4}, "replacing": GENERAL},
    ],
    ids=str,
)
def test_a_change_that_can_take_no_node_away_reads_nothing_of_the_cluster(check, options):
    found = check(**{"config": None} | options, objects=[*NODES, DB])
    assert (found.errors, found.warnings, found.listed) == ({}, {}, [])


@pytest.mark.parametrize(
    "plugin",
    [
        *("NodeResourcesFit", "TaintToleration", "NodeUnschedulable", "NodeAffinity", "NodePorts"),
        *("InterPodAffinity", "PodTopologySpread", "VolumeBinding", "VolumeZone", "VolumeRestrictions"),
        *("SchedulingGates", "DefaultPreemption"),
    ],
)
def test_each_rule_that_is_dropped_is_named_alone(check, plugin):
    assert dropped(check(disabling(plugin))) == {plugin}


@pytest.mark.parametrize("version", FORMATS)
def test_the_scheduler_shows_every_filter_to_be_off_even_behind_an_added_affinity(check, version):
    config = {"profiles": [disabling("*", point="filter")["profiles"][0] | GENERAL["profiles"][0]]}
    filters = {"NodeResourcesFit", "TaintToleration", "NodeUnschedulable", "NodeAffinity", "NodePorts"}
    assert dropped(check(config, version=version)) == filters | {
        "InterPodAffinity",
        "PodTopologySpread",
        "VolumeBinding",
    }
    assert dropped(check(disabling("DefaultPreemption"), version=version, replacing=GENERAL)) == {
        "DefaultPreemption"
    }


@pytest.mark.parametrize("version", ["1.17.5", "1.18.8"])
def test_a_policy_that_leaves_a_predicate_out_drops_its_rule(check, version):
    kept = ["PodFitsResources", "MatchNodeSelector", "MatchInterPodAffinity", "CheckVolumeBinding"]
    policy = {"kind": "Policy", "apiVersion": "v1", "predicates": [{"name": each} for each in kept]}
    assert dropped(check(policy, version=version)) >= {"NodePorts", "VolumeZone"}


def test_a_feature_gate_that_drops_a_rule_is_found_though_no_table_knows_it(check):
    found = check(None, version="1.29.4", scheduler_arg="feature-gates=PodSchedulingReadiness=false")
    assert dropped(found) == {"SchedulingGates"}


def test_a_rule_that_is_already_off_is_not_held_against_a_change_but_a_new_profile_must_keep_the_rest(check):
    assert dropped(check(disabling("NodePorts", "TaintToleration"), replacing=disabling("NodePorts"))) == {
        "TaintToleration"
    }
    found = check({"profiles": [disabling("NodeAffinity")["profiles"][0] | BATCH["profiles"][0]]})
    assert dropped(found) == {"NodeAffinity"} and "the profile batch" in found.errors["rule-dropped"].message


def replicas(name, hosts, **spec):
    return [pod(f"{name}-{on}", on, f"ReplicaSet/{name}", **spec) for on in hosts]


def test_replicas_that_each_need_a_host_of_their_own_are_stranded_by_too_few(check):
    hosts = [each["metadata"]["name"] for each in NODES]
    term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "apart"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    ingress = replicas("ingress", hosts)
    for each in ingress:
        each["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]

    assert not check(GENERAL, [*NODES, *replicas("apart", hosts[1:], affinity=apart)]).errors
    found = check(GENERAL, [*NODES, *replicas("apart", hosts, affinity=apart), *ingress, *WEB])

    assert found.errors["workload-stranded"].message.endswith(
        "ReplicaSet default/apart and ReplicaSet default/ingress. "
        f"Of ReplicaSet default/apart, only 2 of its 3 pods fit, one for each {HOST}"
    )


def test_a_pod_that_was_created_on_its_node_needs_no_scheduler(check):
    pinned = pod("pinned", "fast-0", "Job/pinned", nodeSelector={"disk": "ssd"})
    pinned["metadata"]["managedFields"] = [{"fieldsV1": {"f:spec": {"f:nodeName": {}, "f:containers": {}}}}]
    found = check(GENERAL, [*NODES, pinned])
    assert found.is_proven and not (found.errors or found.affected)


@pytest.mark.parametrize(
    "ignored", [{"ignoredResourceGroups": ["nvidia.com"]}, {"ignoredResources": ["nvidia.com/gpu"]}]
)
def test_requests_for_what_nodes_have_are_ignored_only_for_an_extender(check, ignored):
    config, gpu = arguments("NodeResourcesFit", **ignored), node("gpu")
    gpu["status"]["allocatable"] = gpu["status"]["allocatable"] | {"nvidia.com/gpu": "1"}
    manager = {"urlPrefix": "http://127.0.0.1:1", "filterVerb": "filter", "ignorable": True}
    manager["managedResources"] = [{"name": "nvidia.com/gpu"}]

    assert not check(config).errors
    assert "requests for nvidia.com/gpu" in check(config, [gpu]).errors["rule-dropped"].message
    assert not check(config | {"extenders": [manager]}, [gpu]).errors


def test_a_daemonset_is_counted_whole_though_one_of_its_nodes_is_cordoned(check):
    cluster = [*NODES, node("cordoned", unschedulable=True)]
    found = check(GENERAL, [*cluster, *(daemon_pod("proxy", each["metadata"]["name"]) for each in cluster)])
    affected = found.affected["DaemonSet default/proxy"]
    assert (affected.nodes_before, affected.nodes_after, affected.lost_nodes) == (
        len(cluster),
        len(cluster) - 2,
        ["cordoned", "fast-0"],
    )

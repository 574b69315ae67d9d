"""Weights, ceilings and profiles, and the questions that `simulate` answers beyond before and after."""

import pytest

from tests.lab.binaries import DEFAULT_VERSION, SCHEDULER_VERSIONS
from tests.schedulers.simulating import counts, used
from tests.support.clusters import (
    GPU,
    ZONE,
    bound_volume,
    daemon_pod,
    deployment,
    node,
    nodes,
    pod,
    using,
    with_gpus,
)

PACK = ("--scoring", "pack")
BOTH = ("1.25.3", DEFAULT_VERSION)


def said(result, code):
    return " ".join(each["message"] for each in result["findings"] if each["code"] == code)


def replicas(app, *homes, **spec):
    return [
        pod(f"{app}-{index}", f"worker-{home}", f"ReplicaSet/{app}", **spec)
        for index, home in enumerate(homes)
    ]


@pytest.mark.parametrize("version", BOTH)
@pytest.mark.parametrize(
    ("memory", "weight"), [("2Gi", "cpu=1"), ("1Gi", "cpu=1"), ("1Gi", "memory=10"), ("1Gi", f"{GPU}=100")]
)
def test_the_ceiling_holds_whichever_resource_fills_first(simulate, version, memory, weight):
    workload = [deployment("web", 40, memory=memory)]
    after = simulate(
        nodes(10), *PACK, "--fill-to=75", f"--weight={weight}", workload=workload, version=version
    )["after"]
    assert max(counts(after)) == 12
    assert after["nodesUsed"] == 4 or weight != "cpu=1"


def test_nodes_go_over_the_ceiling_only_when_all_have_reached_it(simulate):
    assert counts(simulate(nodes(2), *PACK, "--fill-to=50", workload=[deployment("web", 17)])["after"]) == [
        9,
        8,
    ]


@pytest.mark.parametrize("version", SCHEDULER_VERSIONS)
def test_every_version_counts_gpus_and_keeps_a_ceiling(simulate, version):
    cluster = [
        *(with_gpus(each, 8) for each in nodes(3)),
        pod("busy", "worker-0", cpu="4"),
        pod("serve", "worker-1", gpus=2),
    ]
    workload = [deployment("train", 5, gpus=1, cpu="100m", memory="100Mi")]
    for options, gpus in (((), [0, 0, 7]), (("--fill-to=75",), [0, 1, 6])):
        after = simulate(cluster, *PACK, f"--weight={GPU}=10", *options, workload=workload, version=version)[
            "after"
        ]
        assert sorted(load["resources"][GPU]["requested"] for load in after["nodes"].values()) == gpus


@pytest.mark.parametrize("version", ["1.18.8", "1.22.4", *BOTH])
def test_a_profile_packs_only_the_pods_that_name_it(simulate, version):
    workload = [deployment("web", 3), deployment("job", 6, schedulerName="batch")]
    assert counts(
        simulate(nodes(3), *PACK, "--profile=batch", workload=workload, version=version)["after"]
    ) == [7, 1, 1]


def test_now_is_today_and_moved_does_not_count_an_equal_node(simulate):
    spread = simulate(
        [*nodes(3), *replicas("web", *[0, 1, 2] * 3), pod("waiting", phase="Pending", cpu="9")], *PACK
    )
    assert (counts(spread["now"]), spread["now"]["unplaced"], spread["moved"]) == ([3, 3, 3], 1, 6)
    packed = simulate([*nodes(20), *replicas("web", *[7] * 9)], *PACK)
    assert (used(packed["after"]), packed["moved"]) == ({"worker-7": 9}, 0)


def test_a_drain_moves_only_the_drained_pods(simulate):
    """Placed afresh they would fit on two nodes. As they lie, they do not."""
    cluster = [
        *nodes(3),
        *replicas("web", 0, 1, cpu="3"),
        *replicas("db", 2, cpu="6"),
        daemon_pod("logs", "worker-2"),
    ]
    result = simulate(cluster, "--without=worker-2", status=1)
    assert [each["pod"] for each in result["lost"]] == ["default/db-0"]
    assert (list(result["after"]["nodes"]), result["before"]["placed"], result["after"]["placed"]) == (
        ["worker-0", "worker-1"],
        3,
        2,
    )
    result = simulate(cluster, "--without=worker-0")
    assert (used(result["after"]), result["moved"]) == ({"worker-1": 2, "worker-2": 1}, 1)


def test_a_lost_zone_names_what_cannot_follow(simulate):
    cluster = [
        *nodes(4, zones=2),
        *bound_volume("data", {ZONE: "zone-0"}),
        *replicas("db", 0, volumes=using("data")),
        *replicas("web", 0, 1, 2),
        pod("bare", "worker-2"),
        pod("theirs", "worker-2", schedulerName="volcano"),
    ]
    result = simulate(cluster, f"--without={ZONE}=zone-0", status=1)
    assert [each["pod"] for each in result["lost"]] == ["default/db-0"]
    assert "default/bare" in said(result, "left-out") and "must leave too" in said(result, "not-simulated")


def test_only_leaves_the_other_pools_alone(simulate):
    cluster = [
        *nodes(4, zones=2),
        *replicas("web", 0, 1, 2, 3),
        pod("ours", phase="Pending", nodeSelector={ZONE: "zone-0"}),
        pod("anywhere", phase="Pending"),
    ]
    result = simulate(cluster, *PACK, f"--only={ZONE}=zone-0")
    after = used(result["after"])
    assert (after.pop("worker-1"), after.pop("worker-3"), list(after.values())) == (1, 1, [3])
    assert result["pool"] == ["worker-0", "worker-2"] and "default/anywhere" in said(result, "left-out")


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--without=wroker-0", "Did you mean worker-0?"),
        ("--only=zone=zone-0", ZONE),
        (f"--without={ZONE}=zone-0", "fewer"),
    ],
)
def test_a_choice_of_no_node_or_of_all_is_refused(simulate, option, words):
    assert (
        words
        in simulate([node("worker-0", labels={ZONE: "zone-0"})], option, status=2)["findings"][0]["remedy"]
    )


def test_pods_too_small_to_be_packed_are_named(simulate):
    result = simulate(
        [node(f"big-{n}", "32", "128Gi") for n in range(10)],
        *PACK,
        workload=[deployment("web", 20, cpu="100m", memory="128Mi")],
    )
    assert result["after"]["nodesUsed"] > 1 and "20 pods cannot raise" in said(result, "packing")


def test_pods_that_run_under_a_new_profiles_name_stay_before(simulate):
    result = simulate([*nodes(3), *replicas("job", 0, 1, 2, schedulerName="batch")], *PACK, "--profile=batch")
    assert (counts(result["before"]), counts(result["after"]), result["moved"]) == ([1, 1, 1], [3, 0, 0], 2)

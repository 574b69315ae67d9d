"""The kinds of input with which a simulation could mislead."""

import pytest

from tests.lab.binaries import DEFAULT_VERSION, scheduler_binary
from tests.schedulers.simulating import counts, used
from tests.support.cases import CASES, said
from tests.support.clusters import GPU, HOST, deployment, item, node, nodes, pod
from tests.support.samples import schedpatch

THREE, SIX = "snapshots/three-nodes.yaml", "snapshots/six-replicas.yaml"


@pytest.fixture
def run(monkeypatch):
    monkeypatch.chdir(CASES)

    def run(*options, snapshot=THREE, status=0):
        options += ("--scheduler", scheduler_binary(DEFAULT_VERSION), "--json", "--snapshot")
        if isinstance(snapshot, str):
            return schedpatch("simulate", *options, snapshot, status=status)
        return schedpatch(
            "simulate",
            *options,
            "-",
            stdin="\n---\n".join((CASES / each).read_text() for each in snapshot),
            status=status,
        )

    return run


@pytest.mark.parametrize(
    ("files", "placed", "unplaced", "code", "words"),
    [
        ("api-defaults/pod-limits.yaml", 3, 1, "", ""),
        ("api-defaults/namespace.yaml", 3, 0, "", ""),
        ("claim-no-class/ledger.yaml", 0, 3, "incomplete", "no default storage class, so 3 pods"),
        ("claim-no-class/free-volume.yaml", 1, 0, "", ""),
        ("daemon-room/app.yaml", 6, 3, "", ""),
        (
            "no-requests/app.yaml",
            60,
            0,
            "no-requests",
            "warning: : 60 of the 60 pods request no CPU or memory",
        ),
        ("pinned-pods/too-many.yaml", 6, 2, "", ""),
        ("replica-count/app.yaml", 12, 2, "left-out", "14 of its autoscaler's 20"),
        ("runtime-class-missing/app.yaml", 6, 0, "incomplete", "runtime class microvm is not known"),
        ("runtime-class-missing/app.yaml runtime-class-missing/class.yaml", 3, 3, "", ""),
        ("several-files/app/1-queue.yaml several-files/app/2-web.yaml", 5, 0, "", ""),
        ("several-files/app/2-web.yaml several-files/app/3-service.yaml", 2, 0, "", ""),
        ("several-files/app", 5, 0, "", ""),
        ("workload-dropped/app.yaml", 5, 0, "left-out", 'Rollout "checkout" (replicas: 4)'),
    ],
)
def test_a_workload_is_placed_as_a_cluster_would_or_the_difference_is_named(
    run, files, placed, unplaced, code, words
):
    result = run(*(f"--workload={each}" for each in files.split()))
    assert (result.json["after"]["placed"], result.json["after"]["unplaced"]) == (placed, unplaced)
    assert result.codes == code.split() and words in said(result, code)
    assert all(
        load["cpuRequested"] <= load["cpuAllocatable"] for load in result.json["after"]["nodes"].values()
    )


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("workload-typo/app.yaml", ("resources.request", "containers[0].nodeSelector")),
        ("workload-dropped/old.yaml", ("apiVersion",)),
    ],
)
def test_a_workload_that_the_api_server_would_refuse_is_refused(run, file, words):
    error = run("--workload", SIX, "--workload", file, status=2).json["error"]
    assert all(each in error for each in (file, *words))


def test_the_logs_in_a_cluster_dump_are_skipped(run, tmp_path):
    log = "==== START logs for container a ====\n{not: [json\n==== END logs for container a ====\n"
    (tmp_path / "dump.yaml").write_text(
        (CASES / THREE).read_text() + log + "apiVersion: v1\nkind: PodList\nitems: []\n"
    )
    for file, count in (("cluster-dump/dump.txt", 2), (str(tmp_path / "dump.yaml"), 3)):
        result = run(snapshot=file)
        assert len(result.json["after"]["nodes"]) == count and "two namespaces" in said(result, "incomplete")


def test_a_resource_that_device_claims_provide_is_set_aside(run):
    result = run(
        "--workload=dra-extended-resource/job.yaml", snapshot=(THREE, "dra-extended-resource/devices.yaml")
    )
    assert result.json["after"]["unplaced"] == 0 and "2 pods" in said(result, "not-simulated")


def test_gpus_are_shown_and_the_way_to_count_them_is_given(run):
    options = ("--scoring=pack", "--workload=gpu-blind/jobs.yaml")
    blind = run(*options, snapshot="gpu-blind/cluster.yaml", status=1)
    assert f"--weight {GPU}=10" in said(blind, "packing") and blind.json["runs"] == 10
    after = run(*options, f"--weight={GPU}=10", snapshot="gpu-blind/cluster.yaml").json["after"]
    assert [load["resources"][GPU] for load in after["nodes"].values()] == [
        {"requested": n, "allocatable": 4} for n in (4, 3)
    ]


@pytest.mark.parametrize(
    "options",
    ["-f packing-cancelled/most.yaml", "--scoring most-allocated", f"--scoring pack --spread {HOST}"],
)
def test_what_outweighs_the_packing_is_named(run, options):
    result = run(*options.split(), "--workload", SIX)
    assert counts(result.json["after"]) == [2, 2, 2] and result.codes.count("packing") == 1
    assert "spreading" in said(result, "packing") and "outweighs the packing for 6 replicas" in said(
        result, "packing"
    )


def test_a_weight_of_zero_is_no_way_to_turn_a_plugin_off(run):
    result = run("--scoring=most-allocated", "-f", "weight-zero/off.yaml", "--workload", SIX)
    assert said(result, "no-effect").count("list it under score.disabled") == 2


def test_a_pod_whose_template_names_its_node_stays(run):
    result = run("--scoring=pack", snapshot="pinned-pods/cluster.yaml")
    assert list(used(result.json["after"]).values()) == [1, 1, 1] and "3 pods" in said(
        result, "not-simulated"
    )


@pytest.mark.parametrize("batch", range(5))
def test_a_patch_that_cannot_move_a_pod_loses_none_in_fifty_runs(run, batch):
    results = [run("--scoring=least-allocated", snapshot="tie-noise/cluster.yaml") for _ in range(10)]
    for result in results:
        assert result.json["before"]["unplaced"] == result.json["after"]["unplaced"]
    assert all("ties" in each.codes for each in results if each.json["runs"] > 1)


def test_ties_are_not_taken_for_a_loss_of_spread(simulate):
    jobs = [
        item(
            "Job",
            f"job-{n}",
            "batch/v1",
            spec={"parallelism": 2, "template": deployment("a", 1)["spec"]["template"]},
        )
        for n in range(12)
    ]
    assert simulate(nodes(24, zones=6), workload=jobs, config={"parallelism": 8})["lostSpread"] == []


def test_many_ties_at_once_are_no_loss_either(simulate):
    cluster = []
    for pair in map(str, range(20)):
        cluster += [
            node(f"a{pair}", labels={"pair": pair, "ssd": pair}),
            node(f"b{pair}", labels={"pair": pair}),
        ]
        cluster += [
            pod(f"{name}{pair}", cpu="6", nodeSelector={key: pair})
            for name, key in (("any", "pair"), ("picky", "ssd"))
        ]
    result = simulate(cluster, config={"parallelism": 8})
    assert result["lost"] == [] and result["after"]["unplaced"] > 0

"""Which pods a simulation places, and what they look like."""

import json

import pytest

from schedpatch.config.documents import dig
from schedpatch.model import Refused
from schedpatch.simulator import owners, resources, scenario, workloads
from schedpatch.simulator.snapshot.manifests import Manifests
from schedpatch.simulator.snapshot.objects import Objects
from schedpatch.simulator.snapshot.shapes import CLUSTER_KINDS
from tests.support.clusters import deployment, item, listing, node, nodes, pod, pod_spec


def parsed(items, found):
    found.add(json.dumps(listing(items)).encode())
    return found


def scene(*today, workload=None):
    cluster = parsed([*nodes(1), *today], Objects("file", CLUSTER_KINDS))
    added, findings = workloads.add(parsed(workload, Manifests()), cluster) if workload else (None, [])
    made = scenario.of(cluster, ["default-scheduler"], added)
    made.findings.extend(findings)
    return made


def names(pods):
    return [each["metadata"]["name"] for each in pods]


def job(**spec):
    return item("Job", "crunch", "batch/v1", spec={"template": {"spec": pod_spec()}, **spec})


def priority_class(name, value, **fields):
    return item("PriorityClass", name, "scheduling.k8s.io/v1", value=value, **fields)


def test_a_deployments_pods_are_owned_by_a_replica_set_that_selects_them():
    made = scene(pod("old", "worker-0"), pod("waiting", phase="Pending"), workload=[deployment("web", 2)])
    [replica_set], first = made.objects["replicasets"], made.pods[0]["metadata"]
    assert names(made.objects["pods"]) == ["old"]
    assert [owners.workload_of(each) for each in made.pods] == ["Deployment default/web"] * 2
    assert first["ownerReferences"][0]["name"] == replica_set["metadata"]["name"]
    assert replica_set["spec"]["selector"]["matchLabels"] == first["labels"]
    assert first["uid"] != made.pods[1]["metadata"]["uid"]


@pytest.mark.parametrize(
    ("workload", "count"),
    [
        (job(), 1),
        (job(parallelism=5), 5),
        (job(parallelism=5, completions=2), 2),
        (job(suspend=True), 0),
        (deployment("db", None, "StatefulSet"), 1),
        (deployment("web", 0), 0),
        (pod("one"), 1),
        (pod("pinned", "worker-0"), 0),
    ],
)
def test_how_many_pods_are_placed(workload, count):
    assert len(scene(workload=[workload]).pods) == count


def test_requests_come_from_limits_and_then_from_the_namespace():
    limits = item(
        "LimitRange", "l", spec={"limits": [{"type": "Container", "default": {"cpu": 3, "memory": "1Ki"}}]}
    )
    bare = item("Pod", "p", spec={"containers": [{"resources": {"limits": {"cpu": "1.5"}}}]})
    [made] = scene(limits, workload=[bare]).pods
    assert (resources.requested(made, "cpu"), resources.requested(made, "memory")) == (1500, 1024)
    assert (made["metadata"]["namespace"], made["spec"]["schedulerName"]) == ("default", "default-scheduler")


def test_init_containers_sidecars_and_overhead_count_as_the_scheduler_counts_them():
    def container(cpu, **more):
        return {"resources": {"requests": {"cpu": cpu}}, **more}

    runtime = item("RuntimeClass", "kata", "node.k8s.io/v1", overhead={"podFixed": {"cpu": "10m"}})
    starters = [container("100m", restartPolicy="Always"), container("2")]
    workload = [pod(cpu, cpu=cpu, initContainers=starters, runtimeClassName="kata") for cpu in ("1", "3")]
    assert [resources.requested(each, "cpu") for each in scene(runtime, workload=workload).pods] == [
        2110,
        3110,
    ]


def test_priority_classes_set_the_order():
    today = [priority_class("usual", 5, globalDefault=True), pod("old", priorityClassName="seen", priority=7)]
    classes = ("unknown", "", "seen", "high", "system-node-critical")
    workload = [
        priority_class("high", 9),
        *(pod(name or "plain", priorityClassName=name) for name in classes),
    ]
    made = scene(*today, workload=workload)
    assert names(made.pods) == ["system-node-critical", "high", "seen", "plain", "unknown"]
    assert ["class unknown is not known" in each.message for each in made.findings] == [True]


def test_host_ports_and_label_keys_are_filled_in():
    spread = {"topologyKey": "zone", "labelSelector": {}, "matchLabelKeys": ["app"]}
    workload = deployment("web", 1, hostNetwork=True, topologySpreadConstraints=[spread])
    workload["spec"]["template"]["spec"]["containers"][0]["ports"] = [{"containerPort": 80}]
    spec = scene(workload=[workload]).pods[0]["spec"]
    assert spec["containers"][0]["ports"][0]["hostPort"] == 80
    selector = spec["topologySpreadConstraints"][0]["labelSelector"]
    assert selector == {"matchExpressions": [{"key": "app", "operator": "In", "values": ["web"]}]}


def test_what_a_snapshot_lacks_is_inferred_or_said():
    claim = {"name": "data", "persistentVolumeClaim": {"claimName": "absent"}}
    made = scene(
        pod("waiting"), pod("web", "worker-0", "ReplicaSet/web"), pod("db", "worker-0", volumes=[claim])
    )
    assert (names(made.pods), names(made.objects["pods"])) == (["web", "waiting"], ["db"])
    assert made.objects["replicasets"][0]["spec"]["selector"] == {"matchLabels": {"app": "web"}}
    assert [(each.severity, "default/db" in each.message) for each in made.findings] == [("warning", True)]


@pytest.mark.parametrize(
    ("workload", "said"),
    [
        (item("ConfigMap", "c"), "has no Deployment"),
        (deployment("web", 10**9), "more than 300,000 pods"),
        (deployment("web", -1), "replicas"),
        (pod("odd", tolerations=[{"operator": "exists"}]), "operator"),
        (
            pod(
                "odd", topologySpreadConstraints=[{"topologyKey": "a", "whenUnsatisfiable": "DoNotschedule"}]
            ),
            "DoNotschedule",
        ),
        (pod("odd", resources={"requests": {"CPU": 3}}), "requests.CPU"),
    ],
)
def test_a_workload_that_cannot_be_added_is_refused(workload, said):
    with pytest.raises(Refused, match=said):
        scene(pod("db-0", "worker-0"), workload=[workload])


def test_a_pods_own_limit_is_its_request_unless_a_container_states_one():
    workload = [pod(cpu or "none", cpu=cpu, resources={"limits": {"cpu": 3}}) for cpu in (None, "1")]
    assert [resources.requested(each, "cpu") for each in scene(workload=workload).pods] == [3000, 1000]


def test_a_daemonset_has_pods_only_where_it_may_run_and_they_come_first():
    cluster = [
        node("tainted", taints=[{"key": "gpu", "effect": "NoSchedule"}]),
        node("cordoned", unschedulable=True),
        node("small", cpu="1"),
    ]
    daemons = deployment("logs", None, "DaemonSet", cpu="6")
    del daemons["spec"]["replicas"]
    made = scene(*cluster, workload=[pod("pinned", "worker-0", cpu="3"), daemons])
    assert sorted(each["spec"]["nodeName"] for each in made.objects["pods"]) == ["cordoned", "worker-0"]
    assert sorted(made.decided.reasons.values()) == [
        f"it must run on {name}, which has insufficient cpu" for name in ("small", "worker-0")
    ]


@pytest.mark.parametrize(("replicas", "count"), [(None, 3), (4, 4), (9, 5), (0, 0)])
def test_an_autoscaler_bounds_the_replicas(replicas, count):
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "minReplicas": 3, "maxReplicas": 5}
    assert (
        len(
            scene(
                workload=[
                    item("HorizontalPodAutoscaler", "a", "autoscaling/v2", spec=spec),
                    deployment("web", replicas),
                ]
            ).pods
        )
        == count
    )


def test_what_may_make_pods_and_is_not_placed_is_named():
    others = [
        item("CronJob", "nightly", "batch/v1"),
        item("Alertmanager", "main", "monitoring.coreos.com/v1", spec={"replicas": 3}),
        item("Job", "train", "batch.volcano.sh/v1alpha1", spec={"tasks": [{"replicas": 2}]}),
        item("Cluster", "db", "postgresql.cnpg.io/v1", spec={"instances": 3}),
        item("Secret", "harmless"),
    ]
    said = " ".join(map(str, scene(workload=[pod("one"), *others]).findings))
    assert all(
        each in said for each in ('CronJob "nightly"', '"main" (replicas: 3)', 'Job "train"', "Cluster (1)")
    )
    assert "Secret" not in said


@pytest.mark.parametrize(
    ("path", "field", "remedy"),
    [
        ("spec", "replica", "Did you mean replicas?"),
        ("spec.template", "tolerations", "the pod's spec"),
        ("metadata", "label", "labels"),
    ],
)
def test_a_field_that_kubectl_would_refuse_is_refused(path, field, remedy):
    workload = deployment("web", 1)
    dig(workload, *path.split("."))[field] = 1
    with pytest.raises(Refused, match=f"{path}.{field}") as refused:
        scene(workload=[workload])
    assert remedy in refused.value.findings[0].remedy


def test_what_runs_already_is_added_again_with_a_note():
    made = scene(pod("db-0", "worker-0", "StatefulSet/db"), workload=[deployment("db", 2, "StatefulSet")])
    assert len(made.pods) == 2 and "has 1 pod already" in str(made.findings[0])


def test_the_clusters_own_autoscaler_counts_and_a_repeated_object_is_named():
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "minReplicas": 3, "maxReplicas": 5}
    made = scene(
        item("HorizontalPodAutoscaler", "a", "autoscaling/v2", spec=spec),
        workload=[deployment("web", 9), deployment("web", 1)],
    )
    assert len(made.pods) == 3 and "given twice" in str(made.findings[0])


def test_a_job_whose_template_names_its_node_stays():
    made = scene(job(template={"spec": pod_spec(nodeName="worker-0")}), pod("a", "worker-0", "Job/crunch"))
    assert (made.pods, made.decided.nodes) == ([], {"default/a": "worker-0"})

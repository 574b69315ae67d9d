"""Changes that would harm real workloads, by command and as SchedulerPatches. The tests run in order."""

import json

import pytest

from tests.lab import SCHEDULER_MANIFEST, wait_until
from tests.support import clusters, resources
from tests.support.agents import LOG, LiveAgent
from tests.support.clusters import HOST, added_affinity, arguments, disabling
from tests.support.live import schedpatch, uninstall_quickly

ANYWHERE = {"tolerations": [{"operator": "Exists"}], "terminationGracePeriodSeconds": 0}
BATCH = {"profiles": [{"schedulerName": "batch"}]}
WITHOUT_SSD = added_affinity("kubernetes.io/os", "linux")
PLUGINS = ("DefaultPreemption", "NodeUnschedulable", "VolumeBinding", "InterPodAffinity", "NodePorts")
MISSPELT = {"type": "MostAllocated", "resources": [{"name": "nvidia.com/gpus", "weight": 5}]}
# By the name of its SchedulerPatch: the config, the refusal, and what that must name.
HARMFUL = {
    "taints": (disabling("TaintToleration"), "rule-dropped", "TaintToleration"),
    "room": (disabling("NodeResourcesFit", "NodeAffinity"), "rule-dropped", "NodeResourcesFit"),
    "others": (disabling(*PLUGINS, "SchedulingGates"), "rule-dropped", "SchedulingGates"),
    "filters": (disabling("*", point="filter"), "rule-dropped", "PodTopologySpread"),
    "backoff": ({"podInitialBackoffSeconds": 86400, "podMaxBackoffSeconds": 86400}, "backoff-long", "86,400"),
    "affinity": (WITHOUT_SSD, "workload-stranded", "StatefulSet default/db"),
    "gpus": (arguments("NodeResourcesFit", scoringStrategy=MISSPELT), "unknown-resource", "nvidia.com/gpu?"),
}


@pytest.fixture(scope="module")
def node(booted):
    """With a database on a node of its own, which no kubelet stands behind, and pods that are no obstacle."""
    ssd = clusters.node("ssd", labels={"disk": "ssd", clusters.ZONE: "a"})
    ssd["status"]["allocatable"] |= {"nvidia.com/gpu": "1"}
    daemons = clusters.deployment("daemon", 0, "DaemonSet", cpu="", memory="", **ANYWHERE)
    del daemons["spec"]["replicas"]
    objects = [
        ssd,
        clusters.node("general", labels={"kubernetes.io/os": "linux"}),
        daemons,
        clusters.deployment("db", 1, "StatefulSet", nodeSelector={"disk": "ssd"}, **ANYWHERE),
        clusters.deployment("jobs", 1, cpu="", memory="", schedulerName="batch", **ANYWHERE),
        clusters.deployment("pinned", 1, nodeName="ssd", nodeSelector={"disk": "ssd"}, **ANYWHERE),
        clusters.deployment("too-large", 1, cpu="500", **ANYWHERE),
        clusters.deployment("theirs", 1, schedulerName="volcano", nodeSelector={"disk": "ssd"}),
    ]
    listed = json.dumps(clusters.listing(objects))
    booted.kubectl("create", "--filename=-", input=listed)
    wait_until(lambda: node_of(booted, "db") == "ssd", "the database to be bound")
    wait_until(lambda: len(node_of(booted, "daemon").split()) == 3, "the daemon's pods to be bound")
    wait_until(lambda: node_of(booted, "pinned"), "the pinned pod to be created")
    yield booted
    uninstall_quickly(booted)
    booted.kubectl("delete", "--filename=-", "--cascade=orphan", input=listed)
    booted.kubectl("delete", "replicasets,pods", "--all", "--force")
    booted.kubectl("delete", "crd/schedulerpatches.schedpatch.io", "--ignore-not-found")


def node_of(node, app):
    return node.kubectl("get", "pods", f"--selector=app={app}", "-ojsonpath={.items[*].spec.nodeName}").stdout


def given(node, config, name="mine"):
    node.write(f"/root/{name}.json", json.dumps(config))
    return "-f", f"/root/{name}.json"


def said(run, code, severity="error"):
    found = (each for each in run.json["findings"] if (each["code"], each["severity"]) == (code, severity))
    return " ".join(f"{each['message']} {each['remedy']}" for each in found)


@pytest.mark.parametrize(("config", "code", "named"), HARMFUL.values(), ids=HARMFUL)
def test_apply_refuses_it_by_name_until_it_is_allowed(node, config, code, named):
    before, patch = (node.scheduler_pid(), node.read(SCHEDULER_MANIFEST)), given(node, config)

    assert named in said(schedpatch(node, "apply", *patch, "--json", status=2), code)

    assert (node.scheduler_pid(), node.read(SCHEDULER_MANIFEST)) == before
    assert named in said(schedpatch(node, "plan", *patch, "--allow", code, "--json"), code, "warning")


def test_a_spread_key_that_no_node_has_is_refused_with_the_command_that_was_meant(node):
    refused = schedpatch(node, "apply", "--spread", "zone", status=2).stderr
    assert "no node has the label zone" in refused and f"schedpatch apply --spread {clusters.ZONE}" in refused
    assert HOST in schedpatch(node, "plan", "--spread", clusters.ZONE).stdout


def test_plan_lists_what_loses_nodes_and_explain_says_why(node):
    patch = given(node, WITHOUT_SSD)

    shown = schedpatch(node, "plan", *patch, "--allow=workload-stranded").stdout

    assert "- StatefulSet default/db    1 -> 0 nodes, without ssd" in shown
    assert "~ DaemonSet default/daemon  3 -> 2 nodes, without ssd" in shown
    assert "theirs" not in shown and "pinned" not in shown
    assert "by the profile's addedAffinity" in schedpatch(node, "explain", "db-0", *patch, status=1).stdout
    assert "fits on 1 of 3 nodes, and runs on ssd" in schedpatch(node, "explain", "db-0").stdout
    assert not [each for each in node.extender_calls() if not each.startswith("schedpatch-")]


def test_doctor_finds_what_was_forced_and_the_cure_is_not_refused(node):
    both = (
        *given(node, HARMFUL["taints"][0], "taints"),
        *given(node, WITHOUT_SSD),
        *given(node, BATCH, "batch"),
    )
    schedpatch(node, "apply", *both, "--force")

    doctor = schedpatch(node, "doctor", "--json", status=1)
    assert "TaintToleration" in said(doctor, "rule-dropped") and "default/db" in said(
        doctor, "workload-stranded"
    )
    assert "volcano" in said(doctor, "profile-in-use") + said(doctor, "profile-in-use", "warning")

    assert schedpatch(node, "uninstall", "taints", "mine", "--json").json["verified"]


def test_a_profile_in_use_goes_only_on_purpose_or_with_everything_else(node):
    assert node_of(node, "jobs")
    refused = schedpatch(node, "uninstall", "batch", "--json", status=2)
    assert "Deployment default/jobs" in said(refused, "profile-in-use")
    schedpatch(node, "uninstall", "batch", "--allow=profile-in-use", "--dry-run")

    assert "Deployment default/jobs" in said(
        schedpatch(node, "uninstall", "--json"), "profile-in-use", "warning"
    )


def test_a_scheduler_patch_is_refused_alike_and_what_one_allows_excuses_no_other(node):
    resources.install_crd(node)
    agent = LiveAgent(node)
    agent.start()
    try:
        refusals = {name: ({"config": config}, named) for name, (config, _, named) in HARMFUL.items()}
        refusals["spread"] = {"spread": [{"key": "zone"}]}, f"Did you mean {clusters.ZONE}?"
        specs = {name: spec for name, (spec, _) in refusals.items()}
        resources.apply(node, batch={"config": BATCH}, **specs)
        resources.wait(node, "batch")
        for name, (_, named) in refusals.items():
            assert named in resources.wait(node, name, "Accepted=False")["message"]

        resources.apply(node, batch={"scoring": "least-allocated"})
        assert resources.wait(node, "batch", "Accepted=False")["reason"] == "ProfileInUse"

        everything = [
            "rule-dropped",
            "workload-stranded",
            "backoff-long",
            "unknown-label",
            "unknown-resource",
        ]
        allowed = ("taints", "affinity", "backoff", "spread", "gpus")
        resources.apply(node, **{name: specs[name] | {"allow": everything} for name in allowed})
        for name in allowed:
            resources.wait(node, name)
        assert resources.wait(node, "room", "Accepted=False", timeout=0)["reason"] == "RuleDropped"

        agent.forget()
        node.kubectl("delete", "schedulerpatches", "--all")
        wait_until(
            lambda: not schedpatch(node, "detect", "--json").json["wired"], "the patches to go", interval=2
        )
        assert "Deployment default/jobs" in agent.wait_for("profile-in-use")["event"]
        assert any(
            "default/jobs" in each["message"] for each in resources.events(node, "SchedulerAffectsWorkloads")
        )
    finally:
        agent.kill()
        print(node.read(LOG))  # Shown only on a failure.

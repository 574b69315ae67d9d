"""What the chart renders, and that the plain manifests are the same. Needs Helm, but no node."""

import json
import os
import re
import subprocess

import pytest
from ruamel.yaml import YAML

from schedpatch import __version__
from schedpatch.agent.inputs import AgentInput
from schedpatch.operations.patch_options import Patches
from tests.lab.binaries import helm_binary, kubectl_binary, prometheus_binary, tool_binary
from tests.lab.sandbox import CHECKOUT

CHART = CHECKOUT / "packaging/helm/schedpatch"
MANIFESTS = CHECKOUT / "packaging/manifests"


def template(values, *options):
    command = [helm_binary(), "template", "schedpatch", CHART, "--values=-", *options]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def render(values, *options):
    result = template(values, *options)
    assert result.returncode == 0, result.stderr
    objects = filter(None, YAML(typ="safe").load_all(result.stdout))
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in objects}


def agent_pod(values, *options):
    return render(values, *options)["DaemonSet/schedpatch"]["spec"]["template"]


def test_the_plain_manifests_are_the_charts_defaults(tmp_path):
    def manifests(folder):
        return {file.relative_to(folder): file.read_text() for file in folder.rglob("*.yaml")}

    path = f"{helm_binary().parent}:{os.environ['PATH']}"
    subprocess.run([MANIFESTS / "render.sh", tmp_path], check=True, env=os.environ | {"PATH": path})
    assert manifests(MANIFESTS) == manifests(tmp_path), "run packaging/manifests/render.sh"


def test_the_chart_lints_and_has_the_programs_version():
    subprocess.run([helm_binary(), "lint", "--strict", CHART], check=True)
    assert agent_pod({})["spec"]["containers"][0]["image"] == f"localhost/schedpatch:{__version__}"


def test_the_agent_reads_every_kind_of_patch_as_it_was_written(tmp_path):
    text = "  # {{ .Release.Name }} é <&>\r\n  percentageOfNodesToScore: 50\n\n\n"
    values = {
        "extenders": ["csi", "mine=http://127.0.0.1:9000/a,b"],
        "scoring": "most-allocated",
        "spread": ["topology.kubernetes.io/zone:2"],
        "schedulerImage": "localhost/scheduler:v1.34.3",
        "schedulerArgs": ["vmodule=a: {{ b }}#c"],
        "files": {"1.yaml": text},
    }
    data = render(values)["ConfigMap/schedpatch"]["data"]
    assert data["1.yaml"] == text
    assert "--scheduler-arg vmodule=a: {{ b }}#c\n" in data["patches.conf"]

    for name, content in data.items():
        (tmp_path / name).write_text(content)
    names = {patch.name for patch in AgentInput(Patches(patch_dir=tmp_path)).read().patches}
    assert names == {
        "1",
        "arg.vmodule",
        "csi",
        "image",
        "mine",
        "scoring",
        "spread.topology.kubernetes.io/zone",
    }


@pytest.mark.parametrize("nothing", ["{}", "null"])
def test_a_list_can_be_emptied_from_the_command_line(nothing):
    emptied = render({"extenders": ["csi"]}, f"--set=extenders={nothing}")
    assert emptied["ConfigMap/schedpatch"] == render({})["ConfigMap/schedpatch"]


def test_the_packing_values_become_their_options():
    values = {"scoring": "pack", "weights": {"nvidia.com/gpu": 10}, "fillTo": 75, "profile": "batch"}
    lines = render(values)["ConfigMap/schedpatch"]["data"]["patches.conf"].splitlines()[1:]
    assert lines == ["--scoring pack", "--weight nvidia.com/gpu=10", "--fill-to 75", "--profile batch"]


def test_other_patches_leave_the_pods_alone():
    assert agent_pod({"extenders": ["csi"], "files": {"a.yaml": "{}"}}) == agent_pod({})


def test_the_agents_settings_become_its_options():
    values = {"distro": "k3s", "method": "drop-in", "timeoutSeconds": 90, "listen": {"address": "::"}}
    options = agent_pod(values)["spec"]["containers"][0]["args"]
    assert {"--distro=k3s", "--method=drop-in", "--timeout=90", "--listen=:::10269"} <= set(options)


@pytest.mark.parametrize(
    "values",
    [
        {"extender": ["csi"]},
        {"extenders": "csi"},
        {"schedulerArgs": ["v=4 # a comment would be dropped"]},
        {"weights": {"cpu": 0}},
        {"extenders": ["csi\n--scoring most-allocated"]},
        {"schedulerArgs": ["v=2\n--extender csi"]},
        {"scoring": "most"},
        {"files": {"retire": ""}},
        {"files": {"site.yaml": {"profiles": []}}},
        {"keepPatches": "false"},
    ],
    ids=json.dumps,
)
def test_the_schema_refuses(values):
    result = template(values)
    assert result.returncode != 0
    assert "schema" in result.stderr


@pytest.mark.parametrize(("label", "version"), [("control-plane", "1.34.0"), ("master", "1.19.0")])
def test_the_control_plane_label_is_enough_with_any_value_and_taint(label, version):
    key, spec = f"node-role.kubernetes.io/{label}", agent_pod({}, f"--kube-version={version}")["spec"]
    required = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    assert {"matchExpressions": [{"key": key, "operator": "Exists"}]} in required["nodeSelectorTerms"]
    assert len(required["nodeSelectorTerms"]) == (2 if label == "master" else 1)
    for taint in (key, "node-role.kubernetes.io/etcd", "CriticalAddonsOnly"):
        assert {"key": taint, "operator": "Exists"} in spec["tolerations"]


@pytest.mark.parametrize(("version", "has_field"), [("1.29.4", False), ("1.30.0+k3s1", True)])
def test_apparmor_is_lifted_in_the_way_that_the_cluster_knows(version, has_field):
    pod = agent_pod({}, f"--kube-version={version}")
    assert ("appArmorProfile" in pod["spec"]["containers"][0]["securityContext"]) == has_field
    assert ("unconfined" in pod["metadata"].get("annotations", {}).values()) != has_field


def test_the_retirement_job_goes_to_the_node_named():
    job = render({"retirement": {"nodeName": "cp-2", "now": True}})["Job/schedpatch-retire"]
    assert job["spec"]["template"]["spec"]["nodeName"] == "cp-2"
    assert "annotations" not in job["metadata"]  # Argo CD would take it for a hook that it never runs.


@pytest.mark.parametrize("values", [{}, {"retirement": {"nodeName": "cp-2"}}])
def test_what_is_rendered_without_a_cluster_passes_kustomize_and_cannot_unpatch_a_node(tmp_path, values):
    rendered = template(values).stdout
    (tmp_path / "chart.yaml").write_text(rendered)
    (tmp_path / "kustomization.yaml").write_text("resources: [chart.yaml]")
    subprocess.run([kubectl_binary(), "kustomize", tmp_path], check=True)
    assert "helm.sh/hook" not in rendered
    assert [name for name in render(values) if "retire" in name] == []


def test_monitoring_is_off_until_it_is_asked_for_and_then_reaches_the_agents():
    assert not [name for name in render({}) if name.startswith(("PodMonitor", "PrometheusRule"))]
    wanted = {"monitoring": {"podMonitor": True, "prometheusRule": True, "labels": {"release": "stack"}}}
    objects, pod = render(wanted), agent_pod(wanted)
    monitor, rule = objects["PodMonitor/schedpatch"], objects["PrometheusRule/schedpatch"]

    assert monitor["metadata"]["labels"]["release"] == rule["metadata"]["labels"]["release"] == "stack"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    [container], [endpoint] = pod["spec"]["containers"], monitor["spec"]["podMetricsEndpoints"]
    assert endpoint["port"] == container["ports"][0]["name"] and "--listen=0.0.0.0:10269" in container["args"]
    assert rule["spec"] == YAML(typ="safe").load(CHART / "alerts.yaml")


def test_each_alert_fires_for_its_fault_and_none_for_an_ordinary_change():
    cases = CHECKOUT / "tests/e2e/alerts_test.yaml"
    subprocess.run([prometheus_binary("promtool"), "test", "rules", cases], check=True)


def test_the_roles_for_people_are_bound_to_nobody_and_the_viewer_only_reads():
    objects = render({})
    bound = {each["roleRef"]["name"] for each in objects.values() if "roleRef" in each}
    assert bound.isdisjoint({"schedpatch-viewer", "schedpatch-editor"})
    viewer, editor = (objects[f"ClusterRole/schedpatch-{each}"]["rules"] for each in ("viewer", "editor"))
    assert {verb for rule in viewer for verb in rule["verbs"]} == {"get", "list", "watch"}
    assert [rule["resources"] for rule in editor if rule not in viewer] == [["schedulerpatches"]]


@pytest.mark.parametrize(
    ("observed", "conditions", "health"),
    [
        (-1, {}, "Progressing"),
        (1, {"Ready": "True"}, "Progressing"),
        (2, {"Ready": "False", "Degraded": "False"}, "Progressing"),
        (2, {"Ready": "True", "Degraded": "False"}, "Healthy"),
        (2, {"Ready": "False", "Degraded": "True", "Stalled": "True"}, "Degraded"),
        (2, {"Ready": "False", "Degraded": "True"}, "Degraded"),
        (2, {"Previewed": "True", "Degraded": "False"}, "Healthy"),
    ],
)
def test_the_guides_health_check_for_argo_cd(observed, conditions, health):
    guide = (CHECKOUT / "docs/how-to/manage-patches-from-git.md").read_text()
    [block] = (each for each in re.findall(r"```yaml\n(.*?)```", guide, re.DOTALL) if "health" in each)
    script = YAML(typ="safe").load(block)["resource.customizations.health.schedpatch.io_SchedulerPatch"]
    listed = ", ".join(
        f'{{type="{kind}", status="{value}", message=""}}' for kind, value in conditions.items()
    )
    status = f"observedGeneration={observed}" + (f", conditions={{{listed}}}" if listed else "")
    program = (
        f"obj = {{metadata={{generation=2}}, status={{{status}}}}}\nprint((function() {script} end)().status)"
    )
    assert subprocess.check_output([tool_binary("lua"), "-e", program], text=True).strip() == health


def test_the_release_workflow_lints():
    subprocess.run([tool_binary("actionlint"), *CHECKOUT.glob(".github/workflows/*")], check=True)

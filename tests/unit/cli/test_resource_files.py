"""SchedulerPatches in files."""

import json

import pytest

from schedpatch.config import resource
from schedpatch.config.documents import load
from schedpatch.model import Source
from tests.support.cases import said
from tests.support.samples import CONFIG, schedpatch
from tests.unit.config.support import config_of, render

HEAD = "apiVersion: schedpatch.io/v1alpha1\nkind: SchedulerPatch\nmetadata:\n  name: mine\nspec:\n"
GOOD = f"""{HEAD}\
  scoring: pack
  fillTo: 75
  extender: {{url: "http://127.0.0.1:9"}}
  config:
    parallelism: 4
"""
TAINTS_OFF = """\
  config:
    profiles:
    - plugins:
        multiPoint:
          disabled: [{name: TaintToleration}]
"""
WITH_CA = HEAD + "  extender:\n    url: https://127.0.0.1:9\n    caConfigMap: {namespace: a, name: ca}\n"
PEM = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----"


def run(command, text, *options, status=0):
    file = "-" if command == "validate" else "-f-"
    return schedpatch(command, file, "--kube-version=1.34", *options, stdin=text, status=status)


def test_a_file_renders_as_the_resource_would():
    spec = load(Source("", GOOD))["spec"]
    as_resource = config_of(render(34, resource.to_patch("mine", spec)))
    listed = json.dumps(
        {"kind": "List", "items": [{"kind": "Namespace"}, load(Source("", GOOD)) | {"status": {}}]}
    )
    for text in (GOOD, listed, f"kind: Secret\nmetadata: {{name: a}}\n---\n{GOOD}"):
        assert load(Source("", run("render", text).stdout)) == as_resource
        assert "would accept" in run("validate", text).stdout


@pytest.mark.parametrize(
    ("text", "code", "where"),
    [
        (HEAD + "  scoring: pack\n  filTo: 75\n", "unknown-field", ":7: spec.filTo"),
        (HEAD + "  scoring: packed\n", "bad-value", ":6: spec.scoring"),
        (
            HEAD + "  scoring: pack\n  weights:\n    nvidia.com/gpu: 0\n",
            "bad-value",
            ":8: spec.weights.nvidia.com/gpu",
        ),
        (HEAD + "  spread:\n  - key: a\n  - key: a b\n", "bad-value", ":8: spec.spread[1]"),
        (
            HEAD + "  config:\n    profiles:\n    - plugin: {}\n",
            "unknown-field",
            ":8: spec.config.profiles[0].plugin",
        ),
        (
            HEAD + "  config:\n    leaderElection: {leaderElect: false}\n",
            "not-allowed",
            ":7: spec.config.leaderElection",
        ),
        (
            HEAD + "  extender:\n    preset: csi\n    settings:\n      weight: x\n",
            "wrong-type",
            ":9: spec.extender.settings.weight",
        ),
        (HEAD + TAINTS_OFF, "rule-dropped", ":10: spec.config.profiles[0].plugins.multiPoint.disabled[0]"),
        (HEAD + "scoring: pack\n", "unknown-field", ":6: scoring"),
        (HEAD + "  scoring: pack\n  scoring: most-allocated\n", "duplicate-key", ":7: spec.scoring"),
        (GOOD.replace("mine", "Mine"), "bad-name", ":3: metadata"),
        (GOOD.replace("v1alpha1", "v1"), "wrong-kind", ":1: apiVersion"),
        (
            f"{GOOD}---\n{HEAD.replace('mine', 'other')}  scoring: least-allocated\n",
            "conflict",
            ":17: spec.scoring",
        ),
    ],
)
def test_an_error_points_at_the_specs_own_line_and_path(text, code, where):
    assert f"error: standard input{where}: " in said(run("validate", text, "--json", status=1), code)
    assert "would refuse" in run("validate", text, status=1).stdout


def test_what_one_resource_allows_excuses_no_other(sample, tmp_path):
    allowed = HEAD + "  allow: [rule-dropped]\n" + TAINTS_OFF
    run("validate", allowed)
    node = sample("kubeadm-1.34")
    node.run("plan", "-f-", stdin=allowed)
    other = HEAD.replace("mine", "other") + TAINTS_OFF.replace("TaintToleration", "NodePorts")
    assert "rule-dropped" in node.run("plan", "-f-", "--json", stdin=f"{allowed}---\n{other}", status=2).codes


def test_a_ca_that_is_only_in_the_cluster_is_needed_only_to_call_the_extender():
    assert "warning" in said(run("validate", WITH_CA, "--json"), "ca-missing")
    assert "ca-missing" in run("render", WITH_CA, "--json", status=2).codes
    configmap = {"kind": "ConfigMap", "metadata": {"name": "ca", "namespace": "a"}, "data": {"ca.crt": PEM}}
    assert "caData" in run("render", f"{WITH_CA}---\n{json.dumps(configmap)}").stdout


def test_a_folder_of_them_is_applied_and_pruned(sample, tmp_path):
    node = sample("kubeadm-1.34")
    (tmp_path / "patches").mkdir()
    (tmp_path / "patches/a.yaml").write_text(GOOD)
    assert node.run("apply", "--patch-dir", tmp_path / "patches", "--json").json["patches"] == [
        "schedulerpatch/mine"
    ]
    assert (
        "RequestedToCapacityRatio" in node.read(CONFIG)
        and "lines" not in node.run("show", "schedulerpatch/mine").stdout
    )
    (tmp_path / "patches/a.yaml").write_text("parallelism: 2")
    assert node.run("apply", "--patch-dir", tmp_path / "patches", "--prune", "--json").json["patches"] == [
        "a"
    ]

"""Real schedulers judge the platforms' forms, and the field cases that they can."""

import json
import subprocess

import pytest

from schedpatch.config.documents import dig, dump, load, plain
from schedpatch.config.documents.parser import parse
from schedpatch.config.tables import launch_options
from schedpatch.model import Source
from schedpatch.simulator.cluster import Cluster, serving
from schedpatch.wiring import logs
from tests.lab.binaries import kubectl_binary, scheduler_binary
from tests.support.cases import CASES, overlaid, said
from tests.support.samples import CONFIG, schedpatch

NEWEST = "1.34.3"
HEADER = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}


def from_text(text):
    return load(Source("", text))


# How each platform takes the config out of its form, without schedpatch's own reader of wrappers.
UNWRAP = {
    "talos": lambda first: HEADER | first["config"],
    "talos-legacy": lambda first: HEADER | dig(first, "cluster", "scheduler", "config"),
    **dict.fromkeys(("k0s", "microk8s", "rke1", "kind"), lambda first: first),
    "cluster-api": lambda first: from_text(first["spec"]["kubeadmConfigSpec"]["files"][0]["content"]),
    "aks": lambda first: from_text(first["spec"]["rawConfig"]),
    "kops": lambda first: from_text(first["spec"]["fileAssets"][0]["content"]),
    "openshift": lambda first: from_text(first["data"]["config.yaml"]),
    "eks": lambda first: (
        HEADER
        | {"profiles": [{"pluginConfig": [{"name": "NodeResourcesFit", "args": first["nodeResourcesFit"]}]}]}
    ),
}


def start(bench, version, config, flags=(), **options):
    config = config | {"clientConnection": {"kubeconfig": str(bench.kubeconfig)}}
    return bench.run(
        version, {"config.yaml": dump(config)}, {"config": "config.yaml", **dict(flags)}, **options
    )


@pytest.mark.parametrize("name", UNWRAP)
def test_the_config_in_each_form_is_loaded(bench, name):
    text = schedpatch(
        "render", "--scoring=most-allocated", f"--format={name}", f"--kube-version={NEWEST}"
    ).stdout
    run = start(bench, NEWEST, UNWRAP[name](plain(next(parse(Source("", text))).value)), configz=True)
    assert run.started, run.log
    assert "MostAllocated" in json.dumps(run.configz)


@pytest.mark.parametrize("version", ["1.25.3", NEWEST])
@pytest.mark.parametrize(("shape", "starts"), [([{"score": 5}], True), ([{"score": 50}], False), ([], False)])
def test_a_shape_is_checked_beside_any_strategy(bench, version, shape, starts):
    strategy = {"type": "MostAllocated", "requestedToCapacityRatio": {"shape": shape}}
    config = UNWRAP["eks"]({"nodeResourcesFit": {"scoringStrategy": strategy}})
    assert start(bench, version, config).started == starts
    schedpatch(
        "validate", "-", f"--kube-version={version}", stdin=dump({"wrapped": config}), status=int(not starts)
    )


def test_a_dead_lock_in_a_flag_stops_the_scheduler_until_apply_changes_it(bench, sample):
    node = overlaid(sample("kubeadm-1.29"), "lease-flags")
    before = node.wiring().node.flags
    node.run("apply", "--extender=csi")
    for flags, starts in ((before, False), (node.wiring().node.flags, True)):
        election = {name: value for name, value in flags.items() if name.startswith("leader-elect")}
        run = start(bench, "1.29.4", from_text(node.read(CONFIG)), election)
        assert run.started == starts, run.log


def test_the_config_in_the_configmap_is_rejected(bench):
    text = from_text((CASES / "configmap-validate/cm.yaml").read_text())["data"]["config.yaml"]
    assert not start(bench, NEWEST, from_text(text)).started


@pytest.mark.parametrize("version", ["1.18.8", "1.21.2", "1.23.6", NEWEST])
def test_the_log_of_a_scheduler_without_its_kubeconfig_ends_fatally(bench, version):
    lines = bench.run(version, {}, {"kubeconfig": "/nowhere/scheduler.conf"}).log.splitlines()
    assert logs.ends_fatally(lines) and "/nowhere/scheduler.conf" in logs.last_error(lines)


@pytest.mark.parametrize(
    ("profile", "valid"),
    [
        ({}, True),
        ({"unheardOf": 1}, False),
        ({"plugins": {"filter": {"enabled": [{"name": "Unheard"}]}}}, False),
    ],
)
def test_beyond_the_tables_the_binary_is_the_judge(monkeypatch, profile, valid):
    monkeypatch.setattr(launch_options, "newest_complete", lambda: 33)
    config = HEADER | {"clientConnection": {"kubeconfig": "/nowhere/scheduler.conf"}, "profiles": [profile]}

    def validate(*options):
        return schedpatch(
            "validate", "-", "--kube-version=1.34", "--json", *options, stdin=dump(config), status=None
        )

    assert validate().json["valid"] is None
    judged = validate("--scheduler", scheduler_binary(NEWEST))
    assert judged.json["valid"] is valid and ("nheard" in said(judged, "scheduler-rejects")) != valid


def test_a_client_that_needs_discovery_lists_a_plugins_kinds_in_memory(tmp_path):
    """kubectl finds and decodes them as a plugin's untyped client does."""
    with serving(Cluster({})) as server:
        options = [f"--server={server}", f"--cache-dir={tmp_path}", "--kubeconfig=/dev/null", "-o=json"]
        run = subprocess.run(
            [kubectl_binary(), "get", "podgroups.v1alpha1.scheduling.x-k8s.io", "-A", *options],
            capture_output=True,
            text=True,
        )
    assert run.returncode == 0 and json.loads(run.stdout)["items"] == [], run.stderr

"""Kubernetes 1.35 and later, as their source describes them."""

import json

import pytest

from schedpatch.config.checks.api_server import check_shared_gates
from schedpatch.config.documents import load
from schedpatch.config.tables import access, plugins
from schedpatch.config.tables.versions import Dialect
from schedpatch.model import KubeVersion, Source
from schedpatch.operations.change import services
from schedpatch.verify import extenders
from tests.support.cases import said
from tests.support.samples import FIXTURES, schedpatch

RATIO = {"shape": [{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}]}
HEADER = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
RKE2_MANIFEST = "/var/lib/rancher/rke2/agent/pod-manifests/kube-scheduler.yaml"


def args(plugin, **values):
    return {"pluginConfig": [{"name": plugin, "args": values}]}


def enabling(point, *names):
    return {"plugins": {point: {"enabled": [{"name": name} for name in names]}}}


def validate(minor, profile, *options):
    config = HEADER | {"clientConnection": {"kubeconfig": "/nowhere/scheduler.conf"}, "profiles": [profile]}
    return schedpatch(
        "validate", "-", f"--kube-version=1.{minor}", *options, stdin=json.dumps(config), status=None
    )


@pytest.mark.parametrize(
    ("minor", "profile", "valid"),
    [
        (
            35,
            args(
                "NodeResourcesFit",
                scoringStrategy={"type": "MostAllocated", "requestedToCapacityRatio": RATIO},
            ),
            True,
        ),
        (
            36,
            args(
                "NodeResourcesFit",
                scoringStrategy={"type": "MostAllocated", "requestedToCapacityRatio": RATIO},
            ),
            False,
        ),
        (36, args("VolumeBinding", **RATIO), False),
        (37, args("VolumeBinding", **RATIO), None),
        (35, args("DynamicResources", bindingTimeout="5m"), False),
        (36, args("DynamicResources", bindingTimeout="5m"), True),
        (36, args("DynamicResources", bindingTimeout="10ms"), False),
        (35, enabling("filter", "ImageLocality"), False),
        (36, enabling("filter", "ImageLocality"), False),
        (37, enabling("filter", "ImageLocality"), None),
        (36, enabling("filter", "Unheard"), False),
        (36, {"unheardOf": 1}, False),
        (38, {"unheardOf": 1}, None),
        (35, enabling("reserve", "GangScheduling"), True),
        (36, enabling("reserve", "GangScheduling"), False),
        (36, enabling("placementScore", "NodeResourcesFit"), True),
        (36, enabling("placementGenerate", "TopologyPlacementGenerator", "Unheard"), False),
        (40, {"percentageOfNodesToScore": 101}, False),
    ],
)
def test_validate_is_right_or_says_that_it_does_not_know(minor, profile, valid):
    assert validate(minor, profile, "--json").json["valid"] is valid
    run = validate(minor, profile)
    assert (run.status, "would start" in run.stdout) == (int(valid is False), valid is True)
    assert ("is not known whether" in run.stdout) == (valid is None)


def test_the_defaults_of_1_35_are_those_that_its_scheduler_wrote():
    file = FIXTURES / "configs/defaults-1.35.4.yaml"
    dumped = load(Source("", file.read_text()))["profiles"][0]["plugins"]["multiPoint"]["enabled"]
    known = {
        name
        for name, each in plugins.IN_TREE.items()
        if Dialect(35, "v1") in each.versions and 35 in each.default
    }
    assert {each["name"] for each in dumped} == known
    run = schedpatch("validate", file, "--kube-version=1.35", "--json", status=None)
    assert {each["code"] for each in run.json["findings"] if each["severity"] == "error"} == {
        "missing-file"
    }  # Its kubeconfig.


def test_a_new_default_plugin_needs_its_prefilter():
    profile = {"plugins": {"preFilter": {"disabled": [{"name": "NodeDeclaredFeatures"}]}}}
    assert "unprepared-plugin" in validate(36, profile, "--json").codes


@pytest.mark.parametrize(
    ("minor", "argument", "severity", "words"),
    [
        (35, "no-such-flag=1", "error", "has no flag"),
        (34, "min-compatibility-version=1.33", "error", "1.35 has it"),
        (35, "min-compatibility-version=1.33", None, ""),
        (36, "tls-curve-preferences=23", None, ""),
        (37, "no-such-flag=1", "warning", "is not known"),
        (39, "no-such-flag=1", "warning", "is not known"),
        (39, "v=2", None, ""),
        (35, "feature-gates=GangScheduling=true", "error", "GenericWorkload is off"),
        (
            36,
            "feature-gates=DRAResourceClaimDeviceStatus=false",
            "error",
            "needed by DRADeviceBindingConditions",
        ),
        (36, "feature-gates=DRASchedulerFilterTimeout=false", None, ""),
    ],
)
def test_flags_and_gates(sample, minor, argument, severity, words):
    options = (f"--kube-version=1.{minor}", "--scheduler-arg", argument, "--json")
    run = sample("kubeadm-1.34").run("plan", *options, status=2 if severity == "error" else 0)
    found = [each for each in run.json["findings"] if each["where"].startswith("--scheduler-arg")]
    assert [each["severity"] for each in found] == [severity] * bool(severity)
    assert all(words in f"{each['message']} {each['remedy']}" for each in found)


@pytest.mark.parametrize("name", ["k3s-no-args", "rke2"])
@pytest.mark.parametrize(
    ("gate", "version", "is_kept"),
    [
        ("SchedulerPopFromBackoffQ", "1.35", True),
        ("SchedulerPopFromBackoffQ", "1.37", True),
        ("ComponentSLIs", "1.35", False),
    ],
)
def test_an_upgrade_keeps_a_gate_that_is_still_alive(sample, name, gate, version, is_kept):
    node = sample(name)
    node.options = []
    node.run(
        "apply",
        "--kube-version=1.33",
        f"--scheduler-arg=feature-gates={gate}=true",
        "--method=drop-in" if name != "rke2" else "--json",
    )
    node.run("prestart", f"--kube-version={version}")
    drop_in = node.read(f"/etc/rancher/{name.partition('-')[0]}/config.yaml.d/zz-schedpatch.yaml")
    assert (gate in drop_in) == is_kept


def test_from_1_35_the_scheduler_needs_the_device_api():
    groups = [{rule.group for rule in access.stock_rules(KubeVersion(minor))} for minor in (34, 35)]
    assert groups[1] - groups[0] == {"resource.k8s.io"}


@pytest.mark.parametrize(("minor", "severity"), [(29, "error"), (30, "warning")])
def test_from_1_30_pods_are_bound_without_an_ignorable_binder(minor, severity):
    found = extenders.as_finding({"bindVerb": "bind", "ignorable": True}, "down", KubeVersion(minor))
    assert (found.severity, "bound without it" in found.message) == (severity, minor >= 30)


@pytest.mark.parametrize("has_binary", [True, False])
def test_rke2_is_managed_while_its_manifest_is_deleted(sample, tmp_path, has_binary):
    node = sample("rke2")
    node.write("/etc/tls/ca.crt", "")
    before = node.snapshot()
    node.run("apply", "--extender=mine=https://127.0.0.1:9", "--set=mine.tlsConfig.caFile=/etc/tls/ca.crt")
    node.path(RKE2_MANIFEST).unlink()
    if has_binary:
        node.write("/usr/local/bin/rke2", "\0v1.33.5+rke2r1\0")
    killed = node.snapshot()

    node.run("prestart")
    assert node.snapshot() == killed
    assert node.run("status", "--json").json["patches"]
    assert "rke2-server" in said(node.run("doctor", "--json"), "no-manifest")
    node.run("uninstall")
    assert node.snapshot().keys() - {"/usr/local/bin", "/usr/local/bin/rke2"} == before.keys() - {
        RKE2_MANIFEST,
        "/usr/local/bin",
        "/usr/local/bin/rke2",
    }


@pytest.mark.parametrize("endpoint", ["litestream://bucket", "memory://"])
def test_a_k3s_with_a_local_datastore_holds_no_election(sample, endpoint):
    node = sample("k3s-no-args")
    node.write("/etc/rancher/k3s/config.yaml", f"datastore-endpoint: {endpoint}\n")
    assert "leaderElect: false" in node.run("plan", "--scoring=pack").stdout


@pytest.mark.parametrize(
    ("name", "namespace", "is_closed"),
    [
        ("rke2-rancher-cis-selinux", "kube-system", True),
        ("rke2-rancher-cis-selinux", "storage", False),
        ("rke2", "default", False),
    ],
)
def test_a_namespace_that_the_cis_profile_closes_is_warned_of(
    sample, monkeypatch, name, namespace, is_closed
):
    monkeypatch.setattr(
        services, "_cluster_ips", lambda session, node, hosts: dict.fromkeys(hosts, "10.43.0.9")
    )
    run = sample(name).run("plan", f"--extender=csi=http://csi.{namespace}.svc:80", "--json")
    assert ("network-policy" in run.codes) == is_closed


def test_validate_takes_the_gate_that_it_advises():
    gate = "--scheduler-arg=feature-gates=DRADeviceBindingConditions=true"
    assert validate(35, args("DynamicResources", bindingTimeout="5m"), gate, "--json").json["valid"]


@pytest.mark.parametrize(("minor", "severity"), [(34, "warning"), (36, "error")])
def test_all_alpha_gates_at_once_are_held_against_the_api_server(minor, severity):
    found = check_shared_gates({"feature-gates": "AllAlpha=true"}, {}, minor, "")
    assert severity in {each.severity for each in found}

import json

import pytest

from schedpatch.config import documents
from schedpatch.model import Source
from tests.support.samples import CONFIG, schedpatch

CSI = ("--extender", "csi")
BY_NAME = ("--extender", "csi=http://csi.storage.svc:8889")


def render(form, version, *patches, status=0):
    return schedpatch("render", *patches, "--format", form, "--kube-version", version, status=status)


def objects(text):
    return [documents.load(Source("", part)) for part in text.split("\n---\n")]


@pytest.mark.parametrize(
    ("version", "api", "extra_args"),
    [("1.30", "v1beta3", {"config": CONFIG}), ("1.31", "v1beta4", [{"name": "config", "value": CONFIG}])],
)
def test_kubeadms_settings_suit_the_version(version, api, extra_args):
    [settings] = objects(render("kubeadm", version, *CSI).stdout)
    assert settings["apiVersion"] == f"kubeadm.k8s.io/{api}"
    assert settings["scheduler"]["extraArgs"] == extra_args


def test_kubespray_gets_inventory_variables():
    run = render("kubespray", "1.33", *CSI, "--scoring", "most-allocated", "--scheduler-arg", "v=4")
    [variables] = objects(run.stdout)
    assert variables["kube_scheduler_extenders"][0]["filterVerb"] == "filter"
    assert variables["kube_scheduler_profiles"][0]["schedulerName"] == "default-scheduler"
    assert variables["kube_kubeadm_scheduler_extra_args"] == {"v": "4"}


def test_kubespray_gets_the_two_timings_that_its_template_writes_as_their_own_variables(tmp_path):
    (tmp_path / "slow.yaml").write_text(
        "leaderElection: {leaseDuration: 60s, renewDeadline: 40s, retryPeriod: 5s}"
    )
    [variables] = objects(render("kubespray", "1.33", "-f", tmp_path / "slow.yaml").stdout)
    assert variables == {
        "kube_scheduler_leader_elect_lease_duration": "60s",
        "kube_scheduler_leader_elect_renew_deadline": "40s",
        "kube_scheduler_leader_elect_extra_opts": {"leaderElect": True, "retryPeriod": "5s"},
    }


@pytest.mark.parametrize("version", ["1.25", "1.33"])
def test_kops_gets_a_file_asset_with_its_kubeconfig(version):
    [asset] = objects(render("kops", version, *CSI).stdout)[0]["spec"]["fileAssets"]
    assert (asset["path"], asset["roles"]) == (
        "/var/lib/kube-scheduler/config.yaml",
        ["ControlPlane", "Master"],
    )
    assert "kubeconfig: /var/lib/kube-scheduler/kubeconfig\n" in asset["content"]


def test_openshift_up_to_4_9_gets_a_policy():
    configmap, scheduler = objects(render("openshift", "1.22", *CSI).stdout)
    assert scheduler["spec"]["policy"]["name"] == configmap["metadata"]["name"]
    [extender] = json.loads(configmap["data"]["policy.cfg"])["extenders"]
    assert (extender["enableHttps"], extender["httpTimeout"]) == (False, 900_000_000)


def test_the_secondary_scheduler_does_not_contend_with_the_clusters_own():
    configmap, _ = objects(render("openshift", "1.23", *BY_NAME, "--scoring", "most-allocated").stdout)
    [config] = objects(configmap["data"]["config.yaml"])
    assert [profile["schedulerName"] for profile in config["profiles"]] == ["schedpatch-scheduler"]
    assert config["leaderElection"] == {"leaderElect": False}
    assert "clientConnection" not in config


@pytest.mark.parametrize(("release", "ending"), [("4.9", "1.22"), ("4.17", "1.30")])
def test_apply_on_openshift_prints_the_render_line(sample, release, ending):
    node = sample("openshift")
    node.write("/etc/os-release", f'OPENSHIFT_VERSION="{release}"\n')
    line = f"schedpatch render --extender csi --format openshift --kube-version {ending} | oc apply -f -"
    assert line in node.run("apply", *CSI, status=2).stderr


def test_the_extenders_format_says_what_it_leaves_out():
    run = render("extenders", "1.33", *CSI, "--scoring", "most-allocated")
    assert list(objects(run.stdout)[0]) == ["extenders"]
    assert "leaves out profiles" in run.stderr


@pytest.mark.parametrize(
    ("distro", "kubeconfig"),
    [("k3s", "/var/lib/rancher/k3s/server/cred/scheduler.kubeconfig"), ("talos", None)],
)
def test_a_config_names_its_distros_kubeconfig(distro, kubeconfig):
    [config] = objects(render("config", "1.33", *CSI, "--distro", distro).stdout)
    assert config.get("clientConnection", {}).get("kubeconfig") == kubeconfig


@pytest.mark.parametrize(
    ("form", "version", "options", "reason"),
    [
        ("openshift", "1.33", CSI, "pod network"),
        ("openshift", "1.33", ("--extender", "csi=http://[::1]:8889"), "pod network"),
        ("openshift", "1.33", ("--extender", "csi=http://localhost:8889"), "pod network"),
        ("openshift", "1.29", BY_NAME, "--image"),
        ("openshift", "1.22", BY_NAME, "cluster DNS"),
        ("kops", "1.33", ("--scheduler-arg", "v=4"), "the flag --v"),
        ("kops", "1.17", CSI, "Policy file"),
        ("kubeadm", "1.33", ("--image", "example.test/scheduler:1"), "another scheduler image"),
        ("kubespray", "1.33", ("--scheduler-arg", "vmodule={{a}}"), "Ansible"),
        ("kops", "1.33", (*CSI, "--distro", "k3s"), "not for k3s"),
        ("extenders", "1.33", ("--scoring", "most-allocated"), "no extender"),
        ("helm", "1.33", CSI, "kubespray"),
    ],
)
def test_what_a_format_cannot_say_is_refused(form, version, options, reason):
    run = render(form, version, *options, status=2)
    assert (run.stdout, reason in run.stderr) == ("", True)

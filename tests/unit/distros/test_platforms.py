"""Each platform's own form."""

import json

import pytest

from schedpatch import api
from schedpatch.config.documents import load, plain
from schedpatch.config.documents.parser import parse
from schedpatch.model import Source
from tests.support.cases import CASES
from tests.support.samples import schedpatch

MOST = "--scoring=most-allocated"
WEIGHTS = (
    "profiles: [{pluginConfig: [{name: NodeResourcesFit, "
    "args: {scoringStrategy: {resources: [{name: %s}]}}}]}]"
)


def render(name, *options, version="1.34", **expectations):
    return schedpatch("render", f"--format={name}", f"--kube-version={version}", *options, **expectations)


def documents(name, *options):
    return [plain(each.value) for each in parse(Source("", render(name, *options).stdout))]


@pytest.mark.parametrize("name", [each for each in api.formats() if each != "gke"])
def test_validate_accepts_every_format(name):
    version = "1.18" if name == "policy" else "1.34"
    patches = [MOST] if name in ("eks", "aks") else ["--extender=mine=http://10.0.0.1:80"]
    text = render(name, *patches, version=version).stdout
    assert schedpatch("validate", "-", f"--kube-version={version}", "--json", stdin=text).json["valid"]
    if "holds no scheduler config" not in text:
        again = schedpatch("render", "-f-", f"--kube-version={version}", stdin=text).stdout
        assert ("MostAllocated" if patches == [MOST] else "10.0.0.1") in again


def test_talos_has_two_forms():
    [new], [old] = (documents(name, MOST, "--scheduler-arg=v=2") for name in ("talos", "talos-legacy"))
    assert (new.pop("apiVersion"), new.pop("kind")) == ("v1alpha1", "KubeSchedulerConfig")
    assert new == old["cluster"]["scheduler"] and new["extraArgs"] == {"v": "2"}
    assert "clientConnection" not in new["config"]


@pytest.mark.parametrize(
    ("name", "kubeconfig"),
    [
        ("k0s", "/var/lib/k0s/pki/scheduler.conf"),
        ("microk8s", "/var/snap/microk8s/current/credentials/scheduler.config"),
        ("rke1", "/etc/kubernetes/ssl/kubecfg-kube-scheduler.yaml"),
    ],
)
def test_a_config_for_a_host_process_repeats_the_flags_that_it_cancels(name, kubeconfig):
    mine = ("-f", CASES / "other-distro-render/mine.yaml")
    for config in (documents(name, *mine)[0], documents("config", f"--distro={name}", *mine)[0]):
        assert (config["clientConnection"]["kubeconfig"], config["enableProfiling"]) == (kubeconfig, False)


def test_the_settings_name_the_file_that_holds_the_config():
    assert documents("k0s", MOST)[1]["spec"]["scheduler"]["extraArgs"] == {
        "config": "/etc/k0s/scheduler.yaml"
    }
    assert (
        "# --config=${SNAP_DATA}/args/scheduler.yaml\n# --v=2\n"
        in render("microk8s", "--scheduler-arg=v=2").stdout
    )

    spec = documents("cluster-api", MOST)[0]["spec"]["kubeadmConfigSpec"]
    scheduler, path = spec["clusterConfiguration"]["scheduler"], spec["files"][0]["path"]
    assert scheduler["extraArgs"] == [{"name": "config", "value": path}]
    assert path.startswith(scheduler["extraVolumes"][0]["mountPath"])

    cluster = documents("kind", MOST)[1]
    patch = load(Source("", cluster["kubeadmConfigPatches"][0]))
    assert "apiVersion" not in patch and patch["scheduler"]["extraArgs"] == {"config": path}
    assert (
        cluster["nodes"][0]["extraMounts"][0]["containerPath"]
        == patch["scheduler"]["extraVolumes"][0]["hostPath"]
    )


def test_eks_gets_json_alone():
    run = schedpatch(
        "render", "--distro=eks", "--kube-version=1.31", MOST, "-f-", stdin=WEIGHTS % "nvidia.com/gpu"
    )
    strategy = {"type": "MostAllocated", "resources": [{"name": "nvidia.com/gpu", "weight": 1}]}
    assert json.loads(run.stdout) == {"nodeResourcesFit": {"scoringStrategy": strategy}}
    assert "--kube-scheduler-config" in run.stderr


@pytest.mark.parametrize(
    ("name", "given", "lacking"),
    [
        ("eks", "--scoring=pack", "PodTopologySpread"),
        ("eks", "--extender=csi", "extenders"),
        ("eks", "--spread=rack", "defaultConstraints"),
        ("eks", "percentageOfNodesToScore: 5", "percentageOfNodesToScore"),
        ("eks", "profiles: [{schedulerName: batch}]", "the profile batch"),
        ("eks", WEIGHTS % "amd.com/gpu", "amd.com/gpu"),
        ("eks", "--scheduler-arg=v=2", "--v"),
        ("aks", "--extender=csi", "extenders"),
        ("aks", "profiles: [{schedulerName: aks-system}]", "aks-system"),
        ("aks", "--image=example.test/scheduler:1", "image"),
        ("gke", "--scoring=pack", "--autoscaling-profile optimize-utilization"),
        ("talos", "--extender=hami", "/etc/schedpatch/hami/ca.crt"),
        ("talos", "--scheduler-arg=authorization-kubeconfig=/k", "--authorization-kubeconfig"),
        ("k0s", "--extender=stork", "cluster DNS"),
        ("k0s", "--mount=/a:/b", "/b"),
        ("microk8s", "--scheduler-arg=vmodule=$HOME=1", "--vmodule"),
        ("kind", "--image=example.test/scheduler:1", "image"),
        (
            "cluster-api",
            json.dumps({"profiles": [{"schedulerName": f"{'p' * 50}{n}"} for n in range(200)]}),
            "10,240",
        ),
    ],
    ids=lambda each: each[:30],
)
def test_what_a_platform_cannot_express_is_refused_by_name(name, given, lacking):
    options = [given] if given.startswith("--") else ["-f-", MOST]
    run = render(name, *options, stdin=given, status=2)
    assert lacking in run.stderr and run.stdout == ""


@pytest.mark.parametrize(("name", "version"), [("eks", "1.30"), ("aks", "1.32")])
def test_a_version_without_the_setting_is_refused(name, version):
    assert "from Kubernetes" in render(name, MOST, version=version, status=2).stderr

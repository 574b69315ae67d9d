"""Bad input gets exit 2, one clear message, and no change."""

import pytest

from tests.support.samples import MANIFEST, schedpatch

HEADER = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"


def refused(node, *arguments, stdin=None):
    before = node.snapshot(state=True)
    run = node.run("apply", *arguments, status=2, stdin=stdin)
    assert node.snapshot(state=True) == before
    assert (run.stdout, run.stderr.count("error:")) == ("", 1), run.output
    return run.stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--extender", "cis"], "csi"),
        (["--extender", "csi=localhost:8889"], "http://"),
        (["--extender", "csi=http://127.0.0.1:99999"], "URL"),
        (["--extender", "csi", "--extender", "csi=http://127.0.0.1:1"], "2 different patches are called csi"),
        (["--extender", "gpushare", "--extender", "elastic-gpu=http://127.0.0.1:1"], "elastic-gpu"),
        (["--scheduler-arg", "config=/x"], "-f"),
        (["--scheduler-arg", "kube-api-qps=9"], "kube-api-qps"),
        (["--scoring", "most"], "most-allocated"),
        (["-f", "/no/such/file.yaml"], "/no/such/file.yaml: cannot be read"),
        (["-f", "/"], "cannot be read"),
        (["-f", "/dev/zero"], "/dev/zero"),
        (["--kube-version", "4.16"], "OpenShift 4.N"),
        (["--distro", "debian"], "kubeadm"),
        (["--extender", "csi", "--kube-version", "1.22"], "image is 1.34.0"),
        (["--timeout", "nan"], "not a number"),
        (["--distro", "k3s"], "found no k3s control plane"),
        (["--extender", "csi", "--method", "drop-in"], "Leave --method out"),
    ],
)
def test_bad_options(sample, arguments, said):
    assert said in refused(sample("kubeadm-1.34"), *arguments)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("profiles:\n  pluginConfig: []\n", "standard input:3"),
        ("---\napiVersion: v1\nkind: Pod\n", "Pod"),
        (
            "profiles: [{plugins: {score: {enabled: [{name: BalancedAllocation}]}}}]",
            "NodeResourcesBalancedAllocation",
        ),
        ("profiles: [{pluginConfig: [{name: NodeResourceFit, args: {}}]}]", "NodeResourcesFit"),
    ],
)
def test_bad_files(sample, text, said):
    assert said in refused(sample("kubeadm-1.34"), "-f", "-", stdin=HEADER + text)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (None, "manifest is missing"),
        ("", "is empty"),
        ("kind: Pod\n  metadata: [", f"{MANIFEST}:2"),
        ("- a list", "not a Pod"),
        ("kind: Pod\nmetadata: {name: x}\nspec: {containers: 3}", "spec.containers must be a list"),
        (b"\xff\x00\x01", "UTF-8"),
    ],
)
def test_bad_manifests(sample, content, said):
    node = sample("kubeadm-1.34")
    node.path(MANIFEST).unlink() if content is None else node.write(MANIFEST, content)
    assert said in refused(node, "--extender", "csi")
    assert said in node.run("doctor", status=1).stdout


def test_a_worker_node(sample):
    node = sample("kubespray")
    node.path(MANIFEST).unlink()
    node.path("/etc/kubernetes/scheduler.conf").unlink()
    assert "worker node" in refused(node, "--extender", "csi")


@pytest.mark.parametrize("name", ["kube-scheduler.yaml.orig", "backup", "a.json"])
def test_a_second_file_with_the_same_pod(sample, name):
    node = sample("kubeadm-1.34")
    node.write(f"/etc/kubernetes/manifests/{name}", node.read(MANIFEST))
    assert f"/etc/kubernetes/manifests/{name}" in refused(node, "--extender", "csi", "--force")


def test_a_scratch_root_is_never_taken_for_the_running_system(sample):
    node = sample("kubeadm-1.34")
    assert "--offline" in schedpatch("apply", "--extender", "csi", "--root", node.root, status=2).stderr


def test_a_refusal_as_json(sample):
    result = sample("kubeadm-1.34").run("apply", "--extender", "cis", "--json", status=2).json
    assert (result["schemaVersion"], result["exitCode"], result["changed"], result["verified"]) == (
        1,
        2,
        False,
        False,
    )
    assert result["findings"][0]["code"] == "unknown-preset"

"""`render --from-node`, and the file for kubeadm's patches folder."""

import pytest
import yaml

import schedpatch as api
from tests.support import installers
from tests.support.samples import CONFIG, schedpatch

PATCHES = ("--format=kubeadm-patches", "--kube-version=1.34")


@pytest.mark.parametrize("adopts", [True, False])
def test_it_is_the_config_in_force_with_the_base(sample, adopts):
    node = sample("kubespray")
    node.run("apply", "--extender=csi")
    if adopts:
        node.run("adopt")
    assert node.run("render", "--from-node").stdout == node.read(CONFIG)

    result = api.render(from_node=True, root=node.root, offline=True, format="kubespray")
    variables = yaml.safe_load(result.text)
    assert variables["kube_scheduler_extenders"] == yaml.safe_load(node.read(CONFIG))["extenders"]
    assert node.run("render", "--from-node", "--format=kubespray", "--json").json["text"] == result.text


def test_further_patches_are_added_and_nothing_is_written(sample):
    node = sample("kubeadm-1.34")
    node.run("apply", "--extender=csi")
    before = node.snapshot(state=True)
    text = node.run("render", "--from-node", "--scoring=pack", "--set=csi.weight=9").stdout
    assert "MostAllocated" in text and "weight: 9" in text and node.snapshot(state=True) == before
    assert node.run("render", "--from-node", "--format=kops", "--json", status=2).codes == ["bad-format"]


def test_what_the_bases_own_wiring_provides_is_carried(sample):
    node = sample("kubeadm-1.34")
    installers.intel(node)
    assert (
        "--format kubeadm-patches" in node.run("render", "--from-node", "--format=kubeadm", status=2).stderr
    )

    spec = yaml.safe_load(node.run("render", "--from-node", *PATCHES).stdout)["spec"]
    sources = {each["name"]: each["hostPath"]["path"] for each in spec["volumes"]}
    mounts = {each["mountPath"]: sources[each["name"]] for each in spec["containers"][0]["volumeMounts"]}
    assert mounts["/host/certs/client.key"] == "/etc/certs/client.key"
    assert spec["dnsPolicy"] == "ClusterFirstWithHostNet"


def test_another_binary_takes_a_json_patch():
    text = schedpatch("render", *PATCHES, "--image=example.test/load:1", "--binary=/load").stdout
    assert "+json.yaml" in text
    assert yaml.safe_load(text)[-1] == {
        "op": "replace",
        "path": "/spec/containers/0/command/0",
        "value": "/load",
    }


def test_uninstall_keeps_a_config_that_the_patches_folder_names(sample):
    node = sample("kubeadm-1.34")
    node.run("apply", "--extender=csi")
    node.write(
        "/etc/kubernetes/patches/kube-scheduler.yaml", node.run("render", "--from-node", *PATCHES).stdout
    )
    assert "config-kept" in node.run("uninstall", "--json").codes and node.path(CONFIG).exists()


def test_without_a_node_it_needs_a_version():
    assert "--from-node" in schedpatch("render", "--extender=csi", status=2).stderr

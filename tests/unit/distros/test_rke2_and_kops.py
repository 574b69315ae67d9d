import shutil

import pytest

from schedpatch.config import documents
from schedpatch.model import Source
from tests.support.samples import STATE

MANIFEST = "/var/lib/rancher/rke2/agent/pod-manifests/kube-scheduler.yaml"
CONFIG = "/var/lib/rancher/rke2/schedpatch/config.yaml"
DROP_IN = "/etc/rancher/rke2/config.yaml.d/zz-schedpatch.yaml"
KOPS_MANIFEST = "/etc/kubernetes/manifests/kube-scheduler.manifest"
CSI = ("--extender", "csi")


def loaded(node, path):
    return documents.load(Source(path, node.read(path)))


def args(node, manifest=MANIFEST):
    return loaded(node, manifest)["spec"]["containers"][0]["args"]


def regenerate(node, stock, *flags):
    """As RKE2 would from the drop-in: our flags, a mount for the one file, and none of our annotations."""
    pod = documents.load(Source("", stock))
    container = pod["spec"]["containers"][0]
    container["args"] += [f"--config={CONFIG}", *flags]
    container["volumeMounts"].append({"mountPath": CONFIG, "name": "file9", "readOnly": True})
    pod["spec"]["volumes"].append({"hostPath": {"path": CONFIG, "type": "File"}, "name": "file9"})
    pod["metadata"]["uid"] = "f" * 32
    node.write(MANIFEST, documents.dump(pod))


def tls_patch(node):
    node.write("/etc/ca.crt", "")
    entry = {"urlPrefix": "https://10.0.0.9", "filterVerb": "filter", "tlsConfig": {"caFile": "/etc/ca.crt"}}
    node.write("/tls.yaml", documents.dump({"extenders": [entry]}))
    return "-f", node.path("/tls.yaml")


def test_rke2_loses_its_uid_and_gains_a_drop_in_that_appends(sample):
    node = sample("rke2")
    node.run("apply", *tls_patch(node), "--scheduler-arg", "v=4")
    assert "uid" not in loaded(node, MANIFEST)["metadata"]
    keys = {key: sorted(items) for key, items in loaded(node, DROP_IN).items()}
    assert keys == {
        "kube-scheduler-arg+": [f"config={CONFIG}", "v=4"],
        "kube-scheduler-extra-mount+": ["/etc/ca.crt:/etc/ca.crt:ro"],
    }


@pytest.mark.parametrize("state_lost", [False, True])
@pytest.mark.parametrize("name", ["rke2", "rke2-rancher-cis-selinux"])
def test_a_regenerated_manifest_is_in_sync_and_can_be_unwired(sample, name, state_lost):
    node = sample(name)
    stock, spec, before = node.read(MANIFEST), loaded(node, MANIFEST)["spec"], node.snapshot()
    node.run("apply", *CSI, "--scheduler-arg", "v=4")
    regenerate(node, stock, "--v=4")
    node.run("status")
    if state_lost:
        shutil.rmtree(node.path(STATE))
    node.run("uninstall")
    assert loaded(node, MANIFEST)["spec"] == spec
    assert "uid" not in loaded(node, MANIFEST)["metadata"]
    files = {path: each for path, each in node.snapshot().items() if each and path != MANIFEST}
    assert files == {path: each for path, each in before.items() if each and path != MANIFEST}


def test_uninstall_after_regeneration_brings_back_built_in_flags_and_the_upgraded_image(sample):
    node = sample("rke2")
    stock, flags = node.read(MANIFEST), args(node)
    image = loaded(node, MANIFEST)["spec"]["containers"][0]["image"]
    node.run("apply", "--scheduler-arg", "bind-address=0.0.0.0", "--image", "example.test/mine:1")
    regenerate(node, stock.replace("=127.0.0.1", "=0.0.0.0").replace(image, "example.test/mine:1"))
    upgraded = image.replace("v1.33.5", "v1.33.6")
    node.write(MANIFEST.replace("kube-scheduler", "kube-apiserver"), stock.replace(image, upgraded))
    node.run("uninstall")
    assert args(node) == flags
    assert loaded(node, MANIFEST)["spec"]["containers"][0]["image"] == upgraded


def test_a_config_change_after_regeneration_restarts_the_pod(sample):
    node = sample("rke2")
    stock = node.read(MANIFEST)
    node.run("apply", *CSI)
    regenerate(node, stock)
    node.run("apply", "--scoring", "most-allocated")
    assert "uid" not in loaded(node, MANIFEST)["metadata"]
    assert args(node).count(f"--config={CONFIG}") == 1


def test_a_base_named_since_rke2_last_started_is_merged(sample):
    node = sample("rke2")
    header = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
    node.write("/etc/mine.yaml", f"{header}parallelism: 8\n")
    node.write("/etc/rancher/rke2/config.yaml", "kube-scheduler-arg: config=/etc/mine.yaml\n")
    node.run("apply", *CSI)
    assert loaded(node, CONFIG)["parallelism"] == 8


def test_what_rke2_could_not_regenerate_is_refused(sample):
    old, new = sample("rke2-v1.23-command-only"), sample("rke2")
    assert "mount-unsupported" in old.run("apply", *tls_patch(old), "--json", status=2).codes
    by_name = ("--extender", "csi=http://csi.storage.svc:8889")
    assert "dns-unsupported" in new.run("apply", *by_name, "--json", status=2).codes


def test_kops_flags_go_after_the_wrapped_binary(sample):
    node = sample("kops")
    wrapper = args(node, KOPS_MANIFEST)[:3]
    node.run("apply", "--scheduler-arg", "vmodule=a=4")
    assert args(node, KOPS_MANIFEST)[:3] == wrapper
    assert wrapper[-1] == "/usr/local/bin/kube-scheduler"
    assert "--vmodule=a=4" in args(node, KOPS_MANIFEST)


def test_a_policy_configmap_that_cannot_be_read_is_refused_by_name(sample):
    node = sample("kops")
    node.replace(
        KOPS_MANIFEST, "    - --config=", "    - --policy-configmap=scheduler-policy\n    - --config="
    )
    assert "ConfigMap kube-system/scheduler-policy" in node.run("apply", status=2).stderr


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("acme/scheduler:1", "index.docker.io/acme/scheduler:1"),
        ("sched", "index.docker.io/library/sched:latest"),
    ],
)
def test_rke2_writing_an_image_name_in_full_is_no_drift_and_is_undone(sample, given, written):
    node = sample("rke2")
    stock = node.read(MANIFEST)
    image = loaded(node, MANIFEST)["spec"]["containers"][0]["image"]
    node.run("apply", "--image", given)
    regenerate(node, stock.replace(image, written))

    assert node.run("status", "--json").json["inSync"]
    node.run("uninstall")
    assert loaded(node, MANIFEST)["spec"]["containers"][0]["image"] == image


def test_kops_rolls_an_image_back(sample):
    node = sample("kops")
    node.run("apply", *CSI)
    before = node.snapshot()
    node.run("apply", "--image", "example.test/s:1", "--scoring", "most-allocated")
    node.run("rollback")
    assert node.snapshot() == before

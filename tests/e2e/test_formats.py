"""The lasting forms, given to the real kubeadm and a real API server."""

import json
import re

import pytest

from schedpatch.config import documents
from schedpatch.model import Source
from tests.lab.binaries import scheduler_binary, server_binary
from tests.lab.errors import wait_until
from tests.lab.kubeadm import KUBEADM_CONFIG, SCHEDULER_MANIFEST
from tests.support import samples
from tests.support.live import extender_is_called, schedpatch

PATCHES = ("--extender", "csi", "--scheduler-arg", "v=3")
OPERATOR = "openshift-secondary-scheduler-operator"


@pytest.fixture(scope="module")
def node(booted):
    """The tests run in order, each on what the last one left."""
    return booted


@pytest.fixture(scope="module")
def openshift_api(node):
    node.kubectl("create", "--filename=-", input=(samples.FIXTURES / "crds/openshift.yaml").read_text())
    node.kubectl("wait", "--for=condition=Established", "--timeout=120s", "crd", "--all")
    for namespace in ("openshift-config", OPERATOR):
        node.kubectl("create", "namespace", namespace)
    yield node
    node.kubectl("delete", "crd", "--all")
    for namespace in ("openshift-config", OPERATOR):
        node.kubectl("delete", "namespace", namespace, "--wait=false")


def render(form, version, *patches):
    return samples.schedpatch("render", *patches, "--format", form, "--kube-version", version).stdout


def get(node, *what):
    return json.loads(node.kubectl("get", *what, "--output=json").stdout)


def with_settings(node, **by_kind):
    """The node's kubeadm settings, with these merged in."""
    current = node.run(["kubeadm", "config", "migrate", f"--old-config={KUBEADM_CONFIG}"]).stdout
    parts = [documents.load(Source("", part)) for part in current.split("---\n")]
    merged = (part | by_kind.get(part["kind"], {}) for part in parts if part)
    return "---\n".join(map(documents.dump, merged))


def test_the_manifest_that_kubeadm_generates_from_the_form_is_already_wired(node):
    schedpatch(node, "apply", *PATCHES)
    form = {"scheduler": documents.load(Source("", render("kubeadm", node.version, *PATCHES)))["scheduler"]}
    node.write("/root/kubeadm.yaml", with_settings(node, ClusterConfiguration=form))
    old = node.scheduler_pid()
    node.run("kubeadm init phase control-plane scheduler --config /root/kubeadm.yaml")
    assert "schedpatch.io" not in node.read(SCHEDULER_MANIFEST)
    wait_until(lambda: node.scheduler_pid() not in (None, old), "kubeadm's scheduler", timeout=180)

    assert extender_is_called(node)
    again = schedpatch(node, "apply", *PATCHES, "--json").json
    assert (again["changed"], again["verified"]) == (False, True)


@pytest.mark.parametrize("kind", ["strategic", "json"])
def test_kubeadms_patches_folder_carries_what_its_settings_cannot(node, kind):
    image, binary = f"localhost/{kind}:1", "/usr/local/bin/kube-scheduler" if kind == "strategic" else "/load"
    node.put(scheduler_binary(node.version), "/root/kube-scheduler")
    node.load_image(image, {binary: "/root/kube-scheduler"})
    node.write("/etc/load/policy", "the plugin's own")
    custom = [
        f"--image={image}",
        "--mount=/etc/load:/policies",
        *(["--binary=/load"] if kind == "json" else []),
    ]
    change = schedpatch(node, "apply", *PATCHES, *custom, "--extender=open-local", "--json").json
    assert change["verified"]

    form = schedpatch(node, "render", "--from-node", "--format=kubeadm-patches").stdout
    node.write(saved := re.search(r"Save as (\S+),", form)[1], form)
    old = schedpatch(node, "status", "--json", status=None).json["pid"]
    settings = with_settings(node, InitConfiguration={"patches": {"directory": "/etc/kubernetes/patches"}})
    node.write("/root/with-patches.yaml", settings)
    node.run("kubeadm init phase control-plane scheduler --config /root/with-patches.yaml")
    manifest = node.read(SCHEDULER_MANIFEST)
    assert "schedpatch.io" not in manifest and "ClusterFirstWithHostNet" in manifest

    def new_scheduler():
        status = schedpatch(node, "status", "--json", status=None).json
        return status if status["healthy"] and status["pid"] != old else None

    status = wait_until(new_scheduler, "kubeadm's scheduler", timeout=180, interval=1)
    assert status["inSync"] and status["loaded"] and extender_is_called(node)
    assert node.read(f"/proc/{status['pid']}/root/policies/policy") == "the plugin's own"
    assert not schedpatch(node, "apply", "--json").json["changed"]

    # As an upgrade without the folder would. Otherwise the image would count as the node's own.
    node.run(f"rm {saved} && kubeadm init phase control-plane scheduler --config {KUBEADM_CONFIG}")
    schedpatch(node, "uninstall")


def test_an_older_kubeadm_takes_the_older_form(node, sample):
    older = sample("kubeadm-1.29")
    older.run("apply", *PATCHES)
    node.put(server_binary("kubeadm", "1.29.4"), "/root/older/kubeadm")
    node.write(
        "/root/older/kubeadm.yaml",
        render("kubeadm", "1.29.4", *PATCHES)
        + "kubernetesVersion: v1.29.4\n---\napiVersion: kubeadm.k8s.io/v1beta3\nkind: InitConfiguration\n"
        + f"localAPIEndpoint: {{advertiseAddress: {node.address}}}\n",
    )
    node.run(
        "cd /root/older && ./kubeadm init phase control-plane scheduler --config kubeadm.yaml --dry-run",
        env={"KUBEADM_INIT_DRYRUN_DIR": "/root/older"},
    )
    older.write(samples.MANIFEST, node.run("cat $(find /root/older -name kube-scheduler.yaml)").stdout)
    assert not older.run("apply", *PATCHES, "--json").json["changed"]


def test_the_api_server_accepts_the_policy_objects_and_keeps_other_settings(openshift_api):
    node = openshift_api
    stock = {
        "apiVersion": "config.openshift.io/v1",
        "kind": "Scheduler",
        "metadata": {"name": "cluster"},
        "spec": {"mastersSchedulable": True, "policy": {"name": ""}},
    }
    node.kubectl("create", "--filename=-", input=json.dumps(stock))
    objects = render("openshift", "1.22", "--extender", "csi")
    node.kubectl("apply", "--validate=strict", "--filename=-", input=objects)

    spec = get(node, "schedulers.config.openshift.io/cluster")["spec"]
    assert spec["mastersSchedulable"]
    policy = get(node, "configmap", spec["policy"]["name"], "--namespace=openshift-config")["data"]
    assert json.loads(policy["policy.cfg"])["extenders"][0]["urlPrefix"] == "http://127.0.0.1:8889"


def test_the_api_server_accepts_the_secondary_scheduler(openshift_api):
    node = openshift_api
    objects = render("openshift", "1.33", "--extender", "csi=http://csi.storage.svc:8889")
    node.kubectl("apply", "--validate=strict", "--filename=-", input=objects)

    spec = get(node, "secondaryscheduler/cluster", f"--namespace={OPERATOR}")["spec"]
    config = get(node, "configmap", spec["schedulerConfig"], f"--namespace={OPERATOR}")["data"]
    assert "csi.storage.svc" in config["config.yaml"]

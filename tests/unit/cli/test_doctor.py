"""`doctor` on nodes that people have broken by hand, and the commands that it gives."""

import json

import pytest

from tests.support.samples import CONFIG, FIXTURES, MANIFEST

THEIRS = "/etc/kubernetes/theirs.yaml"
POLICY = "/opt/k8s/cfg/sched_policy.json"
OUR_POLICY = "/etc/kubernetes/schedpatch/policy.json"
POLICY_TEXT = json.dumps(
    {
        "kind": "Policy",
        "apiVersion": "v1",
        "priorities": [{"name": "MostRequestedPriority", "weight": 1}],
        "extenders": [{"urlPrefix": "http://127.0.0.1:8889", "filterVerb": "filter"}],
    }
)
LOG = "/var/log/pods/kube-system_kube-scheduler-cp_0123456789abcdef0123456789abcdef/kube-scheduler/0.log"


def add_flag(node, flag):
    node.replace(MANIFEST, "    - --leader-elect=true\n", f"    - --leader-elect=true\n    - {flag}\n")


def mount(node, path, name="theirs", kind="File"):
    node.replace(
        MANIFEST, "    volumeMounts:\n", f"    volumeMounts:\n    - {{name: {name}, mountPath: {path}}}\n"
    )
    node.replace(
        MANIFEST,
        "  volumes:\n",
        f"  volumes:\n  - {{name: {name}, hostPath: {{path: {path}, type: {kind}}}}}\n",
    )


def configure(node, text):
    node.write(THEIRS, text)
    add_flag(node, f"--config={THEIRS}")
    mount(node, THEIRS)


def remedies(node, status=1):
    return {
        each["code"]: each["remedy"] for each in node.run("doctor", "--json", status=status).json["findings"]
    }


@pytest.mark.parametrize("name", ["kubeadm-1.17", "kubeadm-1.34", "kubespray", "kops", "rke2", "k3s"])
def test_a_sound_node_has_no_faults_patched_or_not(sample, name):
    node = sample(name)
    assert remedies(node, status=0) == {}
    node.run("apply", "--extender", "csi")
    assert set(remedies(node, status=0)) <= {"no-prestart"}


def test_a_config_from_another_versions_guide_is_mended_by_a_bare_apply(sample):
    node = sample("kubeadm-1.29")
    configure(node, "apiVersion: kubescheduler.config.k8s.io/v1beta1\nkind: KubeSchedulerConfiguration\n")
    assert "schedpatch apply" in remedies(node)["api-version"]
    node.run("apply")
    assert remedies(node, status=0) == {}
    assert "kubeconfig: /etc/kubernetes/scheduler.conf" in node.read(CONFIG)


def test_plugins_that_the_image_lacks_and_access_that_the_log_says_was_refused(sample):
    node = sample("kubeadm-1.29")
    configure(node, (FIXTURES / "configs/network-aware.yaml").read_text())
    refusal = 'cannot list resource "appgroups" in API group "appgroup.diktyo.x-k8s.io"'
    node.write(LOG, f"2026-01-01T00:00:00Z stderr F E0101 is forbidden: {refusal} at the cluster scope\n")
    said = node.run("doctor", status=1).stdout
    assert "NodeResourcesBalancedAllocation" in said
    assert "may not list appgroups.appgroup.diktyo.x-k8s.io" in said
    assert "kubectl create clusterrole" in said


def test_the_last_runs_fatal_error_is_quoted(sample):
    node = sample("kubeadm-1.34")
    error = '"command failed" err="bind: address already in use"'
    node.write(LOG, f"2026-01-01T00:00:00Z stderr F E0101 00:00:00.0 1 run.go:72] {error}\n")
    assert "ss -ltnp" in remedies(node)["crashed"]


@pytest.mark.parametrize(
    ("volume", "code"),
    [
        (None, "not-mounted"),
        (("sched_policy", "File"), "volume-name"),
        (("policy", "DirectoryOrCreate"), "volume-type"),
    ],
)
def test_a_policy_that_never_reaches_an_old_scheduler(sample, volume, code):
    node = sample("kubeadm-1.17")
    node.replace(MANIFEST, ":v1.17.0", "-amd64:v1.8.2")
    node.write(POLICY, POLICY_TEXT)
    add_flag(node, f"--policy-config-file={POLICY}")
    if volume:
        mount(node, POLICY, *volume)
    broken = node.read(MANIFEST)
    assert code in remedies(node)

    node.run("apply", "-f", node.path(POLICY))
    assert remedies(node, status=0) == {}
    assert f"- --policy-config-file={OUR_POLICY}\n" in node.read(MANIFEST)
    assert "--config" not in node.read(MANIFEST)
    assert json.loads(node.read(OUR_POLICY))["priorities"] == [{"name": "MostRequestedPriority", "weight": 1}]
    node.run("uninstall")
    assert node.read(MANIFEST) == broken


def test_a_folder_where_the_policy_should_be(sample, tmp_path):
    node = sample("kubeadm-1.20")
    node.path(POLICY).mkdir(parents=True)
    add_flag(node, f"--policy-config-file={POLICY}")
    mount(node, POLICY, kind="DirectoryOrCreate")
    assert "apply with -f" in remedies(node)["config-missing"]
    node.run("apply", "-f", "-", stdin=POLICY_TEXT)
    assert "--policy-config-file" not in node.read(MANIFEST).replace('"policy-config-file"', "")
    assert "NodeResourcesMostAllocated" in node.read(CONFIG)


def test_policy_flags_left_behind_by_an_upgrade_are_migrated(sample):
    node = sample("kubeadm-1.23")
    node.write(POLICY, POLICY_TEXT)
    add_flag(node, f"--policy-config-file={POLICY}")
    mount(node, POLICY)
    assert "schedpatch apply" in remedies(node)["dead-flag"]
    node.run("apply")
    assert remedies(node, status=0) == {}
    assert "type: MostAllocated" in node.read(CONFIG)


def test_a_policy_configmap_that_cannot_be_read_is_refused_by_name(sample):
    node = sample("kubeadm-1.23")
    add_flag(node, "--policy-configmap=scheduler-policy")
    assert "ConfigMap kube-system/scheduler-policy" in node.run("apply", "--extender", "csi", status=2).stderr


def test_a_repeated_config_and_a_shadowing_backup(sample):
    node = sample("kubespray")
    node.write(f"{MANIFEST}.bak", node.read(MANIFEST))
    node.replace(MANIFEST, "    - kube-scheduler\n", f"    - kube-scheduler\n    - --config={THEIRS}\n")
    found = remedies(node)
    assert f"schedpatch apply -f {THEIRS}" in found["repeated-config"]
    assert "Move it out" in found["shadowed"]


def test_a_repair_outlasts_its_last_patch_and_a_full_uninstall_warns(sample):
    node = sample("kubeadm-1.29")
    configure(node, "apiVersion: kubescheduler.config.k8s.io/v1beta1\nkind: KubeSchedulerConfiguration\n")
    node.run("apply", "--extender", "csi")
    node.run("uninstall", "CSI")
    assert remedies(node, status=0) == {}
    assert "extenders" not in node.read(CONFIG)
    assert node.run("uninstall", "--json").codes == ["base-broken"]


def test_the_image_that_it_suggests_is_for_the_nodes_version(sample):
    node = sample("kubeadm-1.20")
    head = "apiVersion: kubescheduler.config.k8s.io/v1alpha2\nkind: KubeSchedulerConfiguration\n"
    configure(node, head + "profiles: [{plugins: {permit: {enabled: [{name: Coscheduling}]}}}]")
    assert "kube-scheduler:v0.20." in remedies(node)["unknown-plugin"]


def test_it_does_not_advise_an_apply_that_would_be_refused(sample):
    node, unit = sample("k3s-no-args"), "/etc/systemd/system/k3s.service"
    node.replace(unit, "    server \\\n", "    server --kube-scheduler-arg=address=0.0.0.0 \\\n")
    remedy = remedies(node)["dead-flag"]
    assert "schedpatch apply" not in remedy and unit in remedy and remedy.endswith("Remove it.")


def test_a_policy_with_a_priority_that_is_gone_is_migrated_as_it_says(sample):
    node = sample("kubeadm-1.23")
    node.write(
        POLICY, POLICY_TEXT.replace("1}]", '1}, {"name": "NodePreferAvoidPodsPriority", "weight": 9}]')
    )
    add_flag(node, f"--policy-config-file={POLICY}")
    mount(node, POLICY)
    assert "Run `schedpatch apply --root" in remedies(node)["dead-flag"]
    assert "dropped" in node.run("apply", "--json").codes
    assert remedies(node, status=0).keys() <= {"dropped"} and "MostAllocated" in node.read(CONFIG)


@pytest.mark.parametrize(("extra", "status"), [("", 0), ("noSuchField: 1\n", 1)])
def test_without_a_version_it_finds_what_holds_on_all_and_says_what_it_left(sample, extra, status):
    node = sample("k3s-no-args")
    node.options = []
    node.write("/etc/rancher/k3s/config.yaml", f"kube-scheduler-arg: config={THEIRS}")
    node.write(
        THEIRS,
        "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
        f"clientConnection: {{kubeconfig: /var/lib/rancher/k3s/server/cred/scheduler.kubeconfig}}\n{extra}",
    )
    said = node.run("doctor", status=status).stdout
    assert "version is not known" in said and "No known fault" not in said
    assert ("noSuchField" in said) == bool(extra)

"""The main job on a real kubeadm node."""

import json
import re

import pytest

from tests.lab import KUBEADM_CONFIG, SCHEDULER_MANIFEST, wait_until
from tests.support.live import await_repair, configz, extender_is_called, schedpatch
from tests.support.samples import CONFIG

CRASHES = ("--scheduler-arg", "tls-cert-file=/etc/hostname")


def stamps(node):
    return node.run("find /etc/kubernetes /var/lib/schedpatch -type f -printf '%p %i %T@\n' | sort").stdout


def extender_file(node, name, **settings):
    node.write(f"/root/{name}.json", json.dumps({"extenders": [{"filterVerb": "filter", **settings}]}))
    return f"/root/{name}.json"


def test_apply_gets_the_extender_called_and_uninstall_takes_it_back(node):
    stock = node.read_bytes(SCHEDULER_MANIFEST)
    assert not extender_is_called(node)

    first = schedpatch(node, "apply", "--extender", "csi", "--json").json
    assert (first["changed"], first["verified"], first["unverified"]) == (True, True, [])
    assert extender_is_called(node)
    status = schedpatch(node, "status", "--json").json
    assert (status["healthy"], status["loaded"], status["inEffect"]) == (True, True, True)
    assert schedpatch(node, "doctor", "--json").codes == []

    pid, files = node.scheduler_pid(), stamps(node)
    second = schedpatch(node, "apply", "--extender", "csi", "--json").json
    assert (second["changed"], second["verified"]) == (False, True)
    assert (node.scheduler_pid(), stamps(node)) == (pid, files)

    assert "Verified" in schedpatch(node, "uninstall").stdout
    assert node.read_bytes(SCHEDULER_MANIFEST) == stock
    assert not extender_is_called(node)

    # Straight back again, to a pod whose uid the kubelet has only just finished with.
    schedpatch(node, "apply", "--extender", "csi")
    assert extender_is_called(node)


def test_a_change_that_crashes_is_rolled_back_with_the_schedulers_own_error(node):
    stock = node.read_bytes(SCHEDULER_MANIFEST)
    # An hour's timeout would outlast the test if the crash were not noticed by itself.
    run = schedpatch(node, "apply", "--extender", "csi", *CRASHES, "--timeout", 3600, status=3)
    assert "missing filename for serving cert" in run.stderr
    assert node.read_bytes(SCHEDULER_MANIFEST) == stock
    assert not node.exists(CONFIG)
    assert not extender_is_called(node)
    assert schedpatch(node, "history", "--json").json["revisions"][-1]["outcome"] == "rolled-back"


def test_a_new_weight_restarts_the_scheduler_once_and_rollback_undoes_it(node):
    def apply(weight):
        url = "http://127.0.0.1:8889"
        schedpatch(
            node,
            "apply",
            "-f",
            extender_file(node, "mine", urlPrefix=url, prioritizeVerb="prioritize", weight=weight),
        )

    def starts():
        log = node.run("journalctl -u containerd -o cat").stdout
        return len(re.findall(r"ContainerMetadata\{Name:kube-scheduler,.* returns container id", log))

    apply(1)
    before = starts()
    apply(7)
    assert starts() == before + 1
    assert '"weight":7' in configz(node).lower()
    schedpatch(node, "rollback")
    assert '"weight":7' not in configz(node).lower()


def test_scoring_shows_in_configz_beside_an_existing_config(node):
    node.start_extender(8890)
    stock, base = node.read(SCHEDULER_MANIFEST), "/etc/kubernetes/site.yaml"
    theirs = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": "/etc/kubernetes/scheduler.conf"},
        "profiles": [{"schedulerName": "default-scheduler"}, {"schedulerName": "batch"}],
        "extenders": [{"urlPrefix": "http://127.0.0.1:8890", "filterVerb": "filter", "ignorable": True}],
    }
    node.write(base, json.dumps(theirs))
    wired = (
        stock.replace("    - kube-scheduler\n", f"    - kube-scheduler\n    - --config\n    - {base}\n")
        .replace("    volumeMounts:\n", f"    volumeMounts:\n    - {{name: site, mountPath: {base}}}\n")
        .replace("  volumes:\n", f"  volumes:\n  - {{name: site, hostPath: {{path: {base}}}}}\n")
    )
    node.write(SCHEDULER_MANIFEST, wired)
    wait_until(lambda: extender_is_called(node, 8890), "their extender", timeout=120)
    node.run(["touch", "-d", "+1 minute", base])
    assert "config-stale" in schedpatch(node, "doctor", "--json", status=1).codes

    schedpatch(node, "apply", "--extender", "csi", "--scoring", "most-allocated")
    pod = node.bind_pod(spec={"schedulerName": "batch"})
    assert pod in node.extender_calls(8889)
    assert pod in node.extender_calls(8890)
    assert '"MostAllocated"' in configz(node)
    assert json.loads(node.read(base)) == theirs

    schedpatch(node, "uninstall")
    assert node.read(SCHEDULER_MANIFEST) == wired
    restore(node, stock)


def restore(node, stock):
    pid = node.scheduler_pid()
    node.write(SCHEDULER_MANIFEST, stock)
    wait_until(lambda: node.scheduler_pid() not in (pid, None), "the stock scheduler", timeout=120)
    node.bind_pod()


def test_an_extenders_tls_files_are_mounted(node):
    extender = node.start_extender(8891, tls=True, client_certificate=True)
    tls = {"caFile": extender.ca_file, "certFile": extender.cert_file, "keyFile": extender.key_file}
    file = extender_file(node, "tls", urlPrefix=extender.url, enableHTTPS=True, tlsConfig=tls)
    assert schedpatch(node, "apply", "-f", file, "--json").codes == []
    assert extender_is_called(node, 8891)


def test_another_image_must_be_on_the_node_before_the_old_scheduler_stops(node):
    pid = node.scheduler_pid()
    assert (
        "image-missing"
        in schedpatch(node, "apply", "--image", "localhost:1/absent:1", "--json", status=2).codes
    )
    assert node.scheduler_pid() == pid

    node.run("ctr -n k8s.io images tag registry.k8s.io/kube-scheduler:v1.34.3 example.test/custom:1")
    assert schedpatch(node, "apply", "--image", "example.test/custom:1", "--json").json["verified"]
    assert "image: example.test/custom:1\n" in node.read(SCHEDULER_MANIFEST)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--scheduler-arg", "bogus=1"], "has no flag --bogus"),
        (["--scheduler-arg", "bogus=1", "--force"], "unknown flag: --bogus"),
        (["--scheduler-arg", "feature-gates=NoSuchGate=true"], "NoSuchGate"),
        (["--extender", "csi", "--kube-version", "1.25"], "the scheduler's image is 1.34.3"),
        (["--extender", "csi", "--root", "/tmp"], "is not the running system"),
    ],
)
def test_what_the_node_would_reject_is_refused_with_no_restart(node, arguments, said):
    pid, files = node.scheduler_pid(), stamps(node)
    assert said in schedpatch(node, "apply", *arguments, status=2).stderr
    assert (node.scheduler_pid(), stamps(node)) == (pid, files)


def test_an_ordinary_user_is_told_to_use_sudo(node):
    result = node.run(
        "setpriv --reuid 65534 --regid 65534 --clear-groups schedpatch apply --extender csi", check=False
    )
    assert (result.returncode, "sudo" in result.stderr) == (2, True)


def test_a_stray_copy_of_the_manifest_is_refused_by_name(node):
    stray = f"{SCHEDULER_MANIFEST}.orig"
    # Or the kubelet would act on the copy.
    node.run(["systemctl", "kill", "--signal=STOP", "--kill-whom=main", "kubelet"])
    try:
        node.run(["cp", SCHEDULER_MANIFEST, stray])
        assert stray in schedpatch(node, "apply", "--extender", "csi", status=2).stderr
        assert stray in schedpatch(node, "doctor", status=1).stdout
    finally:
        node.run(["mv", stray, "/root"])
        node.run(["systemctl", "restart", "kubelet"])


def test_extenders_that_do_not_answer_are_reported_before_any_change(node):
    node.start_extender(8892, "hangs")
    hangs = schedpatch(node, "plan", "--extender", "slow=http://127.0.0.1:8892").stderr
    assert "warning: the extender at http://127.0.0.1:8892 does not answer: no answer within" in hangs
    assert (
        "does not resolve: no Service kube-system/open-local"
        in schedpatch(node, "plan", "--extender", "open-local").stderr
    )

    blocker = extender_file(node, "blocker", urlPrefix="http://127.0.0.1:8892")
    assert schedpatch(node, "apply", "-f", blocker, "--json", status=2).codes == ["extender-blocks"]
    assert schedpatch(node, "plan", "-f", blocker, "--force", "--json").json["wouldChange"]


def test_a_plugins_crds_and_access_are_checked_first_and_its_rbac_is_rendered(node):
    node.write("/root/gangs.yaml", "profiles: [{plugins: {permit: {enabled: [{name: Coscheduling}]}}}]")
    patches = [
        "-f",
        "/root/gangs.yaml",
        "--image",
        "registry.k8s.io/scheduler-plugins/kube-scheduler:v0.34.7",
    ]
    assert {"rbac-missing", "crd-missing"} <= set(
        schedpatch(node, "plan", *patches, "--json", status=2).codes
    )

    rbac = schedpatch(node, "render", *patches, "--kube-version", "1.34", "--format", "rbac").stdout
    node.kubectl("apply", "-f", "-", input=rbac)
    codes = schedpatch(node, "plan", *patches, "--json", status=2).codes
    assert ("rbac-missing" in codes, "crd-missing" in codes) == (False, True)


def test_a_missing_rule_is_named_although_healthz_is_200(node):
    role = json.loads(node.kubectl("get", "clusterrole", "system:kube-scheduler", "-o", "json").stdout)
    fewer = [rule for rule in role["rules"] if "poddisruptionbudgets" not in rule["resources"]]

    def set_rules(rules):
        node.kubectl(
            "patch",
            "clusterrole",
            "system:kube-scheduler",
            "--type=merge",
            "-p",
            json.dumps({"rules": rules}),
        )

    set_rules(fewer)
    try:
        assert node.run("curl -fsSk https://127.0.0.1:10259/healthz").stdout == "ok"
        for command in ("status", "doctor"):
            assert (
                "may not list, watch poddisruptionbudgets.policy"
                in schedpatch(node, command, status=1).stdout
            )
        assert "poddisruptionbudgets" in schedpatch(node, "apply", "--extender", "csi", status=2).stderr
        assert (
            "poddisruptionbudgets"
            in schedpatch(node, "apply", "--extender", "csi", "--force", status=3).stderr
        )

        [finding] = schedpatch(node, "doctor", "--json", status=1).json["findings"]
        node.run(finding["remedy"])
        schedpatch(node, "status")
    finally:
        set_rules(role["rules"])


def test_clearing_a_pods_leftovers_removes_only_exited_containers(node):
    uid = node.run(f"grep -om1 'pods/[0-9a-f]*' /proc/{node.scheduler_pid()}/mountinfo").stdout.strip()[5:]
    selector = f'labels."io.kubernetes.pod.uid"=={uid},labels."io.cri-containerd.kind"==container'

    def containers():
        return len(node.run(["ctr", "-n", "k8s.io", "containers", "list", "-q", selector]).stdout.split())

    crashed = node.scheduler_pid()
    node.run(["kill", str(crashed)])
    wait_until(lambda: node.scheduler_pid() not in (crashed, None), "the kubelet to restart it", timeout=180)
    wait_until(lambda: containers() == 2, "one exited container and one running")
    running = node.scheduler_pid()
    call = "from schedpatch.wiring.staticpod.cri import remove_exited; "
    call += f"remove_exited('/run/containerd/containerd.sock', ['{uid}'])"
    node.run(["/opt/schedpatch/bin/python", "-c", call])
    assert (containers(), node.scheduler_pid()) == (1, running)
    node.bind_pod()


def test_the_patches_come_back_after_kubeadm_and_uninstall_keeps_what_it_wrote(booted):
    schedpatch(booted, "apply", "--extender", "csi")
    booted.run(
        "ctr -n k8s.io images tag registry.k8s.io/kube-scheduler:v1.34.3 "
        "registry.k8s.io/kube-scheduler:v1.34.9"
    )
    booted.write("/root/upgrade.yaml", booted.read(KUBEADM_CONFIG).replace("v1.34.3", "v1.34.9"))
    regenerate = "kubeadm init phase control-plane scheduler --config /root/upgrade.yaml >&2"
    upgraded = booted.run(f"{regenerate} && cat {SCHEDULER_MANIFEST}").stdout
    assert CONFIG not in upgraded

    await_repair(booted)
    assert extender_is_called(booted) and schedpatch(booted, "status", "--json").json["inEffect"]

    schedpatch(booted, "uninstall")
    assert booted.read(SCHEDULER_MANIFEST) == upgraded
    assert "kube-scheduler:v1.34.9" in upgraded
    assert not booted.exists(CONFIG)
    assert not booted.run("systemctl list-units --plain --no-legend 'schedpatch-*.path'").stdout

"""Nodes as people leave them."""

import pytest

from schedpatch.wiring import logs
from tests.support.cases import CASES, overlaid, said
from tests.support.samples import CONFIG, MANIFEST, commands_in, schedpatch

API_SERVER = "/etc/kubernetes/manifests/kube-apiserver.yaml"
DRA = "feature-gates=DynamicResourceAllocation=true"
K3S = "/etc/rancher/k3s"
ARG = "kube-scheduler-arg: [v=3]\n"
KLOG = "E0304 09:12:41.120869       1 reflector.go:138] "


def doctor(node, status=1):
    return node.run("doctor", "--json", status=status)


def with_flags(node, *flags):
    node.replace(
        MANIFEST, "- kube-scheduler\n", "- kube-scheduler\n" + "".join(f"    - --{each}\n" for each in flags)
    )
    return node


def test_a_kind_that_the_api_server_lacks(sample):
    found = said(doctor(overlaid(sample("kubeadm-1.20"), "api-not-served")), "api-not-served")
    assert all(word in found for word in ("CSIStorageCapacity", "feature gate", "minor version"))


def test_newer_schedulers_quote_that_error_and_one_that_passed_is_no_fault():
    error = (
        KLOG + '"Unhandled Error" err="failed to list *v1beta1.DeviceClass: '
        'the server could not find the requested resource"'
    )
    assert logs.unserved_kinds([error]) == ["v1beta1.DeviceClass"]
    assert (
        logs.unserved_kinds(
            [error, KLOG + "attempting to acquire leader lease kube-system/kube-scheduler..."]
        )
        == []
    )


def test_a_bare_last_line_is_why_an_old_scheduler_exited(sample):
    assert "ss -ltnp" in said(doctor(overlaid(sample("kubeadm-1.20"), "old-fatal-line")), "crashed")
    assert logs.ends_fatally([KLOG, "stat /etc/rancher/rke2/scheduler.conf: no such file or directory"])
    for ordinary in (
        "Trace[12]: [1s] END",
        " >",
        "2026/03/04 09:12:41 http: TLS handshake error",
        "leaderelection lost",
        "--------Configuration File Contents End Here--------",
    ):
        assert not logs.ends_fatally([KLOG, ordinary])


@pytest.mark.parametrize("was_noted", [True, False], ids=["today", "by-0.2.0"])
def test_a_base_wired_into_rke2s_manifest_by_hand_outlasts_its_restarts(sample, was_noted):
    node = overlaid(sample("rke2-v1.23-command-only"), "base-lost-rke2")
    node.run("apply", "--extender=csi")
    if not was_noted:
        node.replace(
            "/var/lib/schedpatch/revisions/1/revision.json", '"is_unwired": true', '"is_unwired": false'
        )
    node.write(
        "/var/lib/rancher/rke2/agent/pod-manifests/kube-scheduler.yaml",
        (CASES / "base-lost-rke2/after-restart.yaml").read_text(),
    )
    for command in (["prestart"], ["apply"], ["apply", "--scoring=most-allocated"]):
        node.run(*command)
        assert "night-batch" in node.read("/var/lib/rancher/rke2/schedpatch/config.yaml")


def test_a_gate_that_the_api_server_lacks(sample):
    node = overlaid(sample("kubeadm-1.32"), "gate-mismatch")
    assert "does nothing without" in said(
        node.run("plan", "-f", CASES / "gate-mismatch/claims.yaml", "--json"), "feature-gate"
    )
    assert "error" in said(node.run("apply", "--scheduler-arg", DRA, "--json", status=2), "gate-mismatch")
    node.run("apply", "--scheduler-arg", DRA, "--force")
    assert "resource.k8s.io" in said(doctor(node), "gate-mismatch")

    node.replace(API_SERVER, "- kube-apiserver\n", f"- kube-apiserver\n    - --{DRA}\n")
    assert "does not serve" in said(doctor(node), "gate-mismatch")
    node.replace(
        API_SERVER,
        "- kube-apiserver\n",
        "- kube-apiserver\n    - --runtime-config=resource.k8s.io/v1beta1=true\n",
    )
    assert doctor(node, 0).codes == []
    node.run("uninstall")
    assert "warning" in said(doctor(node, 0), "gate-mismatch")


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"config.yml": ARG}, "reads only"),
        ({"config.yaml.d/10-mine.conf": ARG}, "reads only"),
        ({"config.d/mine.yaml": ARG}, "reads only"),
        ({"config.yaml": ARG + "kube-scheduler-arg: [bind-address=0.0.0.0]"}, "replaced by the second"),
        ({"config.yaml": "kube-scheduler-args: [v=3]"}, "Write kube-scheduler-arg."),
        ({"config.yaml": "kube_scheduler_arg: [v=3]"}, "Write kube-scheduler-arg."),
        ({"config.yaml": f"server:\n  {ARG}"}, "indented"),
        (
            {"config.yaml": ARG, "config.yaml.d/b.yaml": "kube-scheduler-arg: [bind-address=0.0.0.0]"},
            "kube-scheduler-arg+",
        ),
        ({"config.yaml": ARG, "config.yaml.d/b.yaml": "kube-scheduler-arg+: [bind-address=0.0.0.0]"}, None),
        ({"config.yaml": ARG, "config.yaml.d/b.yaml": "kube-scheduler-arg: [v=4]"}, None),
        ({"config.yaml.bak": ARG, "config.yaml.d/a.yaml~": ARG, "config.yaml.20260102": ARG}, None),
        (
            {
                "config.yaml": ARG + "kube-apiserver-arg: [v=1]\netcd-snapshot-schedule-cron: a\n",
                "config.yml": ARG,
            },
            None,
        ),
    ],
)
@pytest.mark.parametrize("name", ["k3s-no-args", "rke2"])
def test_a_setting_that_the_server_does_not_read(sample, name, files, words):
    node = sample(name)
    for path, text in files.items():
        node.write(f"/etc/rancher/{name.partition('-')[0]}/{path}", text)
    found = said(doctor(node, None), "setting-unread")
    assert words in found if words else found == ""


def test_the_wrong_ending_on_k3s(sample):
    assert f"{K3S}/config.yml" in said(
        doctor(overlaid(sample("k3s-no-args"), "k3s-wrong-file")), "setting-unread"
    )


def test_a_kubeconfig_that_is_not_mounted_or_not_there(sample):
    node, path = overlaid(sample("kubeadm-1.29"), "kubeconfig-missing"), "/etc/site/via-balancer.conf"
    content = node.read(path)
    assert path in said(doctor(node), "not-mounted")
    node.path(path).unlink()
    assert path in said(doctor(node), "file-missing")
    assert path in said(node.run("apply", "--json", "--scoring=pack", status=2), "file-missing")
    node.write(path, content)
    node.run("apply", "--scoring=pack")
    assert f"mountPath: {path}" in node.read(MANIFEST) and doctor(node, 0).codes == []


def test_a_dead_lock_in_a_flag_is_found_and_changed(sample):
    node = overlaid(sample("kubeadm-1.29"), "lease-flags")
    schedpatch(*commands_in(doctor(node))[0])
    assert "- --leader-elect-resource-lock=leases" in node.read(MANIFEST) and doctor(node, 0).codes == []


def test_lease_flags_are_judged_with_or_without_a_config(sample):
    node = with_flags(sample("kubeadm-1.29"), "leader-elect-renew-deadline=40s")
    assert "--leader-elect-renew-deadline" in said(doctor(node), "lease-timing")
    node.run("apply", "--scoring=pack", status=2)
    refused = node.run("plan", "--scheduler-arg=leader-elect-lease-duration=60s", status=2).stderr
    assert "overrides the config from 1.22" in refused

    old = with_flags(sample("kubeadm-1.20"), "leader-elect-lease-duration=60s")
    old.run("apply", "--scoring=pack")
    assert doctor(old, 0).codes == []
    old.replace(CONFIG, "leaseDuration: 60s", "leaseDuration: 20s")
    assert "cancelled by --config" in said(doctor(old), "leader-election")


def test_a_plugins_file_is_named_with_the_way_to_mount_it(sample):
    node = overlaid(sample("kubeadm-1.32"), "plugin-file")
    run = node.run("apply", "--image=example.test/power-scheduler:2", "-f", CASES / "plugin-file/power.yaml")
    assert "not-mounted" not in schedpatch(*commands_in(run)[-1], "--json").codes
    assert "mountPath: /opt/power/racks.csv" in node.read(MANIFEST)

"""Flags and feature gates that a version lacks, and the files that flags name."""

import pytest

from schedpatch.config.checks.launch import check_flags
from schedpatch.model import KubeVersion
from tests.support.samples import MANIFEST
from tests.unit.cli.test_doctor import add_flag, remedies

CSI = ("--extender", "csi")


@pytest.mark.parametrize(
    ("minor", "gate", "verdict"),
    [
        (23, "TTLAfterFinished=true", None),
        (23, "TTLAfterFinished=false", "cannot be false"),
        (25, "TTLAfterFinished=true", "no longer has"),
        (27, "TTLAfterFinished=true", "no longer has"),
        (40, "TTLAfterFinished=true", "no longer has"),
        (27, "MinDomainsInPodTopologySpread=false", None),
        (31, "MinDomainsInPodTopologySpread=true", "was not checked"),
        (23, "MinDomainsInPodTopologySpread=true", "Kubernetes 1.24 has it"),
        (29, "MinDomainInPodTopologySpread=true", "Did you mean MinDomainsInPodTopologySpread?"),
        (34, "kube:DRASchedulerFilterTimeout=true", None),
        (35, "ComponentSLIs=true", "no longer has"),
        (35, "DynamicResourceAllocation=false", "cannot be false"),
        (36, "DRASchedulerFilterTimeout=false", None),
        (37, "DRASchedulerFilterTimeout=true", None),
        (37, "DRASchedulerFilterTimeout=false", "was not checked"),
        (37, "GenericWorkload=false", None),
        (37, "SchedulerQueueingHints=true", "no longer has"),
        (37, "NodeDeclaredFeatures=false", "cannot be false"),
        (38, "DRASchedulerFilterTimeout=true", "was not checked"),
        (34, "DRASchedulerFilterTimeout", "is neither true nor false"),
        (36, "Unheard=true", "has no feature gate"),
        (37, "Unheard=true", "was not checked"),
    ],
)
def test_a_gate_is_judged_by_the_nearest_versions_that_were_measured(minor, gate, verdict):
    found = check_flags({"feature-gates": gate}, KubeVersion(minor), None, "")
    assert [verdict in f"{each.message} {each.remedy}" for each in found] == [True] * bool(verdict)


def test_a_custom_build_may_have_flags_and_gates_of_its_own():
    found = check_flags({"own": "1", "feature-gates": "Own=true"}, KubeVersion(34), "example.test/s:1", "")
    assert [each.code for each in found] == ["gate-unchecked", "not-checked"]


def test_the_check_before_an_upgrade_names_a_gate_of_the_nodes_own(sample):
    node = sample("kubeadm-1.23")
    add_flag(node, "--feature-gates=TTLAfterFinished=true")
    node.run("plan", *CSI)
    assert "TTLAfterFinished" in node.run("plan", *CSI, "--kube-version", "1.25", status=2).stderr


def test_an_unknown_flag_is_named_with_what_was_meant(sample):
    node = sample("kubeadm-1.23")
    assert "--tls-min-version?" in node.run("apply", "--scheduler-arg", "tls-minversion=1", status=2).stderr
    add_flag(node, "--config-file=/etc/s.yaml")
    assert remedies(node) == {"unknown-flag": "Did you mean --config?"}
    assert "unknown-flag" in node.run("apply", *CSI, "--json", status=2).codes


def test_a_flag_that_was_forced_stays_forced(sample):
    node = sample("kubeadm-1.34")
    node.run("apply", "--scheduler-arg", "backported=1", "--force")
    node.run("status")
    node.run("apply", *CSI)


def test_a_file_that_the_nodes_own_flag_names_is_reported_and_mounted(sample):
    node = sample("kubeadm-1.34")
    add_flag(node, "--tls-cert-file=/etc/s.crt")
    assert list(remedies(node)) == ["file-missing"]
    node.write("/etc/s.crt", "")
    stock = node.read(MANIFEST)
    assert list(remedies(node)) == ["not-mounted"]

    assert "not-mounted" in node.run("apply", *CSI, "--json").codes
    assert remedies(node, status=0) == {} and not node.run("apply", "--json").json["changed"]
    assert "base-broken" in node.run("uninstall", "--json").codes and node.read(MANIFEST) == stock


@pytest.mark.parametrize("name", ["kubeadm-1.34", "kops", "rke2", "k3s"])
def test_a_file_that_a_patchs_flag_names_must_exist_and_is_mounted(sample, name):
    node, option = sample(name), ("--scheduler-arg", "client-ca-file=/etc/s.crt")
    assert "file-missing" in node.run("apply", *option, "--json", status=2).codes
    node.write("/etc/s.crt", "")
    before = node.snapshot()
    node.run("apply", *option)
    assert (
        set(remedies(node, status=0)) <= {"no-prestart"} and not node.run("apply", "--json").json["changed"]
    )
    node.run("uninstall")
    assert node.snapshot() == before


@pytest.mark.parametrize(
    ("flag", "word"), [("-profiling=false", "-profiling"), ("--profiling\n    - 'no'", "no")]
)
def test_a_word_that_the_scheduler_takes_for_no_flag_is_named(sample, flag, word):
    node = sample("kubeadm-1.34")
    add_flag(node, flag)
    assert f'"{word}" is not a flag' in node.run("doctor", status=1).stdout


def test_doctor_says_that_it_could_not_check_a_flag_of_another_build(sample):
    node = sample("kubeadm-1.34")
    node.replace(MANIFEST, "registry.k8s.io/kube-scheduler", "mirror.example/sched")
    add_flag(node, "--config-file=x")
    assert "Not everything could be checked" in node.run("doctor").stdout


def test_both_files_of_an_sni_certificate_are_mounted_or_reported(sample):
    node, pair = sample("kubeadm-1.34"), ("--scheduler-arg", "tls-sni-cert-key=/a.crt,/a.key:a.example")
    node.write("/a.crt", "")
    assert "/a.key: is named by --tls-sni-cert-key" in node.run("apply", *pair, status=2).stderr
    node.write("/a.key", "")
    node.run("apply", *pair)
    assert all(f"mountPath: {path}" in node.read(MANIFEST) for path in ("/a.crt", "/a.key"))


def test_a_gate_may_be_given_with_its_component(sample):
    sample("kubeadm-1.34").run(
        "apply", "--scheduler-arg", "feature-gates=kube:DRASchedulerFilterTimeout=false"
    )

"""`uninstall` and `rollback` work whatever else is broken, and take away only what is schedpatch's."""

import errno
import os
import subprocess

import pytest

from schedpatch.host import atomic
from schedpatch.wiring import yaml_edit
from tests.support.samples import CONFIG, MANIFEST, STATE
from tests.unit.cli.test_doctor import THEIRS, add_flag, configure, mount

CSI, PACK = ("--extender", "csi"), ("--scoring", "pack")
BASE = (
    "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
    "clientConnection: {kubeconfig: /etc/kubernetes/scheduler.conf}\n"
)
KUBELET_CONFIG = "/var/lib/kubelet/config.yaml"


@pytest.fixture
def node(sample):
    return sample("kubeadm-1.34")


def jam(monkeypatch, folder, code):
    def refusing(act):
        def call(path, *args, **options):
            if path.is_relative_to(folder) and not path.is_dir():
                raise OSError(code, os.strerror(code))
            act(path, *args, **options)

        return call

    for name in ("write", "make_folders"):
        monkeypatch.setattr(atomic, name, refusing(getattr(atomic, name)))


def patches(node):
    return [each["name"] for each in node.run("status", "--json").json["patches"]]


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_with_the_state_folder_unwritable(node, monkeypatch, code):
    stock = node.read(MANIFEST)
    node.run("apply", *CSI)
    node.run("apply", *PACK)
    with monkeypatch.context() as jammed:
        jam(jammed, node.path(STATE), code)
        assert "state-spilled" in node.run("rollback", "--json").codes and patches(node) == ["csi"]
        assert node.run("apply", *PACK, "--json", status=2).codes[-1] == "state-unwritable"
        node.run("uninstall")
        assert node.read(MANIFEST) == stock and patches(node) == []

    assert not node.run("apply", "--json").json["changed"] and not node.path("/run/schedpatch").exists()
    assert [each["number"] for each in node.run("history", "--json").json["revisions"]] == [1, 2, 3, 4]
    assert node.path(f"{STATE}/revisions/4/backup{MANIFEST}").exists()


def test_the_undo_script_of_a_spilled_revision_finds_its_node(node, monkeypatch):
    node.run("apply", *CSI)
    patched = node.read(MANIFEST)
    jam(monkeypatch, node.path(STATE), errno.EROFS)
    node.run("uninstall")
    subprocess.run(["sh", node.path("/etc/schedpatch-state/revisions/2/undo.sh")], check=True)
    assert node.read(MANIFEST) == patched


def test_with_no_state_folder_and_no_way_to_make_one(node, monkeypatch):
    stock = node.read(MANIFEST)
    node.run("apply", *CSI)
    node.path(STATE).rename(node.path("/lost"))
    jam(monkeypatch, node.path(STATE), errno.EROFS)
    node.run("uninstall")
    assert node.read(MANIFEST) == stock


@pytest.mark.parametrize("content", [b"kind: [", b"\xff\x00", b"- a list", b"#" * 2**21], ids=len)
@pytest.mark.parametrize("name", ["kubeadm-1.34", "kops", "rke2", "k3s"])
def test_with_the_kubelets_config_broken(sample, name, content):
    node = sample(name)
    node.write(KUBELET_CONFIG, node.read(KUBELET_CONFIG) if node.path(KUBELET_CONFIG).exists() else "")
    before = node.snapshot()
    node.run("apply", *CSI)
    node.run("apply", *PACK)
    node.write(KUBELET_CONFIG, content)
    node.run("rollback")
    node.run("uninstall")
    assert node.snapshot() == before | {KUBELET_CONFIG: (before[KUBELET_CONFIG][0], content)}


@pytest.mark.parametrize("name", ["rke2", "k3s"])
def test_another_distros_broken_file_does_not_matter_at_all(sample, name):
    node = sample(name)
    node.write(KUBELET_CONFIG, "kind: [")
    assert "syntax" not in node.run("apply", *CSI, "--json").codes


def test_the_manifests_folder_is_still_found_in_a_config_that_does_not_parse(node):
    node.path("/etc/kubernetes/manifests").rename(node.path("/etc/pods"))
    node.write(KUBELET_CONFIG, "staticPodPath: /etc/pods\n")
    node.run("apply", *CSI)
    node.write(KUBELET_CONFIG, "staticPodPath: /etc/pods\nkind: [")
    node.run("uninstall")
    assert "schedpatch" not in node.read("/etc/pods/kube-scheduler.yaml")


@pytest.mark.parametrize("ending", ["\t", "\t# why", " \t #\twhy"])
def test_a_tab_on_a_flags_line_is_edited_around(node, ending):
    node.replace(MANIFEST, "--leader-elect=true\n", f"--leader-elect=true{ending}\n")
    stock = node.read(MANIFEST)
    node.run("apply", *CSI)
    node.replace(MANIFEST, f"--config={CONFIG}\n", f"--config={CONFIG}{ending}\n")
    node.run("uninstall")
    assert node.read(MANIFEST) == stock


def test_a_manifest_that_cannot_be_edited_in_place_is_written_afresh_to_go_back(node):
    stock = yaml_edit.read(node.read(MANIFEST).encode(), MANIFEST)
    node.run("apply", *CSI)
    node.replace(MANIFEST, "  - command:\n", "  - command: &command\n")
    node.replace(MANIFEST, "  hostNetwork:", "  - {name: twin, image: a, command: *command}\n  hostNetwork:")
    twin = yaml_edit.read(node.read(MANIFEST).encode(), MANIFEST)["spec"]["containers"][1]

    assert "reformatted" in node.run("uninstall", "--json").codes
    stock["spec"]["containers"].append(twin)
    assert yaml_edit.read(node.read(MANIFEST).encode(), MANIFEST) == stock


def test_a_rollback_to_a_pod_that_could_not_start_is_refused_and_an_uninstall_is_not(node):
    node.write("/etc/site.crt", "")
    mount(node, "/etc/site.crt")
    node.run("apply", *CSI)
    node.run("apply", *PACK)
    node.path("/etc/site.crt").unlink()
    assert "volume-missing" in node.run("rollback", "--json", status=2).codes
    assert "volume-missing" in node.run("uninstall", "--json").codes


@pytest.mark.parametrize("name", ["schedpatch-certs", "schedpatch", "schedpatch-0a1b2c3d"])
def test_a_mount_of_the_users_own_stays_whatever_it_is_called(node, name):
    node.write("/etc/site.crt", "")
    mount(node, "/etc/site.crt", name)
    stock = node.read(MANIFEST)
    node.run("apply", *CSI)
    assert node.read(MANIFEST).count("/etc/site.crt") == 2
    node.write(MANIFEST, node.read(MANIFEST) + "# Edited since.\n")
    node.run("uninstall")
    assert node.read(MANIFEST) == stock + "# Edited since.\n"


def test_a_file_of_the_users_own_stays_though_it_has_the_standbys_name(node):
    node.write(theirs := "/etc/kubernetes/manifests/schedpatch-standby.yaml", "kind: Pod\n")
    node.run("apply", *CSI)
    subprocess.run(["sh", node.path(f"{STATE}/revisions/1/undo.sh")], check=True)
    node.run("uninstall")
    assert node.read(theirs) == "kind: Pod\n"


@pytest.mark.parametrize("applies_again", [True, False])
@pytest.mark.parametrize("after", ["--leader-elect=true", f"--config={CONFIG}"])
def test_a_flag_that_another_patcher_adds_again_is_left_once(node, after, applies_again):
    configure(node, BASE)
    node.run("apply", *CSI)
    node.replace(MANIFEST, f"    - {after}\n", f"    - {after}\n    - --config={THEIRS}\n")
    if applies_again:
        node.run("apply")
    node.run("uninstall")
    assert node.read(MANIFEST).count("--config=") == node.read(MANIFEST).count(f"--config={THEIRS}") == 1


class TestABaseThatAnUpgradeUnwires:
    EXTENDER = "extenders: [{urlPrefix: 'https://10.0.0.7', filterVerb: f, tlsConfig: {caFile: /etc/ca.crt}}]"

    @pytest.fixture
    def upgraded(self, node):
        node.stock = node.read(MANIFEST)
        node.write("/etc/ca.crt", "")
        configure(node, BASE + self.EXTENDER)
        mount(node, "/etc/ca.crt", "ca")
        node.run("apply", *PACK)
        node.write(MANIFEST, node.stock)
        return node

    def test_is_kept_with_its_files_until_it_is_moved_away(self, upgraded):
        for options in ((), CSI):
            assert "base-kept" in upgraded.run("apply", *options, "--json").codes
            assert "10.0.0.7" in upgraded.read(CONFIG) and "/etc/ca.crt" in upgraded.read(MANIFEST)
        assert upgraded.run("status", "--json").json["inSync"]

        upgraded.path(THEIRS).unlink()
        assert "base-lost" in upgraded.run("apply", "--json").codes and "10.0.0.7" not in upgraded.read(
            CONFIG
        )
        assert "base-lost" not in upgraded.run("apply", "--json").codes

    def test_is_kept_from_the_state_of_the_first_release_too(self, upgraded):
        record = f"{STATE}/revisions/1/revision.json"
        upgraded.replace(record, '"base": {', '"unknown": {')
        assert "base-kept" in upgraded.run("apply", "--json").codes

    def test_is_named_by_the_uninstall_that_lets_it_go(self, upgraded):
        upgraded.run("apply")
        assert "base-lost" in upgraded.run("uninstall", "--json").codes
        assert upgraded.read(MANIFEST) == upgraded.stock

    def test_is_named_if_the_upgrade_brings_another(self, upgraded):
        upgraded.write("/etc/other.yaml", BASE)
        add_flag(upgraded, "--config=/etc/other.yaml")
        mount(upgraded, "/etc/other.yaml")
        assert "base-lost" in upgraded.run("apply", "--json").codes

    def test_is_kept_when_the_k3s_installer_runs_again(self, sample):
        node, unit = sample("k3s-no-args"), "/etc/systemd/system/k3s.service"
        stock = node.read(unit)
        node.write(THEIRS, BASE + "parallelism: 3\n")
        node.replace(unit, "    server \\\n", f"    server --kube-scheduler-arg=config={THEIRS} \\\n")
        node.run("apply", *CSI)
        node.write(unit, stock)
        assert "base-kept" in node.run("apply", "--json").codes
        assert "parallelism: 3" in node.read("/var/lib/rancher/k3s/schedpatch/config.yaml")

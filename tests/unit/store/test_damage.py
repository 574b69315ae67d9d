"""State that is damaged, lost or from a newer release never costs the node its way back."""

import json
import shutil

import pytest

from tests.support.samples import CONFIG, MANIFEST, STATE

CSI = ("apply", "--extender", "csi")
DAMAGE = {
    "empty": lambda text: "",
    "cut short": lambda text: text[: len(text) // 2],
    "zeroed": lambda text: "\0" * len(text),
    "not an object": lambda text: "[]",
    "nested without end": lambda text: "[" * 100_000,
    "wrong type": lambda text: json.dumps(json.loads(text) | {"edits": 7}),
    "unknown outcome": lambda text: text.replace('"kept"', '"kEpt"'),
    "another revision's": lambda text: json.dumps(json.loads(text) | {"number": 9}),
    "a changed byte in a backup": lambda text: text.replace("hostNetwork", "hostNetwurk"),
}


def record(number):
    return f"{STATE}/revisions/{number}/revision.json"


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_stops_an_apply_but_not_an_uninstall(sample, damage):
    node = sample("kubeadm-1.34")
    pristine = node.snapshot()
    node.run(*CSI)
    node.write(record(1), DAMAGE[damage](node.read(record(1))))
    wired = node.snapshot(state=True)

    [finding] = node.run("apply", "--scoring", "most-allocated", "--json", status=2).json["findings"]
    assert (finding["code"], finding["where"]) == ("state-damaged", record(1))
    assert "schedpatch uninstall" in finding["remedy"]
    assert node.snapshot(state=True) == wired
    node.run("uninstall")
    assert node.snapshot() == pristine


def test_every_command_copes_with_a_revision_that_is_not_a_folder(sample):
    node = sample("kubeadm-1.34")
    pristine = node.snapshot()
    node.run(*CSI)
    node.write(f"{STATE}/revisions/2", "a file")
    for command in ("status", "doctor", "history", "plan", "rollback"):
        assert "state-damaged" in node.run(command, "--json", status=None).codes
    node.run("uninstall")
    assert node.snapshot() == pristine
    assert node.run(*CSI, "--json").json["revision"] == 4


def test_strangers_in_the_state_folder_are_passed_over(sample):
    node = sample("kubeadm-1.34")
    node.run(*CSI)
    for name in ("007", "1.bak", "²", "notes"):
        node.write(f"{STATE}/revisions/{name}", "")
    assert node.run("status", "--json").json["revision"] == 1


def test_rollback_does_not_skip_over_a_damaged_revision(sample):
    node = sample("kubeadm-1.34")
    for patch in (CSI[1:], ("--scoring", "most-allocated"), ("--spread", "zone")):
        node.run("apply", *patch)
    node.write(record(2), "")
    node.run("status")
    assert "revision 2" in node.run("rollback", status=2).output
    assert node.run("rollback", 1, "--json").json["patches"] == ["csi"]


@pytest.mark.parametrize("command", ["apply", "uninstall", "rollback", "status"])
def test_a_newer_format_is_refused_and_left_as_it_is(sample, command):
    node = sample("kubeadm-1.34")
    node.run(*CSI)
    node.write(record(1), '{"format_version": 2}')
    before = node.snapshot(state=True)
    assert node.run(command, "--json", status=2).codes == ["state-newer"]
    assert node.snapshot(state=True) == before


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("kubespray", "manifest"),
        ("kops", "manifest"),
        ("rke2", "manifest"),
        ("k3s", "drop-in"),
        ("k3s-named-existing-config", "unit"),
        ("k3s-openrc", "drop-in"),
    ],
)
def test_uninstall_needs_no_state_even_to_point_back_at_a_base(sample, name, method):
    def files():
        return {path: file for path, file in node.snapshot().items() if file}

    node = sample(name)
    pristine = files()
    node.run(*CSI, "--scheduler-arg", "v=5", "--method", method)
    shutil.rmtree(node.path(STATE))
    assert "state-lost" in node.run("status", "--json", status=1).codes
    node.run("uninstall")
    assert files() == pristine


def test_patches_that_only_the_config_still_holds_are_not_silently_dropped(sample):
    node = sample("kubeadm-1.34")
    node.run(*CSI)
    shutil.rmtree(node.path(STATE))
    assert "state-lost" in node.run("apply", "--scoring", "most-allocated", "--json", status=2).codes
    config = node.read(CONFIG)
    node.run("apply", "-f", f"rescued={node.path(CONFIG)}")
    assert "urlPrefix" in config
    assert "urlPrefix" in node.read(CONFIG)
    node.run("status")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_config_that_a_neighbour_in_another_encoding_names_is_kept(sample, encoding):
    node = sample("kubeadm-1.34")
    node.run(*CSI)
    second = node.read(MANIFEST).replace("name: kube-scheduler", "name: second-scheduler")
    node.write("/etc/kubernetes/manifests/second.yaml", f"\ufeff{second}".encode(encoding))
    assert "config-kept" in node.run("uninstall", "--json").codes
    assert node.path(CONFIG).exists()


def test_state_is_for_its_owner_only_even_in_a_folder_made_by_something_else(sample):
    node = sample("kubeadm-1.34")
    node.path(STATE).mkdir(0o755, parents=True)
    node.run(*CSI)
    private = [node.path(STATE), *node.path(STATE).rglob("*")]
    assert [path for path in private if path.stat().st_mode & 0o077] == []

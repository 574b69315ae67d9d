"""Taking over a node that somebody else has wired."""

from functools import partial

import pytest
import yaml

import schedpatch as api
from tests.support import installers
from tests.support.samples import CONFIG, MANIFEST

BASE = "/etc/kubernetes/mine.yaml"
WIRED = [
    ("kubeadm-1.34", installers.by_hand, ["config", "racks", "zones"]),
    ("kubeadm-1.22", partial(installers.by_hand, api="v1beta2"), ["config", "racks", "zones"]),
    ("kubespray", lambda node: None, ["config", "rack-aware"]),
    ("kubeadm-1.29", installers.dell, ["csi"]),
    ("kubeadm-1.20", partial(installers.dell, api="v1beta1"), ["csi"]),
    ("kubeadm-1.17", installers.open_local, ["open-local", "policy"]),
    ("kubeadm-1.20", installers.open_local, ["open-local", "policy"]),
    ("kubeadm-1.18", installers.gpushare, ["gpushare"]),
    ("kubeadm-1.22", installers.gpushare, ["gpushare"]),
    ("kubeadm-1.34", installers.intel, ["intel-tas"]),
    ("k3s-named-existing-config", lambda node: None, ["csi"]),
    ("kops", lambda node: None, ["config"]),
]


def effective(node):
    return {
        (each["file"], each["path"]): each["value"]
        for each in node.run("show", "--json").json["settings"]
        if each["file"]
    }


def urls(node):
    return [each["urlPrefix"] for each in yaml.safe_load(node.read(CONFIG)).get("extenders", ())]


@pytest.fixture
def node(sample):
    node = sample("kubeadm-1.34")
    node.stock = node.read(MANIFEST)
    return node


@pytest.mark.parametrize(("name", "install", "patches"), WIRED)
def test_the_settings_stay_and_uninstall_returns_to_the_node_as_found(sample, name, install, patches):
    node = sample(name)
    install(node)
    found, before = node.snapshot(), effective(node)
    assert node.run("adopt", "--dry-run", "--json").json["wouldChange"] and node.snapshot() == found

    adopted = node.run("adopt", "--json").json["patches"]
    assert adopted == patches and effective(node) == before
    assert not node.run("adopt", "--json").json["changed"] and node.run("status", "--json").json["inSync"]

    for patch in adopted:
        node.run("uninstall", patch)
    assert not any("extenders" in path for _, path in effective(node))
    node.run("uninstall")
    assert node.snapshot() == found


def test_an_adopted_extender_can_be_changed_and_a_rollback_passes_back_over_adoption(node):
    installers.by_hand(node)
    node.run("apply", "--extender=csi")
    config = node.read(CONFIG)
    assert not node.run("adopt", "--json").json["restarts"] and node.read(CONFIG) == config

    node.run("apply", "--set=racks.httpTimeout=2s")
    assert effective(node)["config.yaml", "extenders[1].httpTimeout"] == "2s"
    node.run("rollback", "1")
    assert node.read(CONFIG) == config and node.run("show", "racks", "--json", status=2).codes == [
        "no-such-patch"
    ]


def test_what_a_patch_overrides_in_the_base_is_no_conflict(node):
    installers.by_hand(node)
    node.run("apply", "--scoring=least-allocated", "--extender=zones=http://127.0.0.1:8889/zones")
    config = node.read(CONFIG)
    assert node.run("adopt", "--json").json["patches"] == ["config", "racks", "scoring", "zones"]
    assert node.read(CONFIG) == config


def test_what_is_adopted_outlives_an_upgrade_with_its_mounts_and_dns(node):
    installers.intel(node)
    node.run("adopt")
    config = node.read(CONFIG)
    node.write(MANIFEST, node.stock)
    node.path("/etc/kubernetes/scheduler-config.yaml").unlink()

    node.run("apply")
    assert node.read(CONFIG) == config and "ClusterFirstWithHostNet" in node.read(MANIFEST)
    assert node.wiring().host_path("/host/certs/client.key") == "/etc/certs/client.key"
    node.run("uninstall")
    assert node.read(MANIFEST) == node.stock


def test_a_base_that_changes_afterwards_is_reported_and_can_be_adopted_afresh(node):
    installers.by_hand(node)
    node.run("adopt")
    node.replace(BASE, "/racks", "/rows")
    assert node.run("status", "--json").codes == ["base-changed"] and "rows" not in node.read(CONFIG)

    assert node.run("adopt", "--json").json["patches"] == ["config", "rows", "zones"]
    assert node.run("status", "--json").codes == []


def test_a_comment_in_the_old_base_is_no_change(node):
    installers.by_hand(node)
    node.run("adopt")
    node.write(BASE, "# Managed by Ansible\n" + node.read(BASE))
    assert node.run("status", "--json").codes == [] and not node.run("adopt", "--json").json["changed"]


def test_adopting_afresh_keeps_what_was_set_and_names_what_comes_back(node):
    installers.by_hand(node)
    node.run("adopt")
    node.run("apply", "--set=racks.httpTimeout=2s")
    node.run("uninstall", "zones")
    node.replace(BASE, "40", "50")

    said = {each["code"]: each for each in node.run("adopt", "--json").json["findings"]}
    assert (
        "httpTimeout: 2s" in node.read(CONFIG) and said["setting-kept"]["where"] == "--set racks.httpTimeout"
    )
    assert "schedpatch uninstall zones" in said["adopted-anew"]["remedy"]


def test_what_of_the_base_is_not_taken_in_is_named(node):
    installers.by_hand(node)
    node.run("apply", "--scoring=least-allocated")
    node.write(BASE, node.read(BASE) + "parallelism: 1\nparallelism: 2\n")
    found = node.run("adopt", "--json").json["findings"]
    assert {"overridden", "duplicate-key"} <= {
        each["code"] for each in found if each["severity"] == "warning"
    }


@pytest.mark.parametrize("command", [["apply", "--set=racks.weight=2"], ["uninstall", "racks"]])
def test_reaching_for_a_part_of_the_base_points_to_adopt(node, command):
    installers.by_hand(node)
    assert "first run: schedpatch adopt" in node.run(*command, status=2).stderr
    node.run("adopt")
    node.run(*command)


def test_a_base_without_the_default_profile_does_not_gain_one(node):
    installers.by_hand(node)
    node.replace(BASE, "default-scheduler", "mine")
    node.run("adopt")
    assert "default-scheduler" not in node.read(CONFIG)


def test_with_no_base_there_is_nothing_to_do(node):
    result = api.adopt(root=node.root, offline=True)
    assert not result.changed and [each.code for each in result.findings] == ["no-base"]


def test_a_base_that_cannot_be_read_is_refused(node):
    installers.by_hand(node)
    node.path(BASE).unlink()
    assert node.run("adopt", "--json", "--force", status=2).codes == ["base-missing"]


@pytest.mark.parametrize("adopts", [True, False])
def test_a_presets_extender_at_another_address_is_no_second_binder(sample, adopts):
    node = sample("kubeadm-1.22")
    installers.gpushare(node)
    if adopts:
        node.run("adopt")
    assert ("replaced" if adopts else "extender-moved") in node.run(
        "apply", "--extender=gpushare", "--json"
    ).codes
    assert urls(node) == ["http://127.0.0.1:32766/gpushare-scheduler"]
    assert "two-binders" in node.run("plan", "--extender=hami", "--json", status=2).codes

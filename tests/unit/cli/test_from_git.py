"""`--patch-dir`, `--prune` and `plan --exit-code`, as a GitOps loop uses them."""

import shutil

import pytest

import schedpatch as api
from tests.support.samples import CONFIG, schedpatch
from tests.unit.agent.support import Volume, offline_agent

FILES = {
    "patches.conf": "--extender acme\n--set acme.weight=2\n--set widgets.httpTimeout=2s\n--scoring pack\n",
    "widgets.yaml": "extenders: [{urlPrefix: 'http://127.0.0.1:1', filterVerb: f, ignorable: true}]\n",
    "presets/acme.yaml": "extender: {urlPrefix: 'http://127.0.0.1:2', prioritizeVerb: p, weight: 1}\n",
    "README.md": "Not a patch.",
}


@pytest.fixture
def node(sample):
    return sample("kubeadm-1.34")


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "checkout/presets").mkdir(parents=True)
    for name, text in FILES.items():
        (tmp_path / "checkout" / name).write_text(text)
    return tmp_path / "checkout"


def loop(node, folder):
    """Returns whether it had to apply. It must have settled by then."""
    options = ("--patch-dir", folder, "--prune")
    if differs := node.run("plan", *options, "--exit-code", status=None).status:
        assert differs == 1
        node.run("apply", *options)
    node.run("plan", *options, "--exit-code")
    return bool(differs)


def names(node):
    return [each["name"] for each in node.run("status", "--json").json["patches"]]


def test_the_loop_settles_after_one_run_from_any_checkout(node, checkout, tmp_path, monkeypatch):
    stock = node.snapshot()
    node.run("apply", "--extender=csi")
    assert loop(node, checkout) and names(node) == ["acme", "scoring", "widgets"]

    other = shutil.copytree(checkout, tmp_path / "other place")
    (other / "widgets.yaml").write_bytes(FILES["widgets.yaml"].replace("\n", "\r\n").encode())
    monkeypatch.chdir(other / "presets")
    assert not loop(node, other) and not loop(node, "..") and not loop(node, checkout)

    (other / "widgets.yaml").write_text(FILES["widgets.yaml"].replace(":1", ":3"))
    assert loop(node, other) and "127.0.0.1:3" in node.read(CONFIG)
    (other / "patches.conf").unlink()
    assert loop(node, other) and names(node) == ["widgets"] and "2s" not in node.read(CONFIG)
    (other / "widgets.yaml").unlink()
    assert loop(node, other) and node.snapshot() == stock


def test_without_prune_other_patches_stay_and_plan_exits_0(node, checkout):
    node.run("apply", "--extender=csi")
    assert node.run("plan", "--patch-dir", checkout, "--json").json["wouldChange"]
    api.apply(api.Patches(patch_dir=checkout), root=node.root, offline=True)
    assert names(node) == ["acme", "csi", "scoring", "widgets"]


def test_prune_leaves_the_agents_patches(node, checkout, tmp_path):
    volume = Volume(tmp_path / "volume")
    volume.ask("--extender csi")
    offline_agent(node, volume).reconcile()
    assert loop(node, checkout) and "csi" in names(node)


def test_the_folder_gives_the_same_config_in_render_and_in_the_agent(node, checkout):
    offline_agent(node, type("Folder", (), {"path": checkout})).reconcile()
    assert schedpatch("render", "--patch-dir", checkout, "--kube-version=1.34").stdout == node.read(CONFIG)


@pytest.mark.parametrize("options", [["--prune"], ["--prune", "--patch-dir=/no/such/folder"]])
def test_prune_never_takes_a_mistake_for_an_empty_folder(node, options):
    node.run("apply", "--extender=csi")
    node.run("plan", *options, "--exit-code", status=2)
    node.run("apply", *options, status=2)
    assert names(node) == ["csi"]


def test_what_is_pruned_is_named(node, checkout):
    node.run("apply", "--extender=csi")
    assert "--prune: removes csi," in node.run("apply", "--patch-dir", checkout, "--prune").stderr


@pytest.mark.parametrize("name", ["patch.conf", "patches.cnf", "patches.conf.txt"])
def test_a_misnamed_options_file_is_not_taken_for_a_deleted_one(node, checkout, name):
    loop(node, checkout)
    (checkout / "patches.conf").rename(checkout / name)
    assert node.run("apply", "--patch-dir", checkout, "--prune", "--json", status=2).codes == ["not-read"]
    assert "not-read" in node.run("plan", "--patch-dir", checkout, "--json").codes


def test_nor_is_the_folder_above_or_a_second_folder_or_a_setting_alone(node, checkout, tmp_path):
    loop(node, checkout)
    (empty := tmp_path / "empty").mkdir()
    for options, cause in {
        ("--patch-dir", checkout.parent): "checkout: is not read",
        ("--patch-dir", checkout, "--patch-dir", empty): "more than once",
        ("--set", "acme.weight=3"): "--prune would remove it",
    }.items():
        assert cause in node.run("apply", *options, "--prune", status=2).stderr
    assert names(node) == ["acme", "scoring", "widgets"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--set csi.httpTimout=3s", "httpTimeout?"),
        ("--mount here", "--mount"),
        ("--set 'a.weight=1'", "quotes"),
    ],
)
def test_a_mistake_in_the_options_file_is_given_its_line(node, checkout, line, cause):
    (checkout / "patches.conf").write_text(f"# Ours\n{line}\n")
    said = node.run("plan", "--patch-dir", checkout, status=2).stderr
    assert f"{checkout}/patches.conf:2: " in said and cause in said

"""`show`, `diff` and `--dry-run`."""

import pytest
import yaml

import schedpatch as api
from tests.support import installers
from tests.support.samples import CONFIG, MANIFEST


@pytest.fixture
def node(sample):
    return sample("kubeadm-1.34")


def changes(run):
    return (
        run.json["before"],
        run.json["after"],
        [(each["action"], each["name"]) for each in run.json["patches"]],
    )


def test_show_marks_each_setting_with_its_source(node):
    installers.by_hand(node)
    node.run("apply", "--extender=csi", "--scoring=least-allocated", "--scheduler-arg=v=3")
    line = node.read("/etc/kubernetes/mine.yaml").splitlines().index("percentageOfNodesToScore: 40") + 1

    shown = {
        each.path: (each.value, each.source, each.origin)
        for each in api.show(root=node.root, offline=True).settings
    }
    assert shown["percentageOfNodesToScore"] == (40, "base", f"/etc/kubernetes/mine.yaml:{line}")
    assert shown["leaderElection.leaderElect"] == (True, "flag", "--leader-elect")
    assert shown["extenders[2].weight"] == (1, "patch", "csi")
    assert shown["profiles[0].pluginConfig[0].args.scoringStrategy.type"] == (
        "LeastAllocated",
        "patch",
        "scoring",
    )
    assert shown["--scheduler-arg"] == ("v=3", "patch", "arg.v")
    assert yaml.safe_load(node.run("show").stdout) == yaml.safe_load(node.read(CONFIG))


@pytest.mark.parametrize("name", ["kubeadm-1.17", "kubeadm-1.18", "kubeadm-1.22", "k3s", "rke2", "kops"])
def test_show_works_for_every_format(sample, name):
    node = sample(name)
    node.run("apply", "--extender=csi", "--scoring=most-allocated")
    owners = {
        each["origin"] for each in node.run("show", "--json").json["settings"] if each["source"] == "patch"
    }
    assert owners == {"csi", "scoring"}


def test_show_says_when_the_files_have_drifted_or_the_node_is_not_patched(node):
    stock = node.read(MANIFEST)
    assert node.run("show", "--json").codes == ["unpatched"]
    node.run("apply", "--extender=csi")
    node.write(MANIFEST, stock)
    assert node.run("show", "--json").codes == ["drift"]


def test_one_patch_is_shown_as_given_and_can_be_given_again(node, tmp_path):
    (tmp_path / "mine.yaml").write_text(text := "# why\nparallelism:   4\n")
    node.run("apply", "-f", tmp_path / "mine.yaml")
    assert node.run("show", "mine").stdout == text
    assert "Did you mean mine?" in node.run("show", "mien", status=2).stderr


def test_no_key_is_shown(node, tmp_path):
    key, certificate = "LS0tLS1CRUdJTiBodW50ZXIy", "LS0tLS1CRUdJTiBjZXJ0"
    node.run(
        "apply",
        "--extender=csi",
        f"--set=csi.tlsConfig.certData={certificate}",
        f"--set=csi.tlsConfig.keyData={key}",
    )
    for command in (["show"], ["show", "csi"], ["diff"]):
        for form in ([], ["--json"]):
            output = node.run(*command, *form).output
            assert certificate in output and key not in output


def test_diff_compares_any_two_revisions_and_by_default_the_last_change(node):
    stock = node.read(MANIFEST)
    node.run("apply", "--extender=csi")
    node.run("apply", "--scheduler-arg=v=3")
    node.run("apply", "--set=csi.httpTimeout=5s", "--scoring=pack")
    node.write(MANIFEST, stock)
    node.run("apply")  # A repair, which changes neither the patches nor the config.

    last = node.run("diff", "--json")
    assert changes(last) == (2, 3, [("change", "csi"), ("create", "scoring")])
    assert "-  httpTimeout: 900ms\n+  httpTimeout: 5s" in last.json["edits"][0]["diff"]
    assert node.run("diff", "1", "2", "--json").json["edits"] == []
    assert changes(node.run("diff", "2", "--json")) == (2, 4, changes(last)[2])
    assert changes(node.run("diff", "1", "0", "--json")) == (1, 0, [("delete", "csi")])

    node.run("uninstall")
    assert [each.action for each in api.diff(root=node.root, offline=True).edits] == ["delete"]
    assert node.run("diff", "2", "3", "--json").json["edits"] == last.json["edits"]


def test_diff_names_the_revisions_that_there_are(node):
    assert node.run("diff", "--json", status=2).codes == ["no-such-revision"]
    node.run("apply", "--extender=csi")
    assert "Those that took effect are 1." in node.run("diff", "11", status=2).stderr


@pytest.mark.parametrize("command", [["uninstall"], ["uninstall", "csi"], ["rollback"], ["rollback", "1"]])
def test_a_dry_run_writes_nothing_and_shows_what_the_real_one_does(node, command):
    node.run("apply", "--extender=csi")
    node.run("apply", "--scoring=pack")
    before = node.snapshot(state=True)

    planned = node.run(*command, "--dry-run", "--json").json
    assert planned["wouldChange"] and "Patches afterwards" in node.run(*command, "--dry-run").stdout
    assert getattr(api, command[0])(root=node.root, offline=True, dry_run=True).would_change
    assert node.snapshot(state=True) == before
    done = node.run(*command, "--json").json
    assert (done["edits"], done["patches"]) == (planned["edits"], planned["patches"])


def test_a_dry_run_of_an_uninstall_does_without_the_state_too(node):
    node.run("apply", "--extender=csi")
    node.write("/var/lib/schedpatch/revisions/1/revision.json", "{")
    assert node.run("uninstall", "--dry-run", "--json").json["wouldChange"]

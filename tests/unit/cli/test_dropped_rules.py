"""`rule-dropped` from the tables alone, and what `--allow` does and does not excuse."""

import json

import pytest

from tests.support.clusters import disabling
from tests.support.samples import CONFIG, MANIFEST

NO_TAINTS = json.dumps(disabling("TaintToleration"))
ALLOW = "--allow=rule-dropped"


@pytest.fixture
def node(sample):
    return sample("kubeadm-1.34")


def apply(node, config, *options, name="mine", **expectations):
    return node.run("apply", "-f", f"{name}=-", *options, stdin=json.dumps(config), **expectations)


@pytest.mark.parametrize("name", ["kubeadm-1.34", "k3s", "rke2"])
@pytest.mark.parametrize(
    ("plugin", "point"),
    [
        *(
            (each, "multiPoint")
            for each in ("TaintToleration", "NodeResourcesFit", "VolumeBinding", "SchedulingGates")
        ),
        *(("NodeAffinity", "filter"), ("*", "filter"), ("*", "postFilter"), ("VolumeBinding", "preBind")),
    ],
)
def test_it_is_refused_with_nothing_changed(sample, name, plugin, point):
    node = sample(name)
    before = node.snapshot(state=True)

    run = apply(node, disabling(plugin, point=point), "--json", status=2)

    [refusal] = (each for each in run.json["findings"] if each["severity"] == "error")
    assert (refusal["code"], refusal["retry"], refusal["forceable"]) == ("rule-dropped", ALLOW, True)
    assert f"plugins.{point}.disabled[0]" in refusal["where"] and node.snapshot(state=True) == before


def test_the_refusal_offers_what_was_probably_meant_and_the_command_that_allows_it(node):
    said = node.run("apply", "-f", "mine=-", "--allow=backoff-long", stdin=NO_TAINTS, status=2).stderr
    assert "does not enforce taints (TaintToleration)" in said and "disable its plugin under score" in said
    assert "--allow backoff-long" in said and "--allow rule-dropped" in said and "--force" not in said


@pytest.mark.parametrize(("option", "status"), [(ALLOW, 0), ("--force", 1)])
def test_doctor_reports_it_and_fails_unless_it_was_allowed(node, option, status):
    apply(node, disabling("TaintToleration"), option)
    assert node.run("doctor", "--json", status=status).codes.count("rule-dropped") == 1


def test_what_one_patch_allows_excuses_no_other(node):
    apply(node, disabling("TaintToleration"), ALLOW)
    assert "# --allow rule-dropped" in node.run("show", "mine").stdout

    node.run("apply", "--scoring=pack")
    said = apply(node, disabling("NodePorts"), name="other", status=2).stderr

    assert "host ports" in said and "taints" not in said


def test_what_was_accepted_once_comes_back_after_an_upgrade_or_damage(node):
    stock = node.read(MANIFEST)
    apply(node, disabling("TaintToleration"), "--force")
    for path, content in ((MANIFEST, stock), (CONFIG, "profiles: [")):
        node.write(path, content)
        assert node.run("apply", "--json").json["changed"]


def test_a_rollback_to_it_needs_it_allowed_then_or_now(node):
    apply(node, disabling("TaintToleration"), "--force")
    apply(node, disabling("NodePorts"), ALLOW)
    apply(node, {"parallelism": 4})

    assert "rule-dropped" in node.run("rollback", "1", "--json", status=2).codes
    node.run("rollback", "1", ALLOW, "--dry-run")
    node.run("rollback", "2")


def test_an_edit_to_the_base_is_checked_too(sample):
    node, base = sample("kubespray"), "/etc/kubernetes/kubescheduler-config.yaml"
    node.run("apply", "--extender=csi")
    node.write(base, f"{node.read(base)}\nprofiles: {json.dumps(disabling('NodePorts')['profiles'])}\n")
    assert "rule-dropped" in node.run("apply", "--json", status=2).codes


def test_another_builds_plugin_may_do_the_same_work(node):
    config = {
        "profiles": [
            {"plugins": {"postFilter": {"disabled": [{"name": "*"}], "enabled": [{"name": "Mine"}]}}}
        ]
    }
    assert "unless Mine does" in apply(node, config, "--image=example.test/own:1").stderr


@pytest.mark.parametrize(
    ("config", "status"),
    [
        ({"podInitialBackoffSeconds": 86400, "podMaxBackoffSeconds": 86400}, 2),
        ({"podMaxBackoffSeconds": 601}, 2),
        ({"podInitialBackoffSeconds": 60, "podMaxBackoffSeconds": 600}, 0),
    ],
)
def test_a_long_backoff_is_refused(node, config, status):
    assert ("backoff-long" in apply(node, config, "--json", status=status).codes) == bool(status)


def test_allow_is_read_from_a_folder_and_checked_like_any_option(node, tmp_path):
    (folder := tmp_path / "patches").mkdir()
    (folder / "mine.json").write_text(NO_TAINTS)
    (folder / "patches.conf").write_text("--allow rule-droped\n")
    assert "Did you mean rule-dropped?" in node.run("apply", "--patch-dir", folder, status=2).stderr
    (folder / "patches.conf").write_text("--allow rule-dropped\n")
    node.run("apply", "--patch-dir", folder)
    assert "would remove every patch" in node.run("apply", "--prune", ALLOW, status=2).stderr

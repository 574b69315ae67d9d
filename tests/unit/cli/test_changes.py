"""plan, apply, rollback, uninstall, status and history, on a scratch kubeadm node."""

import json
from base64 import b64encode

import pytest
from ruamel.yaml import YAML

from tests.support.samples import CONFIG, MANIFEST

BASE = "/etc/kubernetes/kubescheduler-config.yaml"


@pytest.fixture
def node(sample):
    return sample("kubeadm-1.34")


def config_of(node):
    return YAML(typ="safe").load(node.read(CONFIG))


def patch_names(node):
    return [patch["name"] for patch in node.run("status", "--json").json["patches"]]


def test_plan_shows_the_diff_and_writes_nothing(node):
    before = node.snapshot(state=True)
    shown = node.run("plan", "--extender", "csi").stdout
    assert f"+    - --config={CONFIG}\n" in shown
    assert "restarts the scheduler pod" in shown
    assert node.snapshot(state=True) == before


def test_an_offline_apply_says_that_nothing_was_verified(node):
    assert "Nothing was verified" in node.run("apply", "--extender", "csi").stdout
    result = node.run("apply", "--scoring", "most-allocated", "--json").json
    assert result["schemaVersion"] == 1
    assert (result["changed"], result["verified"], result["restarted"], result["revision"]) == (
        True,
        False,
        False,
        2,
    )


@pytest.mark.parametrize(
    "command", [("apply", "--extender", "csi"), ("apply", "--extender", "CSI"), ("apply",)]
)
def test_nothing_to_do_writes_nothing(node, command):
    node.run("apply", "--extender", "csi")
    stamps = {path: path.stat().st_mtime_ns for path in node.root.rglob("*")}
    assert node.run(*command, "--json").json["changed"] is False
    assert {path: path.stat().st_mtime_ns for path in node.root.rglob("*")} == stamps


@pytest.mark.parametrize("command", ["apply", "uninstall", "status", "history", "doctor", "detect"])
def test_an_unpatched_node_is_left_without_a_trace(node, command):
    before = node.snapshot(state=True)
    node.run(command)
    assert node.snapshot(state=True) == before


def test_patches_add_up_and_leave_one_at_a_time(node):
    before = node.snapshot()
    node.run("apply", "--extender", "csi")
    node.run("apply", "--extender", "topolvm", "--scheduler-arg", "v=4")
    node.run("apply", "--extender", "csi=http://127.0.0.1:9000")
    assert [each["urlPrefix"] for each in config_of(node)["extenders"]] == [
        "http://127.0.0.1:9000",
        "http://127.0.0.1:9251",
    ]

    node.run("uninstall", "csi", "arg.v")
    assert patch_names(node) == ["topolvm"]
    assert "--v=4" not in node.read(MANIFEST)
    assert "The recorded patches are: topolvm" in node.run("uninstall", "csi", status=2).stderr
    node.run("uninstall", "topolvm")
    assert node.snapshot() == before


def test_a_stem_from_another_path_is_refused_unless_named(node, tmp_path):
    for vendor, percentage in (("one", 10), ("two", 20)):
        (tmp_path / vendor).mkdir()
        (tmp_path / vendor / "config.yaml").write_text(f"percentageOfNodesToScore: {percentage}")
    node.run("apply", "-f", tmp_path / "one/config.yaml")
    assert "one/config.yaml" in node.run("apply", "-f", tmp_path / "two/config.yaml", status=2).stderr
    node.run("apply", "-f", f"config={tmp_path}/two/config.yaml")

    (tmp_path / "two/config.yaml").unlink()
    node.run("apply", "--extender", "csi")
    assert config_of(node)["percentageOfNodesToScore"] == 20


def test_a_patch_may_come_from_standard_input(node):
    node.run("apply", "-f", "-", stdin="parallelism: 4")
    assert (patch_names(node), config_of(node)["parallelism"]) == (["stdin"], 4)


def test_rollback_goes_to_the_previous_patches_or_a_numbered_revision(node):
    before = node.snapshot()
    assert node.run("rollback", "--json", status=2).codes == ["no-such-revision"]
    node.run("apply", "--extender", "csi")
    node.run("rollback")
    assert node.snapshot() == before
    node.run("rollback")
    node.run("apply", "--spread", "zone")
    node.run("rollback", 1)
    assert patch_names(node) == ["csi"]
    assert node.run("rollback", 99, "--json", status=2).codes == ["no-such-revision"]
    history = node.run("history", "--json").json["revisions"]
    assert [(each["command"], each["patches"]) for each in history] == [
        ("apply", ["csi"]),
        ("rollback", []),
        ("rollback", ["csi"]),
        ("apply", ["csi", "spread.zone"]),
        ("rollback", ["csi"]),
    ]


def test_a_bare_apply_renders_again_after_an_upgrade(sample):
    node, upgraded = sample("kubeadm-1.18"), sample("kubeadm-1.29").read(MANIFEST)
    node.run("apply", "--extender", "csi", "--image", "example.test/scheduler:for-1.18")
    assert config_of(node)["apiVersion"].endswith("v1alpha1")
    assert (
        "+apiVersion: kubescheduler.config.k8s.io/v1\n" in node.run("plan", "--kube-version", "1.29").stdout
    )

    node.write(MANIFEST, upgraded)
    assert "drift" in node.run("status", "--json", status=1).codes
    assert "image-set-aside" in node.run("apply", "--json").codes
    assert config_of(node)["extenders"][0]["httpTimeout"] == "900ms"
    assert [path.name for path in node.path(CONFIG).parent.iterdir()] == ["config.yaml"]
    node.run("uninstall")
    assert node.read(MANIFEST) == upgraded


def test_a_changed_base_is_drift_and_a_missing_one_keeps_the_config(sample):
    node = sample("kubespray")
    node.run("apply", "--extender", "csi")
    node.write(BASE, node.read(BASE) + "parallelism: 3\n")
    assert "drift" in node.run("status", "--json", status=1).codes
    node.run("apply")
    assert config_of(node)["parallelism"] == 3

    node.path(BASE).unlink()
    before = node.snapshot(state=True)
    assert "base-missing" in node.run("status", "--json", status=1).codes
    assert "base-missing" in node.run("apply", "--spread", "zone", "--json", status=2).codes
    assert node.snapshot(state=True) == before


def test_a_new_foreign_config_becomes_the_base_and_uninstall_points_back_at_it(sample):
    node, newer = sample("kubespray"), "/etc/kubernetes/newer.yaml"
    node.run("apply", "--extender", "csi")
    node.write(newer, node.read(BASE) + "parallelism: 5\n")
    node.replace(MANIFEST, f"--config={CONFIG}", f"--config={newer}")
    node.run("apply")
    assert config_of(node)["parallelism"] == 5
    node.run("uninstall")
    assert [line for line in node.read(MANIFEST).splitlines() if "--config" in line] == [
        f"    - --config={newer}"
    ]


def test_a_flags_value_stays_text(node):
    value = "a: b # $(HOME) 'c' \"d\""
    node.run("apply", "--scheduler-arg", f"vmodule={value}")
    command = YAML(typ="safe").load(node.read(MANIFEST))["spec"]["containers"][0]["command"]
    assert f"--vmodule={value}".replace("$", "$$") in command
    assert node.run("apply", "--json").json["changed"] is False


def test_a_patch_brings_its_mounts_and_cluster_dns(node):
    before = node.snapshot()
    assert (
        "/etc/schedpatch/intel-tas/client.crt"
        in node.run("apply", "--extender", "intel-tas", status=2).stderr
    )
    assert node.snapshot() == before
    for name in ("ca.crt", "client.crt", "client.key"):
        node.write(f"/etc/schedpatch/intel-tas/{name}", "placeholder")
    node.run("apply", "--extender", "intel-tas")
    assert "mountPath: /etc/schedpatch/intel-tas/client.key" in node.read(MANIFEST)
    assert "dnsPolicy: ClusterFirstWithHostNet" in node.read(MANIFEST)


def test_a_scheduler_plugins_image_gets_its_binary_path_and_user(sample):
    node = sample("kubeadm-1.29")
    node.run("apply", "--image", "registry.k8s.io/scheduler-plugins/kube-scheduler:v0.29.7")
    container = YAML(typ="safe").load(node.read(MANIFEST))["spec"]["containers"][0]
    assert (container["command"][0], container["securityContext"]) == ("/kube-scheduler", {"runAsUser": 0})


def test_a_key_is_kept_private_and_never_shown(node):
    certificate, key = (
        b64encode(f"-----BEGIN {kind}-----\nYQ==\n-----END {kind}-----\n".encode()).decode()
        for kind in ("CERTIFICATE", "PRIVATE KEY")
    )
    tls = {"certData": certificate, "keyData": key}
    patch = json.dumps(
        {"extenders": [{"urlPrefix": "https://127.0.0.1", "filterVerb": "f", "tlsConfig": tls}]}
    )
    for command in (("plan",), ("plan", "--json"), ("apply", "--json")):
        assert key not in node.run(*command, "-f", "-", stdin=patch).output
    assert key in node.read(CONFIG)
    assert node.path(CONFIG).stat().st_mode & 0o777 == 0o600


def test_what_the_checks_found_is_said_before_anything_is_written(node, monkeypatch):
    def crash(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("schedpatch.operations.change.journal.Journal.begin", crash)
    assert "is not a preset" in node.run("apply", "--extender", "mine=http://127.0.0.1:1", status=2).stderr


def test_a_bug_exits_5_with_the_files_put_back(node, monkeypatch):
    before = node.snapshot()
    monkeypatch.setattr("schedpatch.operations.change.journal.Journal.commit", lambda *_, **__: 1 / 0)
    assert "a bug in schedpatch" in node.run("apply", "--extender", "csi", status=5).stderr
    assert node.snapshot() == before


def test_one_installers_patch_never_silently_replaces_anothers(node):
    node.run("apply", "-f", "-", stdin="parallelism: 4")
    node.run("apply", "-f", "-", stdin="parallelism: 4")
    assert "--file stdin=-" in node.run("apply", "-f", "-", stdin="parallelism: 5", status=2).stderr
    node.run("apply", "-f", "scoring=-", stdin="percentageOfNodesToScore: 5")
    assert "replaced" in node.run("apply", "--scoring", "most-allocated", "--json").codes


def test_closing_an_unfinished_revision_counts_as_a_change_and_plan_waits_for_it(node):
    node.run("apply", "--extender", "csi")
    node.replace("/var/lib/schedpatch/revisions/1/revision.json", '"outcome": "kept"', '"outcome": "pending"')
    assert node.run("plan", "--extender", "csi", "--json", status=2).codes == ["unfinished"]
    assert node.run("apply", "--json").json["changed"] is True

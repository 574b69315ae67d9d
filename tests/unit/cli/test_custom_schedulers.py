"""Another scheduler build: its binary, its plugins' files, and its queue."""

import pytest
import yaml

from tests.support.samples import CONFIG, MANIFEST, NODES, schedpatch

IMAGE = "--image=example.test/load-scheduler:0.1"
PLUGINS = "--image=example.test/scheduler-plugins/kube-scheduler:v0.{}.7"
NETWORK_AWARE = NODES.parent / "configs/network-aware.yaml"
ONLY = {"enabled": [{"name": "Coscheduling"}], "disabled": [{"name": "*"}]}
GANG = {"name": "Coscheduling", "args": {"permitWaitingTimeSeconds": 10}}


def container(node):
    return yaml.safe_load(node.read(MANIFEST))["spec"]["containers"][0]


def profiles(node):
    return {each["schedulerName"]: each for each in yaml.safe_load(node.read(CONFIG))["profiles"]}


def test_the_binary_is_named_and_the_plugins_files_are_mounted(sample):
    node = sample("kubeadm-1.22")
    node.write("/etc/load/policy.yaml", "")
    node.write("/var/lib/load/model", "")
    stock = node.snapshot()
    options = (
        IMAGE,
        "--binary=/load",
        "--mount=/etc/load/policy.yaml:/policy.yaml",
        "--mount=/var/lib/load/",
    )

    node.run("apply", *options)
    assert container(node)["command"][0] == "/load"
    seen = node.wiring().host_path
    assert (seen("/policy.yaml"), seen("/var/lib/load/model")) == (
        "/etc/load/policy.yaml",
        "/var/lib/load/model",
    )
    assert (
        not node.run("apply", *options, "--json").json["changed"] and node.run("doctor", "--json").json["ok"]
    )

    newer = node.run("plan", IMAGE.replace("0.1", "0.2")).stderr
    assert "is given without --binary" in newer and "--binary /load" in newer

    node.run("uninstall", "image")
    assert container(node)["command"][0] == "kube-scheduler"
    node.run("uninstall")
    assert node.snapshot() == stock


def test_rke2_is_told_to_mount_it_again(sample):
    node = sample("rke2")
    node.write("/etc/load/policy.yaml", "")
    node.run("apply", "--mount=/etc/load:/load")
    assert "/etc/load:/load:ro" in node.read("/etc/rancher/rke2/config.yaml.d/zz-schedpatch.yaml")


@pytest.mark.parametrize(
    ("name", "options", "code"),
    [
        ("kubeadm-1.34", ["--binary=/load"], "bad-option"),
        ("kubeadm-1.34", [IMAGE, "--binary=/a", "--binary=/b"], "bad-option"),
        ("kubeadm-1.34", [IMAGE, "--binary=$(A)"], "bad-value"),
        ("kubeadm-1.34", ["--mount=etc/load"], "bad-value"),
        ("kubeadm-1.34", ["--mount=/etc:/"], "bad-value"),
        ("kubeadm-1.34", ["--mount=/no/such/file"], "file-missing"),
        ("kubeadm-1.34", ["--mount=/etc:/etc/kubernetes/scheduler.conf"], "mount-taken"),
        ("k3s", ["--mount=/etc:/other"], "mount-unsupported"),
        ("rke2", [IMAGE, "--binary=/load"], "image-unsupported"),
        ("kops", [IMAGE, "--binary=/load"], "image-unsupported"),
    ],
)
def test_what_could_not_work_is_refused(sample, name, options, code):
    assert code in sample(name).run("apply", *options, "--json", status=2).codes


def test_the_network_aware_sample_applies_as_it_is(sample):
    node = sample("kubeadm-1.29")
    run = node.run("apply", PLUGINS.format(29), "-f", NETWORK_AWARE, "--json")
    assert {"queue-shared", "renamed-plugin", "default-profile"} <= set(run.codes)
    default, own = profiles(node).values()
    assert default["plugins"] == {"queueSort": own["plugins"]["queueSort"]}
    schedpatch("validate", node.path(CONFIG), "--kube-version=1.29", PLUGINS.format(29))


@pytest.mark.parametrize("minor", [20, 22, 25, 34])
@pytest.mark.parametrize(
    "plugins",
    [
        {"queueSort": ONLY},
        {"multiPoint": {"enabled": ONLY["enabled"], "disabled": [{"name": "PrioritySort"}]}},
    ],
    ids=["queueSort", "multiPoint"],
)
def test_one_profiles_queue_becomes_that_of_all(sample, tmp_path, minor, plugins):
    node = sample(f"kubeadm-1.{minor}")
    profile = {"schedulerName": "gangs", "plugins": plugins, "pluginConfig": [GANG]}
    (tmp_path / "gangs.yaml").write_text(yaml.safe_dump({"profiles": [profile]}))
    run = node.run("apply", PLUGINS.format(minor), "-f", tmp_path / "gangs.yaml")
    assert 'sorts the pods of "default-scheduler" too' in run.stderr
    assert [(each["plugins"]["queueSort"], each["pluginConfig"]) for each in profiles(node).values()] == [
        (ONLY, [GANG])
    ] * 2


def test_two_choices_of_queue_are_for_the_user_to_settle(sample, tmp_path):
    other = {"enabled": [{"name": "PrioritySort"}]}
    both = [
        {"schedulerName": name, "plugins": {"queueSort": each}} for name, each in (("a", ONLY), ("b", other))
    ]
    (tmp_path / "two.yaml").write_text(yaml.safe_dump({"profiles": both}))
    run = sample("kubeadm-1.34").run(
        "apply", PLUGINS.format(34), "-f", tmp_path / "two.yaml", "--json", status=2
    )
    assert set(run.codes) == {"queue-sort"}

"""Each printed command is run as a shell would split it, and the fault must go."""

import ast
import re
import shlex

import pytest

from tests.support import installers
from tests.support.samples import CONFIG, MANIFEST, NODES, assert_parses, schedpatch

PRINTED = re.compile(r"`(schedpatch [^`]+)`|: (schedpatch .+)$", re.MULTILINE)
BASE = "/etc/kubernetes/mine.yaml"


@pytest.fixture
def node(sample, tmp_path):
    node = sample("kubeadm-1.34")
    node.root = node.root.rename(tmp_path / "it's a node")
    node.stock = node.read(MANIFEST)
    return node


def paste(text, status=0):
    """The last command in it."""
    command = "".join(PRINTED.findall(text)[-1])
    assert not re.search(r"\b(PATCHES|FILE|NAME|V|REF)\b", command)
    return schedpatch(*shlex.split(command)[1:], status=status)


def drifted(node):
    node.run("apply", "--extender=csi")
    node.write(MANIFEST, node.stock)


def config_gone(node):
    node.run("apply", "--extender=csi")
    node.path(CONFIG).unlink()


def old_format(node):
    installers.by_hand(node, api="v1beta2")


def no_kubeconfig(node):
    installers.by_hand(node)
    node.replace(BASE, "clientConnection:\n  kubeconfig: /etc/kubernetes/scheduler.conf\n", "")


def unmounted(node):
    node.write(BASE, "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n")
    node.replace(MANIFEST, "- kube-scheduler\n", f"- kube-scheduler\n    - --config={BASE}\n")


def unmounted_certificate(node):
    node.write("/etc/ca.crt", "")
    node.replace(MANIFEST, "- kube-scheduler\n", "- kube-scheduler\n    - --client-ca-file=/etc/ca.crt\n")


def dead_flag(node):
    node.replace(MANIFEST, "- kube-scheduler\n", "- kube-scheduler\n    - --port=0\n")


def state_lost(node):
    node.run("apply", "--extender=csi")
    node.path("/var/lib/schedpatch").rename(node.root / "lost")


def state_damaged(node):
    node.run("apply", "--extender=csi")
    node.write("/var/lib/schedpatch/revisions/1/revision.json", "{")


def base_changed(node):
    installers.by_hand(node)
    node.run("adopt")
    node.replace(BASE, "40", "50")


def flag_of_an_older_version(node):
    node.replace(MANIFEST, "v1.34", "v1.24")
    node.run("apply", "--scheduler-arg=logtostderr=true")
    node.replace(MANIFEST, "v1.24", "v1.34")


@pytest.mark.parametrize(
    "fault",
    [
        *(drifted, config_gone, old_format, no_kubeconfig, unmounted, unmounted_certificate, dead_flag),
        *(state_lost, state_damaged, base_changed, flag_of_an_older_version),
    ],
)
def test_doctors_command_mends_the_fault(node, fault):
    fault(node)
    first = node.run("doctor", "--json", status=None).json["findings"][0]
    paste(first["remedy"])
    assert node.run("doctor", "--json").codes == []


@pytest.mark.parametrize(
    "command",
    [
        ["apply", "--extender=topolvn"],
        ["apply", "--scoring=most-alocated", "--extender=mine=http://127.0.0.1:9/a'b"],
        ["apply", "--set=cis.weight=2", "--set=cis.ignorable=true"],
        ["apply", "--set=csi.httpTimout=5s"],
        ["apply", "--scoring=pack", "--method=unit"],
        ["apply", "--scoring=pack", "--distro=kubadm"],
        ["apply", "-f", NODES.parent / "configs/network-aware.yaml"],
        ["apply", "--image=example.test/scheduler-plugins/kube-scheduler:v0.30.6"],
        ["uninstall", "cis"],
        ["show", "cis"],
        ["render", "--from-node", "--format=kubeadm", "--extender=open-local"],
        ["render", "--from-node", "--format=kubeadm-patch"],
        ["status", "--json", "--distro=kubadm"],
    ],
    ids=lambda command: " ".join(map(str, command))[:50],
)
def test_a_refusal_prints_the_command_that_was_meant(node, command):
    node.run("apply", "--extender=csi")
    run = node.run(*command, status=2)
    paste(run.json["findings"][0]["remedy"] if "--json" in command else run.stderr)


def test_a_refusal_that_can_be_forced_prints_the_forced_command(node):
    state_lost(node)
    refused = node.run("apply", "--scoring=pack", status=2)
    assert "Or go ahead with --force: schedpatch apply --scoring pack" in refused.stderr
    paste(refused.stderr)
    assert "MostAllocated" in node.read(CONFIG)


def test_a_conflict_prints_the_way_to_remove_the_other_patch(node, tmp_path):
    for name, value in (("a", 1), ("b", 2)):
        (tmp_path / f"{name}.yaml").write_text(f"parallelism: {value}")
    node.run("apply", "-f", tmp_path / "a.yaml")
    paste(node.run("apply", "-f", tmp_path / "b.yaml", status=2).stderr)
    node.run("apply", "-f", tmp_path / "b.yaml")


def test_a_name_that_is_taken_prints_the_way_to_replace_it(node, tmp_path):
    for folder in ("one", "two"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "site.yaml").write_text(f"# {folder}\nparallelism: 3")
    node.run("apply", "-f", tmp_path / "one/site.yaml")
    (tmp_path / "other.yaml").write_text("podMaxBackoffSeconds: 20")
    options = ("-f", tmp_path / "two/site.yaml", "-f", tmp_path / "other.yaml", "--extender=csi")

    paste(node.run("plan", *options, status=2).stderr)
    assert "# one" in node.run("show", "site").stdout
    assert "Patches: csi, other, site." in paste(node.run("apply", *options, status=2).stderr).stdout
    assert "# two" in node.run("show", "site").stdout


def test_validate_prints_the_command_that_converts_the_file(tmp_path):
    file = NODES.parent / "configs/packing-policy.json"
    converted = paste(schedpatch("validate", file, "--kube-version=1.34", status=1).stdout).stdout
    schedpatch("validate", "-", "--kube-version=1.34", stdin=converted)


def test_under_sudo_the_command_has_it_too(node, monkeypatch):
    drifted(node)
    monkeypatch.setenv("SUDO_USER", "somebody")
    assert "`sudo schedpatch apply --root" in node.run("status", status=1).stdout


def test_every_command_in_the_source_is_one_that_the_program_takes():
    """`schedpatch()` checks each that a test prints. This covers those that none does."""
    root = NODES.parents[2]
    files = [*(root / "schedpatch").rglob("*.py"), *(root / "distros").glob("*.py")]
    nodes = (
        node for file in files if file.parent.name != "cli" for node in ast.walk(ast.parse(file.read_text()))
    )
    calls = [
        each for each in nodes if isinstance(each, ast.Call) and getattr(each.func, "id", "") == "command"
    ]
    assert len(calls) > 20
    for call in calls:
        given = (
            each
            for each in call.args
            if not isinstance(each, ast.Starred) and getattr(each, "id", "") != "PATCHES"
        )
        assert_parses([each.value if isinstance(each, ast.Constant) else "1" for each in given])

"""`--verbose` adds a log of each step to standard error, and nothing else."""

import base64
import json
import re
import shutil

import pytest
from typer.main import get_command

from schedpatch.cli.app import app
from schedpatch.host.secrets import MASK
from tests.support.samples import CONFIG, MANIFEST, NODES, schedpatch
from tests.unit.agent.support import RunningAgent

COMMANDS = sorted(get_command(app).commands)
ON_A_NODE = {
    "detect": "",
    "plan": "--extender gpushare",
    "simulate": f"--workload {NODES}/kubeadm-1.34{MANIFEST}",
    "explain": "shop/db-0",
    "apply": "--extender gpushare",
    "status": "",
    "doctor": "",
    "history": "",
    "rollback": "",
    "uninstall": "",
    "prestart": "",
    **dict.fromkeys(("show", "diff", "restart", "adopt"), ""),
}
WITHOUT_A_NODE = {
    "render": ["--extender", "csi", "--kube-version", "1.34"],
    "validate": [NODES / "kubespray/etc/kubernetes/kubescheduler-config.yaml", "--kube-version", "1.34"],
    "presets": [],
}
NEED_A_CLUSTER = ("agent", "await-retirement", "await-input", "repair", "rescue", "wait")
FORMS = [
    (command, form)
    for command in COMMANDS
    for form in ("", "--json")
    if command not in NEED_A_CLUSTER and not (form and command == "prestart")
]
UNIT = "/etc/systemd/system/k3s.service"
CERTIFICATE, KEY = (
    base64.b64encode(f"-----BEGIN {kind}-----\nAAAA\n-----END {kind}-----\n".encode()).decode()
    for kind in ("CERTIFICATE", "PRIVATE KEY")
)


def entries(run):
    return [json.loads(line) for line in run.stderr.splitlines()]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_takes_it(command):
    assert "-v, --verbose" in schedpatch(command, "--verbose", "--help").stdout


@pytest.mark.parametrize(("command", "form"), FORMS)
def test_standard_output_the_exit_status_and_the_files_are_unchanged(sample, command, form):
    quiet, verbose = sample("rke2"), sample("rke2")
    quiet.run("apply", "--extender", "csi")
    shutil.copytree(quiet.root, verbose.root, dirs_exist_ok=True)

    def run(node, *flags):
        if command in WITHOUT_A_NODE:
            return schedpatch(command, *WITHOUT_A_NODE[command], *form.split(), *flags, status=None)
        return node.run(command, *ON_A_NODE[command].split(), *form.split(), *flags, status=None)

    said, unsaid = run(verbose, "-v"), run(quiet)
    assert (said.status, said.stdout.replace(str(verbose.root), str(quiet.root))) == (
        unsaid.status,
        unsaid.stdout,
    )
    assert verbose.snapshot() == quiet.snapshot()
    assert "seconds" not in unsaid.stderr
    if command not in ("render", "presets", "explain"):  # They read no file here.
        assert "seconds" in said.stderr
    if form:
        assert all("event" in entry for entry in entries(said))


def test_it_shows_the_phases_and_the_files_each_with_its_time(sample):
    node = sample("kubeadm-1.34")
    log = node.run("apply", "--extender", "csi", "--verbose").stderr
    timed = re.findall(r"^\[ *\d+\.\ds\] (.+) seconds=[\d.e-]+$", log, re.MULTILINE)
    expected = [
        "detect distro=kubeadm",
        f"read path={MANIFEST}",
        "phase name='plan edits'",
        "phase name='run checks'",
        "phase name='open journal'",
        f"write path={node.path(CONFIG)} bytes={len(node.read(CONFIG))}",
        f"write path={node.path(MANIFEST)} bytes={len(node.read(MANIFEST))}",
        "phase name=commit",
    ]
    assert list(dict.fromkeys(line for line in timed if line in expected)) == expected
    assert f" remove path={node.path(CONFIG)} " in node.run("uninstall", "--verbose").stderr


def test_with_json_the_log_is_json(sample):
    log = entries(sample("kubeadm-1.34").run("apply", "--extender", "csi", "--json", "--verbose"))
    steps = [entry for entry in log if entry["level"] == "debug"]
    assert {entry["event"] for entry in steps} >= {"read", "detect", "phase", "check", "step", "write"}
    assert all(entry["seconds"] >= 0 and entry["timestamp"] for entry in steps)


def test_the_agents_log_stays_json(sample, tmp_path):
    options = ("--extender", "csi", "--listen", "", "--verbose")
    agent = RunningAgent(sample("kubeadm-1.34"), tmp_path / "agent.log", *options)
    try:
        agent.wait_for("in sync")
    finally:
        agent.process.kill()
        agent.process.wait()
    assert {entry["event"] for entry in agent.entries} >= {"phase", "read", "write", "change kept"}


def test_the_step_that_failed_says_why(sample):
    run = sample("kubeadm-1.34").run("apply", "-f", "-", "--json", "-v", stdin="paralelism: 8", status=2)
    (failed,) = (entry for entry in entries(run) if "error" in entry and entry["event"] == "phase")
    assert (failed["name"], failed["error"]) == ("plan edits", run.json["error"])


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_no_secret_is_logged(sample, form):
    node = sample("k3s")
    node.replace(UNIT, "'--write-kubeconfig-mode=0640'", "'--token' \\\n\t'hunter2'")
    node.write("/etc/rancher/k3s/config.yaml.d/30-token.yaml", "agent-token: hunter2\n")
    tls = {"insecure": True, "certData": CERTIFICATE, "keyData": KEY}
    patch = json.dumps(
        {"extenders": [{"urlPrefix": "https://[::1]", "filterVerb": "filter", "tlsConfig": tls}]}
    )
    patches = ("--scheduler-arg", "master=https://user:hunter2@127.0.0.1:6443", "-f", "tls=-")

    runs = [node.run(command, *patches, *form, "-v", stdin=patch) for command in ("plan", "apply")]
    written = node.read(UNIT) + node.read("/var/lib/rancher/k3s/schedpatch/config.yaml")
    runs += [node.run(command, *form, "-v") for command in ("detect", "status", "doctor", "history")]
    # A failed step's error quotes what it was given.
    mistake = "https://user:hunter2@example.test: 1"
    refused = node.run("apply", "-f", "bad=-", *form, "-v", stdin=mistake, status=2)
    runs += [refused, node.run("uninstall", *form, "-v")]

    assert any(MASK in line and "seconds" in line for line in refused.stderr.splitlines())
    assert "user:hunter2@" in written
    for secret in ("hunter2", KEY):
        assert secret in written
        assert not [run.output for run in runs if secret in run.output]

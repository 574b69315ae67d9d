"""What the agent publishes, and the commands that read it with only a kubeconfig."""

import base64
import contextlib
import json
import subprocess
import sys
import zlib
from datetime import datetime, timedelta, timezone

import pytest
from typer.testing import CliRunner

import schedpatch as api
from schedpatch.cli import plugin
from schedpatch.config.compose import compose
from schedpatch.operations.remote import record
from tests.support.fakes.loopback import serving
from tests.support.samples import CONFIG, MANIFEST, schedpatch
from tests.unit.live.kubectl import PACKING, PEER, SPREADING, spread
from tests.unit.live.support import PACKS, SPREADS, Agent

RECORDS, SECRET = "schedpatch-revisions", "hunter2hunter2"
# What Windows or macOS lacks, once the libraries that know about that have loaded.
NOT_LINUX = """
import os, signal, socket, subprocess, sys, psutil, typer, httpx2, lightkube, kubernetes, rich.console
sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "grp", "termios"]))
del os.geteuid, signal.SIGHUP, signal.SIGKILL, socket.TCP_KEEPIDLE
import schedpatch.host.root
schedpatch.host.root.IS_LINUX = False
from schedpatch.cli.plugin import app
for words in sys.argv[1:]:
    print("exit", app(words.split(), standalone_mode=False) or 0)
"""


@pytest.fixture
def kubeconfig(node, tmp_path, monkeypatch):
    node.api.member("cp-1", pod_ready=True, pod_command=[f"--config={CONFIG}"])
    with laptop_of(node, tmp_path, monkeypatch) as path:
        yield path


@contextlib.contextmanager
def laptop_of(node, tmp_path, monkeypatch):
    node.api.heartbeat("cp-1")
    with serving(node.api.answer) as url:
        config = {
            "clusters": [{"name": "c", "cluster": {"server": url}}],
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "current-context": "c",
        }
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
        yield tmp_path / "kubeconfig"


def kubectl(*arguments, status=0):
    run = CliRunner().invoke(plugin.app, arguments)
    assert run.exit_code == status, run.output
    return run.output


def published(node):
    return node.api.objects["configmaps"][RECORDS]["data"]


def test_show_history_and_diff_give_what_they_do_on_the_node(node, cluster, kubeconfig):
    cluster.apply(mine=PACKING)
    cluster.apply(mine=SPREADING, other=spread("zone"))

    for words in (["show"], ["show", "schedulerpatch/mine"], ["history"], ["diff"], ["diff", "0", "2"]):
        here, there = (
            node.run(*words, "--json").json,
            schedpatch(*words, "--json", "--kubeconfig", kubeconfig).json,
        )
        assert there.pop("findings")[0]["message"] == "this is from cp-1, whose scheduler leads"
        assert there == {key: here[key] for key in here.keys() - {"findings"}}
    assert SPREADS in kubectl("show", "mine") and PACKS in kubectl("diff")
    assert "published no revision 77" in kubectl("diff", "77", status=2)


def test_the_leader_is_read_unless_another_node_is_named(node, cluster, kubeconfig):
    cluster.apply(mine=PACKING)
    node.api.member("cp-2", report=PEER)
    node.api.elect("cp-2")

    assert "Or give --node one of cp-1" in kubectl("show", status=2)
    assert "does not lead" in kubectl("show", "--node=cp-1")
    assert "Did you mean cp-1?" in kubectl("show", "--node=cp1", status=2)


def test_a_record_that_the_node_has_outgrown_or_that_cannot_be_read_says_so(node, cluster, kubeconfig):
    cluster.apply(mine=PACKING)
    node.apply("--spread=zone")
    assert "its patches have changed since" in kubectl("show")
    cluster.agent.reconcile()
    assert "warning" not in kubectl("show")

    published(node)["cp-1"] = base64.b64encode(zlib.compress(b'{"written_by": "9.0.0"}')).decode()
    assert "written by schedpatch 9.0.0" in kubectl("history", status=2)


def test_the_record_of_a_node_that_has_left_is_dropped(node, cluster):
    cluster.apply(mine=PACKING)
    published(node)["gone"] = "x"
    cluster.apply(mine=SPREADING)
    assert list(published(node)) == ["cp-1"]


def test_an_agent_that_may_not_publish_still_applies(node, cluster, agent):
    node.api.fails = lambda method, plural, name: (403, "forbidden") if name == RECORDS else None
    cluster.apply(mine=PACKING)
    assert "Ready" in cluster.standing("mine") and "unpublished" in agent.codes and agent.reconcile() is None


def test_nothing_that_is_published_holds_a_secret_and_a_failed_edit_still_goes_back(
    node, cluster, agent, working
):
    node.api.member("cp-2", report=PEER)
    node.api.elect("cp-2")
    key = base64.b64encode(f"-----BEGIN PRIVATE KEY-----\n{SECRET}".encode()).decode()
    certificate = base64.b64encode(b"-----BEGIN CERTIFICATE-----").decode()
    secret = {
        "extender": {"url": working.url, "settings": {"tlsConfig": {"keyData": key, "certData": certificate}}}
    }
    cluster.apply(mine=secret)
    assert cluster.entry("mine")["state"] == "Applied", cluster.entry("mine")
    cluster.peer_says("mine", "Applied")
    cluster.apply(
        next=secret | {"extender": secret["extender"] | {"url": f"{working.url}/2"}, "preview": True}
    )

    cluster.apply(mine=PACKING)
    cluster.agent = Agent(node, agent._folder)
    cluster.peer_says("mine", "RolledBack")
    assert key in node.scheduler.config

    text = zlib.decompress(base64.b64decode(published(node)["cp-1"])).decode()
    others = [node.api.objects[each] for each in ("configmaps", "events")]
    text += json.dumps([*others, [each["status"] for each in cluster.stored.values()]])
    assert "keyData" in text and key not in text
    given = record.with_placeholders(record.decode(published(node)["cp-1"], "cp-1").ingredients)
    assert compose(given.target, given.base, given.patches).extenders[0]["urlPrefix"] == working.url


def test_doctor_finds_what_the_files_and_the_cluster_show(node, cluster, kubeconfig):
    cluster.apply(mine=PACKING)
    assert api.doctor(kubeconfig=kubeconfig).ok

    taints = {"plugins": {"multiPoint": {"disabled": [{"name": "TaintToleration"}]}}}
    cluster.apply(loose={"config": {"profiles": [taints]}, "allow": ["rule-dropped"]})
    node.api.put("pods", "job", spec={"schedulerName": "batch", "containers": []}, status={})
    node.api.member("cp-2", report=PEER, pod_ready=False)
    found = {each.code for each in api.doctor(kubeconfig=kubeconfig).findings}
    assert {"rule-dropped", "profile-in-use", "unhealthy", "node-behind", "not-checked"} <= found


def ago(seconds):
    return f"{datetime.now(timezone.utc) - timedelta(seconds=seconds):%FT%TZ}"


@pytest.mark.parametrize(
    ("age", "state", "last_exit", "code"),
    [
        pytest.param(2, None, None, "not-checked", id="no status yet"),
        pytest.param(2, {"waiting": {"reason": "ContainerCreating"}}, None, "not-checked", id="being made"),
        pytest.param(19, 18, None, "not-checked", id="not yet probed"),
        pytest.param(41, 40, None, "not-checked", id="missed by three probes"),
        pytest.param(900, 5, None, "not-checked", id="restarted with the same uid"),
        pytest.param(900, 5, 0, "not-checked", id="restarted after a clean exit"),
        pytest.param(61, None, None, "unhealthy", id="never started"),
        pytest.param(62, 61, None, "unhealthy", id="hung"),
        pytest.param(90, -3600, None, "unhealthy", id="hung, on a node whose clock is ahead"),
        pytest.param(2, {"terminated": {"exitCode": 1}}, None, "unhealthy", id="crashed"),
        pytest.param(9, 1, 1, "unhealthy", id="between two crashes"),
        pytest.param(9, {"waiting": {"reason": "CrashLoopBackOff"}}, 0, "unhealthy", id="keeps exiting"),
        pytest.param(2, {"waiting": {"reason": "ErrImagePull"}}, None, "unhealthy", id="no image"),
    ],
)
def test_doctor_tells_a_new_scheduler_from_a_broken_one(
    node, cluster, kubeconfig, age, state, last_exit, code
):
    """A number as `state` is the seconds for which the container has run."""
    cluster.apply(mine=PACKING)
    node.api.member("cp-1", pod_ready=False, pod_command=[f"--config={CONFIG}"])
    pod = node.api.objects["pods"]["kube-scheduler-cp-1"]
    pod["metadata"]["creationTimestamp"] = ago(age)
    container = {"name": "kube-scheduler", "image": "", "imageID": "", "ready": False, "restartCount": 0}
    container["state"] = {"running": {"startedAt": ago(state)}} if isinstance(state, int) else state
    container["lastState"] = {} if last_exit is None else {"terminated": {"exitCode": last_exit}}
    pod["status"] = pod["status"] | {"containerStatuses": [container]} if state else {"phase": "Pending"}

    found = api.doctor(kubeconfig=kubeconfig)

    assert [each.code for each in found.findings if each.where == "cp-1"] == [code]
    assert (found.ok, found.complete) == (code != "unhealthy", code == "unhealthy")


def errors(kubeconfig):
    return [each for each in api.doctor(kubeconfig=kubeconfig).findings if each.severity == "error"]


@pytest.mark.parametrize("specs", [{}, {"mine": PACKING}])
def test_doctor_reports_a_scheduler_pod_that_is_gone(node, cluster, kubeconfig, specs):
    cluster.apply(**specs)
    del node.api.objects["pods"]["kube-scheduler-cp-1"]
    [gone] = errors(kubeconfig)
    assert (gone.code, gone.where) == ("unhealthy", "cp-1") and "kube-scheduler-cp-1" in gone.message

    node.api.member("cp-1", report=node.api.published[-1] | {"condition": "changing"})
    assert "unhealthy" not in [each.code for each in errors(kubeconfig)]


@pytest.mark.parametrize(("is_ready", "found"), [(True, []), (False, ["its scheduler's pod is not ready"])])
def test_doctor_finds_a_scheduler_pod_that_has_no_labels(node, cluster, kubeconfig, is_ready, found):
    cluster.apply()
    node.api.member("cp-1", pod_ready=is_ready)
    node.api.objects["pods"]["kube-scheduler-cp-1"]["metadata"]["labels"] = {}
    assert [each.message for each in errors(kubeconfig)] == found


def test_doctor_expects_no_pod_of_a_scheduler_inside_k3s(k3s, tmp_path, monkeypatch):
    Agent(k3s, tmp_path).run_for(2)
    with laptop_of(k3s, tmp_path, monkeypatch) as kubeconfig:
        found = api.doctor(kubeconfig=kubeconfig)
    assert (found.ok, found.distro) == (True, "k3s")


@pytest.mark.parametrize(
    ("text", "code"), [("containers: [oops", "syntax"), ("kind: Job", "bad-manifest"), (None, "no-manifest")]
)
def test_doctor_says_why_a_manifest_cannot_be_read(node, cluster, kubeconfig, text, code):
    cluster.apply()
    stock, node.supervisor.stuck = node.read(MANIFEST), True
    node.write(MANIFEST, text) if text else node.path(MANIFEST).unlink()
    cluster.apply()
    [fault] = errors(kubeconfig)
    assert fault.code == code and fault.where.startswith(f"cp-1: {MANIFEST}")

    node.write(MANIFEST, stock)
    cluster.apply()
    assert errors(kubeconfig) == []


def test_wait_ends_with_each_outcome(node, cluster, kubeconfig):
    cluster.apply(mine=PACKING, next=spread("zone") | {"preview": True}, rival=SPREADING)
    node.api.apply_resource("new", spread("rack"))

    assert "mine is in force" in kubectl("wait", "schedulerpatch.schedpatch.io/mine")
    assert "topologyKey: zone" in kubectl("wait", "next") and "nothing was changed" in kubectl("wait", "next")
    assert "SchedulerPatch rival: on cp-1" in kubectl("wait", "rival", "new", status=1)
    assert "no agent has reported" in kubectl("wait", "new", "--timeout=0", status=1)
    assert "Did you mean mine?" in kubectl("wait", "mien", status=2)


def test_the_plugin_changes_no_node_and_says_how_to_get_a_scheduler(cluster, kubeconfig):
    cluster.apply(mine=PACKING)
    assert "kubectl apply" in kubectl("apply", "--scoring", "pack", status=2)
    for words in (["simulate"], ["explain", "web"]):
        assert "/v1.34.0/bin/linux/" in kubectl(*words, status=2)


def test_the_commands_need_nothing_that_only_linux_has(cluster, kubeconfig):
    cluster.apply(mine=PACKING)
    commands = ("status", "show", "diff", "history", "doctor", "wait mine", "simulate", "explain web")
    run = subprocess.run([sys.executable, "-c", NOT_LINUX, *commands], capture_output=True, text=True)
    assert [line[5:] for line in run.stdout.splitlines() if line.startswith("exit ")] == [*"00000022"], (
        run.stderr
    )
    assert run.stderr.count("only for Linux") == 2


def test_wait_with_no_name_outlasts_a_deleted_resource_and_needs_the_crd(node, cluster, kubeconfig):
    assert "Check the context" in kubectl("wait", status=2)
    cluster.apply(mine=PACKING)
    del cluster.stored["mine"]
    said = kubectl("wait", "--timeout=0", "--context=c", status=1)
    assert "it was deleted, but cp-1 still has it" in said and "doctor --cluster --context c" in said
    cluster.agent.reconciler.reconcile()
    assert cluster.patches == []  # The node has reported that, but `show` would still give the old config.
    assert "it was deleted, but cp-1 still has it" in kubectl("wait", "--timeout=0", status=1)
    node.api.heartbeat("cp-1", seconds_ago=60)  # Nothing would ever renew its record.
    kubectl("wait", "--timeout=0")
    node.api.heartbeat("cp-1")
    cluster.agent.run_for(2)
    assert "no node has one" in kubectl("wait") and "MostAllocated" not in kubectl("show")

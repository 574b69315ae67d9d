"""What the agent's passes do to a node."""

import shutil
from dataclasses import replace

import pytest

from schedpatch.agent import backoff
from schedpatch.agent.inputs import AgentInput
from schedpatch.agent.watched import WatchedFiles
from schedpatch.host.deadline import ChangeFailed, Deadline, Interrupted
from schedpatch.operations import reports
from schedpatch.operations.patch_options import Patches
from schedpatch.store import lock
from tests.support.samples import CONFIG, MANIFEST, STATE
from tests.unit.agent.support import offline_agent

CSI, BINPACK = "--extender csi", "--scoring most-allocated"
BASE = "/etc/kubernetes/kubescheduler-config.yaml"


@pytest.fixture
def stock(node):
    return node.read(MANIFEST)


@pytest.fixture
def patched(stock, agent, volume):
    volume.ask(CSI)
    assert agent.reconcile() is None
    return agent


@pytest.fixture
def later(monkeypatch):
    """`later(seconds)` moves the clock that backing off goes by."""
    steps = []
    monkeypatch.setattr(backoff, "monotonic", lambda: sum(steps))
    return steps.append


def outcomes(agent):
    return [revision.outcome for revision in agent.session.store.newest_first()][::-1]


def fail_changes(monkeypatch, error):
    """An offline change looks at its clock once, after it has written its files."""

    def check(clock):
        raise error

    monkeypatch.setattr(Deadline, "check", check)


def test_with_nothing_to_do_nothing_is_written(node, patched, volume):
    before = node.snapshot(state=True)
    assert patched.reconcile() is None
    assert offline_agent(node, volume).reconcile() is None
    assert node.snapshot(state=True) == before


def test_an_empty_input_leaves_a_stock_node_alone(node, agent):
    before = node.snapshot(state=True)
    assert agent.reconcile() is None
    assert (node.snapshot(state=True), agent.monitor.problem) == (before, None)


def test_its_own_config_is_restored(node, patched):
    config = node.read(CONFIG)
    node.replace(CONFIG, "8889", "9999")
    patched.reconcile()
    assert node.read(CONFIG) == config


def test_an_upgrade_is_rendered_for_and_kept(sample, volume):
    node = sample("kubeadm-1.22")
    agent = offline_agent(node, volume)
    volume.ask(CSI)
    agent.reconcile()
    assert "kubescheduler.config.k8s.io/v1beta" in node.read(CONFIG)

    node.write(MANIFEST, sample("kubeadm-1.29").read(MANIFEST))
    agent.reconcile()
    assert "kubescheduler.config.k8s.io/v1\n" in node.read(CONFIG)
    assert f"--config={CONFIG}" in node.read(MANIFEST)
    assert "kube-scheduler:v1.29" in node.read(MANIFEST)


def test_every_change_of_the_base_is_followed_and_a_broken_one_changes_nothing(sample, volume):
    node = sample("kubespray")
    agent = offline_agent(node, volume)
    volume.ask(CSI)
    agent.reconcile()
    for port in range(39001, 39002 + backoff.FREE_TRIES):
        node.replace(BASE, str(port), str(port + 1))
        agent.reconcile()
        assert str(port + 1) in node.read(CONFIG)

    config = node.read(CONFIG)
    node.write(BASE, "{")
    agent.reconcile()
    assert node.read(CONFIG) == config
    assert BASE in agent.monitor.problem


def test_a_missing_manifest_is_never_recreated(node, stock, patched, volume):
    node.path(MANIFEST).unlink()
    volume.ask(CSI, BINPACK)
    assert patched.reconcile()
    assert not node.path(MANIFEST).exists()
    assert "no-manifest" in patched.codes

    node.write(MANIFEST, stock)
    assert patched.reconcile() is None
    assert f"--config={CONFIG}" in node.read(MANIFEST)
    assert set(patched.owners) == {"csi", "scoring"}


def test_it_repairs_every_patch_but_adds_and_removes_only_its_own(node, stock, agent, volume):
    node.run("apply", "--scoring", "least-allocated")
    volume.ask(CSI, BINPACK)
    agent.reconcile()
    assert agent.owners == {"csi": "agent", "scoring": "cli"}
    assert "MostAllocated" not in node.read(CONFIG)

    volume.ask()
    agent.reconcile()
    node.write(MANIFEST, stock)
    agent.reconcile()
    assert agent.owners == {"scoring": "cli"}
    assert f"--config={CONFIG}" in node.read(MANIFEST)


def test_a_hold_outlasts_a_restart_and_ends_with_the_input(node, stock, patched, volume):
    node.run("uninstall", "csi")
    restarted = offline_agent(node, volume)
    restarted.reconcile()
    assert node.read(MANIFEST) == stock
    assert node.run("status", "--json").json["held"] == ["csi"]

    volume.ask(CSI, BINPACK)
    restarted.reconcile()
    assert set(restarted.owners) == {"csi", "scoring"}
    assert node.run("status", "--json").json["held"] == []


def test_retirement_restores_the_node_and_is_for_good(node, agent, volume):
    before = node.snapshot()
    volume.ask(CSI)
    agent.reconcile()
    volume.set({"patches.conf": CSI, "retire": ""})
    agent.reconcile()
    assert node.snapshot() == before

    volume.ask(CSI)
    agent.reconcile()
    assert node.snapshot() == before


@pytest.mark.parametrize(
    "files",
    [{"patches.conf": "--extendr csi"}, {"mine.yaml": "{"}, {"mine.yaml": "percentageOfNodesToScore: 900"}],
)
def test_a_bad_input_is_said_once_and_the_old_patches_are_still_repaired(node, stock, patched, volume, files):
    wired = node.read(MANIFEST)
    volume.set(files)
    patched.reconcile()
    said = patched.codes
    node.write(MANIFEST, stock)
    patched.reconcile()
    assert (node.read(MANIFEST), patched.owners) == (wired, {"csi": "agent"})
    assert said
    assert patched.codes == said
    assert patched.monitor.answer("/readyz")[0] == 503


def test_a_vanished_folder_is_not_an_empty_input(patched, volume):
    volume.path.rename(volume.path.with_name("elsewhere"))
    patched.reconcile()
    assert patched.owners == {"csi": "agent"}
    assert "unreadable" in patched.codes


def test_a_half_updated_volume_is_not_applied(patched, volume):
    files = {"patches.conf": BINPACK, "mine.yaml": "percentageOfNodesToScore: 40"}
    volume.swap(files)
    patched.reconcile()
    assert set(patched.owners) == {"csi"}

    volume.set(files)
    patched.reconcile()
    assert set(patched.owners) == {"mine", "scoring"}


def test_a_failed_input_is_not_retried_until_it_changes(node, patched, volume, monkeypatch):
    with monkeypatch.context() as failing:
        fail_changes(failing, ChangeFailed("it crashed"))
        volume.ask(BINPACK)
        patched.reconcile()
    node.run("apply", "--spread", "zone")
    restarted = offline_agent(node, volume)
    restarted.reconcile()
    assert outcomes(patched) == ["kept", "rolled-back", "kept"]
    assert "input-failed" in restarted.codes
    assert "input-failed" in node.run("status", "--json", status=1).codes
    assert b"schedpatch_rollbacks_total 1.0" in patched.monitor.answer("/metrics")[1]
    assert report_of(patched).halted

    volume.ask(CSI)
    restarted.reconcile()
    node.run("status")
    assert not report_of(patched).failed_input

    volume.ask(BINPACK)
    offline_agent(node, volume).reconcile()
    assert "scoring" in patched.owners


def report_of(agent):
    session = agent.session
    return reports.of(session, session.detect(session.store.state()).node)


def test_a_failed_repair_is_not_repeated(node, stock, patched, monkeypatch):
    node.write(MANIFEST, stock)
    with monkeypatch.context() as failing:
        fail_changes(failing, ChangeFailed("it crashed"))
        patched.reconcile()
    patched.reconcile()
    assert outcomes(patched) == ["kept", "rolled-back"]
    assert "repair-failed" in patched.codes

    node.run("apply")
    assert patched.reconcile() is None


def test_it_backs_off_from_a_writer_that_keeps_reverting_it(node, stock, patched, later):
    def is_repaired():
        node.write(MANIFEST, stock)
        patched.reconcile()
        return node.read(MANIFEST) != stock

    assert [is_repaired() for _ in range(4)] == [True, True, True, False]
    assert "backing-off" in patched.codes
    later(61)
    assert is_repaired()
    later(61)
    assert not is_repaired()
    later(backoff.WINDOW_SECONDS)
    assert [is_repaired() for _ in range(2)] == [True, True]


def test_it_backs_off_from_a_writer_that_keeps_overtaking_a_new_input(agent, volume, monkeypatch, later):
    volume.ask(CSI)
    with monkeypatch.context() as failing:
        fail_changes(failing, Interrupted("something else changed it"))
        agent.reconcile()
    assert outcomes(agent) == ["interrupted"] * backoff.FREE_TRIES
    later(61)
    agent.reconcile()
    assert agent.owners == {"csi": "agent"}


def test_a_change_whose_command_died_is_undone(node, patched):
    config, store = node.read(CONFIG), patched.session.store
    node.run("apply", *BINPACK.split())
    store.finish(replace(next(store.kept()), outcome="pending"))
    patched.reconcile()
    assert (node.read(CONFIG), outcomes(patched)) == (config, ["kept", "interrupted"])


def test_it_keeps_out_while_a_command_holds_the_lock(node, stock, patched):
    node.write(MANIFEST, stock)
    with lock.hold(patched.session.host):
        assert patched.reconcile()
    assert node.read(MANIFEST) == stock
    assert "locked" in patched.codes


def test_a_report_says_when_the_wiring_is_gone(node, stock, patched):
    assert report_of(patched).condition == "in-sync"
    node.write(MANIFEST, stock)
    assert report_of(patched).condition == "drifted"


def test_a_wired_node_with_no_state_is_never_taken_for_retired(node, patched, volume):
    shutil.rmtree(node.path(STATE))
    volume.set({"retire": ""})
    patched.reconcile()
    assert "state-lost" in patched.codes
    assert report_of(patched).condition == "drifted"


def test_a_patch_replaced_by_hand_shows_as_held(node, patched):
    node.run("apply", "--extender", "csi=http://127.0.0.1:1")
    assert node.run("status", "--json").json["held"] == ["csi"]
    node.run("uninstall", "csi")
    assert node.run("status", "--json").json["held"] == ["csi"]


def test_a_linked_input_folder_and_the_newest_record_are_watched(node, patched, volume, tmp_path):
    (tmp_path / "link").symlink_to(volume.path)
    view = WatchedFiles(patched.session, AgentInput(Patches(patch_dir=tmp_path / "link")))
    view.refresh()
    assert {volume.path, node.path(f"{STATE}/revisions/1")} <= view.folders_to_watch()
    before = view.fingerprint()
    node.write(f"{STATE}/revisions/1/revision.json", "junk")
    assert view.fingerprint() != before

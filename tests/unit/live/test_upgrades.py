"""Patches outlast an upgrade with no agent, and an upgraded k3s cannot be left in a loop."""

import errno
import os
import subprocess

import pytest

from schedpatch.model import Refused, RolledBack
from schedpatch.operations.diagnose import status
from schedpatch.operations.repair import run_repair
from schedpatch.store import lock
from schedpatch.wiring.service.repair_units import PATH, SERVICE, WANTS
from tests.support.fakes.services import BINARY, UNIT
from tests.support.fakes.system import Process
from tests.support.samples import MANIFEST, STATE
from tests.unit.live.support import PACK, PACKS, Agent, codes, raised

ON_BOTH = pytest.mark.parametrize(("sample_name", "wiring"), [("kubeadm-1.34", MANIFEST), ("k3s", UNIT)])
SCRIPT = "/etc/systemd/system/k3s.service.d/schedpatch.sh"


def install(node):
    for name in ("/usr/local/bin/schedpatch", "/usr/bin/systemctl"):
        node.write(name, "")
    return node


def upgrade(node, path, content):
    node.write(path, content)
    if path == UNIT:
        node.system.run("systemctl", "daemon-reload")
        node.supervisor.restart()
    node.clock.sleep(15)


@ON_BOTH
def test_apply_leaves_units_that_watch_the_wiring_and_they_go_with_it(node, wiring):
    before = install(node).files()
    node.schedulers(PACKS, crash="bad", times=1)
    raised(RolledBack, node.apply, PACK)
    assert node.files() == before

    node.apply(PACK)
    assert f"PathChanged={wiring}\n" in node.read(PATH) and "/usr/local/bin/schedpatch repair" in node.read(
        SERVICE
    )
    node.events.assert_in_order(
        f"write {WANTS}", "run systemctl daemon-reload", "run systemctl restart schedpatch-repair.path"
    )

    node.events.forget()
    node.uninstall()
    assert node.files() == before and node.events.like("run systemctl stop schedpatch-repair.path")


def test_a_drop_in_needs_none(k3s):
    install(k3s).apply(PACK, method="drop-in")
    assert not k3s.path(PATH).exists()


def test_a_node_that_was_patched_without_them_is_warned_and_gets_them_with_no_restart(patched):
    found = status.of_node(install(patched).session())
    assert found.in_sync and set(codes(found)) == {"hook-missing"}
    assert not patched.apply().restarted and patched.path(PATH).exists()


@ON_BOTH
def test_the_repair_puts_the_patches_back(node, wiring):
    stock = node.read(wiring)
    install(node).apply(PACK)
    upgrade(node, wiring, stock)
    assert PACKS not in node.scheduler.config

    assert run_repair(node.session()).verified and PACKS in node.scheduler.config


class TestTheRepair:
    @pytest.fixture
    def erase(self, node):
        stock = node.read(MANIFEST)
        install(node).apply(PACK)
        return lambda: upgrade(node, MANIFEST, stock)

    def test_waits_for_kubeadm(self, node, erase):
        erase()
        kubeadm, ended = node.system.spawn(Process("/usr/bin/kubeadm", "upgrade")), node.clock.now + 200
        node.clock.after(200, kubeadm.end)

        assert run_repair(node.session()).restarted and node.clock.now > ended

    def test_stands_aside_for_an_agent(self, node, erase):
        erase()
        with lock.running(node.session().host, "agent"):
            assert run_repair(node.session()) is None
        assert run_repair(node.session()).restarted

    def test_leaves_what_the_undo_script_did(self, node, erase):
        subprocess.run(["sh", node.path(f"{STATE}/revisions/1/undo.sh")], check=True)
        assert run_repair(node.session()) is None

    def test_does_not_fight_a_tool_that_keeps_erasing_them(self, node, erase):
        for _ in range(3):
            erase()
            assert run_repair(node.session()).restarted
        erase()
        assert codes(raised(Refused, run_repair, node.session())) == ["backing-off"]


def test_a_removal_outlasts_a_reboot_while_the_state_folder_is_read_only(patched, tmp_path):
    patched.events.fail(f"write {STATE}", OSError(errno.EROFS, "Read-only file system"), times=99)
    patched.uninstall()
    assert not patched.path("/run/schedpatch").exists()

    Agent(patched, tmp_path / "input").run_for(60)

    assert PACKS not in patched.scheduler.config


def test_a_killed_change_to_a_static_pod_has_a_timer_too(node):
    node.die("say Watching", lambda: node.apply(PACK))
    [timer] = node.timers
    assert f"/bin/sh {STATE}/revisions/1/undo.sh --timer {STATE} 30" in " ".join(timer)


def test_the_agent_renders_for_a_new_k3s_before_it_starts(k3s, tmp_path):
    k3s.version = "1.24.3"
    agent = Agent(k3s, tmp_path / "input")
    agent.ask(PACK)
    config, k3s.version = k3s.path("/var/lib/rancher/k3s/schedpatch/config.yaml"), "1.34.3"
    assert "/v1beta3\n" in config.read_text()
    k3s.events.forget()

    assert agent.reconciler.reconcile() == 0

    assert "/v1\n" in config.read_text() and not k3s.events.like("end scheduler")


@pytest.mark.parametrize("method", ["unit", "drop-in"])
@pytest.mark.parametrize(
    ("crashes", "version", "unwires"), [(1, "1.34.3", True), (0, "1.34.3", False), (5, "1.33.9", False)]
)
def test_with_no_schedpatch_on_the_host_a_script_unwires_an_upgraded_server_that_crashed(
    k3s, tmp_path, method, crashes, version, unwires
):
    stock = k3s.read(UNIT)
    k3s.apply(PACK, '--scheduler-arg=cert-dir=/it\'s "a" $HOME * [x] \\n', method=method)
    for path, text in {
        tmp_path / "systemctl": crashes,
        k3s.path(BINARY): f"k3s version v{version}+k3s1",
    }.items():
        path.write_text(f"#!/bin/sh\necho {text}\n")
        path.chmod(0o755)
    script = k3s.read(SCRIPT)
    for path in (BINARY, UNIT, "/etc/rancher"):
        script = script.replace(path, str(k3s.path(path)))

    subprocess.run(["sh", "-c", script], check=True, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})

    assert k3s.session().detect(k3s.session().store.state()).node.wired != unwires
    assert (k3s.read(UNIT) == stock) == (unwires or method == "drop-in")

"""Restarting a k3s server, and the timer that stands by while it is down."""

import subprocess

import pytest

from schedpatch.model import Refused, RolledBack, Stranded
from schedpatch.wiring.service.supervisor import OpenRC, ServiceSupervisor
from tests.support.fakes.services import UNIT
from tests.support.fakes.system import failure
from tests.support.samples import STATE
from tests.unit.live.support import (
    DISK_FULL,
    FORBIDDEN,
    PACK,
    PACKS,
    SPREAD,
    SPREADS,
    codes,
    errors,
    finding,
    raised,
    recording,
)

RESTARTS = ("run systemctl restart", "run rc-service k3s restart")


@pytest.fixture(params=["k3s", "k3s-openrc"])
def server(request, live, monkeypatch):
    # OpenRC is refused under any root but `/`.
    monkeypatch.setattr(OpenRC, "why_cannot_restart", ServiceSupervisor.why_cannot_restart)
    return live(request.param)


def test_the_server_is_restarted_once_for_each_change(server):
    before = server.files()

    assert server.apply(PACK).verified and PACKS in server.scheduler.config
    assert server.apply(SPREAD).verified and SPREADS in server.scheduler.config
    assert server.uninstall().verified and server.scheduler.config == ""
    assert len(server.events.like(*RESTARTS)) == 3 and server.files() == before


@pytest.mark.parametrize(
    ("behaviour", "reason"),
    [
        ({"crash": "bad plugin"}, "the scheduler crashed: bad plugin"),
        ({"crash": "late", "crash_after": 3}, "the scheduler crashed: late"),
        ({"starts": False}, "no new scheduler process started within 180 s"),
        ({"healthy_until": 2}, "did not stay healthy"),
        ({"shows": {}}, "runs another config"),
    ],
    ids=str,
)
def test_a_server_that_fails_is_rolled_back(server, behaviour, reason):
    before = server.files()
    server.schedulers(PACKS, **behaviour)

    assert reason in str(raised(RolledBack, server.apply, PACK))
    assert server.files() == before and server.scheduler.config == ""
    assert server.api.conditions == ["changing", "unpatched"] and server.api.rollout == {}


def test_a_server_that_dies_in_silence_is_rolled_back(k3s):
    k3s.schedulers(PACKS, crash="")

    assert "crashed: it left no log" in str(raised(RolledBack, k3s.apply, PACK))


def test_a_stopped_server_is_refused_and_not_started(server):
    server.supervisor.stop()

    assert finding(raised(Refused, server.apply, PACK), "not-running").message == "k3s is stopped"
    assert not server.events.like(*RESTARTS)


def test_openrc_is_not_driven_from_a_container(live):
    assert codes(raised(Refused, live("k3s-openrc").apply, PACK))[-1] == "not-live"


def test_a_restart_that_is_turned_down_is_rolled_back(k3s):
    before, old = k3s.files(), k3s.scheduler
    k3s.supervisor.refusal = "Access denied"

    error = raised(RolledBack, k3s.apply, PACK)

    assert str(error) == "`systemctl restart --no-block k3s` failed: Access denied"
    assert k3s.files() == before and k3s.scheduler is old
    assert k3s.events.like("write /etc", "run systemctl daemon-reload")[-1] == "run systemctl daemon-reload"


def test_a_rollback_whose_restart_is_turned_down_stays_pending(k3s):
    k3s.schedulers(PACKS, crash="bad")
    k3s.events.before("say Rolling back", lambda: setattr(k3s.supervisor, "refusal", "Access denied"))

    assert errors(raised(Stranded, k3s.apply, PACK)) == ["change-failed", "undo-failed"]
    assert k3s.outcomes == ["pending"]


def test_a_signal_before_the_restart_spares_the_server(k3s):
    before = k3s.files()
    k3s.events.before("run systemctl reset-failed", k3s.stop.set)

    raised(RolledBack, k3s.apply, PACK)

    assert k3s.files() == before and not k3s.events.like(*RESTARTS)


def test_a_replaced_binary_is_not_started_by_surprise(k3s):
    k3s.scheduler.started -= 60

    assert "binary-replaced" in codes(raised(Refused, k3s.apply, PACK))


def test_the_timer_is_armed_before_the_first_edit_and_stopped_after_the_record(k3s):
    k3s.apply(PACK)

    assert k3s.events.like("run systemd-run", "write /etc", "write /var/lib/rancher")[0].startswith("run")
    k3s.events.assert_in_order(
        f"write {UNIT}",
        "run systemctl daemon-reload",
        "run systemctl reset-failed k3s",
        "run systemctl restart --no-block k3s",
        recording(1),
        "run systemctl stop",
    )
    assert k3s.timers == []


def test_the_timer_stands_by_until_a_rollback_is_over(k3s):
    k3s.schedulers(PACKS, crash="bad")

    raised(RolledBack, k3s.apply, PACK)

    k3s.events.assert_in_order("say Rolling back", recording(1), "run systemctl stop")
    assert k3s.timers == []


def test_no_timer_would_undo_an_uninstall(k3s):
    k3s.apply(PACK)
    k3s.uninstall()

    assert len(k3s.events.like("run systemd-run")) == 1


def test_going_without_a_timer_is_a_warning(k3s):
    k3s.system.programs["systemd-run"] = lambda *args: failure("Failed to connect to bus")
    assert finding(k3s.apply(PACK), "no-timer").message.endswith("died: Failed to connect to bus")

    k3s.path("/usr/bin/flock").unlink()
    assert finding(k3s.apply(SPREAD), "no-timer").message.endswith("died: it needs flock")


def test_what_the_timer_has_undone_is_not_restarted_again(k3s):
    before = k3s.files()
    k3s.schedulers(PACKS, crash="bad")
    k3s.die("say Waiting for the new scheduler", lambda: k3s.apply(PACK))
    (timer,) = k3s.timers
    shell, script, *options = timer[-5:]
    assert (shell, options) == ("/bin/sh", ["--timer", STATE, "0"])

    # Under a root, the script leaves the init system alone.
    subprocess.run(["sh", k3s.path(script), "--if-unfinished"], check=True, capture_output=True)
    k3s.system.run("systemctl", "daemon-reload")
    k3s.supervisor.restart()
    k3s.clock.sleep(2)

    assert finding(k3s.apply(), "recovered").message.endswith("has been undone")
    assert not k3s.events.like(*RESTARTS)
    assert k3s.files() == before and k3s.outcomes == ["interrupted"]


def test_a_dead_change_whose_timer_never_acted_is_undone_with_a_restart(server):
    before = server.files()
    server.die("say Checking its /configz", lambda: server.apply(PACK))

    assert "recovered" in codes(server.apply())
    assert server.files() == before and server.scheduler.config == ""


def test_the_lease_outlasts_the_api_servers_absence(k3s):
    held = []
    k3s.events.before("run systemctl restart", lambda: held.append(k3s.api.rollout))

    k3s.apply(PACK, timeout=100)

    assert held[0]["holderIdentity"] == "cp-1" and held[0]["leaseDurationSeconds"] > 2 * 100


def test_the_timer_stays_armed_when_the_undo_fails(k3s):
    k3s.schedulers(PACKS, crash="bad")
    k3s.events.before("say Rolling back", lambda: k3s.events.fail(f"write {UNIT}", DISK_FULL))

    raised(Stranded, k3s.apply, PACK)

    assert k3s.outcomes == ["pending"] and len(k3s.timers) == 1


def test_another_components_refusal_is_not_blamed_on_the_scheduler(k3s):
    k3s.api.denied.add("widgets")
    k3s.schedulers(logs=FORBIDDEN.replace("system:kube-scheduler", "system:kube-controller-manager"))
    assert k3s.apply(PACK).verified

    k3s.schedulers(logs=FORBIDDEN)
    assert "widgets" in str(raised(RolledBack, k3s.apply, SPREAD))

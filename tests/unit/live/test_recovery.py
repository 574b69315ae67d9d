"""What the next command does with the journal of one that was killed."""

import json

import pytest

from schedpatch.model import Refused, RolledBack, Stranded
from tests.support.fakes.api import CANARY, REPORTS, ROLLOUT
from tests.support.fakes.scheduler import IS_STANDBY
from tests.support.samples import CONFIG, MANIFEST, STATE
from tests.unit.live.support import (
    DISK_FULL,
    PACK,
    PACKS,
    SPREAD,
    SPREADS,
    codes,
    finding,
    raised,
    recording,
    remarks,
)

pytestmark = pytest.mark.usefixtures("either_way")


WATCHING = "say Watching that it stays up"
# Each is an event, and how many of its kind go by first.
MOMENTS = [(f"write {MANIFEST}", 0), (f"write {MANIFEST}", 1), ("say Waiting for", 0), (WATCHING, 0)]


def as_first_released(node, number):
    """Its journals had neither a checkpoint nor interim forms."""
    record = node.record(number)
    del record["checkpoint"]
    for edit in record["edits"]:
        del edit["interim"]
    node.write(f"{STATE}/revisions/{number}/revision.json", json.dumps(record))


@pytest.mark.parametrize("old_journal", [False, True])
@pytest.mark.parametrize(("moment", "skip"), MOMENTS)
def test_a_dead_change_is_undone(node, moment, skip, old_journal):
    before = node.files()
    node.die(moment, lambda: node.apply(PACK), skip=skip)
    if old_journal:
        as_first_released(node, 1)
    node.clock.sleep(20)

    message = finding(node.apply(), "recovered").message

    assert message == "revision 1 (apply) was left unfinished, and has been undone"
    assert node.files() == before and node.scheduler.config == ""
    assert node.outcomes == ["interrupted"]


@pytest.mark.parametrize(("moment", "skip"), [*MOMENTS, (f"remove {CONFIG}", 0), (recording(2), 0)])
def test_a_dead_uninstall_is_finished(node, moment, skip):
    before = node.files()
    node.apply(PACK)
    node.die(moment, node.uninstall, skip=skip)

    message = finding(node.apply(), "recovered").message
    node.clock.sleep(1)

    assert message == "revision 2 (uninstall) was left unfinished, and has been finished"
    assert node.files() == before and node.scheduler.config == ""
    assert node.outcomes == ["kept", "kept"]


def test_a_scheduler_that_never_saw_the_dead_change_is_not_restarted(patched):
    old = patched.scheduler
    patched.die(f"write {MANIFEST}", lambda: patched.apply(SPREAD))

    patched.apply()

    assert patched.scheduler is old and PACKS in patched.read(CONFIG)


def test_a_scheduler_that_has_since_started_on_the_dead_changes_config_is_restarted(patched):
    patched.die(f"write {MANIFEST}", lambda: patched.apply(SPREAD))
    patched.scheduler.end()
    patched.clock.sleep(15)
    assert SPREADS in patched.scheduler.config

    assert codes(patched.apply()) == ["recovered"] and PACKS in patched.scheduler.config


def test_a_dead_rollback_is_taken_up_again(node):
    before = node.files()
    node.schedulers(PACKS, lacking=IS_STANDBY, crash="bad")
    node.die(f"write {MANIFEST}", lambda: node.apply(PACK), skip=3)

    assert codes(node.apply()) == ["recovered"]
    assert node.files() == before and node.scheduler.config == ""


def test_the_command_goes_on_after_recovering(node):
    node.die(WATCHING, lambda: node.apply(PACK))

    change = node.apply(SPREAD)

    assert change.verified and remarks(change) == ["recovered"]
    assert node.outcomes == ["interrupted", "kept"] and SPREADS in node.scheduler.config


def test_a_refusal_still_says_what_was_recovered(node):
    node.die(WATCHING, lambda: node.apply(PACK))
    node.rejection = "no"

    assert codes(raised(Refused, node.apply, SPREAD)) == ["recovered", "scheduler-rejects"]


def test_recovery_needs_only_the_journal(node):
    manifest = node.read(MANIFEST)
    node.die(WATCHING, lambda: node.apply(PACK))
    node.write("/var/lib/kubelet/config.yaml", "kind: [")

    assert codes(raised(Refused, node.apply)) == ["recovered", "syntax"]
    assert node.read(MANIFEST) == manifest and node.scheduler.config == ""


def test_recovery_without_a_kubelet_puts_the_files_back(node):
    before = node.files()
    node.die(WATCHING, lambda: node.apply(PACK))
    node.supervisor.process.end()
    node.scheduler.end()

    message = finding(raised(Refused, node.apply), "recovered").message

    assert message.endswith("undone, but no scheduler process is running") and node.files() == before


def test_recovery_waits_for_another_nodes_restart_and_reports_under_the_lease(node):
    node.die(WATCHING, lambda: node.apply(PACK))
    assert node.api.conditions[-1] == "changing"
    node.api.hold_rollout("cp-2")
    node.clock.after(10, lambda: node.events.append("freed") or node.api.hold_rollout("cp-2", expired=True))

    assert codes(node.apply()) == ["recovered"]

    lease, report = f"api PUT leases/{ROLLOUT}", f"api PATCH configmaps/{REPORTS}"
    node.events.assert_in_order(
        "say Waiting: cp-2", "freed", lease, "write", "start scheduler", report, lease
    )
    assert node.events.like("freed", "write", "end")[0] == "freed"
    assert node.api.conditions[-1] == "unpatched" and node.api.rollout == {}


def test_a_persons_recovery_goes_ahead_after_a_minute(node):
    node.die(WATCHING, lambda: node.apply(PACK))
    node.api.hold_rollout("cp-2")
    began, undone = node.clock.now, []
    node.events.before("write", lambda: undone.append(node.clock.now))

    change = node.apply()

    assert finding(change, "rollout-busy").severity == "warning"
    assert round(undone[0] - began) in (60, 61) and node.outcomes == ["interrupted"]
    assert node.api.rollout["holderIdentity"] == "cp-2"


def test_recovery_needs_no_api_server(node):
    node.die(WATCHING, lambda: node.apply(PACK))
    node.api.down = True

    assert codes(node.apply()) == ["recovered"] and node.scheduler.config == ""


def test_recovery_takes_away_a_dead_commands_canary(node):
    node.die(f"api GET pods/{CANARY}", lambda: node.apply(PACK), skip=1)
    assert CANARY in node.api.objects["pods"] and CANARY in node.api.objects["jobs"]

    assert codes(node.apply()) == ["recovered"]
    assert not node.api.objects["pods"] and not node.api.objects["jobs"]


def test_a_plan_does_not_start_from_an_unfinished_change(node):
    node.die(WATCHING, lambda: node.apply(PACK))

    assert "first undoes it" in finding(raised(Refused, node.plan, SPREAD), "unfinished").remedy
    assert node.outcomes == ["pending"]


def test_a_dead_uninstall_whose_scheduler_does_not_come_back_is_stranded(patched):
    patched.die(f"write {MANIFEST}", patched.uninstall)
    patched.schedulers(lacking=PACKS, crash="no kubeconfig")

    error = raised(Stranded, patched.apply)

    assert str(error) == "schedpatch's wiring is removed, but the scheduler crashed: no kubeconfig"
    assert patched.outcomes == ["kept", "kept"] and "no kubeconfig" in patched.record(2)["failure"]


def test_a_dead_uninstall_is_not_finished_while_the_old_scheduler_runs_on(patched):
    patched.die(f"write {MANIFEST}", patched.uninstall)
    patched.supervisor.stuck = True

    assert "no new scheduler process started" in str(raised(Stranded, patched.apply))


def test_a_dead_uninstall_that_cannot_write_stays_pending(patched):
    patched.die(f"write {MANIFEST}", patched.uninstall)
    patched.events.fail(f"write {MANIFEST}", DISK_FULL)

    assert codes(raised(Stranded, patched.apply)) == ["undo-failed"]
    assert patched.outcomes == ["kept", "pending"]


def test_recovery_is_reported_without_the_canarys_rbac(node):
    node.api.forbidden.add("jobs")
    node.die(WATCHING, lambda: node.apply(PACK, canary=False))
    node.apply(canary=False)
    assert node.api.conditions[-1] == "unpatched"


def test_a_rollback_still_tells_what_came_before_it(node):
    node.die("say Restarting", lambda: node.apply(SPREAD))
    node.schedulers(PACKS, crash="bad")

    error = raised(RolledBack, node.apply, PACK, standby=False)

    assert codes(error) == ["recovered", "no-standby", "change-failed", "rolled-back"]

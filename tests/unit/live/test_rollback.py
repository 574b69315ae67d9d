"""A change that goes wrong half way: signals, other writers, failing disks, and no way back."""

from unittest.mock import Mock

import pytest

from schedpatch.host import atomic
from schedpatch.model import Refused, RolledBack, Stranded
from tests.support.fakes.scheduler import IS_STANDBY
from tests.support.samples import CONFIG, MANIFEST, STATE
from tests.unit.live.support import (
    DISK_FULL,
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

pytestmark = pytest.mark.usefixtures("either_way")


KUBELET_CONFIG = "/var/lib/kubelet/config.yaml"
WATCHING = "say Watching that it stays up"


@pytest.mark.parametrize("moment", ["say Checking the config", "api POST leases"])
def test_a_signal_before_the_journal_changes_nothing(node, moment):
    node.events.before(moment, node.stop.set)

    assert errors(raised(Refused, node.apply, PACK)) == ["interrupted"]
    assert not node.events.like("write", "end") and node.api.rollout == {}


@pytest.mark.parametrize(
    "moment",
    [
        f"write {STATE}",
        f"write {CONFIG}",
        f"write {MANIFEST}",
        "say Waiting for the new scheduler",
        "say Waiting for it to be healthy",
        "say Checking that it can read the API",
        "say Checking its /configz",
        WATCHING,
    ],
)
def test_a_signal_after_the_journal_rolls_back_and_blames_no_patch(node, moment):
    before = node.files()
    node.events.before(moment, node.stop.set)

    error = raised(RolledBack, node.apply, PACK)

    failed = finding(error, "change-failed")
    assert (failed.message, failed.remedy) == ("interrupted by a signal", "Run the command again.")
    assert node.files() == before and node.scheduler.config == ""
    assert node.outcomes == ["interrupted"] and node.api.published[-1]["failed_input"] == ""


def test_a_signal_after_the_proof_is_too_late_to_matter(node):
    node.events.before(recording(1), node.stop.set)

    assert node.apply(PACK).verified and node.outcomes == ["kept"]


def test_a_signal_does_not_stop_a_rollback(node):
    node.schedulers(PACKS, crash="bad")
    node.events.before("say Rolling back", node.stop.set)

    raised(RolledBack, node.apply, PACK)

    assert node.outcomes == ["rolled-back"] and node.scheduler.config == ""


def test_a_bug_is_rolled_back_and_then_shown(node):
    before = node.files()
    node.events.fail(WATCHING, KeyError("oops"))

    raised(KeyError, node.apply, PACK)

    assert node.files() == before and node.scheduler.config == ""
    assert node.record(1)["failure"] == "stopped by KeyError('oops')"


def test_a_rollback_returns_to_the_earlier_patches(patched):
    before = patched.files()
    patched.schedulers(SPREADS, crash="bad")

    raised(RolledBack, patched.apply, SPREAD)

    assert patched.files() == before and PACKS in patched.scheduler.config
    assert patched.outcomes == ["kept", "rolled-back"]


def test_a_rollback_needs_only_the_journal(node):
    """Detection fails from the moment at which the kubelet's config stops parsing."""
    node.write(KUBELET_CONFIG, "kind: [")
    before = node.files()
    node.write(KUBELET_CONFIG, "kind: KubeletConfiguration")
    node.events.before(f"write {MANIFEST}", lambda: node.write(KUBELET_CONFIG, "kind: ["))

    error = raised(RolledBack, node.apply, PACK)

    assert KUBELET_CONFIG in finding(error, "change-failed").message
    assert finding(error, "rolled-back").message.endswith("the scheduler is healthy")
    assert node.files() == before and node.scheduler.config == ""


def test_a_rollback_needs_no_api_server(node):
    before = node.files()
    node.schedulers(PACKS, lacking=IS_STANDBY, crash="bad")
    node.events.before("say Restarting", lambda: setattr(node.api, "down", True))

    raised(RolledBack, node.apply, PACK)

    assert node.files() == before and node.scheduler.config == ""


@pytest.mark.parametrize(
    "behaviour", [{"crash": "no more"}, {"starts": False}, {"healthy_until": 2}], ids=str
)
def test_a_scheduler_that_does_not_come_back_is_stranded(node, behaviour):
    before = node.files()
    node.schedulers(lacking=IS_STANDBY, **behaviour)

    error = raised(Stranded, node.apply, PACK)

    assert errors(error) == ["change-failed", "not-recovered"]
    assert "tail /var/log/pods/kube-system_kube-scheduler-" in finding(error, "not-recovered").remedy
    assert node.files()[MANIFEST] == before[MANIFEST] and not node.path(CONFIG).exists()
    assert node.outcomes == ["rolled-back"]
    assert node.api.conditions == ["changing", "stranded"]
    assert node.api.announced == [("Warning", "SchedulerStranded")]
    if not node.choices["standby"]:  # Otherwise that may stay, as the only scheduler.
        assert node.files() == before


def test_a_scheduler_that_was_down_before_is_not_stranded(node):
    node.schedulers(healthy_until=0)
    node.scheduler.behaviour.healthy_until = 0

    error = raised(RolledBack, node.apply, PACK, force=True)

    assert finding(error, "rolled-back").message.endswith("as unhealthy as before")


@pytest.mark.parametrize("moment", [f"write {CONFIG}", f"write {MANIFEST}", WATCHING])
def test_somebody_elses_edit_ends_the_change_and_is_kept(node, moment):
    theirs = node.read(MANIFEST).replace("cpu: 100m", "cpu: 250m")
    node.events.before(moment, lambda: node.replace(MANIFEST, "cpu: 100m", "cpu: 250m"))

    error = raised(RolledBack, node.apply, PACK)

    assert str(error) == f"something else changed {MANIFEST} in the meantime"
    assert node.read(MANIFEST) == theirs and not node.path(CONFIG).exists()
    node.clock.sleep(15)  # Their edit restarts the pod, in the kubelet's own time.
    assert node.outcomes == ["interrupted"] and node.scheduler.config == ""


def test_an_upgrade_that_takes_the_wiring_out_is_not_wired_again(node):
    upgraded = node.read(MANIFEST).replace("v1.34.0", "v1.35.0")
    node.apply(PACK)
    node.events.before(WATCHING, lambda: node.write(MANIFEST, upgraded))

    raised(RolledBack, node.apply, SPREAD)

    assert node.read(MANIFEST) == upgraded and PACKS in node.read(CONFIG)


def test_a_manifest_that_somebody_breaks_is_left_to_them_with_the_config_back(patched):
    patched.events.before(WATCHING, lambda: patched.write(MANIFEST, "kind: ["))

    error = raised(Stranded, patched.apply, SPREAD)

    assert f"sh {STATE}/revisions/2/undo.sh" in finding(error, "undo-failed").remedy
    assert patched.read(MANIFEST) == "kind: [" and PACKS in patched.read(CONFIG)
    assert patched.outcomes == ["kept", "pending"]


def test_without_room_for_the_journal_nothing_is_changed(node):
    before = node.snapshot(state=True)
    node.events.fail(f"write {STATE}", DISK_FULL)

    assert codes(raised(Refused, node.apply, PACK)) == ["state-unwritable"]
    assert node.snapshot(state=True) == before and node.api.conditions[-1] == "unpatched"


@pytest.mark.parametrize("path", [CONFIG, MANIFEST])
def test_a_write_that_fails_before_the_restart_spares_the_scheduler(node, path):
    before, old = node.files(), node.scheduler
    node.events.fail(f"write {path}", DISK_FULL)

    assert str(raised(RolledBack, node.apply, PACK)) == f"cannot write {path}: No space left on device"
    assert node.files() == before and node.scheduler is old


def test_a_change_that_cannot_be_recorded_is_rolled_back_and_closed_later(node):
    before = node.files()
    node.events.fail(recording(1), DISK_FULL, times=2)

    assert "cannot record it" in str(raised(RolledBack, node.apply, PACK))
    assert node.files() == before and node.outcomes == ["pending"]

    assert codes(node.apply()) == ["recovered"] and node.outcomes == ["interrupted"]


def test_files_that_cannot_be_put_back_are_put_back_by_the_next_command(node):
    before = node.files()
    node.schedulers(PACKS, lacking=IS_STANDBY, crash="bad")
    node.events.fail(f"write {MANIFEST}", DISK_FULL, skip=2)

    error = raised(Stranded, node.apply, PACK)

    assert "No space left on device" in finding(error, "undo-failed").message
    assert node.outcomes == ["pending"] and node.api.conditions[-1] == "changing"

    assert codes(node.apply()) == ["recovered"]
    assert node.files() == before and node.scheduler.config == ""


def test_a_record_that_is_in_place_stands_even_if_its_folder_cannot_be_synced(node, monkeypatch):
    node.events.before(
        recording(1), lambda: monkeypatch.setattr(atomic, "sync_folder", Mock(side_effect=DISK_FULL))
    )

    assert node.apply(PACK).verified and node.outcomes == ["kept"]


def test_a_bug_after_the_record_undoes_nothing(node, monkeypatch):
    node.events.before(
        recording(1), lambda: monkeypatch.setattr(atomic, "sync_folder", Mock(side_effect=KeyError))
    )

    raised(KeyError, node.apply, PACK)

    assert node.outcomes == ["kept"] and PACKS in node.scheduler.config


def test_a_progress_function_that_keeps_failing_does_not_prevent_the_rollback(node):
    before = node.files()
    node.events.before("say Waiting for it", lambda: node.events.fail("say", BrokenPipeError(), times=99))
    raised(BrokenPipeError, node.apply, PACK)
    assert node.files() == before and node.outcomes == ["interrupted"]

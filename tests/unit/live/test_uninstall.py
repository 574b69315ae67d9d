"""An uninstall is the way out, so it is seen through whatever happens."""

import pytest

from schedpatch.model import Stranded, refusal
from schedpatch.operations.session import Session
from tests.support.fakes.dns import KUBELET_CONFIG
from tests.support.samples import CONFIG, MANIFEST
from tests.unit.live.support import DISK_FULL, PACK, PACKS, codes, errors, finding, raised, recording

pytestmark = pytest.mark.usefixtures("either_way")


def test_the_config_goes_only_once_the_scheduler_runs_without_it(node):
    before = node.files()
    node.apply(PACK)
    node.events.forget()

    assert node.uninstall().verified and node.files() == before
    node.events.assert_in_order("start scheduler", "say Watching", f"remove {CONFIG}", recording(2))
    assert node.api.announced[-1] == ("Normal", "SchedulerUnpatched")


def test_it_is_kept_even_if_the_scheduler_does_not_come_back(patched):
    patched.schedulers(lacking=PACKS, crash="no kubeconfig")

    error = raised(Stranded, patched.uninstall)

    assert str(error) == "schedpatch's wiring is removed, but the scheduler crashed: no kubeconfig"
    assert "schedpatch" not in patched.read(MANIFEST)
    assert patched.outcomes == ["kept", "kept"] and patched.api.conditions[-1] == "stranded"

    assert patched.rollback(1).verified and PACKS in patched.scheduler.config


@pytest.mark.parametrize("moment", [f"write {MANIFEST}", "say Waiting for it to be healthy"])
def test_a_signal_only_cuts_its_proof_short(patched, moment):
    patched.events.before(moment, patched.stop.set)

    change = patched.uninstall()

    assert change.gaps == ["the new scheduler was not verified: interrupted by a signal"]
    assert "schedpatch" not in patched.read(MANIFEST) and patched.outcomes == ["kept", "kept"]


def test_it_is_verified_although_the_kubelets_config_stops_parsing(patched):
    patched.events.before(f"write {MANIFEST}", lambda: patched.write(KUBELET_CONFIG, "kind: ["))

    assert patched.uninstall().verified
    assert "schedpatch" not in patched.read(MANIFEST) and patched.outcomes == ["kept", "kept"]


def test_it_is_kept_if_the_node_cannot_be_detected_for_its_proof(patched, monkeypatch):
    def detect(session, state):
        raise refusal("unreadable", "cannot be read")

    patched.events.before(f"write {MANIFEST}", lambda: monkeypatch.setattr(Session, "detect", detect))

    change = patched.uninstall()

    (gap,) = change.gaps
    assert gap.startswith("the new scheduler was not verified: ") and not change.verified
    assert "schedpatch" not in patched.read(MANIFEST) and patched.outcomes == ["kept", "kept"]


def test_one_that_cannot_be_recorded_anywhere_is_not_undone(patched):
    patched.events.fail(recording(2), DISK_FULL)
    for fallback in ("/etc/schedpatch-state", "/run/schedpatch"):
        patched.events.fail(f"write {fallback}", DISK_FULL)

    assert errors(raised(Stranded, patched.uninstall)) == ["not-recorded"]
    running = patched.scheduler
    assert running.config == ""

    assert codes(patched.uninstall()) == ["recovered"]
    assert patched.outcomes == ["kept", "kept"] and patched.scheduler is running


def test_a_config_that_the_clusters_settings_name_is_kept(patched):
    patched.api.put("configmaps", "kubeadm-config", data={"ClusterConfiguration": f"config: {CONFIG}"})

    assert "kubeadm-config still names it" in finding(patched.uninstall(), "config-kept").message
    assert patched.path(CONFIG).exists()

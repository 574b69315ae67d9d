"""A restart is kept only if the new scheduler is shown to work. What cannot be shown is said."""

import pytest

from schedpatch.model import RolledBack
from tests.support.samples import CONFIG, MANIFEST
from tests.unit.live.support import (
    FORBIDDEN,
    PACK,
    PACKS,
    codes,
    finding,
    raised,
    recording,
    refused,
    remarks,
)

pytestmark = pytest.mark.usefixtures("either_way")


def test_a_change_is_journalled_then_made_then_proven_then_recorded(node):
    change = node.apply(PACK)

    assert (change.restarted, change.verified, change.gaps, remarks(change)) == (True, True, [], [])
    assert PACKS in node.scheduler.config
    assert node.outcomes == ["kept"] and node.record(1)["verified"]
    node.events.assert_in_order(
        "say Checking the config",
        "api POST leases/schedpatch-rollout",
        "write /var/lib/schedpatch/revisions/",
        f"write {CONFIG}",
        f"write {MANIFEST}",
        "end scheduler",
        f"write {MANIFEST}",
        "start scheduler",
        "say Checking that it can read the API",
        "say Checking its /configz",
        "say Watching that it stays up",
        recording(1),
        "api PATCH configmaps/schedpatch-status",
        "api PUT leases/schedpatch-rollout",
    )


@pytest.mark.parametrize(
    ("behaviour", "reason"),
    [
        ({"crash": 'plugin "Foo" does not exist'}, 'the scheduler crashed: plugin "Foo" does not exist'),
        ({"crash": "out of luck", "crash_after": 2}, "the scheduler crashed: out of luck"),
        ({"crash": ""}, "the scheduler crashed: it left no log"),
        ({"starts": False}, "no new scheduler process started within 60 s"),
        ({"hangs": True}, "not healthy within 60 s: /healthz does not answer: no answer within 2 s"),
        ({"healthy_from": 70}, "not healthy within 60 s: /healthz answers 500"),
        ({"healthy_until": 2}, "did not stay healthy: /healthz answers 500"),
        ({"shows": {}}, "the new scheduler runs another config: "),
    ],
    ids=str,
)
def test_a_scheduler_that_fails_is_rolled_back(node, behaviour, reason):
    before = node.files()
    node.schedulers(PACKS, **behaviour)

    error = raised(RolledBack, node.apply, PACK)

    assert remarks(error) == ["change-failed", "rolled-back"]
    assert reason in finding(error, "change-failed").message
    assert finding(error, "rolled-back").message.endswith("the scheduler is healthy")
    assert node.files() == before and node.scheduler.config == ""
    assert node.outcomes == ["rolled-back"] and reason in node.record(1)["failure"]


def test_a_crash_is_acted_on_without_waiting_for_the_timeout(node):
    node.schedulers(PACKS, crash="bad")
    began = node.clock.now

    raised(RolledBack, node.apply, PACK)

    assert node.clock.now - began < 10


def test_a_slow_scheduler_gets_the_timeout_that_was_given(node):
    node.schedulers(PACKS, healthy_from=70)

    assert node.apply(PACK, timeout=90).verified


def test_it_is_watched_for_the_whole_settling_period_past_the_timeout(node):
    node.schedulers(PACKS, healthy_from=8, crash="late", crash_after=10.5)

    assert "crashed: late" in str(raised(RolledBack, node.apply, PACK, timeout=10, standby=False))


def test_a_crash_during_the_last_health_check_is_reported_in_its_own_words(node):
    node.schedulers(PACKS, crash="late", crash_after=4)

    def hang():
        node.scheduler.behaviour.hangs = True

    node.events.before("say Watching that it stays up", hang)

    assert "crashed: late" in str(raised(RolledBack, node.apply, PACK))


def test_configz_is_asked_again_while_the_scheduler_learns_whom_to_trust(node):
    node.schedulers(PACKS, configz_from=2)

    assert node.apply(PACK).verified


@pytest.mark.parametrize(
    ("behaviour", "gap"),
    [
        ({"configz_from": 99}, "/configz could not be read (it answers 403; no admin certificate was found)"),
        ({"ready": False}, "/readyz does not say that its caches are filled"),
    ],
    ids=str,
)
def test_what_cannot_be_shown_is_kept_as_unverified(node, behaviour, gap):
    node.schedulers(PACKS, **behaviour)

    change = node.apply(PACK)

    assert (change.verified, change.gaps) == (False, [gap])
    assert node.outcomes == ["kept"] and not node.record(1)["verified"]


@pytest.mark.parametrize("sample_name", ["kubeadm-1.29"])
def test_readyz_is_not_asked_of_a_version_without_it(node):
    node.schedulers(PACKS, ready=False)

    assert node.apply(PACK).verified


def test_access_that_is_lost_during_the_restart_fails_the_change(node):
    node.events.before("say Restarting", lambda: node.api.denied.add("nodes"))

    assert "the scheduler may not list, watch nodes" in str(raised(RolledBack, node.apply, PACK))


def test_missing_access_does_not_stop_an_undo(patched):
    patched.api.denied.add("nodes")

    change = patched.uninstall()

    assert change.gaps == ["its API access is incomplete: the scheduler may not list, watch nodes"]
    assert patched.outcomes == ["kept", "kept"]


def test_a_refusal_in_the_log_fails_the_change_if_it_still_holds(node):
    node.schedulers(PACKS, logs=FORBIDDEN)
    node.api.denied.add("widgets")

    assert "may not list widgets.a.io" in str(raised(RolledBack, node.apply, PACK))

    node.api.denied.clear()
    assert node.apply(PACK).verified


def test_without_the_api_server_access_is_left_unverified(node):
    node.schedulers(PACKS, logs=FORBIDDEN)
    node.events.before("say Restarting", lambda: setattr(node.api, "down", True))

    change = node.apply(PACK)

    assert [gap.partition(" (")[0] for gap in change.gaps] == [
        "its API access was not verified: the API server could not be asked",
        "it logs `forbidden`, and the API server could not be asked why",
    ]
    assert not change.verified and node.outcomes == ["kept"]


def test_asking_again_verifies_without_a_restart(patched):
    change = patched.apply(PACK)

    assert (change.verified, change.restarted, change.revision) == (True, False, None)
    assert not patched.events.like("write", "end")


def test_a_process_that_is_behind_its_files_is_restarted(patched):
    before, old = patched.files(), patched.scheduler
    old.behaviour.shows = {}

    assert codes(patched.plan(PACK)) == ["not-loaded"]
    change = patched.apply(PACK)

    assert change.verified and remarks(change) == ["not-loaded"]
    assert patched.scheduler not in (None, old) and patched.files() == before


def test_asking_again_says_what_it_cannot_verify(patched):
    patched.scheduler.behaviour.configz_from = 99

    change = patched.apply(PACK)

    assert not change.verified and not change.restarted
    assert change.gaps[0].startswith("/configz could not be read")


@pytest.mark.parametrize("options", [(), (PACK,)])
def test_nothing_to_do_is_no_success_while_the_scheduler_is_unhealthy(patched, options):
    patched.scheduler.behaviour.healthy_until = 0

    assert "/healthz answers 500" in finding(refused(patched, *options, force=True), "unhealthy").message


def test_a_scheduler_that_is_only_between_pods_is_waited_for(patched):
    patched.replace(MANIFEST, "cpu: 100m", "cpu: 250m")
    patched.clock.sleep(1)

    assert patched.scheduler is None and patched.apply().verified

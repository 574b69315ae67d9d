"""What stops a change on a live node before anything is written."""

import socket

import pytest

from schedpatch.model import NotYet, Refused, errors_in
from tests.support.fakes.dns import cluster_dns
from tests.support.fakes.loopback import serving
from tests.support.fakes.system import failure, output
from tests.support.samples import MANIFEST
from tests.unit.live.support import PACK, PACKS, SPREAD, codes, finding, raised, refused

IMAGE = "example.test/kube-scheduler:v1.34.1"


def test_a_plan_writes_nothing_and_takes_no_turn(node):
    assert node.plan(PACK).plan.restart
    assert not node.events.like("write", "end", "api PATCH", "api POST leases")


def test_the_schedulers_own_binary_has_the_last_word(node):
    node.rejection = "weight must be positive"

    error = refused(node, PACK, force=True)

    assert "weight must be positive" in finding(error, "scheduler-rejects").message


def test_a_stopped_kubelet_is_refused_even_with_force(node):
    node.supervisor.process.end()

    assert codes(refused(node, PACK, force=True)) == ["not-running"]


def test_an_undo_edits_the_files_without_a_kubelet(node):
    before = node.files()
    node.apply(PACK)
    node.supervisor.process.end()

    change = node.uninstall()

    assert finding(change, "not-running").severity == "warning"
    assert change.gaps == ["nothing was verified: nothing is running that would restart the scheduler"]
    assert node.files() == before


def test_an_unhealthy_scheduler_is_refused_unless_forced(node):
    node.scheduler.behaviour.healthy_until = 0
    warned = []

    assert "/healthz answers 500" in finding(refused(node, PACK), "already-broken").message

    assert node.apply(PACK, force=True, warn=lambda found: node.events.append("warn") or warned.extend(found))
    assert [(each.code, each.severity) for each in warned] == [("already-broken", "warning")]
    assert node.events.like("warn", "write")[0] == "warn"


def test_a_scheduler_between_pods_is_not_taken_for_broken(node):
    node.replace(MANIFEST, "v1.34.0", "v1.34.1")
    node.clock.sleep(1)
    assert node.scheduler is None

    change = node.apply(PACK)

    assert change.verified and "between-pods" in codes(change)


def test_a_broken_scheduler_is_changed_if_that_mends_it(node):
    node.schedulers("--port=0", crash="unknown flag: --port")
    node.replace(MANIFEST, "    - --leader-elect=true\n", "    - --leader-elect=true\n    - --port=0\n")
    node.clock.sleep(30)
    node.age_files()

    change = node.apply()

    assert change.verified and "has no flag --port" in finding(change, "repairs").message


def test_patches_take_the_place_of_a_lost_config_that_keeps_the_scheduler_down(node):
    node.replace(MANIFEST, "    - --leader-elect=true\n", "    - --config=/etc/kubernetes/lost.yaml\n")
    node.clock.sleep(30)
    node.age_files()

    assert "base-missing" in codes(refused(node))
    change = node.apply(PACK)

    assert change.verified and finding(change, "base-missing").severity == "warning"


@pytest.mark.parametrize(("tag", "witness"), [("v1.34.0", "scheduler's image"), ("own", "running scheduler")])
def test_a_wrong_version_is_refused_but_may_be_planned_for(node, tag, witness):
    node.replace(MANIFEST, "v1.34.0", tag)
    node.clock.sleep(15)

    error = refused(node, PACK, version="1.33")

    assert str(error) == f"--kube-version says 1.33.0, but the {witness} is 1.34.0"
    assert "wrong-version" not in codes(node.plan(PACK, version="1.33"))
    assert node.apply(PACK, version="1.34").verified


def test_missing_access_is_refused_with_the_command_that_grants_it(node):
    node.api.denied.add("csinodes")

    assert "kubectl create clusterrole" in finding(refused(node, PACK), "rbac-missing").remedy
    assert "rbac-missing" not in codes(node.plan(PACK, version="1.35"))


def test_without_the_api_server_a_new_patch_is_refused_unless_forced(node):
    node.api.down = True
    [refusal] = errors_in(raised(NotYet, node.apply, PACK).findings)
    assert (refusal.code, refusal.forceable, node.outcomes) == ("api-unreachable", True, [])

    change = node.apply(PACK, force=True)

    assert codes(change) == [
        "api-unreachable",
        "not-rehearsed",
        "uncoordinated",
        "no-standby",
        "canary-unproven",
    ]
    assert not change.verified and PACKS in node.scheduler.config


def test_an_extender_is_called_before_it_is_wired_in(node):
    calls = []
    with serving(lambda method, path, body: calls.append(path) or (200, {})) as url:
        change = node.apply(f"--extender=csi={url}")

    assert calls == ["/filter"] and change.verified and codes(change) == []


def test_a_dead_extender_that_may_be_ignored_is_a_warning(node, dead_extender):
    assert finding(node.apply(f"--extender=csi={dead_extender}"), "extender-down").severity == "warning"


def test_a_dead_extender_that_would_block_every_pod_is_refused_unless_it_already_does(
    node, patch_file, dead_extender
):
    blocking = patch_file(f"extenders: [{{urlPrefix: '{dead_extender}', filterVerb: filter}}]")

    assert finding(refused(node, blocking), "extender-blocks").severity == "error"

    node.apply(blocking, force=True)
    assert finding(node.apply(PACK), "extender-blocks").severity == "warning"


def test_an_extenders_service_is_looked_up_through_the_api_and_then_in_cluster_dns(node, monkeypatch):
    with serving(lambda *request: (200, {})) as url, cluster_dns(node, monkeypatch) as records:
        port = url.rpartition(":")[2]
        option = f"--extender=csi=http://csi.storage.svc:{port}"

        assert "no Service storage/csi" in finding(node.plan(option), "extender-down").message

        node.api.put("services", "csi", spec={"clusterIP": "127.0.0.1"})
        assert "cluster DNS does not know it" in finding(node.plan(option), "extender-down").message

        records["csi.storage.svc.cluster.local"] = "127.0.0.1"
        assert "extender-down" not in codes(node.plan(option))


def test_an_image_is_pulled_before_the_scheduler_is_stopped(node):
    node.write("/usr/bin/crictl", "")
    node.system.programs["crictl"] = lambda verb, *args: (
        output() if verb == "pull" else failure("no such image")
    )

    assert "image-pull" in codes(node.plan(f"--image={IMAGE}"))
    assert not node.events.like("run /usr/bin/crictl pull")

    node.apply(f"--image={IMAGE}")
    node.events.assert_in_order(f"say Fetching {IMAGE}", f"run /usr/bin/crictl pull {IMAGE}", "end scheduler")

    node.events.forget()
    node.apply(SPREAD)
    assert not node.events.like("run /usr/bin/crictl")


def test_an_image_that_cannot_be_pulled_is_refused(node):
    node.write("/usr/bin/crictl", "")
    node.system.programs["crictl"] = lambda *args: failure("manifest unknown")

    error = refused(node, f"--image={IMAGE}")

    assert finding(error, "image-missing").message == f"cannot pull {IMAGE}: manifest unknown"


@pytest.mark.parametrize(
    ("host", "services", "hosts", "is_service"),
    [
        ("cp-9", [], ["cp-9"], False),
        ("csi.storage", [], ["csi.storage"], False),
        ("csi.io", ["csi"], [], True),
    ],
)
@pytest.mark.parametrize("sample_name", ["kubeadm-1.34", "k3s"])
def test_the_cluster_and_the_resolver_say_whether_a_name_is_a_service(
    node, monkeypatch, host, services, hosts, is_service
):
    def resolve(name, port, *args, **options):
        if name not in ("127.0.0.1", *hosts):
            raise socket.gaierror
        return look_up("127.0.0.1", port, *args, **options)

    look_up = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    for name in services:
        node.api.put("services", name, spec={"clusterIP": "127.0.0.1"})
    option = f"--extender=csi=http://{host}:1"

    needs = node.plan(option).plan.goal.needs
    has_dns = node.election is not None
    assert (needs.cluster_dns, bool(needs.addresses)) == (is_service and has_dns, is_service and not has_dns)


def test_a_scheduler_that_is_running_with_a_flag_outranks_the_table(node):
    node.replace(MANIFEST, "--leader-elect=true", "--vendors-own=true")
    node.clock.sleep(15)

    assert node.apply(PACK).verified
    assert "unknown-flag" in codes(raised(Refused, node.plan, version="1.32"))

"""An extender that is in force, and is dead, skipped or failing."""

import json
import os
import time

import pytest

from schedpatch.agent.monitoring import Monitor
from schedpatch.agent.scheduling import Scheduling, SchedulingWatch
from schedpatch.agent.unbound_pods import UnboundPods
from schedpatch.operations.diagnose import doctor, status
from schedpatch.wiring.service.supervisor import OpenRC, ServiceSupervisor
from tests.support.fakes.binary import unschedulable
from tests.support.fakes.loopback import serving
from tests.unit.live.support import codes, finding

CA = "/etc/extender/ca.crt"


def of(node):
    return status.of_node(node.session())


def skip(url, error):
    said = json.dumps(f'Post "{url}/filter": {error}')
    return f'"Skipping extender as it returned error and has ignorable flag set" extender="{url}" err={said}'


def gauges(node):
    watch, monitor = SchedulingWatch(node.session(), UnboundPods()), Monitor()
    watch.look(of(node).wiring)
    monitor.set_scheduling_metrics(watch.latest)
    lines = monitor.answer("/metrics")[1].decode().splitlines()
    return {line.partition("{")[0]: line[-3:] for line in lines if line.startswith("schedpatch_extender_")}


@pytest.fixture
def wired(node, extender):
    node.apply(f"--extender=csi={extender}")
    return node


def test_a_dead_one_is_an_error_even_if_it_may_be_ignored(node):
    replies = [(200, {})]
    with serving(lambda *request: replies[-1]) as url:
        node.apply(f"--extender=csi={url}")
        assert of(node).in_effect and codes(of(node)) == []
        assert gauges(node) == {"schedpatch_extender_reachable": "1.0", "schedpatch_extender_working": "1.0"}

        replies.append(None)

        for found in (of(node), status.of_cluster(node.session())):
            assert found.in_effect is False and finding(found, "extender-down").severity == "error"
        diagnosed = doctor.examine(node.session()).findings
        assert [(each.code, each.severity) for each in diagnosed] == [("extender-down", "error")]
        assert gauges(node) == {"schedpatch_extender_reachable": "0.0", "schedpatch_extender_working": "0.0"}


@pytest.mark.parametrize("name", ["kubeadm-1.34", "k3s", "k3s-openrc"])
def test_a_skip_in_the_log_counts_for_five_minutes(live, extender, name, monkeypatch):
    monkeypatch.setattr(
        OpenRC, "why_cannot_restart", ServiceSupervisor.why_cannot_restart
    )  # It is refused under any root but `/`.
    node = live(name)
    node.apply(f"--extender=csi={extender}")

    node.scheduler.say(skip(extender, "x509: old"), ago=330)
    assert of(node).in_effect and "extender-skipped" not in codes(of(node))

    node.scheduler.say(skip(extender, "x509: expired"), ago=100)
    assert finding(of(node), "extender-skipped").message == (
        f'the scheduler skips the extender at {extender}: Post "{extender}/filter": x509: expired'
    )
    assert gauges(node) == {"schedpatch_extender_reachable": "1.0", "schedpatch_extender_working": "0.0"}


def test_a_failure_in_the_log_counts_if_it_is_recent_lasting_and_this_extenders(wired, extender):
    wired.scheduler.say(f"failed filter with extender at URL {extender}/filter, code 500", "E", ago=45)
    wired.scheduler.say(f"failed filter with extender at URL {extender}0/filter, code 500", "E")
    wired.scheduler.say(skip(extender, "connect: connection refused"))
    wired.scheduler.say(f"Creating extender {extender}")
    assert codes(of(wired)) == []

    wired.scheduler.say(f"failed filter with extender at URL {extender}/filter, code 500", "E")
    assert finding(of(wired), "extender-failing").message.endswith("/filter, code 500")


def test_a_pod_that_waits_on_it_counts_wherever_the_leader_runs(wired, extender):
    reason = f"failed bind with extender at URL {extender}/bind, code 500"
    pending = unschedulable(reason) | {"phase": "Pending"}
    wired.api.put("pods", "web", spec={"containers": [], "schedulerName": "another"}, status=pending)
    assert codes(of(wired)) == []

    wired.api.put("pods", "web", spec={"containers": []}, status=pending)
    assert finding(of(wired), "extender-failing").message.endswith(reason)


def test_a_tls_file_that_the_scheduler_has_not_read_is_noticed(node, patch_file, extender):
    node.write(CA, "old")
    node.age_files()
    settings = f"urlPrefix: '{extender}', filterVerb: filter, tlsConfig: {{caFile: {CA}}}"
    node.apply(patch_file(f"extenders: [{{{settings}}}]"))
    node.scheduler.files[CA] = node.path(CA)
    assert codes(of(node)) == []

    os.utime(node.path(CA), (time.time() + 3600,) * 2)  # From a machine whose clock is ahead.
    assert codes(of(node)) == []

    node.scheduler.started -= 10
    node.path(CA).touch()
    assert finding(of(node), "extender-tls-stale").where == CA

    # Another file, however old, is moved into its place, and the pod keeps the one that was mounted.
    node.scheduler.files[CA] = node.path(CA).rename(node.path("/mounted"))
    node.write(CA, "new")
    os.utime(node.path(CA), (0, 0))
    assert finding(of(node), "extender-tls-stale").where == CA


def test_only_the_extender_that_failed_is_blamed(node, extender):
    node.apply(f"--extender=a={extender}", f"--extender=b={extender}/b")
    node.scheduler.say(skip(f"{extender}/b", "x509: expired"))
    assert codes(of(node)) == ["extender-skipped"]


def test_the_metrics_show_no_password():
    monitor = Monitor()
    monitor.set_scheduling_metrics(Scheduling({"http://user:hunter2@extender.test": None}))
    shown = monitor.answer("/metrics")[1].decode()
    assert "extender.test" in shown and "hunter2" not in shown

"""Green means that pods are being placed: in the conditions, the metrics and `status --cluster`."""

import contextlib
import socket
import threading
from datetime import datetime, timedelta, timezone

import pytest

from schedpatch import api
from schedpatch.agent.giving_way import INTERVAL_SECONDS
from schedpatch.operations.diagnose import status
from tests.unit.live.kubectl import PACKING, PEER
from tests.unit.live.support import PACK, codes, finding

GPU = "example.test/gpu"
WANTS_GPU = [{"name": "c", "resources": {"limits": {GPU: 1}}}]
GREEN, RED = {"Accepted", "Ready"}, {"Accepted", "Degraded"}


def extender(url, **settings):
    return {"extender": {"url": url, "settings": {"ignorable": False, **settings}}}


def refusal_of(url):
    return f'Post "{url}/filter": dial tcp 127.0.0.1:1: connect: connection refused'


def metrics(agent):
    lines = agent.monitor.answer("/metrics")[1].decode().splitlines()
    pairs = (
        line.removeprefix("schedpatch_").rsplit(" ", 1) for line in lines if line.startswith("schedpatch_")
    )
    return {name: float(value) for name, value in pairs}


def from_afar(node):
    return api.status(kubeconfig=node.path("/etc/kubernetes/admin.conf"))


@pytest.fixture
def in_force(node, cluster, agent, working):
    def apply(**settings):
        cluster.apply(mine=extender(working.url, **settings), other=PACKING)
        node.api.heartbeat("cp-1")
        agent.look()
        assert cluster.standing("mine") == GREEN and from_afar(node).ok

    return apply


@pytest.mark.parametrize(
    ("settings", "verb", "reply", "message"),
    [
        ({}, "filter", None, refusal_of("{url}")),
        ({}, "filter", (500, {}), "failed filter with extender at URL {url}/filter, code 500"),
        ({}, "filter", (200, {"Error": "out of order"}), "out of order"),
        ({}, "filter", (200, {}), "0/1 nodes are available: . preemption: none"),
        ({"bindVerb": "bind"}, "bind", (200, {"Error": "forbidden"}), "binding rejected: forbidden"),
    ],
)
def test_a_mandatory_extender_that_fails_is_red_until_it_works(
    node, cluster, agent, working, in_force, settings, verb, reply, message
):
    in_force(**settings)
    working.replies[verb] = reply
    cluster.pend(
        "web", message.format(url=working.url), "Unschedulable" if "0/1" in message else "SchedulerError"
    )

    cluster.watch_for(5)
    assert (cluster.standing("mine"), cluster.standing("other")) == (RED, GREEN)
    wanted = {"in_sync": 0, "scheduling_blocked": 1, 'resource_ready{name="mine"}': 0}
    assert metrics(agent).items() >= (wanted | {'resource_state{name="mine",state="Failing"}': 1}).items()
    seen = from_afar(node)
    assert (seen.ok, seen.in_effect, seen.nodes[0].state) == (False, False, "failing")

    cluster.place("web")  # Deleted, as far as anybody can tell.
    cluster.watch_for(30)
    assert cluster.standing("mine") == RED

    working.replies.clear()
    cluster.watch_for(30)
    assert cluster.standing("mine") == GREEN and from_afar(node).ok
    assert metrics(agent).items() >= {name: 1 - value for name, value in wanted.items()}.items()


def test_one_that_fails_only_its_own_pods_is_red_and_leaves_the_agent_ready(node, cluster, agent, in_force):
    in_force(managedResources=[{"name": GPU}])
    cluster.pend("plain", "some other error")
    cluster.watch_for(5)
    assert cluster.standing("mine") == GREEN

    cluster.pend("trainer", "no device", containers=WANTS_GPU)
    cluster.watch_for(5)

    assert "shop/trainer cannot be placed: no device" in cluster.conditions("mine")["Ready"]["message"]
    assert not from_afar(node).ok and metrics(agent)["in_sync"] == 1


def test_an_ignorable_one_that_is_down_is_degraded_but_pods_are_placed(cluster, agent, working, in_force):
    in_force(ignorable=True)
    working.replies["filter"] = None

    assert agent.look() and agent.reconcile()

    assert cluster.standing("mine") == GREEN | RED and metrics(agent)["scheduling_blocked"] == 0


@pytest.mark.parametrize(
    "pod",
    [
        {"message": "0/3 nodes are available: 3 Insufficient cpu.", "reason": "Unschedulable"},
        {"message": 'running PreBind plugin "VolumeBinding": binding volumes: context deadline exceeded'},
        {"message": "Scheduling is blocked due to non-empty scheduling gates", "reason": "SchedulingGated"},
        {"message": "out of order", "schedulerName": "another"},
        {"schedulerName": "another"},
        {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]},
    ],
)
def test_a_pod_that_waits_for_another_reason_turns_nothing_red(node, cluster, in_force, pod):
    in_force()
    cluster.pend("web", **pod)
    cluster.watch_for(40)
    assert cluster.standing("mine") == GREEN and from_afar(node).ok


def test_a_profile_that_shuts_a_pod_out_of_every_node_is_red(cluster, agent):
    cluster.apply(mine={"config": {"profiles": [{"percentageOfNodesToScore": 50}]}}, other=PACKING)
    agent.look()
    reasons = (
        "1 node(s) had untolerated taint {a: b}, 2 node(s) didn't match scheduler-enforced node affinity"
    )
    cluster.pend("web", f"0/3 nodes are available: {reasons}. preemption: none", "Unschedulable")
    cluster.watch_for(5)
    assert (cluster.standing("mine"), cluster.standing("other")) == (RED, GREEN)


def test_a_second_profile_that_does_so_is_red_alone_and_no_outage(node, cluster, agent):
    cluster.apply(
        **{name: {"config": {"profiles": [{"schedulerName": name}]}} for name in ("batch", "other")}
    )
    node.api.heartbeat("cp-1")
    agent.look()
    message = "0/2 nodes are available: 2 node(s) didn't match scheduler-enforced node affinity."
    cluster.pend("job", message, "Unschedulable", schedulerName="batch")
    cluster.watch_for(5)
    assert (cluster.standing("batch"), cluster.standing("other")) == (RED, GREEN)
    assert metrics(agent).items() >= {"scheduling_blocked": 0, "in_sync": 1, "pods_failing": 1}.items()


def test_an_extender_that_fails_one_pod_is_an_outage_only_until_another_is_placed(cluster, agent, in_force):
    in_force()
    cluster.pend("odd", "out of order")
    cluster.watch_for(5)
    assert metrics(agent)["scheduling_blocked"] == 1

    cluster.pend("web")
    cluster.place("web")
    cluster.watch_for(5)
    assert cluster.standing("mine") == RED
    assert metrics(agent).items() >= {"scheduling_blocked": 0, "in_sync": 1, "pods_failing": 1}.items()


@pytest.mark.parametrize(("age", "leader", "is_ok"), [(30, None, False), (5, None, True), (30, "cp-1", True)])
def test_with_no_agent_and_no_leader_status_sees_an_untried_pod(node, age, leader, is_ok):
    node.apply(PACK)
    node.api.elect(leader)
    created = (datetime.now(timezone.utc) - timedelta(seconds=age)).isoformat()
    node.api.put("pods", "web", {"creationTimestamp": created}, spec={}, status={"phase": "Pending"})
    assert codes(from_afar(node)) == ([] if is_ok else ["scheduling-stalled"])


def test_with_every_agent_gone_status_does_not_repeat_that_a_resource_is_ready(node, in_force):
    in_force()
    node.api.heartbeat("cp-1", seconds_ago=50)
    assert [each.ready for each in from_afar(node).resources] == [None, None]


def test_a_scheduler_that_decides_nothing_is_red_but_one_with_a_backlog_is_not(cluster, in_force):
    in_force()
    cluster.pend("last-in-line")
    for index in range(6):
        cluster.pend(f"pod-{index}")
        cluster.watch_for(10)
        cluster.place(f"pod-{index}")
    assert cluster.standing("other") == GREEN

    cluster.watch_for(25)
    assert cluster.standing("other") == RED and cluster.entry("other")["reason"] == "scheduling-stalled"


def test_with_no_agent_status_sees_the_failing_pods_itself(patched, cluster):
    cluster.pend("web", refusal_of("http://127.0.0.1:1"))
    assert "shop/web cannot be placed" in finding(from_afar(patched), "pods-failing").message


def test_a_node_whose_agent_is_gone_is_not_in_sync(node, cluster):
    node.api.member("cp-2", report=PEER)
    node.api.elect("cp-2")
    cluster.apply(mine=PACKING)
    node.api.member("cp-2", report=cluster.agent.report)
    node.api.heartbeat("cp-2", seconds_ago=30)
    cluster.peer_says("mine", "Applied")
    assert from_afar(node).ok

    node.api.heartbeat("cp-2", seconds_ago=50)
    cluster.agent.reconcile()

    seen = from_afar(node)
    assert not seen.ok and [each.state for each in seen.nodes] == ["in-sync", "no-agent"]
    assert "schedpatch rescue" in finding(seen, "agent-missing").remedy
    assert cluster.conditions("mine")["Ready"]["reason"] == "AgentMissing"


@pytest.mark.parametrize("can_lead", [True, False])
def test_a_leader_that_places_nothing_gives_way_only_to_a_follower_that_can(
    node, cluster, agent, working, in_force, can_lead
):
    in_force()
    node.api.member("cp-2", report=PEER | {"can_lead": can_lead})
    node.api.heartbeat("cp-2")
    working.replies["filter"] = None
    cluster.pend("web", refusal_of(working.url))
    cluster.watch_for(5)

    agent.run_for(INTERVAL_SECONDS - 20)

    assert len(cluster.restarts) == 1 + can_lead and len(node.events.like("start standby")) == 1
    assert (("Warning", "SchedulerGaveWay") in node.api.announced) == can_lead


def test_a_follower_offers_to_lead_only_if_its_own_extender_works(node, cluster, agent, working, in_force):
    in_force()
    node.api.elect("cp-2")
    cluster.pend("web", refusal_of(working.url))
    cluster.watch_for(5)
    assert agent.report["can_lead"]

    working.replies["filter"] = (500, {})
    cluster.watch_for(10)
    assert not agent.report["can_lead"]


def test_what_a_service_that_is_not_http_says_is_not_shown(cluster, agent, in_force, working):
    def greet(server):
        with contextlib.suppress(OSError):
            while True:
                with server.accept()[0] as connection:
                    connection.sendall(b"SSH-2.0-private\r\n\r\n")
                    connection.recv(65536)

    in_force()
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=greet, args=(server,), daemon=True).start()
        cluster.apply(nosy=extender(f"http://127.0.0.1:{server.getsockname()[1]}"))
    cluster.pend("web", f'Post "{working.url}/filter": net/http: malformed HTTP response "SSH-2.0-private"')
    cluster.watch_for(5)

    assert (
        "other than HTTP" in cluster.entry("nosy")["message"]
        and "malformed" in cluster.entry("mine")["message"]
    )
    assert "private" not in str([cluster.stored, agent.report, cluster.node.api.objects["events"]])


def test_status_says_so_when_only_the_standby_runs(node):
    node.die("say Waiting for the new scheduler to take over", lambda: node.apply(PACK))
    node.supervisor.stuck = True
    if node.scheduler:
        node.scheduler.end()
    assert "a standby (pid" in finding(status.of_node(node.session()), "unhealthy").message

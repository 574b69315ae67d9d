"""The rehearsal, with each real scheduler as the node's binary."""

import json
import re
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

import distros
from schedpatch.config import patches
from schedpatch.config.compose import compose
from schedpatch.host import Host
from schedpatch.model import Base, KubeVersion, Proven, Source, Target
from schedpatch.operations import requests
from schedpatch.operations.change import pipeline
from schedpatch.operations.patch_input import PatchInput
from schedpatch.operations.session import Session
from schedpatch.simulator import placement, synthetic
from schedpatch.simulator.cluster import Cluster
from schedpatch.simulator.isolation import SchedulerSetup
from schedpatch.verify import extenders
from schedpatch.verify.before import rehearsal, trial_run
from schedpatch.verify.before.proposal import Proposal
from schedpatch.verify.health import Health
from tests.lab.binaries import SCHEDULER_VERSIONS, scheduler_binary
from tests.support.samples import MANIFEST

PROVEN = [Proven("rehearsal")]
TAINT = {"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}
NOWHERE = {"matchExpressions": [{"key": "rare", "operator": "Exists"}]}
AFFINITY = {
    "addedAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [NOWHERE]}}
}
HARD_SPREAD = {
    "defaultConstraints": [{"maxSkew": 1, "topologyKey": "rack", "whenUnsatisfiable": "DoNotSchedule"}]
}


def since(minor):
    return [version for version in SCHEDULER_VERSIONS if KubeVersion.parse(version).minor >= minor]


def worker(name, taints=(), pods=110, **labels):
    capacity = {"cpu": "8", "memory": "32Gi", "pods": str(pods)}
    return {
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **labels}},
        "spec": {"taints": list(taints)},
        "status": {"allocatable": capacity, "conditions": [{"type": "Ready", "status": "True"}]},
    }


def arguments(plugin, args):
    return {"profiles": [{"pluginConfig": [{"name": plugin, "args": args}]}]}


@pytest.fixture
def rehearse(sample, monkeypatch):
    def rehearse(version, config, nodes=None, *, in_force=None, replacing=None, check=rehearsal.places_pods):
        node = sample("kubeadm-1.34")
        node.write(MANIFEST, re.sub(r":v1\.34\.\d+", f":v{version}", node.read(MANIFEST)))
        if in_force:
            node.run("apply", "-f", "earlier=-", stdin=json.dumps(in_force))
        if replacing:
            node.run("apply", "-f", "mine=-", "--force", stdin=json.dumps(replacing))
        request = requests.apply(
            PatchInput([patches.from_file("mine", Source("mine.json", json.dumps(config)))])
        )
        change = pipeline.preview(Session(Host(node.root, live=False), distros.ALL), request)
        change.wiring.program = SimpleNamespace(binary=lambda: str(scheduler_binary(version)))
        cluster = nodes or [worker("a"), worker("b")]
        monkeypatch.setattr(rehearsal, "_nodes", lambda proposal, most: cluster[:most])
        return check(
            Proposal(
                change.wiring,
                change.state,
                change.plan,
                Health(None, None),
                None,
                None,
                False,
                False,
                print,
                threading.Event(),
            )
        )

    return rehearse


@pytest.fixture
def extender():
    """Passes every node, unless `reply` is set to a status and a body. `calls` are its paths and pods."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            asked = {key.lower(): value for key, value in asked.items()}
            server.calls.append((self.path, asked["pod"]["metadata"]["name"]))
            answer = json.dumps({"Nodes": asked["nodes"]} if self.path == "/filter" else [])
            status, body = server.reply or (200, answer)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.reply = [], None
        server.entry = {"urlPrefix": f"http://127.0.0.1:{server.server_port}", "filterVerb": "filter"}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def refusal_in(results):
    [finding] = results
    assert (finding.severity, finding.code, finding.forceable) == ("error", "unschedulable", True), finding
    return finding.message


@pytest.mark.parametrize("version", SCHEDULER_VERSIONS)
def test_synthetic_pods_are_filtered_and_scored_but_never_bound_by_an_extender(rehearse, extender, version):
    verbs = {"prioritizeVerb": "prioritize", "weight": 1, "bindVerb": "bind", "preemptVerb": "preempt"}
    assert rehearse(version, {"extenders": [extender.entry | verbs | {"httpTimeout": "5s"}]}) == PROVEN
    assert {path for path, _ in extender.calls} == {"/filter", "/prioritize"}
    assert {pod for _, pod in extender.calls} == {f"schedpatch-rehearsal-{index}" for index in range(4)}


@pytest.mark.parametrize("version", SCHEDULER_VERSIONS)
def test_an_extender_that_fails_is_refused_in_the_schedulers_words(rehearse, extender, version):
    extender.reply = 500, "no"
    assert "code 500" in refusal_in(rehearse(version, {"extenders": [extender.entry]}))


@pytest.mark.parametrize("version", SCHEDULER_VERSIONS)
def test_the_trial_run_accepts_a_good_config(rehearse, extender, version):
    assert rehearse(version, {"extenders": [extender.entry]}, check=trial_run.accepts_the_config) == []


@pytest.mark.parametrize("version", since(20))
def test_a_label_that_no_node_has_is_refused(rehearse, version):
    assert "0/2 nodes are available" in refusal_in(rehearse(version, arguments("NodeAffinity", AFFINITY)))


@pytest.mark.parametrize("version", since(20))
def test_a_hard_spread_stops_a_deployment_even_where_every_node_is_tainted(rehearse, version):
    results = rehearse(version, arguments("PodTopologySpread", HARD_SPREAD), [worker("a", [TAINT])])
    assert "a Deployment's pod that tolerates every taint" in refusal_in(results)


@pytest.mark.parametrize("version", since(20))
def test_a_filter_without_its_preparation_is_refused(rehearse, version):
    config = {"profiles": [{"plugins": {"preFilter": {"disabled": [{"name": "NodeResourcesFit"}]}}}]}
    assert "PreFilterNodeResourcesFit" in refusal_in(rehearse(version, config))


@pytest.mark.parametrize(
    ("reply", "settings"),
    [((200, "<html>"), {}), ((200, '{"Nodes": {"items": []}}'), {}), ((200, "{}"), {"ignorable": True})],
)
def test_an_extender_that_answers_and_leaves_no_node_is_refused(rehearse, extender, reply, settings):
    extender.reply = reply
    refusal_in(rehearse("1.34.3", {"extenders": [extender.entry | settings]}))


def test_an_ignorable_extender_that_fails_is_no_obstacle(rehearse, extender):
    extender.reply = 500, "no"
    assert rehearse("1.34.3", {"extenders": [extender.entry | {"ignorable": True}]}) == PROVEN


def test_what_is_not_placed_today_either_is_not_held_against_a_change(rehearse):
    assert rehearse("1.34.3", {"parallelism": 4}, [worker("a", [TAINT])]) == PROVEN
    for results in (
        rehearse("1.34.3", {"parallelism": 4}, [worker("full", pods=0)]),
        rehearse("1.34.3", {"parallelism": 4}, in_force=arguments("NodeAffinity", AFFINITY)),
    ):
        assert [(each.severity, each.code) for each in results] == [("note", "nothing-placed")]


def test_the_only_suitable_node_may_be_the_last_of_a_large_cluster(rehearse):
    nodes = [*(worker(f"n{index}") for index in range(2 * rehearsal.FIRST_NODES)), worker("z", rare="yes")]
    assert rehearse("1.34.3", arguments("NodeAffinity", AFFINITY), nodes) == PROVEN


def test_each_profile_is_rehearsed(rehearse):
    batch = {"schedulerName": "batch"}
    broken = {"profiles": [batch | arguments("NodeAffinity", AFFINITY)["profiles"][0]]}
    assert "of the profile batch" in refusal_in(rehearse("1.34.3", broken, in_force={"profiles": [batch]}))


def test_a_scheduler_that_asks_for_streamed_lists_gets_plain_ones(rehearse, monkeypatch):
    trial = Proposal.setup
    streaming = {"KUBE_FEATURE_WatchListClient": "true"}
    monkeypatch.setattr(Proposal, "setup", lambda *args: replace(trial(*args), environment=streaming))
    assert rehearse("1.34.3", {"parallelism": 4}) == PROVEN


@pytest.mark.parametrize("version", ["1.20.3", "1.22.4", "1.34.3"])
def test_a_change_that_restores_a_rule_is_not_refused_for_what_the_rule_does(rehearse, version):
    taints_off = {"profiles": [{"plugins": {"multiPoint": {"disabled": [{"name": "TaintToleration"}]}}}]}
    assert rehearse(version, {"parallelism": 4}, [worker("a", [TAINT])], replacing=taints_off) == PROVEN


@pytest.mark.parametrize("version", ["1.29.4", "1.30.3", "1.34.3"])
def test_a_pod_is_bound_without_an_ignorable_binder_where_the_checks_say_so(version):
    parsed, pod = KubeVersion.parse(version), next(synthetic.for_profiles(["default-scheduler"]))
    binder = {"urlPrefix": "http://127.0.0.1:9", "bindVerb": "bind", "ignorable": True}
    setup = SchedulerSetup(
        str(scheduler_binary(version)),
        parsed,
        compose(Target(parsed, "/", None), Base(), []),
        extenders=[binder],
    )
    cluster = Cluster({"nodes": [worker("a")], "pods": [pod.pod()]})
    placed = placement.place(setup, cluster, [pod.key], 30, threading.Event())
    assert bool(placed.nodes) != extenders.is_required(binder, parsed), placed

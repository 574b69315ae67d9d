"""Every node proves its own change, whether it leads or not, and an unknown excuses nothing."""

import base64
import json
import subprocess

import pytest

from schedpatch.model import Refused, RolledBack
from tests.support.fakes.api import CANARY
from tests.support.fakes.system import output
from tests.unit.live.kubectl import PACKING, binder
from tests.unit.live.support import PACK, PACKS, codes, errors, finding, raised, refused

FORBIDDEN = (200, {"Error": "pods/binding is forbidden"})
NOWHERE = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "nowhere", "operator": "Exists"}]}]}
AFFINITY = {"addedAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": NOWHERE}}
SHUTS_OUT = {"profiles": [{"pluginConfig": [{"name": "NodeAffinity", "args": AFFINITY}]}]}
K3S_SETTINGS = "/etc/rancher/k3s/config.yaml"
ON_BOTH = pytest.mark.parametrize("sample_name", ["kubeadm-1.34", "k3s"])


@pytest.fixture
def given(tmp_path):
    def option(config, name="mine"):
        (tmp_path / f"{name}.json").write_text(json.dumps(config))
        return f"--file={tmp_path}/{name}.json"

    return option


def binding(url, **settings):
    return {"extenders": [{"urlPrefix": url, "filterVerb": "filter", "bindVerb": "bind", **settings}]}


def follow(node):
    node.api.member("cp-2")
    node.api.elect("cp-2")


@ON_BOTH
@pytest.mark.parametrize("leads", [True, False])
@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (FORBIDDEN, "answers /bind with an error: pods/binding is forbidden"),
        ((500, {}), "answers /bind with code 500"),
        ((200, {}), "says that it bound a pod, which still has no node"),
    ],
)
def test_a_binder_that_fails_is_refused_on_any_node(node, working, given, leads, reply, said):
    working.replies["bind"] = reply
    if not leads:
        follow(node)

    assert finding(refused(node, given(binding(working.url))), "bind-failed").message.endswith(said)
    assert (node.api.objects["pods"], node.api.rollout, node.api.announced) == ({}, {}, [])


@pytest.mark.parametrize("sends_names", [True, False])
def test_a_binder_that_works_is_verified_on_a_follower(node, working, given, sends_names):
    follow(node)

    change = node.apply(given(binding(working.url, nodeCacheCapable=sends_names)))

    assert change.verified and "binding" in change.proofs and "canary" not in change.proofs
    assert [verb for verb, pod in working.calls if pod == CANARY] == ["filter", "bind"]


def test_a_plan_binds_nothing(node, working, given):
    node.plan(given(binding(working.url)))
    assert node.api.canaries == [] and "bind" not in dict(working.calls)


def test_a_binder_that_has_broken_since_holds_no_other_change_up(node, working, given):
    node.apply(given(binding(working.url)))
    working.replies["bind"] = FORBIDDEN
    assert finding(node.apply(PACK), "bind-failed").severity == "warning"


def test_of_resources_that_arrive_together_only_the_binder_waits(node, cluster, working):
    working.replies["bind"] = FORBIDDEN
    cluster.apply(binder=binder(working.url), other=PACKING)
    assert cluster.patches == ["other"] and cluster.entry("binder")["reason"] == "bind-failed"

    working.replies.clear()
    cluster.agent.run_for(10)
    assert "Ready" in cluster.standing("binder")


@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_busy_api_server_costs_no_proof(node, status):
    busy = [(status, "try later")] * 2
    node.api.fails = lambda method, plural, name: (
        (method, plural) == ("PATCH", "pods") and busy and busy.pop()
    )
    node.schedulers(PACKS, turns_down="no")

    assert "was bound before the change, but not after it" in str(raised(RolledBack, node.apply, PACK))


@pytest.mark.parametrize("first", ["undecided", "unsent"])
def test_a_first_canary_that_told_nothing_does_not_excuse_the_second(node, first):
    if first == "undecided":
        node.scheduler.behaviour.turns_down = ""
    else:
        node.api.fails = lambda method, plural, name: name == CANARY and (429, "too many requests")
        node.events.before("say Restarting", lambda: setattr(node.api, "fails", lambda *request: None))
    node.schedulers(PACKS, turns_down="no")

    assert str(raised(RolledBack, node.apply, PACK)) == "a canary pod was not bound after the change: no"


class TestAdmission:
    @staticmethod
    def container(pod):
        return pod["spec"]["containers"][0]

    @pytest.mark.parametrize(
        ("running", "wanted"),
        [
            ("mirror.test/k8s/coredns:v1", "mirror.test/k8s/coredns:schedpatch-canary"),
            (f"mirror.test/dns@sha256:{'a' * 64}", f"mirror.test/dns:schedpatch-canary@sha256:{'0' * 64}"),
        ],
    )
    def test_an_allow_list_admits_an_absent_tag_of_an_image_that_runs(self, node, running, wanted):
        for name, image in {"exempt": "elsewhere.test/a:1", "dns": running}.items():
            node.api.put(
                "pods", name, spec={"containers": [{"name": "c", "image": image}], "nodeName": "cp-1"}
            )
        node.api.admit = lambda pod: not self.container(pod)["image"].startswith("mirror.test/") and "denied"

        assert "canary" in node.apply(PACK).proofs
        assert {self.container(pod)["image"] for pod in node.api.canaries} == {wanted}

    def test_a_quota_that_wants_resources_gets_zeros(self, node):
        node.api.admit = lambda pod: "resources" not in self.container(pod) and "must specify limits.cpu"
        assert "canary" in node.apply(PACK).proofs
        assert self.container(node.api.canaries[0])["resources"]["limits"]["cpu"] == "0"

    @ON_BOTH
    def test_with_no_canary_a_binder_is_refused_and_scoring_is_not(self, node, working, given):
        node.api.admit = lambda pod: "denied by policy"

        unprovable = finding(refused(node, given(binding(working.url))), "unprovable")
        assert unprovable.forceable and unprovable.message.endswith("denied by policy")
        assert node.apply(PACK).restarted

    def test_with_no_canary_and_no_rehearsal_a_new_filter_is_refused(self, k3s, given):
        k3s.api.admit = lambda pod: "denied by policy"
        assert errors(refused(k3s, given(SHUTS_OUT))) == ["unprovable"]


@pytest.mark.parametrize("sample_name", ["k3s"])
class TestWithNoBinary:
    @pytest.fixture
    def follower(self, node):
        node.write(K3S_SETTINGS, "cluster-init: true\n")
        follow(node)
        node.events.forget()
        return node

    @pytest.mark.parametrize("ignorable", [True, False])
    def test_a_filter_that_turns_down_every_node_is_refused(self, follower, working, given, ignorable):
        working.replies["filter"] = (200, {"Nodes": {"items": []}})
        extender = {"urlPrefix": working.url, "filterVerb": "filter", "ignorable": ignorable}
        assert "turns down every node" in str(refused(follower, given({"extenders": [extender]})))

    def test_a_trial_start_rolls_back_a_profile_that_places_nothing(self, follower, given):
        before = follower.files()
        follower.schedulers("addedAffinity", turns_down="0/2 nodes are available")

        assert "0/2 nodes are available" in str(raised(RolledBack, follower.apply, given(SHUTS_OUT)))
        assert follower.files() == before

    def test_a_trial_start_verifies_one_that_works(self, follower, given):
        change = follower.apply(given(SHUTS_OUT))

        assert (
            change.verified and change.proofs.count("canary") == 1 and "canary-unproven" not in codes(change)
        )
        assert len(follower.events.like("start scheduler")) == 2
        assert CANARY not in follower.scheduler.config and "leaderElect: true" in follower.scheduler.config

    def test_a_kill_during_the_trial_start_is_undone_by_the_script(self, follower, given):
        unit = follower.read("/etc/systemd/system/k3s.service")
        follower.die("say Scheduling a canary", lambda: follower.apply(given(SHUTS_OUT)))

        script = follower.path("/var/lib/schedpatch/revisions/1/undo.sh")
        assert "left alone" not in subprocess.check_output(["sh", script], text=True)
        assert follower.read("/etc/systemd/system/k3s.service") == unit

    @pytest.mark.parametrize("option", ["--scoring=pack", "--spread=zone"])
    def test_scores_alone_cost_one_restart(self, follower, option):
        follower.apply(option)
        assert len(follower.events.like("start scheduler")) == 1

    @pytest.mark.parametrize("fault", ["another key", "swapped"])
    def test_a_key_that_would_crash_the_server_is_refused_even_without_tls(
        self, node, cluster, working, fault
    ):
        def pair():
            command = (
                "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=a -keyout -"
            )
            key, marker, certificate = subprocess.check_output(command.split()).partition(b"-----BEGIN CERT")
            return marker + certificate, key

        certificate, key = pair()
        parts = (certificate, pair()[1]) if fault == "another key" else (key, certificate)
        tls = dict(
            zip(("certData", "keyData"), (base64.b64encode(each).decode() for each in parts), strict=True)
        )
        cluster.apply(mine={"extender": {"url": working.url, "settings": {"tlsConfig": tls}}})

        assert cluster.conditions("mine")["Accepted"]["reason"] == "TlsUnusable" and cluster.restarts == []


def test_a_follower_rehearses_with_a_new_image_once_that_runs(node, given):
    follow(node)
    node.system.programs["crictl"] = lambda *args: output()
    node.write("/usr/bin/crictl", "")
    image = "--image=example.test/kube-scheduler:v1.34.0"
    node.binary.turns_down("0/2 nodes are available", having="addedAffinity")

    assert "placed no pod" in str(raised(RolledBack, node.apply, image, given(SHUTS_OUT)))
    assert "rehearsal" in node.apply(image).proofs


def test_an_extender_that_is_down_does_not_excuse_another_fault(node, working, given):
    node.apply(given({"extenders": [{"urlPrefix": working.url, "filterVerb": "filter"}]}, "earlier"))

    def objection(run, pod):
        if run.config.get("extenders"):
            return "connection refused"
        return "no node matches" if "addedAffinity" in json.dumps(run.config) else None

    node.binary.objection = objection

    assert "no node matches" in str(raised(Refused, node.apply, given(SHUTS_OUT)))
    assert "nothing-placed" in codes(node.plan(PACK))


def test_a_command_that_fails_names_the_nodes_that_have_its_patch(node):
    node.api.member("cp-2", report={"condition": "in-sync", "patches": ["scoring"], "patches_digest": "new"})
    node.api.member("cp-3", report={"condition": "unpatched"})
    node.schedulers(PACKS, turns_down="no")

    elsewhere = finding(raised(RolledBack, node.apply, PACK), "applied-elsewhere")

    assert "in force on cp-2, and" in elsewhere.message and "schedpatch rollback" in elsewhere.remedy

"""Proof that pods get scheduled, on a real kubeadm node: the rehearsal, the canary, and extenders' health."""

import json
import re

import pytest

from tests.lab import SCHEDULER_MANIFEST, LabError, dns, wait_until
from tests.lab.extender import TLS_FOLDER, issue_certificates
from tests.support import admission, presets
from tests.support.live import extender_is_called, schedpatch, uninstall_quickly

CANARY = "schedpatch-canary"
PATCH = "/root/mine.json"
WORKING, FAULTY, CLOSED = (f"http://127.0.0.1:{port}" for port in (8889, 8890, 8899))
BOTH = {"rehearsal", "canary"}


def plugin_args(name, **args):
    return {"profiles": [{"pluginConfig": [{"name": name, "args": args}]}]}


def extender(url, **settings):
    return {"extenders": [{"urlPrefix": url, "filterVerb": "filter", **settings}]}


UNLABELLED = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "example.test/no", "operator": "Exists"}]}]}
NO_NODE_MATCHES = plugin_args(
    "NodeAffinity", addedAffinity={"requiredDuringSchedulingIgnoredDuringExecution": UNLABELLED}
)


@pytest.fixture(scope="module")
def node(booted):
    """Most of these tests change nothing, so they need no uninstall."""
    return booted


@pytest.fixture
def restored(node):
    """For a test that changes the scheduler."""
    stock = node.read(SCHEDULER_MANIFEST)
    yield
    uninstall_quickly(node)
    assert node.read(SCHEDULER_MANIFEST) == stock


def given(node, patch):
    """The options for a partial config, or for a scheduler flag."""
    if isinstance(patch, str):
        return "--scheduler-arg", patch
    node.write(PATCH, json.dumps(patch))
    return "-f", PATCH


def said(run, code):
    return " ".join(each["message"] for each in run.json["findings"] if each["code"] == code)


def canaries(node):
    found = node.kubectl(
        "get", "-nkube-system", f"pod/{CANARY}", f"job/{CANARY}", "--ignore-not-found", "-oname"
    )
    return found.stdout.split()


def assert_refused(node, patch, code, reason):
    before = node.scheduler_pid(), node.read(SCHEDULER_MANIFEST)
    run = schedpatch(node, "apply", *given(node, patch), "--json", status=2)
    assert reason in said(run, code), run.stdout
    assert (node.scheduler_pid(), node.read(SCHEDULER_MANIFEST)) == before
    node.bind_pod()


def wait_for_new_scheduler(node, old):
    wait_until(lambda: node.scheduler_pid() not in (old, None), "a new scheduler", timeout=120)
    node.bind_pod()


class TestAChangeThatWouldLeavePodsPending:
    @pytest.mark.parametrize(
        ("patch", "code", "reason"),
        [
            pytest.param(NO_NODE_MATCHES, "unschedulable", "scheduler-enforced node affinity", id="affinity"),
            pytest.param(
                plugin_args(
                    "PodTopologySpread",
                    defaultingType="List",
                    defaultConstraints=[
                        {"maxSkew": 1, "topologyKey": "example.test/no", "whenUnsatisfiable": "DoNotSchedule"}
                    ],
                ),
                "unschedulable",
                "a Deployment's pod",
                id="spread",
            ),
            pytest.param(
                {"profiles": [{"plugins": {"preFilter": {"disabled": [{"name": "NodeResourcesFit"}]}}}]},
                "unschedulable",
                "PreFilterNodeResourcesFit",
                id="prefilter",
            ),
            pytest.param(
                extender(WORKING, bindVerb="bnid"), "extender-blocks", "/bnid answers 404", id="verb"
            ),
            pytest.param(
                {"extenders": [{"urlPrefix": CLOSED, "bindVerb": "bind", "ignorable": False}]},
                "extender-blocks",
                "It binds pods",
                id="no-binder",
            ),
            pytest.param(
                {"clientConnection": {"qps": 0.01, "burst": 30}}, "client-starved", "0.01", id="qps"
            ),
            pytest.param("master=https://127.0.0.1:6444", "master-unreachable", "refused", id="master"),
            pytest.param("secure-port=8889", "cannot-listen", "already in use", id="port-taken"),
            pytest.param("bind-address=10.77.0.99", "cannot-listen", "Cannot assign", id="not-our-address"),
        ],
    )
    def test_is_refused(self, node, patch, code, reason):
        assert_refused(node, patch, code, reason)

    @pytest.mark.parametrize(
        ("mode", "settings", "code", "reason"),
        [
            ("500", {}, "unschedulable", "code 500"),
            ("html", {}, "extender-blocks", "other than JSON"),
            ("no-nodes", {}, "unschedulable", "0/1 nodes are available"),
            ("empty", {"ignorable": True}, "unschedulable", "0/1 nodes are available"),
            ("hangs", {"ignorable": True, "httpTimeout": "10m"}, "extender-timeout", "600 s"),
        ],
    )
    def test_is_refused_when_an_extender_misbehaves(self, node, mode, settings, code, reason):
        node.start_extender(8890, mode)
        assert_refused(node, extender(FAULTY, **settings), code, reason)

    @pytest.mark.parametrize(
        ("tls", "reason"),
        [
            ({"caFile": f"{TLS_FOLDER}/ca.crt", "serverName": "other.test"}, "not valid for 'other.test'"),
            ({}, "certificate verify failed"),
        ],
        ids=["server-name", "not-among-the-system-roots"],
    )
    def test_is_refused_when_a_certificate_would_not_be_trusted(self, node, tls, reason):
        url = node.start_extender(8891, tls=True).url
        assert_refused(node, extender(url, tlsConfig=tls), "extender-blocks", reason)

    def test_is_refused_when_the_extender_is_in_use_already(self, node, restored):
        node.start_extender(8890)
        run = schedpatch(node, "apply", *given(node, extender(FAULTY, bindVerb="bind")), "--json")
        assert run.json["proofs"] == [
            "rehearsal",
            "binding",
            "standby",
            "health",
            "access",
            "configz",
            "canary",
            "stability",
        ]
        assert (run.json["verified"], run.codes) == (True, [])
        assert schedpatch(node, "history", "--json").json["revisions"][-1]["proofs"] == run.json["proofs"]
        assert node.extender_calls(8890, "bind") == [CANARY] * 2
        assert canaries(node) == []

        assert_refused(node, extender(FAULTY, filterVerb="fitler"), "extender-blocks", "/fitler answers 404")

    def test_is_made_to_work_when_the_port_and_address_move(self, node, restored):
        moves = ("--scheduler-arg=secure-port=10260", f"--scheduler-arg=bind-address={node.address}")
        assert schedpatch(node, "apply", *moves, "--json").json["verified"]

        def is_ready():
            found = node.kubectl(
                "get", "-nkube-system", f"pod/kube-scheduler-{node.name}", "-ojson", check=False
            )
            pod = json.loads(found.stdout or "{}")
            runs = pod.get("status", {}).get("containerStatuses", ())
            return "--secure-port=10260" in found.stdout and any(run["ready"] for run in runs) and pod

        [container] = wait_until(is_ready, "the kubelet's probes to pass", 120, 1)["spec"]["containers"]
        # Being ready shows that two of its probes pass. The third asks the same.
        assert container["livenessProbe"]["httpGet"] == container["startupProbe"]["httpGet"]
        assert node.run(["ss", "-Hltn", "sport = :10260"]).stdout.split()[3] == f"{node.address}:10260"
        assert schedpatch(node, "doctor", "--json").codes == []
        node.bind_pod()


class TestTheRehearsal:
    def test_writes_nothing_and_never_binds_or_preempts_through_an_extender(self, node):
        def writes():
            metrics = node.kubectl("get", "--raw=/metrics").stdout
            # Of these, the kubelet goes on writing only the status and its mirror pods.
            kinds = (
                r'resource="(?:pods",scope="\w+",subresource="binding|bindings|replicasets|jobs|configmaps)"'
            )
            return re.findall(rf'apiserver_request_total.*{kinds}.*verb="(?!GET|LIST|WATCH).*', metrics)

        node.bind_pod()
        node.start_extender(8890)
        before = writes()
        patch = given(node, extender(FAULTY, bindVerb="bind", preemptVerb="preempt"))
        run = schedpatch(node, "plan", *patch, "--json", "--verbose")
        assert run.json["proofs"] == ["rehearsal"]

        assert writes() == before != []
        log = map(json.loads, run.stderr.splitlines())
        sent = {each["url"] for each in log if each.get("method", "GET") != "GET" and ":6443" in each["url"]}
        assert [url.rpartition("/")[2] for url in sent] == ["selfsubjectrulesreviews"]
        assert "rehearsal" not in node.kubectl("get", "pods,events", "--all-namespaces").stdout
        assert any(pod.startswith("schedpatch-rehearsal") for pod in node.extender_calls(8890, "filter"))
        assert node.extender_calls(8890) == node.extender_calls(8890, "filter")

    def test_runs_unprivileged_without_credentials_and_dies_with_schedpatch(self, node):
        node.start_extender(8890, "hangs", only="schedpatch-rehearsal")
        command = ["schedpatch", "plan", *given(node, extender(FAULTY, httpTimeout="60s"))]
        with node.popen(command, env={"SECRET": "of-the-caller"}) as plan:
            wait_until(lambda: "rehearsal" in str(node.extender_calls(8890)), "the rehearsal", interval=0.05)
            parent = node.run("pgrep --exact schedpatch").stdout.strip()
            node.run(["kill", "-STOP", parent])  # Or it would give up, and end the trial itself.
            try:
                child = node.run(["pgrep", "--parent", parent]).stdout.strip()
                node.run(["kill", "-STOP", child])  # Or it may close a file as `find` lists it.
                trial = f"/proc/{child}"
                status = dict(re.findall(r"(\w+):\t(.*)", node.read(f"{trial}/status")))
                files = node.run(f"find {trial}/fd -lname '/memfd:file*' -exec cat {{}} +").stdout
                handed = files + node.read(f"{trial}/environ") + node.read(f"{trial}/cmdline")
                opened = node.run(f"find {trial}/fd -lname '/*' -printf '%l\n'").stdout.splitlines()
            finally:
                node.run(["kill", "-KILL", parent])
                plan.kill_group()  # nsenter, which stopped when its child did.

        assert set(status["Uid"].split() + status["Gid"].split() + status["Groups"].split()) == {"65530"}
        assert (int(status["CapPrm"], 16), status["NoNewPrivs"]) == (0, "1")
        assert '"server": "http://127.0.0.1:' in handed
        assert not re.search(r"users|client-key|token|scheduler\.conf\b|of-the-caller", handed)
        assert [path for path in opened if not path.startswith(("/memfd:", "/dev/null", "/sys/"))] == [
            "/usr/local/bin/kube-scheduler"
        ]
        wait_until(lambda: not node.exists(trial), "the simulated scheduler to die", timeout=20)

    def test_never_runs_a_process_that_only_looks_like_the_scheduler(self, node):
        def binaries_run():
            run = schedpatch(node, "plan", "--extender", "csi", "--force", "--verbose", status=None)
            return set(map(int, re.findall(r"sandbox argv='/proc/(\d+)/exe", run.stderr))), run.output

        real = node.scheduler_pid()
        flags = node.read(f"/proc/{real}/cmdline").split("\0")[1:-1]
        node.run("cp /bin/dash /tmp/kube-scheduler && echo 'read never' >/tmp/idle")
        with node.popen(["/tmp/kube-scheduler", "/tmp/idle", *flags], stdin=-1):  # Until its input closes.
            wait_until(lambda: node.scheduler_pid() != real, "the look-alike")
            fake = node.scheduler_pid()
            node.run("systemctl kill --signal=STOP --kill-whom=main kubelet")
            try:
                node.run(["kill", str(real)])
                wait_until(lambda: not node.exists(f"/proc/{real}"), "the scheduler to exit")
                ran, output = binaries_run()
                assert (ran, "not rehearsed" in output) == (set(), True), output
            finally:
                node.run("systemctl restart kubelet")

            wait_for_new_scheduler(node, fake)  # Now the look-alike is the older, and is found first.
            assert binaries_run()[0] == {node.scheduler_pid()}


class TestTheCanary:
    def test_rolls_back_what_was_forced_past_the_rehearsal(self, node):
        stock = node.read(SCHEDULER_MANIFEST)
        run = schedpatch(node, "apply", *given(node, NO_NODE_MATCHES), "--force", status=3)
        assert re.search("canary pod was bound before the change, but not after.*node affinity", run.stderr)
        assert (node.read(SCHEDULER_MANIFEST), canaries(node)) == (stock, [])
        node.bind_pod()

    def test_can_be_turned_off_and_the_change_is_then_kept_unverified(self, node, restored):
        run = schedpatch(node, "apply", *given(node, NO_NODE_MATCHES), "--force", "--no-canary", "--json")
        assert (run.json["changed"], run.json["verified"]) == (True, False)
        assert BOTH.isdisjoint(run.json["proofs"])
        assert "--no-canary" in said(run, "canary-unproven")
        assert "no pod was seen to be scheduled" in run.json["unverified"][0]
        with pytest.raises(LabError, match="node affinity"):
            node.bind_pod(timeout=2)

    def test_rolls_back_a_binder_that_was_forced_past_its_own_proof(self, node):
        node.start_extender(8890, "cannot-bind")
        run = schedpatch(node, "apply", *given(node, extender(FAULTY, bindVerb="bind")), "--force", status=3)
        assert re.search("warning: no pod would be bound.*pods/binding is forbidden", run.stderr)
        assert re.search("canary pod was bound before the change, but not after.*is forbidden", run.stderr)
        assert canaries(node) == []
        node.bind_pod()

    def test_is_said_to_be_unproven_when_admission_refuses_it(self, node, restored):
        with admission.pods_must(node, f"object.metadata.name != '{CANARY}'", "no canaries here"):
            run = schedpatch(node, "apply", "--extender", "csi", "--json")
        assert "no canaries here" in said(run, "canary-unproven")
        assert (run.json["verified"], BOTH & set(run.json["proofs"])) == (True, {"rehearsal"})
        assert canaries(node) == []

    @pytest.fixture
    def orphan(self, node):
        """A function that kills an apply whose canary is pending. Unless `timer`, that dies too."""

        def kill(timer=False):
            node.start_extender(8890, "hangs", only=CANARY)
            patch = given(node, extender(FAULTY, httpTimeout="2m"))
            with node.popen(["schedpatch", "apply", *patch]) as apply:
                wait_until(lambda: CANARY in node.extender_calls(8890), "the canary to be pending", 120)
                assert len(canaries(node)) == 2
                if not timer:
                    node.run("systemctl stop 'schedpatch-*.timer' && systemctl stop 'schedpatch-*.service'")
                apply.kill()

        yield kill
        node.stop_extender(8890)
        schedpatch(node, "uninstall")

    def test_of_a_killed_command_is_removed_by_the_next(self, node, orphan):
        orphan()
        assert "recovered" in schedpatch(node, "apply", "--json").codes
        assert canaries(node) == []

    def test_of_a_killed_command_is_removed_by_its_job(self, node, orphan):
        orphan()
        wait_until(lambda: not canaries(node), "Kubernetes to delete the canary", timeout=110, interval=3)

    def test_of_a_killed_command_holds_up_pods_only_until_the_timer_undoes_the_change(self, node, orphan):
        orphan(timer=True)
        node.bind_pod(timeout=90)
        wait_until(lambda: "schedpatch" not in node.read(SCHEDULER_MANIFEST), "the undo to end")


SERVICE, SERVICE_ADDRESS = "extender.default.svc", "10.96.0.50"
NAMED = f"http://{SERVICE}:8892"
BY_ADDRESS, BY_SERVER_NAME = "https://127.0.0.1:8891", "https://127.0.0.1:8893"
PROXIED, PROXY_PORT = "http://10.77.0.1:8889", 3128


def serve_tls(node):
    node.start_extender(8891, tls=True)
    node.start_extender(8893, tls=True)


def start_dns(node):
    dns.start(node, f"{SERVICE}.cluster.local", SERVICE_ADDRESS)


class TestAnExtenderThatFailsLater:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def in_force(cls, node):
        """One config for every test here. The pod has a proxy, which the lab's extender can pose as."""
        stock, old = node.read(SCHEDULER_MANIFEST), node.scheduler_pid()
        variables = {"HTTP_PROXY": f"127.0.0.1:{PROXY_PORT}", "NO_PROXY": ".svc"}
        env = json.dumps([{"name": name, "value": value} for name, value in variables.items()])
        node.write(SCHEDULER_MANIFEST, stock.replace("    image: ", f"    env: {env}\n    image: "))
        for port in (8890, 8892, PROXY_PORT):
            node.start_extender(port)
        serve_tls(node)
        node.kubectl(
            "create", "service", "clusterip", "extender", "--tcp=8892", f"--clusterip={SERVICE_ADDRESS}"
        )
        start_dns(node)
        wait_for_new_scheduler(node, old)

        trust = {"caFile": f"{TLS_FOLDER}/ca.crt"}
        settings = {
            FAULTY: {},
            NAMED: {"ignorable": True, "httpTimeout": "3s"},
            PROXIED: {"ignorable": True},
            BY_ADDRESS: {"tlsConfig": trust},
            BY_SERVER_NAME: {"tlsConfig": trust | {"serverName": "localhost"}, "ignorable": True},
        }
        patch = {"extenders": [extender(url, **each)["extenders"][0] for url, each in settings.items()]}
        run = schedpatch(node, "apply", *given(node, patch), "--json")
        assert (run.json["verified"], set(run.codes)) == (True, {"extender-slow"})
        for port in (8890, 8891, 8892, 8893, PROXY_PORT):
            assert {CANARY, "schedpatch-rehearsal-1"} <= set(node.extender_calls(port)), port
        yield
        schedpatch(node, "uninstall")

    @staticmethod
    def assert_noticed(node, urls, reason):
        for command in (["status"], ["status", "--cluster"], ["doctor"]):
            report = schedpatch(node, *command, "--json", status=1).json
            blamed = [each["message"] for each in report["findings"] if each["code"].startswith("extender-")]
            assert [re.search(r"extender at (\S+\d)", each)[1] for each in blamed] == urls, report
            assert all(reason in each for each in blamed), blamed
            assert not report.get("inEffect")

    @staticmethod
    def assert_cleared(node, port):
        assert extender_is_called(node, port)
        assert schedpatch(node, "status", "--json").json["inEffect"]
        assert schedpatch(node, "doctor", "--json").codes == []

    def test_by_stopping(self, node):
        node.stop_extender(8890)
        with pytest.raises(LabError, match="connection refused"):
            node.bind_pod(timeout=2)
        self.assert_noticed(node, [FAULTY], "refused")
        node.start_extender(8890)
        self.assert_cleared(node, 8890)

    def test_for_want_of_cluster_dns(self, node):
        dns.stop(node)
        node.run(f"ip address delete {dns.ADDRESS}/32 dev lo")
        assert not extender_is_called(node, 8892)
        self.assert_noticed(node, [NAMED], f"cluster DNS at {dns.ADDRESS} does not answer")
        elsewhere = schedpatch(node, "plan", "--extender", "other=https://a.example.test", "--json")
        assert "example.test does not resolve: cluster DNS" in said(elsewhere, "extender-down")
        start_dns(node)
        self.assert_cleared(node, 8892)

    def test_behind_the_pods_proxy(self, node):
        node.stop_extender(PROXY_PORT)
        assert not extender_is_called(node, 8889), "it is up, but the scheduler does not go straight to it"
        self.assert_noticed(node, [PROXIED], f"127.0.0.1:{PROXY_PORT}")
        node.start_extender(PROXY_PORT)
        self.assert_cleared(node, PROXY_PORT)

    def test_with_a_certificate_for_another_name(self, node):
        issue_certificates(node, "DNS:localhost")
        serve_tls(node)
        with pytest.raises(LabError, match="x509"):
            node.bind_pod(timeout=2)
        self.assert_noticed(node, [BY_ADDRESS], "not valid for '127.0.0.1'")

        issue_certificates(node, "IP:127.0.0.1")
        serve_tls(node)
        assert not extender_is_called(node, 8893)
        self.assert_noticed(node, [BY_SERVER_NAME], "not valid for 'localhost'")

        issue_certificates(node)
        serve_tls(node)
        self.assert_cleared(node, 8893)

    def test_only_for_real_pods_which_the_schedulers_log_shows(self, node):
        for mode, reason in (("hangs", "Client.Timeout exceeded"), ("500", "code 500")):
            node.start_extender(8892, mode, only="probe-")
            node.bind_pod()
            self.assert_noticed(node, [NAMED], reason)
        node.start_extender(8892)
        self.restart_scheduler(node)
        self.assert_cleared(node, 8892)

    def test_when_its_ca_and_certificate_are_replaced(self, node):
        issue_certificates(node, new_ca=True)
        serve_tls(node)
        with pytest.raises(LabError, match="x509"):
            node.bind_pod(timeout=2)
        self.assert_noticed(node, [BY_ADDRESS, BY_SERVER_NAME], "has changed since the scheduler read it")
        self.restart_scheduler(node)
        self.assert_cleared(node, 8891)

    @staticmethod
    def restart_scheduler(node):
        assert schedpatch(node, "restart", "--json").json["verified"]


class TestAGoodChangeIsNotRefused:
    """Last, since the cluster loses its node."""

    def test_with_any_preset_in_a_strict_cluster(self, node, restored):
        with admission.strict(node):
            for options in presets.in_groups(node):
                run = schedpatch(node, "apply", *options, "--no-standby", "--json")
                assert run.json["verified"] and set(run.json["proofs"]) >= BOTH, run.stdout
                assert not [code for code in run.codes if code.startswith("extender-")], run.stdout

    def test_when_every_node_is_tainted(self, node):
        node.kubectl("taint", "node", node.name, "example.test/reserved:NoSchedule", "--overwrite")
        run = schedpatch(node, "plan", "--scoring", "most-allocated", "--json")
        assert run.json["proofs"] == ["rehearsal"]

    def test_when_the_cluster_is_full(self, node, restored):
        node.run("echo 'maxPods: 3' >>/var/lib/kubelet/config.yaml && systemctl restart kubelet")
        node.kubectl("wait", f"node/{node.name}", "--for=jsonpath={.status.allocatable.pods}=3")
        with pytest.raises(LabError, match="Too many pods"):
            node.bind_pod(timeout=2)
        run = schedpatch(node, "apply", "--extender", "csi", "--json")
        assert "nor was one before the change" in said(run, "canary-unproven")
        assert "would evict one" in said(run, "no-standby")
        assert (run.json["verified"], BOTH & set(run.json["proofs"])) == (True, {"rehearsal"})
        assert canaries(node) == []

    def test_when_the_cluster_has_no_nodes(self, node):
        node.kubectl("delete", "node", node.name)
        run = schedpatch(node, "apply", "--extender", "csi", "--json")
        assert (run.json["changed"], run.json["verified"]) == (True, False)
        assert "the cluster has no nodes" in said(run, "not-rehearsed")
        assert "no nodes available" in said(run, "canary-unproven")

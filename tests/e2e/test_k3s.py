"""k3s's stand-in under real systemd, around the real scheduler. The tests share a node and run in order."""

import contextlib
import json
import signal

import pytest

from schedpatch import __version__
from tests.lab import install
from tests.lab.errors import wait_until
from tests.lab.forwarding import route_service
from tests.lab.sandbox import CHECKOUT
from tests.lab.standins import become_k3s, replace_k3s_binary, run_k3s_under_openrc
from tests.lab.standins.k3s import DATA_DIR, UNIT_PATH, write_k3s_unit
from tests.support import clusters, resources
from tests.support.agents import LiveAgent
from tests.support.live import await_repair, extender_is_called, schedpatch
from tests.support.samples import NODES

OLD, NEW = "1.24.3", "1.34.3"
KUBE_VERSION = NEW
SETTINGS = "/etc/rancher/k3s/config.yaml"
DROP_IN = f"{SETTINGS}.d/zz-schedpatch.yaml"
CONFIG = "/var/lib/rancher/k3s/schedpatch/config.yaml"
HOOK = "/etc/systemd/system/k3s.service.d/schedpatch.conf"
CRASHING = ("--scheduler-arg", "tls-cert-file=/etc/hostname")
USERS_FILE = "/var/lib/scheduler/scheduler-config.yaml"
TOO_NEW_AND_NO_KUBECONFIG = """\
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- pluginConfig:
  - name: PodTopologySpread
    args:
      defaultConstraints:
      - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway}
"""


@pytest.fixture(scope="module")
def node(booted):
    become_k3s(booted, OLD)
    return booted


@pytest.fixture(scope="module")
def stock_unit(node):
    return node.read(UNIT_PATH)


def unit_property(node, name):
    return node.run(["systemctl", "show", "--value", f"--property={name}", "k3s"]).stdout.strip()


def scheduler_flags(node):
    return node.run(["cat", f"/proc/{node.scheduler_pid()}/cmdline"], check=False).stdout.split("\0")[1:]


def wait_for_scheduler(node, other_than=None, address="127.0.0.1"):
    def healthy():
        probe = node.run(f"curl -gfk --max-time 5 https://{address}:10259/healthz", check=False)
        return probe.returncode == 0 and node.scheduler_pid() != other_than

    wait_until(healthy, "a healthy scheduler", timeout=180)


def outcomes(node):
    revisions = schedpatch(node, "history", "--json").json["revisions"]
    return [each["outcome"] for each in sorted(revisions, key=lambda each: each["number"])]


def kill_apply_as_the_server_starts(node, *, lose_timer=False):
    with node.popen(["schedpatch", "apply", *CRASHING]) as apply:
        assert any("Waiting for the new scheduler" in line for line in apply.stderr)
        if lose_timer:
            apply.send_signal(signal.SIGSTOP)
            node.run("systemctl stop 'schedpatch-*.timer' && systemctl stop 'schedpatch-undo-*.service'")
        else:
            assert any("Waiting for it to be healthy" in line for line in apply.stderr)
        apply.kill_group()  # nsenter too, which stops when its child does.


def test_a_server_that_loops_on_its_users_config_is_diagnosed_and_brought_back(node, stock_unit):
    node.write(USERS_FILE, TOO_NEW_AND_NO_KUBECONFIG)
    node.write(SETTINGS, f"kube-scheduler-arg:\n- config={USERS_FILE}\n")
    node.run("systemctl restart k3s")
    wait_until(lambda: unit_property(node, "NRestarts") != "0", "the crash loop", timeout=120)

    doctor = schedpatch(node, "doctor", "--json", status=1)
    first = doctor.json["findings"][0]
    assert first["code"] == "api-version"
    assert "schedpatch apply" in first["remedy"]
    assert "is registered for version" in doctor.stdout

    assert schedpatch(node, "apply", "--json").json["verified"]
    assert "kubernetes.io/hostname" in node.read(CONFIG)
    assert node.read(USERS_FILE) == TOO_NEW_AND_NO_KUBECONFIG
    assert node.bind_pod()


def test_apply_reaches_the_extender_and_a_repeat_restarts_nothing(node):
    patches = ("--extender", "csi", "--scheduler-arg", "logtostderr=true")
    run = schedpatch(node, "apply", *patches, "--json")
    assert run.json["verified"]
    assert ("canary" in run.json["proofs"], "not-rehearsed" in run.codes) == (True, True)
    assert node.exists(f"{DATA_DIR}/server/db/etcd/name") and "leaderElect: false" in node.read(CONFIG)
    assert extender_is_called(node)
    pid = node.scheduler_pid()
    again = schedpatch(node, "apply", *patches, "--json").json
    assert (again["changed"], again["verified"], "canary" in again["proofs"]) == (False, True, True)
    assert node.scheduler_pid() == pid


def test_a_filter_that_passes_no_node_is_refused_and_if_forced_rolled_back_by_the_canary(node):
    config = node.read(CONFIG)
    node.start_extender(8890, "no-nodes")
    node.write("/root/picky.yaml", 'extenders: [{urlPrefix: "http://127.0.0.1:8890", filterVerb: filter}]')
    assert "turns down every node" in schedpatch(node, "apply", "-f", "/root/picky.yaml", status=2).stderr
    said = schedpatch(node, "apply", "-f", "/root/picky.yaml", "--force", status=3).stderr
    assert "a canary pod was bound before the change, but not after it: 0/1 nodes are available" in said
    assert node.read(CONFIG) == config
    assert "canary" not in node.kubectl("get", "pods,jobs", "--namespace=kube-system").stdout
    assert extender_is_called(node)


def test_a_hard_spread_over_a_missing_label_is_refused_and_if_allowed_rolled_back_by_the_canary(node):
    constraint = "{maxSkew: 1, topologyKey: example.test/no, whenUnsatisfiable: DoNotSchedule}"
    entry = f"{{name: PodTopologySpread, args: {{defaultingType: List, defaultConstraints: [{constraint}]}}}}"
    node.write("/root/hard.yaml", f"profiles: [{{pluginConfig: [{entry}]}}]")
    assert "no node has the label" in schedpatch(node, "apply", "-f", "/root/hard.yaml", status=2).stderr
    allowed = schedpatch(node, "apply", "-f", "/root/hard.yaml", "--allow=unknown-label", status=3)
    assert "missing required label" in allowed.stderr
    assert extender_is_called(node)


def test_the_distro_that_runs_outranks_anothers_leftovers(node):
    leftover = "/etc/kubernetes/manifests/kube-scheduler.yaml"
    node.put(NODES / "kubeadm-1.34" / leftover.lstrip("/"), leftover)
    node.run("mv /var/lib/schedpatch /root/state")
    found = schedpatch(node, "detect", "--json", status=None)
    node.run(f"rm {leftover} && mv /root/state /var/lib/schedpatch")
    assert found.json["distro"] == "k3s"


def test_a_restart_that_would_do_more_than_planned_is_refused(node):
    def refusal():
        run = schedpatch(node, "plan", "--scoring", "most-allocated", "--json", status=None)
        return [(f["code"], f["forceable"]) for f in run.json["findings"] if f["severity"] == "error"]

    node.write(f"{SETTINGS}.d/broken.yaml", "node-label: [\n")
    assert refusal() == [("server-config", True)]
    node.run(["rm", f"{SETTINGS}.d/broken.yaml"])
    node.run("chmod 750 /usr/local/bin/k3s")
    assert refusal() == []
    replace_k3s_binary(node, "1.25.3")
    assert refusal() == [("binary-replaced", True)]


def test_an_upgrade_starts_first_time_with_a_config_and_flags_that_suit_it(node):
    assert "/v1beta3\n" in node.read(CONFIG)
    old = node.scheduler_pid()
    replace_k3s_binary(node, NEW)
    assert "dead-flag" in schedpatch(node, "plan", "--kube-version", NEW, "--json", status=2).codes

    node.run("systemctl restart k3s")
    wait_for_scheduler(node, other_than=old)
    assert unit_property(node, "NRestarts") == "0"
    assert "/v1\n" in node.read(CONFIG)
    assert "--logtostderr=true" not in scheduler_flags(node)
    assert extender_is_called(node)
    assert "dead-flag" in schedpatch(node, "status", "--json", status=1).codes
    schedpatch(node, "uninstall", "arg.logtostderr")
    schedpatch(node, "status")


def test_a_start_sets_aside_a_gate_that_is_gone_and_an_extender_whose_ca_is(node):
    extender = node.start_extender(8891, tls=True)
    entry = {"urlPrefix": extender.url, "filterVerb": "filter", "tlsConfig": {"caFile": "/root/ca.crt"}}
    node.write("/root/ca.crt", node.read(extender.ca_file))
    node.write("/root/tls.json", json.dumps({"extenders": [entry]}))
    replace_k3s_binary(node, "1.29.4")
    gate = "feature-gates=MinDomainsInPodTopologySpread=true"
    schedpatch(node, "apply", "-f", "/root/tls.json", "--scheduler-arg", gate, "--force")
    assert f"--{gate}" in scheduler_flags(node)

    old = node.scheduler_pid()
    replace_k3s_binary(node, NEW)
    node.run("rm /root/ca.crt && systemctl restart k3s")
    wait_for_scheduler(node, other_than=old)
    assert unit_property(node, "NRestarts") == "0" and extender_is_called(node)
    assert {"dead-gate", "file-missing"} <= set(schedpatch(node, "status", "--json", status=1).codes)
    schedpatch(node, "uninstall", "tls", "arg.feature-gates")


def test_a_service_is_written_as_its_cluster_ip_and_the_agent_follows_it(node):
    def create_service():
        node.kubectl("create", "service", "clusterip", "acme", "--tcp=80")
        address = node.kubectl("get", "service/acme", "--output=jsonpath={.spec.clusterIP}").stdout
        route_service(node, address, 80, "127.0.0.1:8892")
        return address

    option = "--extender=acme=http://acme.default.svc"
    assert "service-missing" in schedpatch(node, "apply", option, "--json", status=2).codes
    node.start_extender(8892)
    first = create_service()
    schedpatch(node, "apply", option)
    assert f"urlPrefix: http://{first}\n" in node.read(CONFIG)

    agent = LiveAgent(node)
    agent.start()
    try:
        agent.wait_for("in sync")
        node.kubectl("delete", "service/acme")
        second = create_service()
        agent.wait_for("change kept", timeout=100)
    finally:
        agent.kill()
    assert second != first and f"urlPrefix: http://{second}\n" in node.read(CONFIG)
    assert node.bind_pod() in node.extender_calls(8892)
    schedpatch(node, "uninstall", "acme")


def test_systemd_hands_an_awkward_value_over_as_text(node):
    value = r"""/tmp/it's "a" $HOME ${HOME} $$ %n %% \n \x41 ; #\ """.strip()
    schedpatch(node, "apply", "--scheduler-arg", f"cert-dir={value}")
    assert f"--cert-dir={value}" in scheduler_flags(node)


def test_a_crash_is_rolled_back_without_the_api_server(node):
    unit = node.read(UNIT_PATH)
    assert "failed to find any PEM data" in schedpatch(node, "apply", *CRASHING, status=3).stderr
    assert node.read(UNIT_PATH) == unit
    assert extender_is_called(node)


def test_the_next_start_undoes_a_change_whose_command_and_timer_died_together(node):
    unit = node.read(UNIT_PATH)
    kill_apply_as_the_server_starts(node, lose_timer=True)
    wait_until(lambda: node.read(UNIT_PATH) == unit, "the pre-start hook", timeout=120)
    wait_for_scheduler(node)
    assert outcomes(node)[-1] == "interrupted"


def test_moving_to_the_drop_in_restores_the_unit_and_restarts_nothing(node, stock_unit):
    pid = node.scheduler_pid()
    schedpatch(node, "apply", "--method", "drop-in")
    assert (node.read(UNIT_PATH), node.scheduler_pid()) == (stock_unit, pid)


def test_another_server_being_down_is_refused_unless_forced(node):
    labels = {"node-role.kubernetes.io/etcd": "true"}
    peer = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "peer", "labels": labels}}
    node.kubectl("create", "--filename=-", input=json.dumps(peer))
    try:
        change = ("apply", "--scoring", "most-allocated", "--json")
        assert "peer-down" in schedpatch(node, *change, status=2).codes
        assert schedpatch(node, *change, "--force").json["verified"]
    finally:
        node.kubectl("delete", "node", "peer")


@contextlib.contextmanager
def database_elsewhere(node):
    """Yields a config that shuts a running pod out of the only node that it selects."""
    spec = {"nodeSelector": {"disk": "ssd"}, "tolerations": [{"operator": "Exists"}]}
    general = clusters.node("general", labels={"kubernetes.io/os": "linux"})  # Where other pods still fit.
    objects = [clusters.node("ssd", labels={"disk": "ssd"}), general, clusters.pod("db", None, **spec)]
    node.kubectl("create", "--filename=-", input=json.dumps(clusters.listing(objects)))
    try:
        node.kubectl("wait", "pod/db", "--for=jsonpath={.spec.nodeName}", "--timeout=120s")
        yield clusters.added_affinity("kubernetes.io/os", "linux")
    finally:
        node.kubectl("delete", "pod/db", "node/ssd", "node/general", "--force")


def test_a_binary_that_is_given_once_rehearses_every_later_change(node):
    with database_elsewhere(node) as config:
        node.write("/root/pool.json", json.dumps(config))
        change = ("plan", "-f", "/root/pool.json", "--json")
        unchecked = schedpatch(node, *change)
        assert "workloads-unchecked" in unchecked.codes and f"v{NEW}/bin/linux" in unchecked.stdout

        recorded = schedpatch(node, "apply", "--scheduler", "/opt/lab/bin/kube-scheduler", "--json").json

        assert "rehearsal" in recorded["proofs"] and not recorded["restarted"]
        assert "workload-stranded" in schedpatch(node, *change, status=2).codes
        assert schedpatch(node, "explain", "db", "--json").json["best"] == ["ssd"]


def test_uninstall_needs_no_state_folder(node, stock_unit):
    node.run(f"rm -r {SETTINGS} /var/lib/schedpatch")
    schedpatch(node, "uninstall")
    assert node.read(UNIT_PATH) == stock_unit
    assert not any(map(node.exists, (DROP_IN, HOOK, CONFIG)))
    assert not extender_is_called(node)


def test_the_chart_supplies_the_binary_from_an_image(node):
    install.load_schedpatch_image(node, f"localhost/schedpatch:{__version__}")
    node.put(CHECKOUT / "packaging/helm/schedpatch", "/root/chart")
    image = node.kubectl(
        "get", "pods", "-A", "-lcomponent=kube-apiserver", "-ojsonpath={..spec..image}"
    ).stdout
    release = ("schedpatch", "--namespace=kube-system")
    node.helm(
        "install", *release, "/root/chart", f"--set=rehearsalImage={image.replace('apiserver', 'scheduler')}"
    )
    try:
        with database_elsewhere(node) as config:
            resources.apply(node, pool={"config": config})
            assert resources.wait(node, "pool", "Accepted=False", 120)["reason"] == "WorkloadStranded"
            node.kubectl("delete", "schedulerpatch/pool")
    finally:
        print(node.run("tail -n 40 /var/log/pods/*_schedpatch-*/*/*.log", check=False).stdout)
        node.helm("uninstall", *release, "--no-hooks", "--wait", "--cascade=foreground")


def test_the_timer_brings_the_server_back_when_apply_is_killed(node, stock_unit):
    kill_apply_as_the_server_starts(node)
    wait_until(lambda: node.read(UNIT_PATH) == stock_unit, "the timer", timeout=120)
    wait_for_scheduler(node)
    assert node.bind_pod()
    assert outcomes(node)[-1] == "pending", "only the timer's shell script should have run"

    assert "recovered" in schedpatch(node, "apply", "--json").codes
    assert outcomes(node)[-1] == "interrupted"
    assert not node.exists(CONFIG)


def test_the_patches_come_back_after_the_installer_has_written_the_unit_afresh(node, stock_unit):
    schedpatch(node, "apply", "--extender", "csi")
    write_k3s_unit(node)
    node.run("systemctl restart k3s")

    await_repair(node)
    assert extender_is_called(node)
    schedpatch(node, "uninstall")
    assert node.read(UNIT_PATH) == stock_unit


@pytest.mark.parametrize("agent_is_alive", [True, False])
def test_with_no_schedpatch_on_the_host_an_upgrade_cannot_loop_the_server(node, stock_unit, agent_is_alive):
    def restart(as_version):
        replace_k3s_binary(node, as_version)
        old = node.scheduler_pid()
        node.run("systemctl restart k3s", check=False)
        wait_for_scheduler(node, other_than=old)

    agent, program = LiveAgent(node), "/opt/schedpatch/bin/schedpatch"
    node.run("rm /usr/local/bin/schedpatch")
    try:
        restart(OLD)
        agent.forget()
        agent.ask("--extender csi")
        agent.start(program)
        agent.wait_for("in sync")
        assert "/v1beta3\n" in node.read(CONFIG)
        if not agent_is_alive:
            agent.kill()
        agent.forget()

        restart(NEW)

        assert int(unit_property(node, "NRestarts")) <= 1
        if not agent_is_alive:
            assert node.read(UNIT_PATH) == stock_unit and node.bind_pod()
            agent.start(program)
        wait_until(lambda: "/v1\n" in node.read(CONFIG) and extender_is_called(node), "the patch", 240, 2)
        agent.wait_for("in sync")
        agent.forget()
        agent.ask()
        agent.wait_for("change kept")
    finally:
        agent.kill()
        node.run(["ln", "-s", program, "/usr/local/bin/schedpatch"])
    assert node.read(UNIT_PATH) == stock_unit and not node.exists(f"{UNIT_PATH}.d")


def test_on_an_ipv6_first_cluster_with_a_stray_word_in_its_unit(node):
    old = node.scheduler_pid()
    write_k3s_unit(node, ["--service-cidr", "fd00::/108,10.43.0.0/16", "--etcd-expose-metrics", "true"])
    node.run("systemctl restart k3s")
    wait_for_scheduler(node, other_than=old, address="[::1]")

    assert schedpatch(node, "apply", "--extender", "csi", "--json").json["verified"]
    assert node.exists(DROP_IN) and extender_is_called(node)
    write_k3s_unit(node)
    schedpatch(node, "uninstall")


def test_under_openrc_a_crash_is_noticed_and_a_drop_in_reaches_the_extender(node):
    run_k3s_under_openrc(node)
    assert "failed to find any PEM data" in schedpatch(node, "apply", *CRASHING, status=3).stderr
    assert schedpatch(node, "apply", "--extender", "csi", "--json").json["verified"]
    assert node.exists(DROP_IN)
    assert extender_is_called(node)

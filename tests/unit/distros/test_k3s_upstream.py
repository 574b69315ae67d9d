"""What the real k3s does, as its source has it."""

import pytest

UNIT, SETTINGS = "/etc/systemd/system/k3s.service", "/etc/rancher/k3s/config.yaml"
DATA = "/var/lib/rancher/k3s"
CONFIG, WAL = f"{DATA}/schedpatch/config.yaml", f"{DATA}/server/db/etcd/member/wal/0.wal"
CSI = ("--extender", "csi")


@pytest.fixture
def node(sample):
    return sample("k3s-no-args")


def serve(node, arguments):
    node.replace(UNIT, "    server \\\n", f"    server {arguments} \\\n")


@pytest.mark.parametrize(
    ("arguments", "files", "elects"),
    [
        ("", {}, False),
        ("--datastore-endpoint sqlite:///srv/k3s.db", {}, False),
        ("", {WAL: ""}, True),
        ("--cluster-init", {}, True),
        ("--datastore-endpoint postgres://db/k3s", {}, True),
        ("-s https://cp-1:6443 --disable-etcd", {}, True),
        ("", {f"{UNIT}.env": "K3S_URL='https://cp-1:6443'\n"}, True),
    ],
)
def test_only_sqlite_does_without_an_election(node, arguments, files, elects):
    serve(node, arguments)
    for path, text in files.items():
        node.write(path, text)
    assert node.path(f"{DATA}/server/db/etcd/name").exists()
    node.run("apply", *CSI)
    assert f"leaderElect: {str(elects).lower()}" in node.read(CONFIG)


@pytest.mark.parametrize(
    ("settings", "server", "address"),
    [
        ("service-cidr: fd00::/108,10.43.0.0/16", "127.0.0.1", "[::1]"),
        ("service-cidr: 10.43.0.0/16,fd00::/108\nnode-ip: fd01::1", "127.0.0.1", "127.0.0.1"),
        ("node-ip: [fd01::1, 10.0.0.1]", "127.0.0.1", "[::1]"),
        ("", "[::1]", "[::1]"),
    ],
)
def test_an_ipv6_first_cluster_has_its_scheduler_on_the_ipv6_loopback(node, settings, server, address):
    node.write(SETTINGS, settings)
    node.replace(f"{DATA}/server/cred/scheduler.kubeconfig", "127.0.0.1", server)
    assert node.run("detect", "--json").json["endpoint"] == f"https://{address}:10259"


@pytest.mark.parametrize("flag", ["v=4", "feature-gates=SchedulerQueueingHints=true"])
def test_a_setting_of_the_whole_process_is_not_promised_to_the_scheduler_alone(node, flag):
    assert "process-wide" in node.run("apply", "--scheduler-arg", flag, "--json").codes


def test_what_follows_a_stray_word_is_neither_believed_nor_added_to(node):
    serve(node, "--node-name demo --etcd-expose-metrics true --data-dir /srv/ignored")
    unit = node.read(UNIT)
    assert "the word true" in node.run("apply", *CSI, "--method", "unit", status=2).stderr
    assert "stray-word" in node.run("apply", *CSI, "--json").codes
    assert node.read(UNIT) == unit and CONFIG in node.read(f"{SETTINGS}.d/zz-schedpatch.yaml")


@pytest.mark.parametrize(
    "arguments", ["--flannel-external-ip 203.0.113.5", "--protect-kernel-defaults yes", "--etcd-s3 1"]
)
def test_a_switch_takes_no_value_of_any_kind(node, arguments):
    serve(node, arguments)
    assert "stray-word" in node.run("apply", *CSI, "--json").codes


@pytest.mark.parametrize(
    "arguments", ["--disable traefik --disable-agent", "--kube-scheduler-arg --v=2 --debug=true -t a"]
)
def test_an_options_value_is_no_stray_word(node, arguments):
    serve(node, arguments)
    assert "stray-word" not in node.run("apply", *CSI, "--json").codes


def test_a_name_that_may_be_a_host_is_not_refused_for_its_spelling(node):
    option = ("--extender", "csi=http://cp-9:9000")
    assert "host-unknown" in node.run("plan", *option, "--json").codes
    node.write("/etc/hosts", "10.0.0.9 cp-9.example.test cp-9\n")
    assert "host-unknown" not in node.run("apply", *option, "--json").codes


def test_the_proxy_comes_from_the_unit_with_the_clusters_own_addresses_exempt(node):
    node.write(f"{UNIT}.env", "HTTP_PROXY=http://proxy:3128\nNO_PROXY=db\nK3S_TOKEN=hunter2\n")
    exempt = "db,.svc,.cluster.local,10.42.0.0/16,10.43.0.0/16"
    assert node.wiring().node.environment == {"HTTP_PROXY": "http://proxy:3128", "NO_PROXY": exempt}


def test_a_log_file_takes_the_journals_place(node):
    node.write(SETTINGS, "log: /var/log/server.log")
    node.write("/var/log/server.log", 'level=fatal msg="scheduler exited: no such plugin"\n')
    assert "ended with: no such plugin" in node.run("doctor", status=1).stdout


def test_the_nodes_name_has_its_id_if_it_is_told_to(node):
    serve(node, "--node-name demo --with-node-id")
    node.write("/etc/rancher/node/id", "0a1b2c3d\n")
    assert node.wiring().node.name == "demo-0a1b2c3d"


def test_an_item_with_a_minus_goes_first_and_so_loses(node):
    serve(node, "--kube-scheduler-arg v=2 --kube-scheduler-arg v-=9")
    assert node.wiring().node.flags["v"] == "2"


def test_a_unit_with_no_command_is_named(node):
    node.write(UNIT, "")
    assert f"{UNIT}: has no ExecStart" in node.run("apply", *CSI, status=2).stderr

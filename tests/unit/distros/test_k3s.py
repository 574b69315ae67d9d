import shutil

import pytest

from schedpatch.host.root import Host
from schedpatch.wiring.rancher.server_settings import ServerSettings, supervisor_for
from schedpatch.wiring.service import services
from tests.support.samples import STATE

UNIT = "/etc/systemd/system/k3s.service"
HOOK = f"{UNIT}.d/schedpatch.conf"
SETTINGS = "/etc/rancher/k3s/config.yaml"
DROP_IN = f"{SETTINGS}.d/zz-schedpatch.yaml"
CONFIG = "/var/lib/rancher/k3s/schedpatch/config.yaml"
OUR_WORD = f"--kube-scheduler-arg=config={CONFIG}"
CSI = ("--extender", "csi")
K3S = "ExecStart=/usr/local/bin/k3s"
SHAPES = {
    "installer": f"{K3S} \\\n    server \\\n\t'--node-label' \\\n\t'a=it'\\''s' \\\n\n",
    "installer-at-end-of-file": f"{K3S} \\\n    server \\\n",
    "one-line": f"{K3S} server --disable traefik\nRestart=always\n",
    "no-final-newline": f"{K3S} server",
    "last-line-closed": f"{K3S} server \\\n  --disable=traefik\nRestart=always\n",
    "comment-inside": f"{K3S} server \\\n# --disable=servicelb \\\n  --disable=traefik \\\n\n",
    "crlf": f"{K3S} \\\r\n    server \\\r\n\r\n",
    "variable": f"Environment='ARGS=--disable traefik'\n{K3S} server $ARGS\n",
    "reset": f"ExecStart=/bin/false\nExecStart=\n  ExecStart = {K3S.partition('=')[2]} server  \n",
    "no-expansion": "ExecStart=-:/usr/local/bin/k3s server --node-label=a=$b\n",
}


@pytest.fixture
def node(sample):
    return sample("k3s-no-args")


def argv(node):
    return services.unit(Host(node.root, live=False), "k3s").argv


def lose_state(node):
    shutil.rmtree(node.path(STATE))


@pytest.mark.parametrize("shape", SHAPES)
def test_any_exec_start_gains_our_words_as_text_and_loses_them_without_the_state(node, shape):
    node.write(UNIT, f"[Service]\n{SHAPES[shape]}")
    before, theirs = node.snapshot(), argv(node)
    awkward = r"""cert-dir=/it's "a" $HOME ${HOME} $$ %n %% \n ; #\x"""
    node.run("apply", "--scheduler-arg", awkward)
    assert sorted(argv(node)[len(theirs) :]) == [f"--kube-scheduler-arg={awkward}", OUR_WORD]
    assert argv(node)[: len(theirs)] == theirs
    lose_state(node)
    node.run("uninstall")
    assert node.snapshot() == before


def test_an_override_is_edited_in_place_of_the_unit(sample):
    node = sample("k3s-systemd-override")
    unit = node.read(UNIT)
    assert "override survives" in node.run("apply", *CSI).stdout
    assert (argv(node)[-1], node.read(UNIT)) == (OUR_WORD, unit)


def test_edits_made_since_survive_uninstall(node):
    expected = node.read(UNIT).replace("RestartSec=5s", "RestartSec=9s")
    expected = expected.replace("    server \\\n", "    server \\\n\t'--debug' \\\n")
    node.run("apply", *CSI)
    node.replace(UNIT, "RestartSec=5s", "RestartSec=9s")
    node.replace(UNIT, f"'{OUR_WORD}' \\\n", f"'{OUR_WORD}' \\\n\t'--debug' \\\n")
    node.run("uninstall")
    assert node.read(UNIT) == expected


def test_the_method_can_be_switched_and_is_then_reused(node):
    before, unit = node.snapshot(), node.read(UNIT)
    node.run("apply", *CSI)
    node.run("apply", "--method", "drop-in")
    node.run("apply", "--scheduler-arg", "v=4")
    assert node.read(UNIT) == unit
    assert "v=4" in node.read(DROP_IN)
    node.run("apply", "--method", "unit")
    assert OUR_WORD in argv(node)
    assert not node.path(DROP_IN).exists()
    node.run("uninstall")
    assert node.snapshot() == before


def test_the_method_in_use_outlives_the_state_folder(node):
    node.run("apply", *CSI, "--method", "drop-in")
    lose_state(node)
    node.run("apply", *CSI, "--scheduler-arg", "v=4")
    assert OUR_WORD not in argv(node)
    assert "v=4" in node.read(DROP_IN)


def test_wiring_made_by_hand_is_left_alone_until_uninstall(node):
    settings = f"# Ours.\nkube-scheduler-arg:\n- v=2\n- config={CONFIG}\n"
    node.write(SETTINGS, settings)
    node.run("apply", *CSI)
    assert not node.run("apply", *CSI, "--json").json["changed"]
    assert (node.read(SETTINGS), OUR_WORD in argv(node)) == (settings, False)
    node.run("uninstall")
    assert node.read(SETTINGS) == "# Ours.\nkube-scheduler-arg:\n- v=2\n"


def test_the_installer_undoes_the_unit_method_and_apply_mends_it(node):
    unit = node.read(UNIT)
    node.run("apply", *CSI)
    node.write(UNIT, unit)
    assert "drift" in node.run("status", "--json", status=1).codes
    node.run("apply")
    assert OUR_WORD in argv(node)


def test_under_rancher_a_drop_in_appends_and_sorts_last(node):
    node.write(f"{SETTINGS}.d/50-rancher.yaml", '{"kube-scheduler-arg": ["secure-port=10259"]}')
    node.write(f"{SETTINGS}.d/zzz.YML", "kube-scheduler-arg: [v=2]\n")
    node.run("apply", *CSI)
    last = max(node.path(f"{SETTINGS}.d").iterdir())
    assert f"kube-scheduler-arg+:\n- config={CONFIG}\n" in last.read_text()
    assert OUR_WORD not in argv(node)


@pytest.mark.parametrize(
    ("name", "options", "code"),
    [
        ("k3s-named-existing-config", (*CSI, "--method", "drop-in"), "drop-in-unusable"),
        ("k3s", (*CSI, "--method", "drop-in", "--kube-version", "1.20"), "drop-in-unusable"),
        ("k3s-openrc", (*CSI, "--method", "unit"), "bad-method"),
        ("k3s", ("--image", "example.test/scheduler:1"), "image-unsupported"),
        ("k3s", ("--extender", "csi=http://csi.storage.svc:8889"), "dns-unsupported"),
    ],
)
def test_what_k3s_cannot_do_is_refused(sample, name, options, code):
    node = sample(name)
    before = node.snapshot()
    assert code in node.run("apply", *options, "--json", status=2).codes
    assert node.snapshot() == before


def test_a_users_dead_policy_flag_is_refused_with_the_way_to_migrate(node):
    node.write("/etc/policy.json", '{"apiVersion": "v1", "kind": "Policy"}')
    node.write(SETTINGS, "kube-scheduler-arg: policy-config-file=/etc/policy.json\n")
    refused = node.run("apply", status=2).stderr
    assert SETTINGS in refused
    assert f"schedpatch apply -f {node.root}/etc/policy.json" in refused


def test_openrc_is_never_restarted_from_a_container(sample):
    host = Host(sample("k3s-openrc").root, live=False)
    [service] = services.matching(host, "k3s")
    assert (
        supervisor_for(host, ServerSettings.read(host, "k3s", service)).why_cannot_restart().code
        == "not-live"
    )


@pytest.mark.parametrize("text", ["node-label: [\n", "- a\n", "kube-scheduler-arg:\n"])
def test_settings_that_would_stop_the_server_are_refused_unless_forced(node, text):
    node.write(f"{SETTINGS}.d/.site.yaml", text)
    assert ".site.yaml" in node.run("apply", *CSI, status=2).stderr
    assert node.run("apply", *CSI, "--force", "--json").json["changed"]


@pytest.mark.parametrize(
    ("files", "arguments", "qps"),
    [
        ({"": "kube-scheduler-arg: [kube-api-qps=1]", ".d/a.yaml": "kube-scheduler-arg+: v=2"}, "", 1),
        ({"": "kube-scheduler-arg: [kube-api-qps=1]", ".d/a.yaml": "kube-scheduler-arg: v=2"}, "", None),
        ({"": "kube-scheduler-arg: [--kube-api-qps=1]"}, "--kube-scheduler-arg v=2", 1),
        ({"": "kube-scheduler-arg: [kube-api-qps=1]"}, "--kube-scheduler-arg=kube-api-qps=2", 2),
        ({".d/a.yaml.bak": "kube-scheduler-arg: [kube-api-qps=1]"}, "", None),
        ({"2.d/a.yaml": "kube-scheduler-arg: [kube-api-qps=3]"}, f"-c {SETTINGS}2", 3),
    ],
)
def test_flags_add_up_as_in_k3s(node, files, arguments, qps):
    for ending, text in files.items():
        node.write(SETTINGS + ending, text)
    node.write(UNIT, f"[Service]\n{K3S} server {arguments}\n")
    node.run("apply", *CSI)
    assert f"qps: {qps}\n" in node.read(CONFIG) if qps else "qps" not in node.read(CONFIG)


def test_the_data_directory_may_come_from_the_environment(node):
    node.path("/var/lib/rancher/k3s").rename(node.path("/data"))
    node.write(f"{UNIT}.env", "K3S_DATA_DIR='/data'\n")
    node.run("apply", *CSI)
    assert "kubeconfig: /data/server/cred/scheduler.kubeconfig" in node.read("/data/schedpatch/config.yaml")


@pytest.mark.parametrize("connection", ["", "clientConnection: {kubeconfig: /etc/kubernetes/scheduler.conf}"])
@pytest.mark.parametrize("as_base", [False, True])
def test_this_nodes_kubeconfig_is_filled_in_with_a_note(node, connection, as_base):
    header = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration"
    node.write("/etc/mine.yaml", f"{header}\nparallelism: 8\n{connection}\n")
    if as_base:
        node.write(SETTINGS, "kube-scheduler-arg: config=/etc/mine.yaml\n")
    run = node.run("apply", *([] if as_base else ["-f", node.path("/etc/mine.yaml")]))
    assert "kubeconfig: /var/lib/rancher/k3s/server/cred/scheduler.kubeconfig" in node.read(CONFIG)
    assert "parallelism: 8" in node.read(CONFIG)
    assert "scheduler.kubeconfig" in run.stderr


@pytest.mark.parametrize(
    "command",
    [
        "\\\n\t'--token' \\\n\t'hunter2' \\\n\n",
        "\\\n\t'--token' \\\n\t'hunter2' \\\n\t'--a' \\\n\t'--b' \\\n\n",
        "\\\n\t'--agent-token=it'\\''s hunter2' \\\n\n",
        "\\\n\t'-t' \\\n\t'hunter2' \\\n\n",
        "\\\n\t'--datastore-endpoint' \\\n\t'mysql://k3s:hunter2@tcp(db:3306)/k3s' \\\n\n",
        "--token hunter2 -t=hunter2 -token hunter2 --token=\"a hunter2\" --etcd-s3-secret-key 'a hunter2'\n",
        '--vpn-auth="name=tailscale,joinKey=hunter2"\n',
        '\nEnvironment=K3S_TOKEN=hunter2 "K3S_AGENT_TOKEN=a hunter2"\n',
    ],
)
def test_tokens_in_the_unit_never_appear_in_output(node, command):
    node.write(UNIT, f"[Service]\n{K3S} server {command}")
    runs = [node.run("plan", *CSI), node.run("plan", *CSI, "--json"), node.run("detect", "--json")]
    assert OUR_WORD in runs[0].stdout
    assert "hunter2" not in "".join(run.output for run in runs)


@pytest.mark.parametrize(
    "text",
    [
        "token: hunter2\n",
        "token: >-\n  hunter2\n",
        '"agent-token": "hunter2"\n',
        'token: "hunter2\n',
        "token: *hunter2\n",
    ],
)
def test_tokens_in_settings_never_appear_in_output(node, text):
    node.write(SETTINGS, f"{text}kube-scheduler-arg:\n- config={CONFIG}\n")
    commands = [("plan", "--scheduler-arg", "v=2"), ("doctor",), ("status",), ("uninstall", "--json")]
    assert "hunter2" not in "".join(node.run(*command, status=None).output for command in commands)

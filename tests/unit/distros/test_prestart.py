import pytest

from schedpatch.host.root import Host
from schedpatch.store import lock

HOOK = "/etc/systemd/system/k3s.service.d/schedpatch.conf"
UNIT, SETTINGS = "/etc/systemd/system/k3s.service", "/etc/rancher/k3s/config.yaml"
CONFIG = "/var/lib/rancher/k3s/schedpatch/config.yaml"
SELECTOR_SPREAD = "profiles:\n- plugins: {score: {enabled: [{name: SelectorSpread}]}}\n"


def install(node, program, version):
    node.options = []
    node.write("/usr/bin/schedpatch", "")
    node.write(f"/usr/local/bin/{program}", f"\0v{version}+{program}r1\0")


@pytest.fixture
def node(sample):
    node = sample("k3s-no-args")
    install(node, "k3s", "1.24.6")
    return node


def test_the_hook_comes_and_goes_with_the_patches(node):
    before = node.snapshot()
    node.run("apply", "--extender", "csi")
    assert "ExecStartPre=-/usr/bin/schedpatch prestart\n" in node.read(HOOK)
    install(node, "k3s", "1.29.4")
    node.run("prestart")
    install(node, "k3s", "1.24.6")
    node.run("uninstall")
    assert node.snapshot() == before


@pytest.mark.parametrize("name", ["k3s", "k3s-openrc", "rke2"])
def test_without_a_hook_apply_warns(sample, name):
    assert "no-prestart" in sample(name).run("apply", "--extender", "csi", "--json").codes


def test_an_ordinary_start_writes_nothing(node):
    node.run("apply", "--extender", "csi")
    before = node.snapshot(state=True)
    assert node.run("prestart").output == ""
    assert node.snapshot(state=True) == before


def test_what_the_new_version_rejects_is_left_out_and_stays_recorded(node):
    node.write("/spread.yaml", SELECTOR_SPREAD)
    patches = ("--extender", "csi", "--scheduler-arg", "logtostderr=true", "-f", node.path("/spread.yaml"))
    node.run("apply", *patches)
    install(node, "k3s", "1.29.4")
    assert "can start: arg.logtostderr" in node.run("prestart").output
    assert "kubescheduler.config.k8s.io/v1\n" in node.read(CONFIG)
    assert "127.0.0.1:8889" in node.read(CONFIG)
    assert "SelectorSpread" not in node.read(CONFIG)
    assert "logtostderr" not in node.read(UNIT)
    assert "arg.logtostderr" in node.run("status", status=1).output


def test_a_missing_base_keeps_a_config_that_still_starts(sample):
    node = sample("k3s-named-existing-config")
    node.run("apply", "--scoring", "most-allocated")
    node.path("/etc/site/scheduler.yaml").unlink()
    before = node.snapshot()
    assert "stays as it is" in node.run("prestart").output
    assert node.snapshot() == before


def test_a_server_that_was_unwired_by_hand_stays_so(node):
    unit = node.read(UNIT)
    node.run("apply", "--extender", "csi")
    node.write(UNIT, unit)
    node.run("prestart")
    assert node.read(UNIT) == unit


def test_it_stands_back_while_a_change_holds_the_lock(node, monkeypatch):
    monkeypatch.setattr("schedpatch.operations.prestart.LOCK_WAIT_SECONDS", 0)
    node.run("apply", "--extender", "csi")
    install(node, "k3s", "1.29.4")
    with lock.hold(Host(node.root, live=False)):
        node.run("prestart")
    assert "/v1beta3\n" in node.read(CONFIG)


def test_on_rke2_the_binary_outranks_the_old_manifest_and_the_image_is_set_aside(sample):
    node = sample("rke2-v1.23-command-only")
    manifest = "/var/lib/rancher/rke2/agent/pod-manifests/kube-scheduler.yaml"
    node.run("apply", "--extender", "csi", "--image", "example.test/scheduler:mine")
    patched = node.read(manifest)
    install(node, "rke2", "1.29.4")
    assert "set aside" in node.run("prestart").output
    assert "kubescheduler.config.k8s.io/v1\n" in node.read("/var/lib/rancher/rke2/schedpatch/config.yaml")
    assert "image" not in node.read("/etc/rancher/rke2/config.yaml.d/zz-schedpatch.yaml")
    assert node.read(manifest) == patched


@pytest.mark.parametrize(("version", "code"), [("1.34.1", "dead-gate"), ("1.31.1", "gate-unchecked")])
def test_a_gate_that_the_next_version_may_lack_is_named_beforehand_and_set_aside(node, version, code):
    install(node, "k3s", "1.29.4")
    node.run(
        "apply", "--extender", "csi", "--scheduler-arg", "feature-gates=MinDomainsInPodTopologySpread=true"
    )
    assert code in node.run("plan", "--kube-version", version, "--json", status=None).codes

    install(node, "k3s", version)
    for _ in range(2):
        assert "arg.feature-gates" in node.run("prestart").stderr
        assert "MinDomains" not in node.read(UNIT) and "8889" in node.read(CONFIG)
    assert code in node.run("status", "--json", status=1).codes


def test_an_extender_whose_ca_file_is_gone_is_set_aside_until_it_is_back(node):
    node.write("/etc/ca.crt", "")
    node.write(
        "/tls.yaml",
        "extenders: [{urlPrefix: 'https://10.0.0.9', filterVerb: f, tlsConfig: {caFile: /etc/ca.crt}}]",
    )
    node.run("apply", "--extender", "csi", "-f", node.path("/tls.yaml"))
    node.path("/etc/ca.crt").unlink()
    assert "file-missing" in node.run("apply", "--json", status=2).codes

    assert "left out so that the server can start: tls" in node.run("prestart").stderr
    assert "ca.crt" not in node.read(CONFIG) and "8889" in node.read(CONFIG)

    node.write("/etc/ca.crt", "")
    node.run("prestart")
    assert "ca.crt" in node.read(CONFIG)


def test_a_gate_in_the_servers_own_settings_is_named_with_its_file(node):
    node.write(SETTINGS, "kube-scheduler-arg: [feature-gates=MinDomainsInPodTopologySpread=true]\n")
    node.run("apply", "--extender", "csi")
    install(node, "k3s", "1.34.1")
    assert f"{SETTINGS}: Kubernetes 1.34 no longer has the feature gate" in node.run("prestart").output


def test_a_base_that_an_installer_took_out_of_the_settings_is_not_dropped_in_silence(node):
    node.write(
        "/site.yaml", "apiVersion: kubescheduler.config.k8s.io/v1beta3\nkind: KubeSchedulerConfiguration\n"
    )
    node.write(SETTINGS, "kube-scheduler-arg: [config=/site.yaml]\n")
    node.run("apply", "--extender", "csi")
    node.write(SETTINGS, "")
    assert "base-lost" in node.run("plan", "--json").codes
    assert "no longer in force" in node.run("prestart").output

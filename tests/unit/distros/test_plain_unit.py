"""A scheduler that is a systemd unit of its own."""

import pytest

from tests.support.samples import CONFIG

UNIT, ENVIRONMENT = "/etc/systemd/system/kube-scheduler.service", "/etc/kubernetes/scheduler.env"
FLAGS = "--kubeconfig=/etc/kubernetes/scheduler.conf --v=2"
LAYOUTS = {
    "inline": {
        UNIT: "[Service]\nExecStart=/usr/local/bin/kube-scheduler \\\n  {flags}\nRestart=on-failure\n"
    },
    "environment-file": {
        UNIT: f"[Service]\r\nEnvironmentFile=-{ENVIRONMENT}\r\nExecStart=/opt/bin/kube-scheduler $OPTS\r\n",
        ENVIRONMENT: 'OPTS="--leader-elect \\\n {flags}"\n',
    },
    "drop-in": {
        "/usr/lib/systemd/system/kube-scheduler.service": "[Service]\nExecStart=/usr/bin/kube-scheduler\n",
        f"{UNIT}.d/flags.conf": "[Service]\nExecStart=\nExecStart=/usr/bin/kube-scheduler {flags}\n",
    },
}


@pytest.fixture(params=LAYOUTS)
def node(request, sample):
    node = sample("plain-unit")

    def run_with(flags, version="1.34"):
        node.path(UNIT).unlink(missing_ok=True)
        for path, text in LAYOUTS[request.param].items():
            node.write(path, text.format(flags=flags))
        node.options = ["--kube-version", version]

    node.run_with = run_with
    run_with(FLAGS)
    return node


def test_it_is_patched_and_restored_with_or_without_the_state(node):
    stock = node.snapshot()
    options = ("--extender=csi", "--scheduler-arg=v=4", "--scheduler-arg=cert-dir=/a $B %n")
    assert node.run("apply", *options, "--json").json["distro"] == "plain-unit"
    flags = node.wiring().node.flags
    assert (flags["config"], flags["v"], flags["cert-dir"]) == (CONFIG, "4", "/a $B %n")
    assert "kubeconfig: /etc/kubernetes/scheduler.conf" in node.read(CONFIG)
    assert (
        not node.run("apply", *options, "--json").json["changed"] and node.run("doctor", "--json").json["ok"]
    )

    node.write("/var/lib/schedpatch/revisions/1/revision.json", "{")
    node.run("uninstall")
    assert node.snapshot() == stock


def test_a_policy_is_carried_over_and_its_flag_turned_off(node):
    node.write(
        "/etc/policy.json",
        '{"kind": "Policy", "extenders": [{"urlPrefix": "http://a.test", "filterVerb": "f"}]}',
    )
    node.run_with(f"{FLAGS} --policy-config-file=/etc/policy.json", "1.20")
    node.run("apply", "--scoring=most-allocated")
    assert "a.test" in node.read(CONFIG) and node.wiring().node.flags["policy-config-file"] == ""
    assert node.run("status", "--json").json["inSync"]


def test_a_flag_that_the_version_lacks_is_named_with_its_file(node):
    node.run_with(f"{FLAGS} --port=0")
    [finding] = node.run("apply", "--extender=csi", "--json", status=2).json["findings"][-1:]
    assert finding["code"] == "dead-flag" and "--port" in node.read(finding["where"])


def test_doctor_checks_its_config(node):
    node.write(
        "/etc/s.yaml", "apiVersion: kubescheduler.config.k8s.io/v1beta1\nkind: KubeSchedulerConfiguration\n"
    )
    node.run_with("--config=/etc/s.yaml", "1.23")
    assert "api-version" in node.run("doctor", "--json", status=1).codes


def test_an_image_is_refused(node):
    assert node.run("plan", "--image=example.test/a:1", "--json", status=2).codes == ["image-unsupported"]


def test_a_wrapper_is_refused(sample):
    node = sample("plain-unit")
    node.write(UNIT, "[Service]\nExecStart=/bin/sh -c 'kube-scheduler --v=2'\n")
    assert node.run("plan", "--extender=csi", "--json", status=2).codes == ["unsupported"]


@pytest.mark.parametrize("name", ["kubeadm-1.34", "k3s"])
def test_beside_another_distro_it_is_a_second_scheduler(sample, name):
    node = sample(name)
    node.write(UNIT, LAYOUTS["inline"][UNIT].format(flags=FLAGS))
    assert node.run("detect", "--json").json["distro"] == name.partition("-")[0]
    assert node.run("detect", "--json", "--distro=plain-unit").json["distro"] == "plain-unit"


def test_with_no_kubeconfig_anywhere_apply_is_neither_advised_nor_carried_out(node):
    node.write(
        "/etc/s.yaml", "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
    )
    node.run_with("--config=/etc/s.yaml")
    assert "Add --kubeconfig" in node.run("doctor", status=1).stdout
    assert "no-kubeconfig" in node.run("apply", "--json", status=2).codes

    node.run_with(f"--config=/etc/s.yaml {FLAGS}")
    node.run("apply")
    node.run("doctor")

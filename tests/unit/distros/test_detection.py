import shutil

import pytest

from tests.support.samples import MANIFEST, NODES, commands_in, schedpatch

K3S_UNIT = "/etc/systemd/system/k3s.service"
KUBELET_UNIT = "/etc/systemd/system/kubelet.service"


def service(command):
    return f"[Service]\nExecStart={command}\n"


def detected(node, *options):
    return node.run("detect", "--json", *options).json


def overlay(node, other):
    shutil.copytree(NODES / other, node.root, dirs_exist_ok=True)


@pytest.mark.parametrize(
    ("marker", "distro"),
    [
        ("/kind/kubeadm.conf", "kind"),
        ("/var/tmp/minikube/kubeadm.yaml", "minikube"),
        ("/etc/kubernetes/kubelet.env", "kubespray"),
    ],
)
def test_kubeadms_relatives_are_named_with_their_evidence(sample, marker, distro):
    node = sample("kubeadm-1.34")
    node.write(marker, "")
    found = detected(node)
    assert found["distro"] == distro
    assert marker in found["evidence"]


@pytest.mark.parametrize(
    "files",
    [
        {"/var/lib/kubelet/config.yaml": "staticPodPath: /srv/pods/"},
        {
            KUBELET_UNIT: service("/usr/bin/kubelet --config /srv/kubelet.yaml"),
            "/srv/kubelet.yaml": "staticPodPath: pods",
        },
        {
            KUBELET_UNIT: service("/usr/bin/kubelet --config-dir=/etc/kubelet.d"),
            "/var/lib/kubelet/config.yaml": "staticPodPath: /etc/kubernetes/manifests",
            "/etc/kubelet.d/10-a.conf": "staticPodPath: /nowhere",
            "/etc/kubelet.d/20-b/x.conf": "staticPodPath: /srv/pods",
            "/etc/kubelet.d/30-c.conf.bak": "staticPodPath: /nowhere",
        },
        {
            KUBELET_UNIT: service("/usr/bin/kubelet"),
            f"{KUBELET_UNIT}.d/10.conf": "[Service]\nEnvironmentFile=-/etc/default/kubelet\nExecStart=\n"
            "ExecStart=/usr/bin/kubelet $EXTRA\n",
            "/etc/default/kubelet": 'EXTRA="--v=2 --pod-manifest-path=/srv/pods"\n',
            "/var/lib/kubelet/config.yaml": "staticPodPath: /etc/kubernetes/manifests",
        },
    ],
    ids=["config", "relative", "drop-in", "flag"],
)
def test_the_static_pod_folder_is_the_kubelets(sample, files):
    node = sample("kubeadm-1.34")
    for path, text in {**files, "/srv/pods/kube-scheduler.yaml": node.read(MANIFEST)}.items():
        node.write(path, text)
    assert detected(node)["wiring"] == ["/srv/pods/kube-scheduler.yaml"]


@pytest.mark.parametrize(
    ("image", "version"),
    [
        ("mirror.example:5000/k8s/kube-scheduler:v1.31.2", "1.31.2"),
        (f"10.1.2.3:5000/kube-scheduler:v1.30.1-eks-1-30-4@sha256:{'1' * 64}", "1.30.1"),
        (f"mirror.example:5000/kube-scheduler@sha256:{'1' * 64}", None),
    ],
)
def test_the_version_comes_from_the_tag_alone(sample, image, version):
    node = sample("kubeadm-1.34")
    node.replace(MANIFEST, detected(node)["image"], image)
    assert detected(node)["kubeVersion"] == version


@pytest.mark.parametrize("command", ["/usr/local/bin/k3s server", "k3s server", "/usr/bin/env k3s server"])
def test_the_k3s_version_is_read_from_its_binary(sample, command):
    node = sample("k3s")
    node.options = []
    node.write(K3S_UNIT, service(command))
    assert node.run("apply", "--extender", "csi", "--json", status=2).codes == ["version-unknown"]
    node.write("/usr/local/bin/k3s", b"\x7fELF\0go1.24.9\0v1.2.3\0v1.31.4+k3s1\0")
    assert detected(node)["kubeVersion"] == "1.31.4"


def test_leftovers_of_two_distros_need_saying_once(sample):
    node = sample("k3s")
    overlay(node, "kubeadm-1.34")
    refused = node.run("apply", "--extender", "csi", status=2).stderr
    assert all(word in refused for word in (MANIFEST, K3S_UNIT, "--distro"))
    node.run("apply", "--extender", "csi", "--distro", "k3s")
    assert detected(node)["distro"] == "k3s"


def test_faint_signs_of_another_distro_do_not_count(sample):
    node = sample("kubeadm-1.34")
    overlay(node, "k3s-agent")
    node.write("/etc/systemd/system/k3s-backup.service", service("/usr/bin/restic backup"))
    node.write("/usr/local/lib/systemd/system/rke2-server.service", service("/usr/local/bin/rke2 server"))
    assert detected(node)["distro"] == "kubeadm"


@pytest.mark.parametrize(
    ("path", "text", "words"),
    [
        ("/etc/k0s/k0s.yaml", "", ["k0s", "--format k0s"]),
        ("/var/snap/microk8s/current/args/kube-scheduler", "", ["MicroK8s", "--format microk8s"]),
        ("/etc/os-release", "ID=talos\n", ["Talos", "--format talos"]),
        ("/etc/kubernetes/ssl/kubecfg-kube-scheduler.yaml", "", ["RKE1", "--format rke1"]),
        ("/etc/os-release", 'PRETTY_NAME="K3s v1.33.5+k3s1"\n', ["in a container", "render"]),
        ("/home/me/.config/systemd/user/k3s-rootless.service", "", ["rootless", "render"]),
        (K3S_UNIT, service("/usr/local/bin/k3s server --rootless"), ["rootless"]),
        (K3S_UNIT, service("/bin/sh -c 'k3s server'"), ["directly", "render"]),
        (K3S_UNIT, service("/usr/local/bin/k3s agent"), ["a k3s agent"]),
        (K3S_UNIT, service("/usr/local/bin/k3s server --disable-scheduler"), ["etcd-only"]),
        ("/usr/lib/systemd/system/rke2-agent.service", service("/usr/bin/rke2 agent"), ["an RKE2 agent"]),
        ("/etc/sysconfig/kops-configuration", "", ["a kOps worker"]),
        ("/var/lib/kubelet/config.yaml", "", ["worker node", "EKS"]),
        ("/etc/hostname", "", ["no Kubernetes control plane", "render"]),
    ],
)
def test_a_refusal_names_the_node_and_what_to_do(tmp_path, path, text, words):
    file = tmp_path / path.lstrip("/")
    file.parent.mkdir(parents=True)
    file.write_text(text)
    refused_run = schedpatch("apply", "--root", tmp_path, "--offline", "--extender", "csi", status=2)
    assert [word for word in words if word not in refused_run.stderr] == []
    for advised in commands_in(refused_run):
        assert "127.0.0.1:8889" in schedpatch(*advised).stdout
    assert [each for each in tmp_path.rglob("*") if each.is_file()] == [file]


def test_two_k3s_servers_are_refused(sample):
    node = sample("k3s")
    overlay(node, "k3s-named-existing-config")
    assert f"{K3S_UNIT} and /etc/systemd/system/k3s-edge.service" in node.run("detect", status=2).stderr

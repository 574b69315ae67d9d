"""Steps that every stand-in takes. The API server, controller-manager and etcd run on throughout."""

import json
from pathlib import Path

from tests.lab import wheels
from tests.lab.errors import LabError, wait_until
from tests.lab.kubeadm import SCHEDULER_MANIFEST
from tests.lab.node import LabNode

PROGRAMS = "/opt/lab/standins"
KUBEADM_MANIFESTS = "/etc/kubernetes/manifests"
KUBELET_CONFIG = "/var/lib/kubelet/kubelet.conf"
KUBELET_KUBECONFIG = "/var/lib/kubelet/kubeconfig"


def install_programs(node: LabNode) -> None:
    """Their YAML library is not the product's, and stays off the node's own import path."""
    node.put(wheels.unpacked_packages(["PyYAML>=6,<7"]), PROGRAMS)
    node.put(Path(__file__).parent / "guest", PROGRAMS)


def write_launcher(node: LabNode, path: str, module: str, *arguments: str) -> None:
    """An executable that calls a stand-in's `main`, with the arguments as plain text in the file."""
    call = f"{module}.main({', '.join(map(repr, arguments))})"
    script = f"#!/usr/bin/python3\nimport sys\nsys.path.insert(0, {PROGRAMS!r})\nimport {module}\n{call}\n"
    node.write(path, script, 0o755)


def retire_kubeadm(node: LabNode, static_pod_folder: str) -> str:
    """Remove kubeadm's scheduler, markers and kubelet unit. Returns the flags for the next kubelet."""
    node.run(["rm", SCHEDULER_MANIFEST])
    wait_until(lambda: node.scheduler_pid() is None, "kubeadm's scheduler to stop")
    node.run("systemctl stop kubelet && rm /etc/systemd/system/kubelet.service")
    # Otherwise the next scheduler might wait out the lease, or be mistaken for this one's mirror pod.
    leftovers = ("lease/kube-scheduler", f"pod/kube-scheduler-{node.name}")
    node.kubectl("delete", "--namespace=kube-system", "--ignore-not-found", "--force", *leftovers)
    if static_pod_folder != KUBEADM_MANIFESTS:
        _move_backing_pods(node, static_pod_folder)
    flags = node.run('. /var/lib/kubelet/kubeadm-flags.env && echo "$KUBELET_KUBEADM_ARGS"').stdout.strip()
    node.run(f"""set -e
        sed /^staticPodPath:/d /var/lib/kubelet/config.yaml >{KUBELET_CONFIG}
        mv /etc/kubernetes/kubelet.conf {KUBELET_KUBECONFIG}
        cd /var/lib/kubelet && rm -f config.yaml instance-config.yaml kubeadm-flags.env
        cd /etc/kubernetes && rm -f admin.conf super-admin.conf scheduler.conf
        rm -r /usr/local/bin/kubeadm /var/log/pods/kube-system_kube-scheduler-*
    """)
    paths = f"--config={KUBELET_CONFIG} --kubeconfig={KUBELET_KUBECONFIG}"
    return f"{flags} {paths} --pod-manifest-path={static_pod_folder}"


def wait_for_scheduler(node: LabNode, admin_kubeconfig: str, unit: str) -> None:
    """Also points a plain `kubectl` at the distro's own kubeconfig, as its users do."""

    def healthy() -> bool:
        probe = ["curl", "--fail", "--insecure", "--max-time", "5", "https://127.0.0.1:10259/healthz"]
        return node.run(probe, check=False).returncode == 0

    try:
        wait_until(healthy, f"the scheduler of {unit}", timeout=120)
    except LabError as error:
        journal = node.run(["journalctl", "--output=cat", "--lines=30", f"--unit={unit}"]).stdout
        raise LabError(f"{error}:\n{journal}") from None
    node.run(["cp", admin_kubeconfig, "/root/.kube/config"])


def _move_backing_pods(node: LabNode, folder: str) -> None:
    """A static pod's uid hashes its path. Writing the present uid into the file spares it a restart."""
    for component in ("kube-apiserver", "kube-controller-manager"):
        source = f"{KUBEADM_MANIFESTS}/{component}.yaml"
        if not node.exists(source):  # In a cluster, only the first node has them.
            continue
        uid = node.run(f"echo /var/log/pods/kube-system_{component}-*").stdout.strip().rpartition("_")[2]
        pinned = node.read(source).replace("\nmetadata:\n", f"\nmetadata:\n  uid: {json.dumps(uid)}\n", 1)
        node.write(f"{folder}/{component}.yaml", pinned, 0o600)
        node.run(["rm", source])
    node.run(f"rmdir {KUBEADM_MANIFESTS} && mkdir -p {folder}")

"""Turn booted sandboxes into kubeadm control-plane nodes."""

from tests.lab import images
from tests.lab.errors import LabError
from tests.lab.forwarding import forward
from tests.lab.shell import Shell

API_ADDRESS = "10.77.0.1"
API_ENDPOINT = f"{API_ADDRESS}:6443"
API_SERVICE_ENDPOINT = "10.96.0.1:443"
KUBEADM_CONFIG = "/opt/lab/kubeadm.yaml"
# The lab's own way in. It outlasts a stand-in's removal of admin.conf, and k3s being down.
LAB_KUBECONFIG = "/opt/lab/admin.conf"
SCHEDULER_MANIFEST = "/etc/kubernetes/manifests/kube-scheduler.yaml"


def prepare(node: Shell, version: str, address: str, sync_frequency: str) -> None:
    node.run(["sh", "/opt/lab/prepare.sh", version, address, API_ADDRESS, sync_frequency])
    forward(node, API_SERVICE_ENDPOINT, API_ENDPOINT)
    images.load_pause_image(node)
    images.load_scheduler_image(node, version)


def init(node: Shell, version: str) -> None:
    """A real `kubeadm init`, on the node that holds the API server."""
    node.run("systemctl start etcd")
    images.load_backing_images(node, version)
    _kubeadm_init(node, "--skip-phases=preflight,addon")
    _share_admin_kubeconfig(node)


def join(node: Shell, first: Shell) -> None:
    """Add a kubelet and a scheduler. `kubeadm join --control-plane` would add an API server as well."""
    for path in ("/etc/kubernetes/pki/ca.crt", "/etc/kubernetes/pki/ca.key"):
        node.write(path, first.read(path), 0o600)
    for phase in ("kubeconfig all", "control-plane scheduler", "kubelet-start", "mark-control-plane"):
        _kubeadm_init(node, "phase", *phase.split())
    _share_admin_kubeconfig(node)


def _kubeadm_init(node: Shell, *arguments: str) -> None:
    try:
        node.run(["kubeadm", "init", *arguments, f"--config={KUBEADM_CONFIG}"], timeout=600)
    except LabError as error:
        # The node is about to be deleted, and the cause is nearly always in these logs.
        logs = "journalctl --output=cat --unit=kubelet --lines=15 | cut -c-400; tail -n5 /var/log/pods/*/*/*"
        raise LabError(f"{error}\nThe logs end:\n{node.run(logs, check=False).stdout}") from None


def _share_admin_kubeconfig(node: Shell) -> None:
    for copy in (LAB_KUBECONFIG, "/root/.kube/config"):
        node.run(["install", "-D", "--mode=600", "/etc/kubernetes/admin.conf", copy])

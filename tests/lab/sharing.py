"""One node for several test files in turn, since a boot costs about as much as four changes."""

import warnings

from tests.lab.errors import LabError, wait_until
from tests.lab.kubeadm import SCHEDULER_MANIFEST
from tests.lab.node import LabNode

STOCK = "/opt/lab/stock"
_CLEAN_UP = f"""set -e
    systemctl stop 'schedpatch-*.timer'  # First, since a timer goes with its service.
    systemctl stop 'lab-extender-*' 'schedpatch-*'
    rm -rf /etc/systemd/system/schedpatch-repair.* /etc/systemd/system/multi-user.target.d
    rm -rf /var/lib/schedpatch /etc/schedpatch /etc/lab-extender /root/agent-input /root/agent.log
    cd /etc/kubernetes
    find . -depth | while read -r path; do [ -e "{STOCK}/$path" ] || rm -r "$path"; done
"""
_LIST_THE_NODE = """
    find /etc/kubernetes -type f -exec sha256sum {} +
    systemctl list-units --plain --no-legend --state=running 'lab-dns*' '*kube*' '*sched*' | cut -d' ' -f1
    for pid in $(pgrep -x kube-scheduler); do grep -om1 'pods/[0-9a-f]*' /proc/$pid/mountinfo; done
"""


class SharedNode:
    """Holds at most one node, which has schedpatch installed and an extender on port 8889."""

    def __init__(self) -> None:
        self._node: LabNode | None = None
        self._stock: set[str] = set()

    def get(self, version: str) -> LabNode:
        """Return the node, as it was after its boot. One that cannot be put back so is replaced."""
        if self._node and self._node.version == version:
            try:
                self._reset(self._node)
                return self._node
            except LabError as error:
                warnings.warn(f"an earlier test file left its node changed: {error}", stacklevel=1)
        self.close()
        self._node = node = LabNode(version)
        node.up()
        node.install_schedpatch()
        node.start_extender()
        node.run(["cp", "-a", "/etc/kubernetes", STOCK])
        self._stock = _inventory(node)
        return node

    def close(self) -> None:
        if self._node:
            self._node.down()
        self._node = None

    def _reset(self, node: LabNode) -> None:
        node.write(SCHEDULER_MANIFEST, node.read(f"{STOCK}/manifests/kube-scheduler.yaml"))
        node.run(_CLEAN_UP)
        ours = (f"configmap/schedpatch-{name}" for name in ("status", "agents", "revisions"))
        node.kubectl("delete", "-nkube-system", "--ignore-not-found", *ours, "lease/schedpatch-rollout")
        node.kubectl("delete", "events", "--field-selector=source=schedpatch", "--all-namespaces")
        node.start_extender()
        try:
            wait_until(lambda: _inventory(node) == self._stock, "the node to be as it was", interval=1)
        except LabError:
            raise LabError(f"these differ: {sorted(_inventory(node) ^ self._stock)}") from None
        node.bind_pod()


def _inventory(node: LabNode) -> set[str]:
    """List what one test file could leave for the next: files, services, scheduler pods and API objects."""
    lines = node.run(_LIST_THE_NODE, check=False).stdout.splitlines()
    kinds = "nodes,crds,pods,jobs,deployments,daemonsets,services,configmaps"
    objects = node.kubectl("get", kinds, "--all-namespaces", "--output=name").stdout.split()
    # Kubernetes makes mirror pods and each namespace's CA in its own time.
    late = ("pod/kube-", "configmap/kube-root-ca.crt")
    return {*lines, *(name for name in objects if not name.startswith(late))}

"""Turn a node into a kOps control-plane node: its units and markers around guest/nodeup.py."""

from tests.lab.forwarding import forward
from tests.lab.kubeadm import API_ENDPOINT
from tests.lab.node import LabNode
from tests.lab.standins import conversion

CONFIGURATION_UNIT = """\
[Unit]
Description=kOps node configuration (stand-in)

[Service]
Type=oneshot
EnvironmentFile=/etc/sysconfig/kops-configuration
ExecStart=/opt/kops/bin/nodeup --conf=/opt/kops/conf/kube_env.yaml --v=8

[Install]
WantedBy=multi-user.target
"""
KUBELET_UNIT = """\
[Unit]
After=containerd.service

[Service]
EnvironmentFile=/etc/sysconfig/kubelet
ExecStart=/usr/local/bin/kubelet "$DAEMON_ARGS"
Restart=always
RestartSec=2s
"""
KUBE_ENV = """\
CloudProvider: metal
ClusterName: lab.example.test
InstanceGroupName: control-plane
InstanceGroupRole: ControlPlane
"""


def become_kops(node: LabNode) -> None:
    """`systemctl restart kops-configuration` then does to the scheduler's files what a boot does."""
    conversion.install_programs(node)
    flags = conversion.retire_kubeadm(node, conversion.KUBEADM_MANIFESTS)
    forward(node, "127.0.0.1:443", API_ENDPOINT)
    conversion.write_launcher(node, "/opt/kops/bin/nodeup", "nodeup", f"v{node.version}")
    node.write("/opt/kops/conf/kube_env.yaml", KUBE_ENV)
    node.write("/etc/sysconfig/kops-configuration", "")
    node.write("/etc/sysconfig/kubelet", f'DAEMON_ARGS="{flags}"\nHOME="/root"\n')
    node.write("/lib/systemd/system/kops-configuration.service", CONFIGURATION_UNIT)
    node.write("/lib/systemd/system/kubelet.service", KUBELET_UNIT)
    node.run("systemctl enable --now kops-configuration && systemctl start kubelet")
    node.kubectl("label", "node", node.name, "kops.k8s.io/instancegroup=control-plane")
    conversion.wait_for_scheduler(node, "/var/lib/kubectl/kubeconfig", "kubelet")

"""Turn a node into an RKE2 server: the tarball's unit around guest/rke2_server.py."""

from tests.lab.forwarding import forward
from tests.lab.kubeadm import API_ENDPOINT
from tests.lab.node import LabNode
from tests.lab.standins import conversion

DATA_DIR = "/var/lib/rancher/rke2"
UNIT_FOLDER = "/usr/local/lib/systemd/system"
SERVER_UNIT = f"""\
[Unit]
Description=RKE2 server (stand-in)
Wants=network-online.target
After=network-online.target

[Install]
WantedBy=multi-user.target

[Service]
Type=notify
EnvironmentFile=-/etc/default/%N
EnvironmentFile=-/etc/sysconfig/%N
EnvironmentFile=-{UNIT_FOLDER}/%N.env
KillMode=process
Delegate=yes
LimitNOFILE=1048576
TimeoutStartSec=0
Restart=always
RestartSec=5s
ExecStartPre=-/sbin/modprobe overlay
ExecStart=/usr/local/bin/rke2 server
"""
# As on RKE2, the kubelet stops and starts with the server while containers run on.
KUBELET_UNIT = """\
[Unit]
PartOf=rke2-server.service

[Install]
WantedBy=rke2-server.service

[Service]
ExecStart=/opt/lab/bin/kubelet {flags} --file-check-frequency=5s
Restart=always
"""


def become_rke2(node: LabNode, *, config: str | None = None) -> None:
    """`config` is the text of config.yaml."""
    release = f"v{node.version}-rke2r1"
    image = f"rancher/hardened-kubernetes:{release}-build20250101"
    stock_image = f"registry.k8s.io/kube-scheduler:v{node.version}"
    node.run(["ctr", "--namespace=k8s.io", "images", "tag", stock_image, f"docker.io/{image}"])
    conversion.install_programs(node)
    flags = conversion.retire_kubeadm(node, f"{DATA_DIR}/agent/pod-manifests")
    # RKE2's API server is a static pod, so it stays reachable while the service is down.
    forward(node, "127.0.0.1:6443", API_ENDPOINT)
    if config is not None:
        node.write("/etc/rancher/rke2/config.yaml", config)
    arguments = (f"v{node.version}+rke2r1", f"index.docker.io/{image}")
    conversion.write_launcher(node, "/usr/local/bin/rke2", "rke2_server", *arguments)
    node.write(f"{UNIT_FOLDER}/rke2-server.service", SERVER_UNIT)
    node.write(f"{UNIT_FOLDER}/rke2-server.env", "HOME=/root\n")
    node.write("/etc/systemd/system/lab-kubelet.service", KUBELET_UNIT.format(flags=flags))
    _lay_out_runtime(node, release)
    node.run("systemctl enable lab-kubelet rke2-server && systemctl start --no-block rke2-server")
    conversion.wait_for_scheduler(node, "/etc/rancher/rke2/rke2.yaml", "rke2-server")


def _lay_out_runtime(node: LabNode, release: str) -> None:
    programs, socket = f"{DATA_DIR}/data/{release}-0123456789ab/bin", "/run/k3s/containerd/containerd.sock"
    node.write(f"{DATA_DIR}/agent/etc/crictl.yaml", f"runtime-endpoint: unix://{socket}\n")
    node.run(f"""set -e
        mkdir -p {programs} $(dirname {socket})
        ln -s /usr/local/bin/kubectl /usr/bin/ctr /opt/lab/bin/kubelet {programs}
        ln -s {programs} {DATA_DIR}/bin
        ln -s /run/containerd/containerd.sock {socket}
    """)

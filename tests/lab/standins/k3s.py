"""Turn a node into a k3s server: the installer's unit around guest/k3s_launcher.py."""

from collections.abc import Sequence

from tests.lab.binaries import scheduler_binary
from tests.lab.forwarding import forward
from tests.lab.kubeadm import API_SERVICE_ENDPOINT
from tests.lab.node import LabNode
from tests.lab.standins import conversion

DATA_DIR = "/var/lib/rancher/k3s"
UNIT_PATH = "/etc/systemd/system/k3s.service"
UNIT_HEAD = f"""\
[Unit]
Description=k3s server (stand-in)
Wants=network-online.target
After=network-online.target

[Install]
WantedBy=multi-user.target

[Service]
Type=notify
EnvironmentFile=-/etc/default/%N
EnvironmentFile=-/etc/sysconfig/%N
EnvironmentFile=-{UNIT_PATH}.env
KillMode=process
Delegate=yes
User=root
LimitNOFILE=1048576
TasksMax=infinity
TimeoutStartSec=0
Restart=always
RestartSec=5s
ExecStartPre=-/sbin/modprobe br_netfilter
ExecStartPre=-/sbin/modprobe overlay
ExecStart=/usr/local/bin/k3s \\
    server \\
"""


def become_k3s(
    node: LabNode,
    version: str | None = None,
    *,
    server_args: Sequence[str] = ("--disable", "traefik"),
    config: str | None = None,
) -> None:
    """`version` may be older than the node's, from 1.24 on. `config` is the text of config.yaml."""
    conversion.install_programs(node)
    flags = conversion.retire_kubeadm(node, f"{DATA_DIR}/agent/pod-manifests")
    kubelet = f"[Service]\nExecStart=/opt/lab/bin/kubelet {flags}\nRestart=always\n"
    node.write("/etc/systemd/system/lab-kubelet.service", kubelet)
    # Pods lose the API too while k3s is down.
    forward(node, API_SERVICE_ENDPOINT, "127.0.0.1:6444")
    if config is not None:
        node.write("/etc/rancher/k3s/config.yaml", config)
    replace_k3s_binary(node, version or node.version)
    write_k3s_unit(node, server_args)
    node.run("systemctl enable k3s && systemctl start --no-block lab-kubelet k3s")
    conversion.wait_for_scheduler(node, "/etc/rancher/k3s/k3s.yaml", "k3s")


def replace_k3s_binary(node: LabNode, version: str) -> None:
    """The first half of an upgrade: the running server stays as it is until k3s is restarted."""
    # Under another name, because a real k3s node has no process called kube-scheduler.
    scheduler = f"/opt/lab/k3s-{version}/k3s-scheduler"
    node.put(scheduler_binary(version), scheduler)
    conversion.write_launcher(node, "/usr/local/bin/k3s", "k3s_launcher", f"v{version}+k3s1", scheduler)


def write_k3s_unit(node: LabNode, server_args: Sequence[str] = ("--disable", "traefik")) -> None:
    """What running the installer does to the unit: any edit is lost. Restarts nothing."""
    quoted = (argument.replace("'", r"'\''") for argument in server_args)
    node.write(UNIT_PATH, UNIT_HEAD + "".join(f"\t'{argument}' \\\n" for argument in quoted) + "\n", 0o644)
    node.write(f"{UNIT_PATH}.env", "", 0o600)
    node.run("systemctl daemon-reload")

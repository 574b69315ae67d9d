"""Cluster DNS for one Service, at the address that the kubelet gives to pods."""

from tests.lab.errors import wait_until
from tests.lab.shell import Shell

ADDRESS = "10.96.0.10"
UNIT = "lab-dns.service"


def start(node: Shell, name: str, address: str) -> None:
    """The node itself answers at the Service's `address`, as if kube-proxy led there."""
    node.run(f"ip address replace {ADDRESS}/32 dev lo && ip address replace {address}/32 dev lo")
    server = ["python3", "/opt/lab/dns_server.py", ADDRESS, name, address]
    node.run(["systemd-run", "--collect", f"--unit={UNIT}", *server])
    wait_until(lambda: node.run(["ss", "-Hlun", "sport = :53"]).stdout, "the DNS server", interval=0.05)


def stop(node: Shell) -> None:
    node.run(["systemctl", "stop", UNIT])

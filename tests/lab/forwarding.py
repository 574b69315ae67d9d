"""TCP forwarding on a node, in place of kube-proxy and of other distros' API addresses."""

from tests.lab.shell import Shell


def forward(node: Shell, listen: str, target: str) -> None:
    """Forward one `address:port` to another. A later call for the same `listen` replaces the target."""
    unit = f"lab-forward-{listen.replace(':', '-')}"
    node.write(f"/etc/systemd/system/{unit}.socket", f"[Socket]\nListenStream={listen}\nNoDelay=true\n")
    service = f"[Service]\nExecStart=/lib/systemd/systemd-socket-proxyd {target}\n"
    node.write(f"/etc/systemd/system/{unit}.service", service)
    node.run(f"systemctl daemon-reload && systemctl stop {unit}.service && systemctl start {unit}.socket")


def route_service(node: Shell, cluster_ip: str, port: int, target: str) -> None:
    """What kube-proxy would do on this node for one port of a Service."""
    node.run(f"ip address replace {cluster_ip}/32 dev lo")
    forward(node, f"{cluster_ip}:{port}", target)

"""TCP forwarding on a node, in place of kube-proxy and of other distros' API addresses."""

from tests.lab.shell import Shell


def forward(node: Shell, listen: str, target: str) -> None:
    """Forward one `address:port` to another. A later call for the same `listen` replaces the target."""
    unit = f"lab-forward-{listen.replace(':', '-')}"
    node.write(f"/etc/systemd/system/{unit}.socket", f"[Socket]\nListenStream={listen}\nNoDelay=true\n")
    service = f"[Service]\nExecStart=/lib/systemd/systemd-socket-proxyd {target}\n"
    node.write(f"/etc/systemd/system/{unit}.service", service)
    node.run(f"systemctl daemon-reload && systemctl stop {unit}.service && systemctl start {unit}.socket")

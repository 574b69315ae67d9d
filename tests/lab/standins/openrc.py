"""Hand a k3s stand-in over from systemd to Debian's real OpenRC."""

from pathlib import Path

from tests.lab.cache import LAB_HOME, locked, require_host_program, run_on_host
from tests.lab.node import LabNode
from tests.lab.rootfs import DEBIAN_RELEASE
from tests.lab.standins import conversion
from tests.lab.standins.k3s import UNIT_PATH

SCRIPT = """\
#!/sbin/openrc-run
supervisor=supervise-daemon
name=k3s
command="/usr/local/bin/k3s"
command_args="server \\
    >>/var/log/k3s.log 2>&1"
output_log=/var/log/k3s.log
error_log=/var/log/k3s.log
pidfile="/var/run/k3s.pid"
respawn_delay=5
respawn_max=0
"""
# What OpenRC's own boot would have made.
STATE_FOLDERS = "daemons exclusive failed hotplugged inactive options scheduled started starting stopping tmp"


def run_k3s_under_openrc(node: LabNode) -> None:
    """After `become_k3s`. systemd goes on running the rest of the node."""
    node.put(_openrc_archive(), "/opt/lab/openrc.tar")
    # First, since systemctl would try to disable an init script of the same name too.
    node.run(f"systemctl disable --now k3s && rm {UNIT_PATH} && systemctl daemon-reload")
    node.write("/etc/init.d/k3s", SCRIPT, 0o755)
    node.run(f"""set -e
        tar -C / -xf /opt/lab/openrc.tar --keep-directory-symlink --skip-old-files --exclude=./dev
        mkdir -p /run/openrc && cd /run/openrc && mkdir {STATE_FOLDERS} && touch softlevel
        rc-service k3s start
    """)
    conversion.wait_for_scheduler(node, "/etc/rancher/k3s/k3s.yaml", "k3s")


def _openrc_archive() -> Path:
    archive = LAB_HOME / "openrc.tar"
    with locked("openrc"):
        if not archive.exists():
            require_host_program("mmdebstrap", "mmdebstrap")
            partial = LAB_HOME / "openrc-partial.tar"
            options = ("--variant=extract", "--include=openrc")
            run_on_host("unshare", "--mount", "mmdebstrap", *options, DEBIAN_RELEASE, partial)
            partial.rename(archive)
    return archive

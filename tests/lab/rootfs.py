"""The Debian file system that every node starts from."""

from pathlib import Path

from tests.lab.cache import LAB_HOME, locked, require_host_program, run_on_host

DEBIAN_RELEASE = "bookworm"
NODE_PYTHON = "3.11"
NODE_GLIBC_MINOR = 36
PACKAGES = (
    "ca-certificates",
    "catatonit",
    "containerd",
    "curl",
    "dbus",
    "etcd-server",
    "iproute2",
    "openssl",
    "procps",
    "python3",
    "python3-venv",
    "runc",
    "systemd",
)


def rootfs_archive() -> Path:
    archive = LAB_HOME / "rootfs.tar"
    with locked("rootfs"):
        if not archive.exists():
            require_host_program("mmdebstrap", "mmdebstrap")
            partial = LAB_HOME / "partial.tar"
            options = ("--variant=minbase", f"--include={','.join(PACKAGES)}")
            # Its own mount namespace, so that an interrupted build leaves nothing mounted.
            run_on_host("unshare", "--mount", "mmdebstrap", *options, DEBIAN_RELEASE, partial)
            partial.rename(archive)
    return archive

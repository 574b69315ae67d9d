"""The cache folder that every test process shares, and the host tools that fill it."""

import fcntl
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.lab.errors import LabError, require_success

LAB_HOME = Path(os.environ.get("LAB_HOME", "/var/tmp/schedpatch-lab")).resolve()


@contextmanager
def locked(entry: str) -> Iterator[None]:
    """Hold one cache entry against other threads and processes."""
    # A node's root is an unprivileged uid here, and it has to reach into the cache whatever the umask.
    if not LAB_HOME.exists():
        LAB_HOME.mkdir(parents=True, exist_ok=True)
        LAB_HOME.chmod(0o755)
    with (LAB_HOME / f".{entry}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def run_on_host(*argv: str | Path) -> str:
    result = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, umask=0o022)
    return require_success(result).stdout


def require_host_program(program: str, debian_package: str) -> None:
    if shutil.which(program):
        return
    if os.geteuid() or not shutil.which("apt-get"):
        raise LabError(f"the lab needs `{program}` on PATH: install the package {debian_package}")
    with locked("apt"):
        if not shutil.which(program):
            apt_get = ("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-o", "DPkg::Lock::Timeout=300")
            run_on_host(*apt_get, "update")
            run_on_host(*apt_get, "install", "--yes", "--no-install-recommends", debian_package)
    if not shutil.which(program):
        raise LabError(f"{debian_package} is installed, but `{program}` is not on PATH")

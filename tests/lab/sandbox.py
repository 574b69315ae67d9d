"""Debian with a real systemd, in user, PID, mount, cgroup and network namespaces of its own.

Its root is an unprivileged uid outside and it has no route out, so nothing in it can change the
host's kernel settings, mounts, processes or network. Both must stay true.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tests.lab.cache import LAB_HOME, require_host_program
from tests.lab.errors import LabError, wait_until
from tests.lab.rootfs import rootfs_archive

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parent.parent
UID_BASE = 100000
ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/root",
    # The tests are short of CPU, not of memory. prepare.sh passes these to all daemons but schedulers.
    "GOGC": "400",
    "GOMAXPROCS": "1",
}


class Sandbox:
    """Its name is all its state, so any process can reach one that another started."""

    def __init__(self, name: str) -> None:
        if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,40}[a-z0-9])?", name):
            raise LabError(f"{name!r} is not a node name: use lower-case letters, digits and dashes")
        self.name = name
        self.folder = LAB_HOME / "nodes" / name
        self.cgroup = _cgroup_root() / f"schedpatch-lab-{name}"
        self._launcher: subprocess.Popen[bytes] | None = None
        self._reaper: subprocess.Popen[bytes] | None = None

    def start(self, address: str, shared: Mapping[str, Path], outlive_caller: bool) -> None:
        """Boot to systemd, with each host path in `shared` mounted read-only at its key."""
        _check_host()
        rootfs = rootfs_archive()
        # Outside the `try`: a name that is taken is someone else's node, not ours to tear down.
        self._claim_name()
        try:
            if not outlive_caller:
                self._start_reaper()
            self._lay_out()
            mounts = [f"{source}:{target}" for target, source in shared.items()]
            self._launch(["sh", "guest/boot.sh", self.name, address, str(rootfs), *mounts])
            wait_until(self._booted, f"systemd on {self.name}", timeout=180, interval=0.05)
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        """Kill everything in it and delete it. Harmless if it is already gone."""
        if self.cgroup.exists():
            (self.cgroup / "cgroup.kill").write_text("1")
            events = self.cgroup / "cgroup.events"
            wait_until(lambda: "populated 0" in events.read_text(), f"{self.name} to end", interval=0.05)
            for group, _, _ in os.walk(self.cgroup, topdown=False):
                Path(group).rmdir()
        shutil.rmtree(self.folder, ignore_errors=True)
        for process in filter(None, (self._launcher, self._reaper)):
            with process:
                process.kill()
        self._launcher = self._reaper = None

    def init_pid(self) -> int:
        """The host's pid for the sandbox's PID 1."""
        if pid := self._find_init():
            return pid
        raise LabError(f"node {self.name} is not up")

    def entry_command(self, env: Mapping[str, str] | None = None) -> list[str]:
        """The argv prefix that runs a command inside, as its root."""
        # Joining the cgroup is what lets `stop` kill the command too.
        join_cgroup = ["sh", "-c", 'echo 0 >"$0" && exec "$@"', str(self.cgroup / "init.scope/cgroup.procs")]
        enter = ["nsenter", "--target", str(self.init_pid()), "--all", "--root", "--wd"]
        variables = [f"{key}={value}" for key, value in {**ENVIRONMENT, **(env or {})}.items()]
        return [*join_cgroup, *enter, "env", "-i", *variables]

    def _claim_name(self) -> None:
        try:
            self.cgroup.mkdir()
        except FileExistsError:
            raise LabError(f"node {self.name} exists already; take it down first") from None
        except OSError as error:
            raise LabError(f"the lab needs to create a cgroup: {error}") from error

    def _start_reaper(self) -> None:
        """Tear down even if the caller is killed: its death closes the pipe that the reaper waits on."""
        self._reaper = subprocess.Popen(
            ["sh", "-c", 'read _; exec "$@"', "reaper", sys.executable, "-m", "tests.lab", "down", self.name],
            cwd=CHECKOUT,
            env={**os.environ, "LAB_HOME": str(LAB_HOME)},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def _lay_out(self) -> None:
        if not (self.cgroup / "cgroup.kill").exists():
            self.cgroup.rmdir()
            raise LabError("the lab needs Linux 5.14 or later, for cgroup.kill")
        shutil.rmtree(self.folder, ignore_errors=True)  # left by a host that rebooted
        (self.folder / "root").mkdir(parents=True)
        shutil.copytree(HERE / "guest", self.folder / "guest", ignore=shutil.ignore_patterns("__pycache__"))
        for path in (self.folder.parent, self.folder, *self.folder.rglob("*")):
            path.chmod(0o755)
        delegated = (".", "cgroup.procs", "cgroup.threads", "cgroup.subtree_control")
        for path in (self.folder / "root", *(self.cgroup / name for name in delegated)):
            os.chown(path, UID_BASE, UID_BASE)

    def _launch(self, command: list[str]) -> None:
        namespaces = ["--mount", "--pid", "--net", "--uts", "--ipc", "--cgroup", "--fork", "--kill-child"]
        with (self.folder / "boot.log").open("w") as log:
            self._launcher = launcher = subprocess.Popen(
                [sys.executable, HERE / "drop_privileges.py", self.cgroup, "unshare", *namespaces, *command],
                cwd=self.folder,
                env=ENVIRONMENT,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                umask=0o022,
                start_new_session=True,
            )
        if not launcher.stdout.read(1):
            raise self._boot_failure()
        for table in ("uid_map", "gid_map"):
            Path(f"/proc/{launcher.pid}/{table}").write_text(f"0 {UID_BASE} 65536")
        launcher.stdin.write(b".")

    def _booted(self) -> bool:
        if self._launcher.poll() is not None:
            raise self._boot_failure()
        return self._find_init() is not None

    def _boot_failure(self) -> LabError:
        return LabError(f"node {self.name} did not boot:\n{(self.folder / 'boot.log').read_text()}")

    def _find_init(self) -> int | None:
        with suppress(FileNotFoundError):
            for pid in (self.cgroup / "init.scope/cgroup.procs").read_text().split():
                # Commands come and go in this cgroup, so one may end while it is being read.
                with suppress(FileNotFoundError, ProcessLookupError):
                    if re.search(r"^NSpid:\t.*\t1$", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE):
                        return int(pid)
        return None


def _cgroup_root() -> Path:
    for root in (Path("/sys/fs/cgroup"), Path("/sys/fs/cgroup/unified")):
        if (root / "cgroup.controllers").exists():
            return root
    raise LabError("the lab needs cgroup v2, mounted at /sys/fs/cgroup or /sys/fs/cgroup/unified")


def _check_host() -> None:
    if os.geteuid():
        raise LabError("the lab needs root")
    if platform.machine() != "x86_64":
        raise LabError("the lab needs an x86-64 machine")
    require_host_program("nsenter", "util-linux")
    require_host_program("ip", "iproute2")

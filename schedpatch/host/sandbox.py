"""Running an untrusted scheduler binary without privileges, with limits, and never outliving schedpatch."""

import contextlib
import ctypes
import errno
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from schedpatch.host import commands, memory_file, trace
from schedpatch.model import KubeVersion

USER = 65530
"""A uid that no distro assigns, so no other process can inspect the sandbox. Daemons share `nobody`."""
MEMORY_BYTES = 2 * 2**30
OUTPUT_BYTES = 256 * 2**20
KEPT_OUTPUT_BYTES = 256 * 1024
_PR_SET_PDEATHSIG, _PR_SET_NO_NEW_PRIVS = 1, 38


class Sandbox(contextlib.ExitStack):
    """One process and its files. They are in memory, so a kill leaves nothing behind."""

    def __init__(self) -> None:
        super().__init__()
        self._inherited: list[int] = []
        self._output = self._close_on_exit(memory_file.create("output"))

    def file(self, content: bytes) -> str:
        """Store `content` in memory, and return the path at which the process can read it."""
        descriptor = self._close_on_exit(memory_file.create("file"))
        Path(f"/proc/self/fd/{descriptor}").write_bytes(content)
        return self._inherit(descriptor)

    def start(
        self,
        binary: str,
        arguments: Sequence[str],
        environment: Mapping[str, str] | None = None,
        memory_bytes: int = MEMORY_BYTES,
    ) -> subprocess.Popen[bytes]:
        """Start the process, or raise `OSError`. It is killed when the calling thread exits."""
        import resource  # Windows lacks it.

        # Opened here, since the sandbox's user may not be allowed to reach the path.
        executable = self._inherit(self._close_on_exit(os.open(binary, os.O_RDONLY)))
        prctl, parent, is_root = ctypes.CDLL(None).prctl, os.getpid(), os.geteuid() == 0

        def confine() -> None:
            # This runs after the change of user, which would clear the parent-death signal.
            prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
            prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
            # Go reserves far more address space than it uses, so it is the data that is limited.
            limits = {
                resource.RLIMIT_DATA: memory_bytes,
                resource.RLIMIT_FSIZE: OUTPUT_BYTES,
                resource.RLIMIT_CORE: 0,
            }
            for kind, limit in limits.items():
                with contextlib.suppress(ValueError):  # It is lower already.
                    resource.setrlimit(kind, (limit, limit))
            if os.getppid() != parent:
                os._exit(1)

        with trace.timed("sandbox", argv=shlex.join([binary, *arguments])):
            process = subprocess.Popen(
                [executable, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                cwd="/",
                env=dict(environment or {}),
                pass_fds=self._inherited,
                user=USER if is_root else None,
                group=USER if is_root else None,
                extra_groups=[] if is_root else None,
                start_new_session=True,
                preexec_fn=confine,
            )
        self.callback(process.wait)
        self.callback(process.kill)
        with contextlib.suppress(OSError):  # If memory runs out, it is killed before the control plane.
            Path(f"/proc/{process.pid}/oom_score_adj").write_text("1000")
        return process

    def run(self, binary: str, arguments: Sequence[str], timeout: float) -> commands.Result:
        try:
            status = self.start(binary, arguments).wait(timeout)
        except OSError as error:
            return commands.Result(None, "", cannot_start(error))
        except subprocess.TimeoutExpired:
            return commands.Result(None, "", f"it did not finish in {timeout:g} s")
        return commands.Result(status, self.output(), "")

    def output(self, last_bytes: int = KEPT_OUTPUT_BYTES) -> str:
        """Return the end of the process's output."""
        length = min(size := os.fstat(self._output).st_size, last_bytes)
        return os.pread(self._output, length, size - length).decode(errors="replace")

    def _close_on_exit(self, descriptor: int) -> int:
        self.callback(os.close, descriptor)
        return descriptor

    def _inherit(self, descriptor: int) -> str:
        self._inherited.append(descriptor)
        return f"/proc/self/fd/{descriptor}"


def version_of(binary: str) -> KubeVersion | None:
    with Sandbox() as box:
        return KubeVersion.from_output(box.run(binary, ["--version"], timeout=10).output)


def is_idle(pid: int, seconds: float) -> bool:
    """Return whether a process does no work for `seconds`. Waiting for a CPU counts as working."""

    def threads() -> list[tuple[str, str, str]]:
        files = Path(f"/proc/{pid}/task").glob("*/stat")
        stats = (file.read_text().rpartition(")")[2].split() for file in files)
        return [(fields[0], fields[11], fields[12]) for fields in stats]  # State, user time and system time.

    try:
        before = threads()
        time.sleep(seconds)
        return threads() == before and all(state == "S" for state, _, _ in before)
    except OSError:  # A thread has just ended.
        return False


def cannot_start(error: OSError) -> str:
    hint = "; that needs CAP_SETUID and CAP_SETGID" if error.errno == errno.EPERM else ""
    return f"its binary cannot be run unprivileged ({error.strerror}){hint}"

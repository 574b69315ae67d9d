"""Commands and files inside a sandbox."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

import psutil

from tests.lab.errors import LabError, require_success
from tests.lab.sandbox import Sandbox

Command = str | Sequence[str | PurePath]
NodePath = str | PurePath

# Renames a dot file into place, so that the kubelet never sees half a manifest.
_WRITE_SCRIPT = """
set -e
folder=$(dirname "$1") mode=${2:-$(stat -c %a "$1" 2>/dev/null || echo 644)}
mkdir -p "$folder"
temporary=$(mktemp "$folder/.lab-XXXXXX")
cat >"$temporary"
chmod "$mode" "$temporary"
mv -T "$temporary" "$1"
"""


class NodeProcess(subprocess.Popen):
    """A command on a node. Signals go to the command itself, since nsenter would not pass them on."""

    def send_signal(self, sig: int) -> None:
        while self.poll() is None:
            with suppress(psutil.NoSuchProcess):
                for command in psutil.Process(self.pid).children():
                    command.send_signal(sig)
                    return

    def kill_group(self) -> None:
        """Kill whatever the command started, too."""
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)


class Shell:
    def __init__(self, name: str) -> None:
        self.name = name
        self.sandbox = Sandbox(name)

    def popen(self, command: Command, *, env: Mapping[str, str] | None = None, **options: Any) -> NodeProcess:
        """Start a command in the background, by default with its output piped as text."""
        defaults = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": True,
            "umask": 0o022,
            "start_new_session": True,
        }
        return NodeProcess([*self.sandbox.entry_command(env), *_argv(command)], **{**defaults, **options})

    def run(
        self,
        command: Command,
        *,
        input: str | None = None,
        check: bool = True,
        timeout: float = 300,
        env: Mapping[str, str] | None = None,
    ) -> subprocess.CompletedProcess[str]:
        """Run an argv, or a string through `sh -c`, as the node's root."""
        done = self._run_binary(command, (input or "").encode(), timeout, env)
        result = _as_text(done)
        return require_success(result) if check else result

    def exists(self, path: NodePath) -> bool:
        return self.run(["test", "-e", path], check=False).returncode == 0

    def read_bytes(self, path: NodePath) -> bytes:
        done = self._run_binary(["cat", path], b"")
        require_success(_as_text(done))
        return done.stdout

    def read(self, path: NodePath) -> str:
        return self.read_bytes(path).decode()

    def write(self, path: NodePath, content: str | bytes, mode: int | None = None) -> None:
        """Replace a file atomically, making its folders. It keeps its mode unless given one."""
        data = content.encode() if isinstance(content, str) else content
        command = ["sh", "-c", _WRITE_SCRIPT, "write", path, "" if mode is None else f"{mode:o}"]
        require_success(_as_text(self._run_binary(command, data)))

    def put(self, source: str | Path, destination: NodePath) -> None:
        """Copy a host file to `destination`, or a host folder's contents into it."""
        source = Path(source)
        if not source.exists():
            raise LabError(f"cannot put {source}: it does not exist")
        if source.is_dir():
            archive = subprocess.run(["tar", "-C", source, "-c", "."], stdout=subprocess.PIPE, check=True)
            unpack = 'mkdir -p "$0" && tar -C "$0" -x --no-same-owner --no-overwrite-dir'
            require_success(_as_text(self._run_binary(["sh", "-c", unpack, destination], archive.stdout)))
        else:
            self.write(destination, source.read_bytes(), source.stat().st_mode & 0o777)

    def _run_binary(
        self, command: Command, data: bytes, timeout: float = 300, env: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        with self.popen(command, env=env, stdin=subprocess.PIPE, text=False) as process:
            try:
                stdout, stderr = process.communicate(data, timeout)
            except BaseException as error:
                process.kill_group()
                if isinstance(error, subprocess.TimeoutExpired):
                    error.cmd = command
                raise
        return subprocess.CompletedProcess(_argv(command), process.returncode, stdout, stderr)


def _argv(command: Command) -> list[str]:
    return ["sh", "-c", command] if isinstance(command, str) else [str(word) for word in command]


def _as_text(done: subprocess.CompletedProcess[bytes]) -> subprocess.CompletedProcess[str]:
    stdout, stderr = (stream.decode(errors="replace") for stream in (done.stdout, done.stderr))
    return subprocess.CompletedProcess(done.args, done.returncode, stdout, stderr)

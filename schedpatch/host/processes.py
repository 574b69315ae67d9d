"""Finding processes, and the sockets that they hold."""

import contextlib
import os
import ssl
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from schedpatch.host import http

COMM_LENGTH = 15


@dataclass(frozen=True)
class Instance:
    """A process, identified by its pid and start time so that a reused pid is not mistaken for it."""

    process: psutil.Process
    argv: tuple[str, ...]
    started: float

    @classmethod
    def of(cls, pid: int) -> "Instance | None":
        try:
            process = psutil.Process(pid)
            instance = cls(process, tuple(process.cmdline()), process.create_time())
        except psutil.Error:
            return None
        return instance if instance.argv else None

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def identity(self) -> str:
        return f"{self.pid}@{self.started:.2f}"

    def alive(self) -> bool:
        try:
            return self.process.is_running() and self.process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False

    def environment(self) -> dict[str, str]:
        try:
            return self.process.environ()
        except psutil.Error:
            return {}

    def read(self, path: str) -> bytes | None:
        """Read a file in the process's own filesystem, which in a container differs from the node's."""
        with contextlib.suppress(OSError):
            return file.read_bytes() if (file := self._path_in_its_root(path)).is_file() else None
        return None

    def inode(self, path: str) -> os.stat_result | None:
        with contextlib.suppress(OSError):
            return self._path_in_its_root(path).lstat()
        return None

    def _path_in_its_root(self, path: str) -> Path:
        return Path(f"/proc/{self.pid}/root/{path}")

    def bytes_read(self) -> int:
        """Return the bytes read from files and sockets, or 0 if the kernel does not count them."""
        try:
            return self.process.io_counters().read_chars
        except (psutil.Error, AttributeError):
            return 0

    def terminate(self) -> None:
        with contextlib.suppress(psutil.Error):
            self.process.terminate()

    def children(self) -> "list[Instance]":
        try:
            return [child for each in self.process.children() if (child := Instance.of(each.pid))]
        except psutil.Error:
            return []

    def pod_processes(self) -> "list[Instance]":
        """Return every process of its pod, including the sandbox. Only containerd's shim reveals these."""
        with contextlib.suppress(psutil.Error):
            for parent in self.process.parents():
                if parent.name().startswith("containerd-shim") and "k8s.io" in parent.cmdline():
                    pids = (each.pid for each in parent.children(recursive=True))
                    return list(filter(None, map(Instance.of, pids)))
        return []

    def listens_on(self, port: int) -> bool:
        return (port, None) in self._sockets()

    def is_listening(self) -> bool:
        return any(peer is None for _, peer in self._sockets())

    def get(self, url: str, timeout: float, tls: ssl.SSLContext | None = None) -> http.Reply:
        """GET `url`, and reject the response unless this process or one of its children sent it."""
        port = urlsplit(url).port

        def require_peer_is_this_process(client_port: int) -> None:
            if not any((port, client_port) in each._sockets() for each in (self, *self.children())):
                raise http.Unreachable(f"port {port} is answered by another process than {self.pid}")

        return http.request(url, timeout=timeout, tls=tls, peer_check=require_peer_is_this_process)

    def _sockets(self) -> set[tuple[int, int | None]]:
        try:
            connections = self.process.net_connections("tcp")
        except psutil.Error:
            return set()
        return {(each.laddr.port, each.raddr.port if each.raddr else None) for each in connections}


def running(*names: str) -> Iterator[Instance]:
    """Yield the host-network processes with one of these names. That leaves out ordinary pods."""
    wanted = {name[:COMM_LENGTH].encode() for name in names}
    for pid in psutil.pids():
        # Reading one small file each is several times faster than process_iter, and this is polled.
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_bytes().rstrip(b"\n") not in wanted:
                continue
            if Path(f"/proc/{pid}/ns/net").samefile("/proc/self/ns/net") and (found := Instance.of(pid)):
                yield found


def mentioning(paths: Collection[str]) -> Iterator[Instance]:
    """Yield the processes whose command lines contain one of `paths`, except this one and its ancestors."""
    own = {os.getpid(), *(each.pid for each in psutil.Process().parents())}
    for found in filter(None, map(Instance.of, sorted(set(psutil.pids()) - own))):
        if any(path in word for word in found.argv for path in paths):
            yield found

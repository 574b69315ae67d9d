"""Reading a node's files, wherever its `/` is mounted."""

import os
import stat
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from schedpatch.config import documents
from schedpatch.host import commands, trace
from schedpatch.host.system import Live, Offline, System
from schedpatch.model import Refused, Source, advise, refusal
from schedpatch.model.remedies import USE_SUDO

MAX_SYMLINKS = 40
IS_LINUX = sys.platform == "linux"


@dataclass(frozen=True)
class Host:
    root: Path
    live: bool
    """Whether the root is the running system, so that processes and commands may be used."""

    @property
    def system(self) -> System:
        return Live(self.root) if self.live else Offline()

    def find_program(self, name: str, *extra_folders: str) -> str | None:
        paths = (f"{folder}/{name}" for folder in (*extra_folders, *commands.SEARCH_PATH))
        return next(filter(self.is_file, paths), None)

    def resolve_program(self, word: str) -> str:
        """Return the path of a command's first word, which a unit may give without a folder."""
        return word if "/" in word else self.find_program(word) or word

    def path(self, node_path: str) -> Path:
        """Return the local path of `node_path`. Symlinks and `..` resolve inside the root."""
        return Path(self._resolve(node_path))

    def _resolve(self, node_path: str) -> str:
        """Work on strings: a command resolves hundreds of paths, and pathlib takes twice as long."""
        pending, resolved, links = node_path.split("/")[::-1], [str(self.root).rstrip("/")], 0
        while pending:
            part = pending.pop()
            if part in ("", ".", ".."):
                if part == ".." and len(resolved) > 1:
                    resolved.pop()
                continue
            try:
                target = os.readlink("/".join((*resolved, part)))  # noqa: PTH115
            except (OSError, ValueError):
                resolved.append(part)
                continue
            links += 1
            if links > MAX_SYMLINKS:
                raise refusal("unreadable", "is a symlink loop", where=node_path, remedy="Repair the link.")
            if target.startswith("/"):
                del resolved[1:]
            pending += target.split("/")[::-1]
        return "/".join(resolved) or "/"

    def stat(self, node_path: str) -> os.stat_result | None:
        try:
            return os.stat(self._resolve(node_path))  # noqa: PTH116
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None
        except OSError as error:
            raise unreadable(node_path, error) from error

    def exists(self, node_path: str) -> bool:
        return self.stat(node_path) is not None

    def is_dir(self, node_path: str) -> bool:
        return (found := self.stat(node_path)) is not None and stat.S_ISDIR(found.st_mode)

    def is_file(self, node_path: str) -> bool:
        return (found := self.stat(node_path)) is not None and stat.S_ISREG(found.st_mode)

    def entries(self, folder: str) -> list[str]:
        """Return the paths in a folder, sorted bytewise, or an empty list if it is missing."""
        if not self.is_dir(folder):
            return []
        try:
            names = sorted((entry.name for entry in self.path(folder).iterdir()), key=os.fsencode)
        except FileNotFoundError:
            return []
        except OSError as error:
            raise unreadable(folder, error) from error
        return [f"{folder.rstrip('/')}/{name}" for name in names]

    def read(self, node_path: str) -> bytes | None:
        """Return a regular file's content, or None if there is no such file."""
        if not self.is_file(node_path):
            return None
        try:
            with trace.timed("read", path=node_path), self.path(node_path).open("rb") as file:
                content = file.read(documents.MAX_BYTES + 1)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise unreadable(node_path, error) from error
        if len(content) > documents.MAX_BYTES:
            message = f"is larger than the limit of {documents.MAX_BYTES} bytes"
            remedy = "Check that it is the file it should be."
            raise refusal("too-large", message, where=node_path, remedy=remedy)
        return content

    def text(self, node_path: str) -> str:
        """Return a file's text, decoded so that any byte survives, or "" if it is missing."""
        return os.fsdecode(self.read(node_path) or b"")

    def source(self, node_path: str) -> Source | None:
        content = self.read(node_path)
        return None if content is None else documents.decode(content, node_path)

    def mapping(self, node_path: str) -> dict[str, Any]:
        """Return a YAML file's top-level mapping, which is empty if the file is missing or empty."""
        source = self.source(node_path)
        data = documents.load(source) if source else None
        if data is not None and not isinstance(data, dict):
            remedy = "Write it as `key: value` lines."
            raise refusal("malformed", "is not a YAML mapping", where=node_path, remedy=remedy)
        return data or {}


def unreadable(where: str, error: OSError) -> Refused:
    denied = isinstance(error, PermissionError) and IS_LINUX and os.geteuid() != 0
    remedy = USE_SUDO if denied else "Check the path and its permissions."
    return refusal("unreadable", f"cannot be read: {error.strerror}", where=where, remedy=remedy)


def writable_remedy(path: str) -> str:
    if os.geteuid():
        return USE_SUDO
    return f"Make it writable: look at `lsattr -d {path}`, `df {path}` and how it is mounted."


def open_host(root: Path, *, offline: bool) -> Host:
    """Open the node at `root`. Unless `offline`, refuse a root that is not the running system."""
    if not os.path.isdir(root):  # noqa: PTH112 (Path.is_dir raises on a folder it may not enter)
        raise refusal("bad-root", "is not a directory", where=str(root), remedy="Give --root the node's `/`.")
    host = Host(root.resolve(), live=not offline)
    if host.live:
        _require_running_system(host)
    return host


def _require_running_system(host: Host) -> None:
    if not IS_LINUX:
        raise refusal(
            "not-live",
            "this machine is not a node",
            remedy="To read a cluster, add --cluster.",
            retry="--cluster",
        )
    if os.geteuid() != 0:
        remedy = advise("{} Or work on a copy of the node's files, with --root and --offline.", USE_SUDO)
        raise refusal("not-root", "schedpatch needs root on a live node", remedy=remedy)
    hint = "is it the node's `/`, and is the host's PID namespace shared?"
    requirements = {
        f"the root of process 1 ({hint})": (host.root, Path("/proc/1/root")),
        "in the host's PID namespace": (Path("/proc/self/ns/pid"), Path("/proc/1/ns/pid")),
        "in the host's network namespace": (Path("/proc/self/ns/net"), Path("/proc/1/ns/net")),
    }
    for requirement, (ours, theirs) in requirements.items():
        try:
            if ours.samefile(theirs):
                continue
            problem = f"{host.root} is not the running system: not {requirement}"
        except OSError as error:
            problem = f"cannot inspect {theirs} ({error.strerror}); CAP_SYS_PTRACE is needed"
        remedy = "In a pod, set hostPID and hostNetwork and mount the node's `/`."
        raise refusal("not-live", problem, remedy=f"{remedy} To edit the files only, add --offline.")

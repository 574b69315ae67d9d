"""Writes that a crash or a power cut cannot leave half done."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from pathlib import Path


def staging_path(path: Path) -> Path:
    # The kubelet skips dot files; k3s, RKE2 and systemd skip this ending.
    return path.with_name(f".{path.name}.schedpatch-tmp")


def write(path: Path, content: bytes, *, mode: int | None = None, owner: int | None = None) -> None:
    """Replace `path`, keeping its mode, owner and extended attributes unless others are given."""
    staged = staging_path(path)
    staged.unlink(missing_ok=True)
    try:
        with os.fdopen(os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
            file.flush()
            _copy_attributes(path, file.fileno())
            if owner is not None and os.geteuid() == 0:
                os.fchown(file.fileno(), owner, -1)
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())
        staged.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            staged.unlink()
        raise
    sync_folder(path.parent)


def remove(path: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        path.unlink()
        sync_folder(path.parent)


def make_folders(path: Path, mode: int) -> None:
    """Create `path` with `mode` and its parents with 0755, whatever the umask."""
    if path.is_dir():
        return
    make_folders(path.parent, 0o755)
    path.mkdir(mode, exist_ok=True)
    path.chmod(mode)
    sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _copy_attributes(source: Path, descriptor: int) -> None:
    try:
        old = source.stat()
    except FileNotFoundError:
        return
    new = os.fstat(descriptor)
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        os.fchown(descriptor, old.st_uid, old.st_gid)
    os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
    try:
        for name in os.listxattr(source):
            # These two are the kernel's signatures over the old content.
            if name not in ("security.ima", "security.evm"):
                os.setxattr(descriptor, name, os.getxattr(source, name))
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise

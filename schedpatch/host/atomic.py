"""Atomic file writes, which survive a crash or a power cut."""

import contextlib
import errno
import os
import stat
from collections.abc import Callable
from pathlib import Path

from schedpatch.host import trace

_ACL_XATTR = "system.posix_acl_access"
_SIGNATURE_XATTRS = ("security.ima", "security.evm")  # They sign the old content, so they are not copied.


def staging_path(path: Path) -> Path:
    # The kubelet skips dot files; k3s, RKE2 and systemd skip this ending.
    return path.with_name(f".{path.name}.schedpatch-tmp")


def write(
    path: Path,
    content: bytes,
    *,
    mode: int | None = None,
    owner: int | None = None,
    last_check: Callable[[], None] = lambda: None,
) -> None:
    """Replace `path`, keeping its mode, owner and extended attributes unless others are given.

    `last_check` runs after the slow fsync and just before the rename. It may raise to cancel the write.
    """
    staged = staging_path(path)
    with trace.timed("write", path=str(path), bytes=len(content)):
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
            last_check()
            staged.replace(path)
        except BaseException:
            with contextlib.suppress(OSError):
                staged.unlink()
            raise
        sync_folder(path.parent)


def remove(path: Path) -> None:
    with trace.timed("remove", path=str(path)), contextlib.suppress(FileNotFoundError):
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
        wanted, inherited = _extended_attributes(source), _extended_attributes(descriptor)
        if (
            _ACL_XATTR in inherited.keys() - wanted.keys()
        ):  # Inherited from the folder; the old file has none.
            os.removexattr(descriptor, _ACL_XATTR)
        # Setting an SELinux label needs a permission even if the label does not change.
        for name, value in wanted.items() - inherited.items():
            os.setxattr(descriptor, name, value)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise


def _extended_attributes(file: Path | int) -> dict[str, bytes]:
    return {name: os.getxattr(file, name) for name in os.listxattr(file) if name not in _SIGNATURE_XATTRS}

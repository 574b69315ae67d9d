"""The lock that allows one change at a time on a node. As an `flock`, it is freed if its holder dies."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path

from schedpatch.host import Host, atomic
from schedpatch.model import Finding, NotYet, Refused, refusal
from schedpatch.model.remedies import USE_SUDO
from schedpatch.store.revisions import FALLBACK_DIR, FOLDER

BUSY = Finding(
    "error", "locked", "another schedpatch is changing this node", remedy="Try again when it has finished."
)


@contextlib.contextmanager
def hold(host: Host, *, timeout: float = 2, may_use_fallback: bool = False) -> Iterator[None]:
    """Hold the node's lock, waiting up to `timeout` seconds because the agent takes it briefly to check."""
    folder = host.path(FOLDER)
    created = _missing_folders(folder)
    try:
        atomic.make_folders(folder, 0o700)
    except OSError as error:
        if not (may_use_fallback and created):
            raise _unwritable(error) from error
        # Nobody else can lock a folder that cannot be made.
        folder = host.path(FALLBACK_DIR)
        created += _missing_folders(folder)
    deadline = time.monotonic() + timeout
    while (descriptor := _try_lock(folder)) is None:
        if time.monotonic() >= deadline:
            raise NotYet(BUSY)
        time.sleep(0.05)
    try:
        yield
    finally:
        # Remove the folders that were made for the lock, if they are still empty.
        for path in created:
            with contextlib.suppress(OSError):
                path.rmdir()
        os.close(descriptor)


def _missing_folders(folder: Path) -> list[Path]:
    return [path for path in (folder, *folder.parents) if not os.path.lexists(path)]


def is_held(host: Host) -> bool:
    try:
        descriptor = os.open(host.path(FOLDER), os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        finally:
            os.close(descriptor)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _try_lock(folder: Path) -> int | None:
    try:
        atomic.make_folders(folder, 0o700)
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise _unwritable(error) from error
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(descriptor), folder.stat()):  # The last holder may have removed it.
            return descriptor
    except (BlockingIOError, FileNotFoundError):
        pass
    except OSError as error:
        os.close(descriptor)
        raise _unwritable(error) from error
    os.close(descriptor)
    return None


def _unwritable(error: OSError) -> Refused:
    denied = isinstance(error, PermissionError) and os.geteuid() != 0
    remedy = USE_SUDO if denied else "Make it a writable local folder, with space free."
    return refusal("state-unwritable", f"cannot be used: {error.strerror}", where=FOLDER, remedy=remedy)

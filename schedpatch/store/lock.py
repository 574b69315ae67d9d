"""The lock that allows one change at a time on a node. As an `flock`, it is freed if its holder dies."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from schedpatch.host import Host, atomic
from schedpatch.model import Finding, NotYet, Refused, refusal
from schedpatch.model.remedies import USE_SUDO
from schedpatch.store.revisions import FALLBACK_DIRS, FOLDER

Program = Literal["agent", "repair"]
REPAIR_SECONDS = 300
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
        folder = host.path(FALLBACK_DIRS[-1])
        created += _missing_folders(folder)
    deadline = time.monotonic() + timeout
    while (descriptor := _try_lock(folder)) is None:
        # Nobody started the repair after an upgrade, so nobody should be refused on its account.
        if time.monotonic() >= deadline + (REPAIR_SECONDS if timeout and is_running(host, "repair") else 0):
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


@contextlib.contextmanager
def running(host: Host, program: Program) -> Iterator[None]:
    """Show that the program runs on this node, in a container or not, until it ends or dies."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # Then the others only fail to stand aside.
            descriptor = os.open(host.path(_marker(program)), os.O_CREAT | os.O_RDONLY, 0o600)
            stack.callback(os.close, descriptor)
            _flock(descriptor, shared=True, wait=True)
        yield


def is_running(host: Host, program: Program) -> bool:
    return _is_locked(host.path(_marker(program)), shared=False)


def _marker(program: Program) -> str:
    return f"/run/schedpatch-{program}.lock"


def is_held(host: Host) -> bool:
    return _is_locked(host.path(FOLDER), shared=True)


def _is_locked(path: Path, *, shared: bool) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            _flock(descriptor, shared=shared)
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
        _flock(descriptor, shared=False)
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


def _flock(descriptor: int, *, shared: bool, wait: bool = False) -> None:
    import fcntl  # Windows lacks it, and the commands that run there lock nothing.

    fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))

"""Files that never touch a disk."""

import ctypes
import os

_CLOSE_ON_EXEC = 1


def create(name: str) -> int:
    """Return a new file's descriptor. It calls libc, since conda's Python lacks `os.memfd_create`."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
    return descriptor

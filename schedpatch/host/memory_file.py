"""Files that never touch a disk."""

import ctypes
import os

_CLOSE_ON_EXEC = 1


def create(name: str) -> int:
    """Its descriptor. From libc, since some builds of Python, such as conda's, lack `os.memfd_create`."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
    return descriptor

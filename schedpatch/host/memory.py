"""Giving memory back to the system."""

import ctypes
import gc


def release_unused() -> None:
    """Free what a burst of work has left behind. glibc would keep it for the life of the process."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)

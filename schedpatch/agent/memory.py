"""Keeping small a process that idles on every control-plane node."""

from __future__ import annotations

import contextlib
import ctypes
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def without(*packages: str) -> Iterator[None]:
    """Have libraries imported meanwhile do without these optional extras."""
    hidden = [name for name in packages if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None makes an import fail.
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


def give_back() -> None:
    """glibc keeps freed memory unless it is asked; other C libraries have nothing to ask."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)

"""Caching during a burst of work, and giving the memory back afterwards."""

import ctypes
import gc
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar, cast

_M_ARENA_MAX = -8
_Function = TypeVar("_Function", bound=Callable[..., object])
_cache_clearers: list[Callable[[], None]] = []


def cached_until_idle(function: _Function) -> _Function:
    """Cache the function's latest results until the next `release_unused`."""
    cached = lru_cache(maxsize=32)(function)
    _cache_clearers.append(cached.cache_clear)
    return cast("_Function", cached)


def use_one_heap() -> None:
    """Call this before threads start. glibc would give each a heap of its own, which it cannot fully trim."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def release_unused() -> None:
    """Free what a burst of work has left behind. glibc would keep it for the life of the process."""
    for clear in _cache_clearers:
        clear()
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)

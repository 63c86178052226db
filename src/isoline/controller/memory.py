"""Settings of the allocator and the garbage collector, for a process that holds much and changes little."""

import asyncio
import ctypes
import gc

_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
_TRIM_SECONDS = 10
_YOUNG_OBJECTS = 10_000
"""One change on a hundred streams has thousands alive at once. The default, 700, would collect them often."""

_libc = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_libc, "malloc_trim")


def tune_memory() -> None:
    """By default glibc gives each thread a heap, and each large table that grows leaves a hole in one."""
    gc.set_threshold(_YOUNG_OBJECTS)
    if _IS_GLIBC:
        _libc.mallopt(_M_MMAP_THRESHOLD, 64 << 10)
        _libc.mallopt(_M_ARENA_MAX, 1)


async def return_free_memory() -> None:
    """glibc keeps the free pages in the middle of its heap, such as those of a proxy's first responses."""
    while _IS_GLIBC:
        await asyncio.sleep(_TRIM_SECONDS)
        _libc.malloc_trim(0)

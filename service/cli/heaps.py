"""Keeps a command's threads from each holding on to freed memory of their own."""

import ctypes
import platform

_M_ARENA_MAX = -8
"""From glibc's malloc.h."""
_MOST_HEAPS = 2


def share_heaps() -> None:
    """glibc gives each thread a heap that stays as large as it has ever been. Call this before any thread starts."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, _MOST_HEAPS)
